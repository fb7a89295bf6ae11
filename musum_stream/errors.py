"""The errors that users meet. Each message names the cause and, if there is one, the remedy."""


class MusumError(Exception):
    """Base of every error that is the input's or the caller's doing rather than a bug."""


class UsageError(MusumError, ValueError):
    """A setting or request that cannot work."""


class SourceError(MusumError):
    """The audio could not be read."""


class SilenceError(MusumError, ValueError):
    """There is no sound to summarize."""


class TooShortError(UsageError, SilenceError):
    """No stretch of sound is as long as a clip."""


class OutputError(MusumError):
    """A file could not be written."""


class StateError(MusumError):
    """A saved state is damaged, in use, or does not fit."""


class ThreadError(RuntimeError):
    """A thread could not start, or died. It is no MusumError, so that no run goes on."""


class GapWarning(UserWarning):
    """Part of the source was missed, damaged or left unread."""


def is_bug(error: BaseException) -> bool:
    """Say whether an error is a programming error, and not the input's or the system's doing."""
    return isinstance(error, Exception) and not isinstance(
        error, MusumError | OSError | ThreadError
    )
