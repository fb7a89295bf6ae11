"""The audio that is part of the page, so that a copy of the page can play it."""

import io

import av
import numpy as np
import soundfile

from musum_stream.archive.report.pictures import data_url

PLAYER_SR = 22050
PLAYER_SECONDS = 60


def embedded_audio(path: str) -> str | None:
    """Return a summary as an MP3's data URL, at a standard volume, or None if it is damaged."""
    try:
        with soundfile.SoundFile(path) as summary:
            y = summary.read(PLAYER_SECONDS * summary.samplerate, "float32", always_2d=True)[:, 0]
    except soundfile.SoundFileError:
        return None
    if not len(y):
        return None
    y -= y.mean()  # a DC offset would click, and leave less room for the sound
    gain = min(0.9 / (np.abs(y).max() + 1e-9), 0.1 / (np.std(y) + 1e-9))
    frame = av.AudioFrame.from_ndarray((gain * y[None]).astype(np.float32), "fltp", "mono")
    frame.sample_rate = summary.samplerate
    file = io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        options = {"compression_level": "7"}  # faster than the default
        stream = container.add_stream("mp3", PLAYER_SR, options, layout="mono", bit_rate=64000)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return data_url("audio/mpeg", file.getvalue())
