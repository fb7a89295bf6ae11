"""Choosing the sink that a plan asks for."""

from collections.abc import Sequence

from musum_stream.events import Emit
from musum_stream.run.plan import Plan
from musum_stream.run.sinks.base import Sink
from musum_stream.run.sinks.files import FileSink
from musum_stream.sources import Recordings, Source


def split_source(source: Source, plan: Plan) -> Sequence[Source]:
    """Return the sources that each get a sink. An archive has one for each recorder on a card."""
    if plan.archive is None or not isinstance(source, Recordings):
        return [source]
    from musum_stream.archive.sink import sources_of

    return sources_of(source, plan)


def open_sink(source: Source, plan: Plan, emit: Emit, default_out: bool) -> Sink:
    """`default_out` says that `plan.out` was made from the source's name."""
    if plan.archive is None:
        return FileSink(source, plan, emit, default_out)
    from musum_stream.archive.sink import ArchiveSink  # the layer above, so only when it is needed

    return ArchiveSink(source, plan, emit)
