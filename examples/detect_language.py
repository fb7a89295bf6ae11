"""Find a recording's language with Whisper.   python detect_language.py podcast.mp3

Whisper judges the language by the first 30 s, which are often music. This gives it 30 s of excerpts
from the whole recording instead. It needs the extra `hub`.
"""

import sys

from transformers import WhisperForConditionalGeneration, WhisperProcessor

import musum_stream as ms

MODEL, SR = "openai/whisper-tiny", 16000
processor = WhisperProcessor.from_pretrained(MODEL)
model = WhisperForConditionalGeneration.from_pretrained(MODEL)


def language_of(y):
    """Return a code such as "fr" for up to 30 s of audio at 16 kHz."""
    features = processor(y, sampling_rate=SR, return_tensors="pt").input_features
    return processor.decode(model.detect_language(features)).strip("<|>")


if __name__ == "__main__":
    summary = ms.summarize(sys.argv[1], duration=30, method="excerpts", target_sr=SR)
    print(language_of(summary.y))
