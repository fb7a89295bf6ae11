"""A hash of a file's bytes, which recognises an unchanged file without decoding it."""

import os

import xxhash

from musum_stream.errors import MusumError
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.decode import default_track

# A file is read whole up to PIECES × PIECE bytes. A larger one is sampled at even intervals.
PIECE = 2**16
PIECES = 2**12


def digest_of(path: str, track: int | None = None) -> str:
    """Return 32 hex digits for one track of a file. The default track adds nothing to the hash."""
    digest = xxhash.xxh3_128()
    try:
        if not os.path.isfile(path):  # a named pipe would never open
            raise OSError
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            digest.update(size.to_bytes(8))
            spread = max(size - PIECE, PIECE * (PIECES - 1))
            for number in range(min(-(-size // PIECE), PIECES)):
                file.seek(spread * number // (PIECES - 1))
                digest.update(file.read(PIECE))
            file.seek(0)
            if track is not None and not _is_default(track, ByteStream.from_file(file)):
                digest.update(f"track {track}".encode())
    except OSError:  # an unreadable file must never match one that was read
        digest.update(os.urandom(16))
    return digest.hexdigest()


def version_of(path: str) -> tuple[int, int, int] | None:
    """Return a value that changes whenever a file is written to, without reading the file."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _is_default(track: int, stream: ByteStream) -> bool:
    try:
        return track == default_track(stream)
    except MusumError:  # such as raw PCM
        return track == 1
