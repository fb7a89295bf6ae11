"""The errors that users meet. Each message names the cause and, if there is one, the remedy."""


class MusumError(Exception):
    """Base of every error that is the input's or the caller's doing rather than a bug."""


class UsageError(MusumError, ValueError):
    """A setting or request that cannot work."""


class SourceError(MusumError):
    """The audio could not be read."""


class SilenceError(MusumError, ValueError):
    """There is no sound to summarize."""


class OutputError(MusumError):
    """A file could not be written."""


class StateError(MusumError):
    """A saved state is damaged, in use, or does not fit."""


class GapWarning(UserWarning):
    """Part of the source was missed, damaged or left unread."""
