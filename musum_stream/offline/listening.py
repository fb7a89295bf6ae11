"""Decode a track once, and hear it in each of the ways that an evaluation's set-ups need."""

from collections.abc import Sequence
from pathlib import Path

from musum_stream.core.snapshot import Snapshot
from musum_stream.offline.collection import regular_file
from musum_stream.offline.setups import FULL, SetUp
from musum_stream.run import listening
from musum_stream.run.plan import Plan
from musum_stream.sources import FileSource
from musum_stream.summarizer import DEFAULT_MAX_DURATION

WHOLE_TRACK = Plan(method="even")  # any such method keeps every frame


def listen(path: Path, setups: Sequence[SetUp]) -> tuple[dict[SetUp, Snapshot], list[str]]:
    """Return what `summarize` would hear for FULL and each set-up, and the reasons for any gaps."""
    plans = {FULL: WHOLE_TRACK} | {setup: _plan(setup) for setup in setups if setup != FULL}
    distinct = list(dict.fromkeys(plans.values()))
    heard = listening.listen(FileSource(regular_file(path)), distinct)
    snapshots = dict(zip(distinct, heard.snapshots, strict=True))
    gaps = dict.fromkeys(gap.reason for gap in heard.gaps)
    return {setup: snapshots[plan] for setup, plan in plans.items()}, list(gaps)


def _plan(setup: SetUp) -> Plan:
    """Return a plan that is equal for set-ups that keep the same frames."""
    if setup.find_method().whole_track:
        return Plan(method=WHOLE_TRACK.method, frame=setup.frame)
    return Plan(duration=max(setup.duration, DEFAULT_MAX_DURATION), frame=setup.frame)
