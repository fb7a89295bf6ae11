"""The audio that is part of the page, so that a copy of the page can play it."""

import gc
import io
from collections.abc import Sequence

import av
import numpy as np
import soundfile

from musum_stream.archive.report.pictures import data_url
from musum_stream.core.arrays import Audio

PLAYER_SR = 22050
PLAYER_SECONDS = 60


def embedded_audio(path: str, cuts: Sequence[float] = ()) -> str | None:
    """Return a file as `mp3_url` does, or None if it is damaged. `cuts` divide it into pieces."""
    try:
        with soundfile.SoundFile(path) as file:
            sr = file.samplerate
            y = file.read(PLAYER_SECONDS * sr, "float32", always_2d=True)[:, 0]
    except soundfile.SoundFileError:
        return None
    return mp3_url(np.split(y, [round(cut * sr) for cut in cuts]), sr) if len(y) else None


def mp3_url(pieces: Sequence[Audio], sr: int) -> str:
    """Bring each piece to a standard volume, and return them together as an MP3's data URL."""
    gc.collect(0)  # PyAV leaves each encoder in a reference cycle, with megabytes of buffers
    y = np.concatenate([_at_standard_volume(piece) for piece in pieces if len(piece)])
    frame = av.AudioFrame.from_ndarray(y[None].astype(np.float32), "fltp", "mono")
    frame.sample_rate = sr
    file = io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        options = {"compression_level": "7"}  # faster than the default
        stream = container.add_stream("mp3", PLAYER_SR, options, layout="mono", bit_rate=64000)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return data_url("audio/mpeg", file.getvalue())


def _at_standard_volume(y: Audio) -> Audio:
    y = y - y.mean()  # a DC offset would click, and leave less room for the sound
    return y * min(0.9 / (np.abs(y).max() + 1e-9), 0.1 / (np.std(y) + 1e-9))
