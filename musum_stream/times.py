"""Unix times as dates."""

from datetime import UTC, datetime, timedelta, tzinfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def from_unix(seconds: float, zone: tzinfo = UTC) -> datetime:
    """Do as `datetime.fromtimestamp` does, but before 1970 too, where that fails on Windows.

    A recorder that has lost power restarts in 1970, and in a zone east of UTC that is 1969.

    >>> print(from_unix(-86400.5))
    1969-12-30 23:59:59.500000+00:00
    """
    return (EPOCH + timedelta(seconds=seconds)).astimezone(zone)
