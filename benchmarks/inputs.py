"""Long inputs, joined from a folder of music and kept between runs."""

import shutil
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.measure import FFMPEG

SUFFIXES = {".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav"}
HOUR = 3600
DATED = "%Y%m%d_%H%M%S"
CD = ["-f", "s16le", "-ar", "44100", "-ac", "2"]
ENCODERS = {
    ".mp3": ["-b:a", "128k"],
    ".opus": ["-b:a", "96k"],
    ".m4a": ["-b:a", "128k"],
    ".flac": [],
    ".wav": ["-rf64", "auto"],
    ".pcm": CD,
}


def tracks_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)


class Inputs:
    def __init__(self, music: Path, cache: Path) -> None:
        self._music = music
        self.cache = cache
        cache.mkdir(parents=True, exist_ok=True)

    def get(self, seconds: int, suffix: str) -> Path:
        """Return CD-quality music of this length. Past an hour, it repeats."""
        path = self.cache / f"{seconds}{suffix}"
        if not path.exists():
            draft = path.with_stem("draft")
            source = [*CD, "-stream_loop", "-1", "-i", self._hour()]
            codec = ENCODERS[suffix]
            if seconds > HOUR and suffix == ".mp3":  # encoding it all would take minutes
                source, codec = ["-stream_loop", "-1", "-i", self.get(HOUR, suffix)], ["-c", "copy"]
            command = [*FFMPEG, *source, "-t", str(seconds), *codec, draft]
            subprocess.run(command, check=True)
            draft.replace(path)
        return path

    def split(self, minutes: int, suffix: str) -> tuple[Path, Path]:
        """Return one file of so many minutes, and a folder of the same audio in dated minutes.

        WAV is as a field recorder writes it: 16 kHz and mono.
        """
        whole, folder = self.cache / f"{minutes}m{suffix}", self.cache / f"{minutes}x{suffix[1:]}"
        if not folder.exists():
            codec = ["-ar", "16000", "-ac", "1"] if suffix == ".wav" else ["-c", "copy"]
            source = ["-stream_loop", "-1", "-i", self.get(HOUR, suffix), "-t", str(60 * minutes)]
            subprocess.run([*FFMPEG, *source, *codec, whole], check=True)
            draft = self.cache / "draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            split = ["-c", "copy", "-f", "segment", "-segment_time", "60", draft / f"%d{suffix}"]
            subprocess.run([*FFMPEG, "-i", whole, *split], check=True)
            for file in list(draft.iterdir()):
                time = datetime(2026, 5, 3) + timedelta(minutes=int(file.stem))
                file.rename(file.with_stem(f"SITE1_{time:{DATED}}"))
            draft.replace(folder)
        return whole, folder

    def _hour(self) -> Path:
        path = self.cache / "joined.pcm"
        if not path.exists():
            tracks = tracks_in(self._music)
            if not tracks:
                raise SystemExit(f"There is no music in {self._music}.")
            draft = path.with_stem("draft")
            with draft.open("wb") as file:
                for track in tracks:
                    if draft.stat().st_size < HOUR * 44100 * 4:
                        subprocess.run([*FFMPEG, "-i", track, *CD, "-"], stdout=file, check=True)
            draft.replace(path)
        return path
