"""Run a quick batch, and read what it wrote."""

import csv
import errno
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import soundfile
from paths import FIXTURES
from signals import music

from musum_stream.datasets.batch import run as batches
from musum_stream.formats.result_cache import BATCH_CACHE
from musum_stream.sources.decoding.bytestream import ByteStream


def write_tracks():
    paths = [Path("music/a.wav"), Path("music/rock/b.flac"), Path("music/rock/c.wav")]
    paths[1].parent.mkdir(parents=True)
    for seed, path in enumerate(paths):
        soundfile.write(path, music(6, seed=seed), 22050)
    return paths


def batch(source="music", output="small", **options):
    return batches.batch(source, output, **{"duration": 3, "method": "gaussian"} | options)


def made(asked):
    """Return the names of the summaries that were asked for since the last call."""
    names = [
        request.name for requests in asked for request in requests.values() if not request.kept
    ]
    asked.clear()
    return names


def manifest(output="small"):
    with open(f"{output}/manifest.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(output):
    files = [path for path in Path(output).rglob("*.*") if path.name != BATCH_CACHE]
    return {path.relative_to(output): path.read_bytes() for path in files}


def reads_failing_after(position):
    """Return a context in which a disk fails at this byte of every file."""
    create = ByteStream.__init__

    def failing(self, fetch, *others, **options):
        def flaky(size):
            if self.size and self.tell() > position:
                raise OSError(errno.EIO, "Input/output error")
            return fetch(min(size, 2**16))

        create(self, flaky, *others, **options)

    return patch.object(ByteStream, "__init__", failing)


def copy_release(version):
    """Copy what a release wrote, with the files' times, which git does not keep."""
    shutil.copytree(FIXTURES / f"batch-{version}", ".", dirs_exist_ok=True)
    with closing(sqlite3.connect(f"small/{BATCH_CACHE}")) as cache, cache:
        for key, value in cache.execute("SELECT * FROM work").fetchall():
            if isinstance(name := json.loads(key), str):
                entry = json.loads(value)
                for path, stamp in (name, entry["file"]), entry["recipe"][:2]:
                    os.utime(Path("small", path), ns=(stamp[1], stamp[1]))
                    stamp[1] = Path("small", path).stat().st_mtime_ns  # Windows rounds to 100 ns
                cache.execute("UPDATE work SET value = ? WHERE key = ?", [json.dumps(entry), key])
    return {"duration": 0.5, "target_sr": 8000}
