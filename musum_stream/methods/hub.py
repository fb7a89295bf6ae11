"""Audio models from Hugging Face as embedders. Only weights and settings are ever fetched."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from musum_stream.core.arrays import Audio, Floats
from musum_stream.errors import UsageError

WEIGHTS = ["model.safetensors", "model-*.safetensors"]  # any other format can run code
EXTRACTOR_SETTINGS = ["*processor_config.json"]
# Weights that an embedding does not use. A Whisper classifier has no decoder, and wav2vec 2.0
# checkpoints often leave out the mask that only training needs.
UNUSED_WEIGHTS = re.compile(r"^decoder\.|masked_spec_embed")
AST_FRAME_RATE = 100  # spectrogram frames a second


@dataclass(frozen=True)
class Pretrained:
    """A model's name or folder. Only this is pickled, so each process loads the model itself."""

    name: str
    folder: str | None  # None for a model on the hub
    window: float

    @classmethod
    def find(cls, name: str, window: float) -> Pretrained:
        if not (find_spec("torch") and find_spec("transformers")):
            raise UsageError(
                "Hugging Face models need torch and transformers. In the project's folder, run: "
                'pip install ".[hub]"'
            )
        if os.path.isdir(name):
            folder = Path(name).resolve()
            return cls(folder.name, str(folder), window)
        return cls(name, None, window)

    @property
    def sr(self) -> int:
        sr, _, _ = _load(self)
        return sr

    def __call__(self, windows: Audio) -> Floats:
        import torch

        _, extract, model = _load(self)
        inputs = extract(list(windows))
        if "is_longer" in inputs:  # CLAP's extractor sets this for one window at random
            inputs["is_longer"][:] = False
        with torch.inference_mode():
            if hasattr(model, "get_audio_features"):  # an audio-text model, such as CLAP
                output = model.get_audio_features(**inputs)
                return getattr(output, "pooler_output", output).numpy()
            return model(**inputs).last_hidden_state.mean(dim=1).numpy()


@lru_cache(maxsize=2)
def _load(pretrained: Pretrained) -> tuple[int, Any, Any]:
    """Return the sample rate, the feature extractor, and the model's audio encoder."""
    import torch
    from transformers import AutoFeatureExtractor, AutoModel

    folder = pretrained.folder or _download(pretrained.name)
    if not _has_any(folder, WEIGHTS):
        raise ValueError("it has no model.safetensors, and weights in other formats can run code.")
    if not _has_any(folder, EXTRACTOR_SETTINGS):
        raise ValueError("no preprocessor_config.json was found, and an audio model needs one.")
    with _quietly():
        extractor = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
        model, report = AutoModel.from_pretrained(
            folder,
            trust_remote_code=False,
            use_safetensors=True,
            attn_implementation="eager",  # otherwise its settings could name a kernel to download
            dtype=torch.float32,
            output_loading_info=True,
        )
    if missing := sorted(key for key in report["missing_keys"] if not UNUSED_WEIGHTS.search(key)):
        raise ValueError(f"it lacks weights, such as {missing[0]}, which would be random.")
    if hasattr(model, "quantizer") and hasattr(model, "decode"):
        raise ValueError(
            "it is a codec, which gives codes and not embeddings. To use one of its layers, "
            "wrap a function of your own in musum_stream.Embedder."
        )
    if pretrained.window > (limit := _longest_input(extractor)):
        raise ValueError(
            f"it takes at most {limit:g} s of audio at once, and the window is "
            f"{pretrained.window:g} s."
        )
    sr = extractor.sampling_rate
    extract = partial(extractor, sampling_rate=sr, return_tensors="pt")
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    if model.config.model_type == "whisper":
        extract = partial(extract, max_length=_shorten(encoder, extractor, pretrained.window))
    return sr, extract, encoder.eval()


def _longest_input(extractor: Any) -> float:
    """Return the length in seconds beyond which a feature extractor silently crops its input."""
    for name in "n_samples", "nb_max_samples":  # as Whisper and CLAP call it
        if samples := getattr(extractor, name, None):
            return samples / extractor.sampling_rate
    if type(extractor).__name__ == "ASTFeatureExtractor":
        return extractor.max_length / AST_FRAME_RATE
    return math.inf


def _shorten(whisper: Any, extractor: Any, window: float) -> int:
    """Keep only the positions of Whisper that a window fills, and return their length in samples.

    Otherwise Whisper pads each window to 30 s, and spends nine tenths of its work on silence.
    """
    from torch.nn import Embedding

    step = extractor.n_samples // whisper.config.max_source_positions
    positions = math.ceil(round(window * extractor.sampling_rate) / step)
    whisper.config.max_source_positions = positions
    whisper.embed_positions = Embedding.from_pretrained(whisper.embed_positions.weight[:positions])
    return positions * step


def _download(name: str) -> str:
    """Return the model's folder in the cache. The hub is asked only if a file is missing."""
    # Given a name, transformers would have a service convert any weights that are pickles.
    from huggingface_hub import snapshot_download

    fetch = partial(snapshot_download, name, allow_patterns=["*.json", *WEIGHTS])
    with suppress(OSError):
        # Another program may have cached only some files: AutoModel skips the extractor's.
        cached = fetch(local_files_only=True)
        if all(_has_any(cached, files) for files in (WEIGHTS, EXTRACTOR_SETTINGS, ["config.json"])):
            return cached
    return fetch()


def _has_any(folder: str, patterns: list[str]) -> bool:
    return any(path for pattern in patterns for path in Path(folder).glob(pattern))


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep transformers from reporting each weight of the heads that are left out."""
    from transformers.utils import logging

    log: Any = logging
    verbosity, shows_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if shows_bars:
            log.enable_progress_bar()
