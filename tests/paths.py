"""The folders that tests read."""

from pathlib import Path

TESTS = Path(__file__).parent
ROOT = TESTS.parent
EXAMPLES = ROOT / "examples"
FIXTURES = TESTS / "fixtures"
DATA = ROOT.parent / "shared/data"  # real recordings; a test that needs them skips without them
