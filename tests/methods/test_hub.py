"""Models from Hugging Face, against transformers itself."""

import json
import os
import shutil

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


def save(folder, model, extractor):
    model.eval().save_pretrained(folder)
    extractor.save_pretrained(folder)
    return model, extractor


def tiny_clap(transformers):
    audio = {"enable_fusion": True, "fusion_type": "aff_2d", "depths": [1] * 4}
    audio |= {"patch_embeds_hidden_size": 8, "hidden_size": 64, "num_attention_heads": [1] * 4}
    text = {"vocab_size": 9, "hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.ClapConfig(audio_config=audio, text_config=text, projection_dim=12)
    return transformers.ClapModel(config), transformers.ClapFeatureExtractor(truncation="fusion")


def tiny_ast(transformers):
    config = transformers.ASTConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1)
    return transformers.ASTModel(config), transformers.ASTFeatureExtractor()


def tiny_whisper_classifier(transformers):
    sizes = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8}
    config = transformers.WhisperConfig(
        encoder_attention_heads=1, decoder_attention_heads=1, **sizes
    )
    classifier = transformers.WhisperForAudioClassification(config)
    return classifier, transformers.WhisperFeatureExtractor()


def test_fused_clap_embeds_a_window_the_same_in_any_batch(transformers, tmp_path):
    save(tmp_path, *tiny_clap(transformers))
    clap, windows = ms.Embedder.from_pretrained(tmp_path, 1), music(2, 48000).reshape(2, -1)
    alone = np.concatenate([clap(window[None]) for window in windows])
    np.testing.assert_allclose(clap(windows), alone, atol=1e-5)


@pytest.mark.filterwarnings("ignore:At least one mel filter")
@pytest.mark.parametrize(
    ("make", "limit"), [(tiny_clap, 10), (tiny_ast, 10.24), (tiny_whisper_classifier, 30)]
)
def test_a_window_that_the_model_would_crop_is_refused(transformers, tmp_path, make, limit):
    save(tmp_path, *make(transformers))
    assert ms.Embedder.from_pretrained(tmp_path, limit).window == limit
    with pytest.raises(EmbedderError, match=f"at most {limit} s"):
        ms.Embedder.from_pretrained(tmp_path, limit + 0.1)


def test_a_whisper_classifier_embeds_with_its_encoder(transformers, tmp_path):
    classifier, extractor = save(tmp_path, *tiny_whisper_classifier(transformers))
    y = music(30, 16000)
    layer = classifier.encoder(**extractor(y, sampling_rate=16000, return_tensors="pt"))
    expected = layer.last_hidden_state.mean(dim=1).detach().numpy()
    embedder = ms.Embedder.from_pretrained(tmp_path, 30)
    np.testing.assert_allclose(embedder(y[None]), expected, atol=1e-5)


def test_a_codec_is_refused_with_advice(transformers, tmp_path):
    config = transformers.EncodecConfig(hidden_size=8, num_filters=2, codebook_size=16)
    save(tmp_path, transformers.EncodecModel(config), transformers.EncodecFeatureExtractor())
    with pytest.raises(EmbedderError, match=r"is a codec.*Embedder"):
        ms.Embedder.from_pretrained(tmp_path)


def test_the_file_that_automodel_does_not_cache_is_fetched(transformers, tmp_path, monkeypatch):
    import huggingface_hub

    published(WHISPER, 1)
    ours = huggingface_hub.constants.HF_HUB_CACHE
    name = f"models--{WHISPER.replace('/', '--')}"
    shutil.copytree(os.path.join(ours, name), tmp_path / name, symlinks=True)
    (settings,) = tmp_path.glob("*/snapshots/*/preprocessor_config.json")
    settings.unlink()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    assert published(WHISPER, 1.5).sr == 16000
    assert settings.exists()
