"""Audio models from Hugging Face as embedders. Only weights and settings are ever fetched."""

from __future__ import annotations

import math
import os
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
TRAINING_ONLY = "masked_spec_embed"  # a weight that wav2vec 2.0 and its kin often leave out


@dataclass(frozen=True)
class Pretrained:
    """A model by its address, so that another process loads it for itself."""

    name: str
    folder: str | None  # with none, the name is the hub's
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
        with torch.inference_mode():
            if hasattr(model, "get_audio_features"):  # it matches sound with text, as CLAP does
                output = model.get_audio_features(**inputs)
                return getattr(output, "pooler_output", output).numpy()
            return model(**inputs).last_hidden_state.mean(dim=1).numpy()


@lru_cache(maxsize=2)
def _load(address: Pretrained) -> tuple[int, Any, Any]:
    """Return the rate, the feature extractor, and the part of the model that hears."""
    import torch
    from transformers import AutoFeatureExtractor, AutoModel

    folder = address.folder or _download(address.name)
    if not _has_weights(folder):
        raise ValueError("it has no model.safetensors, and weights in other formats can run code.")
    if not any(Path(folder).glob("*processor_config.json")):
        raise ValueError("it has no preprocessor_config.json, so it is not a model of audio.")
    with _quietly():
        extractor = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
        model, report = AutoModel.from_pretrained(
            folder,
            trust_remote_code=False,
            use_safetensors=True,
            attn_implementation="eager",  # or the model's settings could name a kernel to fetch
            dtype=torch.float32,
            output_loading_info=True,
        )
    if missing := sorted(key for key in report["missing_keys"] if TRAINING_ONLY not in key):
        raise ValueError(f"it lacks weights, such as {missing[0]}, which would be random.")
    sr = extractor.sampling_rate
    extract = partial(extractor, sampling_rate=sr, return_tensors="pt")
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    if model.config.model_type == "whisper":
        extract = partial(extract, max_length=_shorten(encoder, extractor, address.window))
    return sr, extract, encoder.eval()


def _shorten(whisper: Any, extractor: Any, window: float) -> int:
    """Give Whisper only the positions that a window fills, and return the samples in them.

    It would else pad each window to 30 s, and spend nine tenths of its work on silence.
    """
    from torch.nn import Embedding

    if window > extractor.chunk_length:
        raise ValueError(f"it hears at most {extractor.chunk_length} s at once.")
    step = extractor.n_samples // whisper.config.max_source_positions
    positions = math.ceil(round(window * extractor.sampling_rate) / step)
    whisper.config.max_source_positions = positions
    whisper.embed_positions = Embedding.from_pretrained(whisper.embed_positions.weight[:positions])
    return positions * step


def _download(name: str) -> str:
    """Return the model's folder in the cache. The hub is asked only the first time."""
    # Given a name, transformers would have a service convert any weights that are pickles.
    from huggingface_hub import snapshot_download

    fetch = partial(snapshot_download, name, allow_patterns=["*.json", *WEIGHTS])
    with suppress(OSError):
        if _has_weights(cached := fetch(local_files_only=True)):
            return cached
    return fetch()


def _has_weights(folder: str) -> bool:
    return any(path for pattern in WEIGHTS for path in Path(folder).glob(pattern))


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
