"""Summarize audio of any length, in fixed memory, into seconds that stand for the whole."""

from importlib import import_module
from typing import TYPE_CHECKING

from musum_stream.version import __version__ as __version__

if TYPE_CHECKING:
    from musum_stream.archive.loading import load as load
    from musum_stream.archive.reader import Archive as Archive
    from musum_stream.core.gaussian import Gaussian as Gaussian
    from musum_stream.core.gaussian import kl_divergence as kl_divergence
    from musum_stream.core.settings import Settings as Settings
    from musum_stream.datasets.batch.run import batch as batch
    from musum_stream.datasets.evaluation.run import evaluate as evaluate
    from musum_stream.errors import MusumError as MusumError
    from musum_stream.library.compare import compare as compare
    from musum_stream.library.summarize import summarize as summarize
    from musum_stream.library.transform import Transform as Transform
    from musum_stream.methods.embedder import Embedder as Embedder
    from musum_stream.run import Plan as Plan
    from musum_stream.run import Run as Run
    from musum_stream.search.index import Index as Index
    from musum_stream.sources import open_source as open_source
    from musum_stream.summarizer import Summarizer as Summarizer
    from musum_stream.summary import Summary as Summary

# Loaded on first use, so that the command line starts without numpy and FFmpeg.
_MODULES = {
    "Archive": "archive.reader",
    "Embedder": "methods.embedder",
    "Gaussian": "core.gaussian",
    "Index": "search.index",
    "MusumError": "errors",
    "Plan": "run",
    "Run": "run",
    "Settings": "core.settings",
    "Summarizer": "summarizer",
    "Summary": "summary",
    "Transform": "library.transform",
    "batch": "datasets.batch.run",
    "compare": "library.compare",
    "evaluate": "datasets.evaluation.run",
    "kl_divergence": "core.gaussian",
    "load": "archive.loading",
    "open_source": "sources",
    "summarize": "library.summarize",
}
__all__ = [*_MODULES]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
