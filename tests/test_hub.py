"""Models from Hugging Face, against transformers itself."""

import json
import os

import numpy as np
import pytest
from signals import music

import musum_stream as ms
from musum_stream.methods.embedder import EmbedderError, load_embedder

pytestmark = pytest.mark.slow

WHISPER, WAV2VEC = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"


@pytest.fixture(scope="module")
def transformers():
    return (
        __import__("transformers") if os.environ.get("CI") else pytest.importorskip("transformers")
    )


def published(name, window):
    try:
        return ms.Embedder.from_pretrained(name, window)
    except EmbedderError as error:
        if isinstance(error.__cause__, OSError) and not os.environ.get("CI"):
            pytest.skip(f"{name} cannot be downloaded")
        raise


def last_layer(transformers, name, y):
    import torch

    inputs = transformers.AutoFeatureExtractor.from_pretrained(name)(
        y, sampling_rate=16000, return_tensors="pt"
    )
    model = transformers.AutoModel.from_pretrained(name)
    with torch.no_grad():
        return (model.encoder if name == WHISPER else model)(**inputs).last_hidden_state[0].numpy()


@pytest.mark.parametrize(("name", "window"), [(WHISPER, 30), (WAV2VEC, 1)])
def test_an_embedding_is_the_mean_of_the_encoders_last_layer(transformers, name, window):
    embedder, y = published(name, window), music(window, 16000)
    assert (embedder.sr, embedder.name) == (16000, f"hf:{name}")
    np.testing.assert_allclose(
        embedder(y[None])[0], last_layer(transformers, name, y).mean(0), atol=1e-4
    )


def test_whisper_chooses_excerpts_that_it_finds_nearer_than_the_middle(transformers):
    whisper = published(WHISPER, 1)
    y = np.concatenate([music(4, 16000), np.tanh(30 * music(4, 16000, 1)), music(4, 16000, 2)])
    found = ms.compare(
        y, ms.summarize(y, 5, sr=16000, embedder=whisper), sr=16000, embedder=whisper
    )
    assert found.embedding_loss < found.embedding_loss_middle


@pytest.fixture
def saved(transformers, tmp_path):
    """A folder with a tiny wav2vec 2.0, whose weights are random."""
    sizes = {"conv_dim": [8], "conv_kernel": [64], "conv_stride": [64], "hidden_size": 16}
    config = transformers.Wav2Vec2Config(num_hidden_layers=1, num_attention_heads=1, **sizes)
    transformers.Wav2Vec2Model(config).save_pretrained(tmp_path / "tiny")
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000).save_pretrained(tmp_path / "tiny")
    return tmp_path / "tiny"


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_folder_is_loaded_and_named_without_its_place(saved):
    embedder = load_embedder("hf:tiny", saved.parent)
    assert (embedder.name, embedder.sr) == ("hf:tiny", 8000)
    assert embedder.mean(music(3), 22050).shape == (16,)


def test_a_models_own_code_is_never_run(saved):
    (saved / "own.py").write_text(f"open({str(saved / 'ran')!r}, 'w')")
    configure(saved, model_type="own", auto_map={"AutoConfig": "own.A", "AutoModel": "own.B"})
    with pytest.raises(EmbedderError, match="code"):
        ms.Embedder.from_pretrained(saved)
    assert not (saved / "ran").exists()


def test_pickled_weights_are_refused(saved):
    (saved / "model.safetensors").rename(saved / "pytorch_model.bin")
    with pytest.raises(EmbedderError, match="safetensors"):
        ms.Embedder.from_pretrained(saved)


def test_weights_that_would_be_random_are_refused(saved):
    configure(saved, num_hidden_layers=2)
    with pytest.raises(EmbedderError, match="lacks weights"):
        ms.Embedder.from_pretrained(saved)
