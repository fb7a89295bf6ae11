"""Audio models from Hugging Face as embedders. Only weights and settings are ever fetched."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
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

    @classmethod
    def find(cls, name: str) -> Pretrained:
        if not (find_spec("torch") and find_spec("transformers")):
            raise UsageError(
                "Hugging Face models need torch and transformers. In the project's folder, run: "
                'pip install ".[hub]"'
            )
        if os.path.isdir(name):
            folder = Path(name).resolve()
            return cls(folder.name, str(folder))
        return cls(name, None)

    @property
    def sr(self) -> int:
        extractor, _ = _load(self)
        return extractor.sampling_rate

    def __call__(self, windows: Audio) -> Floats:
        import torch

        extractor, model = _load(self)
        inputs = extractor(list(windows), sampling_rate=self.sr, return_tensors="pt")
        with torch.inference_mode():
            if hasattr(model, "get_audio_features"):  # it matches sound with text, as CLAP does
                output = model.get_audio_features(**inputs)
                return getattr(output, "pooler_output", output).numpy()
            states = model(**inputs).last_hidden_state
        # Whisper pads every input to 30 s, and the states of that silence would drown the rest.
        sounding = windows.shape[1] / getattr(extractor, "n_samples", windows.shape[1])
        return states[:, : math.ceil(sounding * states.shape[1])].mean(dim=1).numpy()


@lru_cache(maxsize=2)
def _load(address: Pretrained) -> tuple[Any, Any]:
    """Return the feature extractor, and the part of the model that hears."""
    import torch
    from huggingface_hub import snapshot_download
    from transformers import AutoFeatureExtractor, AutoModel

    # Given a name, transformers would have a service convert any weights that are pickles.
    folder = address.folder or snapshot_download(address.name, allow_patterns=["*.json", *WEIGHTS])
    if not any(path for pattern in WEIGHTS for path in Path(folder).glob(pattern)):
        raise ValueError("it has no model.safetensors, and weights in other formats can run code.")
    if not any(Path(folder).glob("*processor_config.json")):
        raise ValueError("it has no preprocessor_config.json, so it is not a model of audio.")
    with _quietly():
        extractor = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
        model, report = AutoModel.from_pretrained(
            folder,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    if missing := sorted(key for key in report["missing_keys"] if TRAINING_ONLY not in key):
        raise ValueError(f"it lacks weights, such as {missing[0]}, which would be random.")
    return extractor, (model.get_encoder() if model.config.is_encoder_decoder else model).eval()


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
