from pathlib import Path

import pytest
from programs import ffmpeg


@pytest.fixture(scope="session")
def encodings():
    return {}


@pytest.fixture
def encode(song, folder, encodings):
    """Write the song under a name, with FFmpeg's options, and return the file's bytes."""

    def encoded(name, *options):
        recipe = Path(name).suffix, *map(str, options)
        if recipe not in encodings:
            ffmpeg("-i", song, *options, f"file:{name}")
            data = Path(name).read_bytes()
            if options:  # only the plain ones are asked for again
                return data
            encodings[recipe] = data
        Path(name).write_bytes(encodings[recipe])
        return encodings[recipe]

    return encoded
