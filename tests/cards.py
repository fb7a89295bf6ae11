"""A recorder's card of dated files, and a way to archive it."""

from datetime import UTC, datetime, timedelta

import soundfile
from signals import music

import musum_stream as ms

SR = 22050
PATTERN = "%Y%m%d_%H%M%S"
BEGIN = datetime(2026, 5, 3, tzinfo=UTC)
QUICK = {"window": 10, "duration": 1, "method": "random", "time_from_name": PATTERN}


def at(seconds):
    return BEGIN + timedelta(seconds=seconds)


def record(card, start, y, site="SITE1"):
    """Write a file that began `start` seconds after BEGIN. For `y`, a length will do."""
    y = music(y, seed=abs(start)) if isinstance(y, int | float) else y
    card.mkdir(exist_ok=True)
    soundfile.write(card / f"{site}_{at(start):{PATTERN}}.WAV", y, SR, "FLOAT", format="WAV")
    return y


def archive(card, folder, **options):
    """Return the events of a run into an archive."""
    return list(ms.Run(card, ms.Plan(archive=folder, **QUICK | options)))


def figures(folder, *keys, name=None):
    """Return each window's start in seconds after BEGIN, with its figures."""
    return [
        ((row["start"] - BEGIN).total_seconds(), *(row[key] and round(row[key], 2) for key in keys))
        for row in ms.Archive(folder).windows(name)
    ]
