"""`--serve`: a live page, summaries on request, and metrics."""

from musum_stream.errors import MusumError

try:
    from musum_stream.web.server import Server
except ModuleNotFoundError as error:
    raise MusumError(
        f"--serve needs {error.name}. Install musum-stream with its web extra: "
        "pip install '.[web]' in a clone."
    ) from error

__all__ = ["Server"]
