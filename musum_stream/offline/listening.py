"""Decode a track once, and hear it in each of the ways that an evaluation's set-ups need."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from musum_stream.core.snapshot import Snapshot
from musum_stream.offline.collection import regular_file
from musum_stream.offline.setups import FULL, SetUp
from musum_stream.run import GapEvent, Plan, Run
from musum_stream.sources import Block, FileSource, Gap
from musum_stream.summarizer import DEFAULT_MAX_DURATION, Summarizer

WHOLE_TRACK = Plan(method="even")  # any such method keeps every frame


def listen(path: Path, setups: Sequence[SetUp]) -> tuple[dict[SetUp, Snapshot], list[str]]:
    """Return what `summarize` would hear for FULL and each set-up, and the reasons for any gaps."""
    plans = {FULL: WHOLE_TRACK} | {setup: _plan(setup) for setup in setups if setup != FULL}
    source = _OverheardFile(regular_file(path), set(plans.values()) - {WHOLE_TRACK})
    run = Run(source, WHOLE_TRACK, listen_only=True)
    gaps = {event.reason: None for event in run if isinstance(event, GapEvent)}
    snapshots = {plan: summarizer.snapshot() for plan, summarizer in source.summarizers.items()}
    snapshots[WHOLE_TRACK] = run.snapshot()
    return {setup: snapshots[plan] for setup, plan in plans.items()}, list(gaps)


def _plan(setup: SetUp) -> Plan:
    """Return a plan that is equal for set-ups that keep the same frames."""
    if setup.find_method().whole_track:
        return Plan(method=WHOLE_TRACK.method, frame=setup.frame)
    return Plan(duration=max(setup.duration, DEFAULT_MAX_DURATION), frame=setup.frame)


class _OverheardFile(FileSource):
    """A file that also feeds a summarizer for each of some other plans."""

    def __init__(self, path: Path, plans: set[Plan]) -> None:
        super().__init__(path)
        self._plans = plans
        self.summarizers: dict[Plan, Summarizer] = {}

    def __iter__(self) -> Iterator[Block | Gap]:
        for item in super().__iter__():
            if isinstance(item, Block):
                for plan in self._plans:
                    if plan not in self.summarizers:
                        self.summarizers[plan] = plan.new_summarizer(item.sr)
                    self.summarizers[plan].update(item.samples, item.sr)
            yield item
