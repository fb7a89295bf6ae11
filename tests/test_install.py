"""The package works away from the checkout, and the scripts work as the README says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from paths import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet"]
# The scripts would otherwise make a second venv.
ENV = os.environ | {"MUSUM_VENV": sys.prefix}

pytestmark = pytest.mark.slow


def test_an_installed_wheel_has_every_file_and_runs(folder, song):
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", ROOT], check=True)
    subprocess.run(
        [*PIP, "install", "--no-deps", "--target", "site", *folder.glob("*.whl")], check=True
    )

    def files(root):
        paths = (root / "musum_stream").rglob("*.*")
        return {path.relative_to(root) for path in paths if path.suffix != ".pyc"}

    assert files(folder / "site") == files(ROOT)
    command = ["site/bin/musum", "summarize", song, "-d", "1"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": "site"}, check=True)
    assert Path("song.summary.wav").exists()


@pytest.mark.skipif(sys.prefix == sys.base_prefix, reason="it would install outside a venv")
@pytest.mark.usefixtures("folder")
def test_the_demo_shows_each_method_and_a_report():
    report = ROOT / "build/demo/report.html"
    report.unlink(missing_ok=True)
    printed = subprocess.check_output([ROOT / "scripts/demo"], env=ENV, text=True)
    losses = dict(re.findall(r"(\w+)\.wav .* KL (\S+) on log-mel", printed))
    assert losses.keys() == {"gaussian", "refined", "excerpts"}
    assert float(losses["refined"]) < float(losses["gaussian"]) / 2
    assert "2026-05-03" in report.with_suffix(".csv").read_text()
    assert report.exists()
