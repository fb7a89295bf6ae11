"""A source's blocks are checked, mixed to mono and cleaned before a run gets them."""

import numpy as np
import pytest
import soundfile
from decoded import Decoded
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import norm
from programs import ffmpeg
from signals import music

from musum_stream.core.mixing import Mixer
from musum_stream.errors import SourceError
from musum_stream.sources import Block, Gap, Source

SR = 8000
SONG, OTHER = music(12, SR, seed=1), music(12, SR, seed=2)
SECONDS = np.arange(len(SONG)) / SR


class Scripted(Source):
    name = stem = "the script"

    def __init__(self, *items, paced=False):
        self._items_given, self.live, self.paced = items, paced, paced

    def __iter__(self):
        return iter(self._items_given)


def downmix(*channels, **options):
    return Decoded(Scripted(Block(np.stack(channels, axis=1).astype(np.float32), SR)), **options)


def lost(y, original=SONG):
    """The share of the original's energy by which `y` differs from it."""
    return np.sum((y - original) ** 2) / np.sum(original**2)


@pytest.mark.parametrize("gain", [1, 0.75])
@pytest.mark.parametrize("level", [1e-3, 1, 1e4])
def test_channels_that_cancel_give_the_original_and_one_notice(gain, level):
    result = downmix(level * SONG, -level * gain * SONG)
    np.testing.assert_allclose(result.y, level * (1 + gain) / 2 * SONG, rtol=1e-5)
    [notice] = result.notices
    assert "channel 2 inverted" in notice.message


def test_a_channel_may_be_inverted_for_a_while():
    result = downmix(SONG, SONG * np.where((SECONDS > 3) & (SECONDS < 8), -1, 1))
    assert len(result.y) == len(SONG)
    assert np.count_nonzero(result.y != SONG) < 0.1 * SR
    assert len(result.notices) == 1


def test_the_mean_is_back_as_soon_as_it_no_longer_cancels():
    right = np.where(SECONDS < 5, -SONG, OTHER)
    assert np.array_equal(downmix(SONG, right).y[6 * SR :], ((SONG + OTHER) / 2)[6 * SR :])


def test_an_offset_does_not_hide_that_channels_cancel():
    assert lost(downmix(SONG + 0.5, 0.5 - SONG).y) < 1e-6


def test_several_channels_may_be_inverted():
    result = downmix(SONG, -SONG, 0 * SONG, SONG, -SONG)
    assert lost(result.y, 0.8 * SONG) < 1e-6
    assert "channels 2, 5 inverted" in result.notices[0].message


@pytest.mark.parametrize("recipe", ["a.mp3 -b:a 32k -joint_stereo 0", "a.opus -b:a 24k", "a.m4a"])
@pytest.mark.usefixtures("folder")
def test_a_codecs_residue_is_not_taken_for_the_audio(recipe):
    name, *options = recipe.split()
    soundfile.write("a.wav", np.c_[SONG, -0.98 * SONG][: 5 * SR], SR)
    ffmpeg("-i", "a.wav", *options, name)
    # Opus at this bit rate itself loses a tenth of the level, so compare with what FFmpeg decodes.
    ffmpeg("-i", name, "-c:a", "pcm_f32le", "decoded.wav")
    left, right = soundfile.read("decoded.wav")[0].T
    # The norm, since versions of FFmpeg differ in how much of AAC's final padding they keep.
    assert norm(Decoded(name).y) == pytest.approx(norm(left - right) / 2, rel=0.01)


@pytest.mark.parametrize(
    "right",
    [
        SONG, OTHER, 0 * SONG, np.roll(SONG, 9), 0.8 * OTHER - 0.5 * SONG,
        SONG * np.where(SECONDS % 4 < 1, -1, 1),
    ],
    ids=["same", "unrelated", "silent", "delayed", "widened", "a note in antiphase"],
)  # fmt: skip
def test_ordinary_stereo_gives_the_mean_and_no_notice(right):
    result = downmix(SONG, right)
    assert np.array_equal(result.y, (SONG + right.astype(np.float32)) / 2)
    assert result.notices == []


def test_a_last_moment_in_antiphase_is_no_reason_to_invert():
    left = SONG * (SECONDS > 1)
    result = downmix(left, left * np.where(SECONDS > 11.5, -1, 1))
    assert (result.notices, result.y[-SR // 4 :].any()) == ([], False)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(st.integers(0, len(SONG)), max_size=40), st.integers(1, 500))
def test_the_mix_is_the_same_for_any_blocks_and_a_copy_leaves_it_alone(cuts, step):
    stereo = np.c_[SONG, SONG * np.sign(np.sin(SECONDS**1.5 / 3 - 1))]
    whole, mixer, pieces = Mixer(SR), Mixer(SR), []
    for block in np.split(stereo, sorted([*cuts, *range(0, 30 * step, step)])):
        pieces.append(mixer.mix(block))
        assert len(mixer.copy().flush()) == mixer.held
    assert np.array_equal(
        np.concatenate([*pieces, mixer.flush()]), np.r_[whole.mix(stereo), whole.flush()]
    )


@pytest.mark.parametrize(("dtype", "samples"), [("u1", [192, 128]), ("i2", [2**14, 0])])
def test_integers_are_brought_to_a_full_scale_of_one(dtype, samples):
    assert Decoded(Scripted(Block(np.array([samples], dtype), SR))).y.tolist() == [0.25]


def test_a_paced_source_holds_nothing_back():
    stereo = np.c_[SONG, SONG * np.where(SECONDS > 3, -1, 1)]
    blocks = [Block(block, SR) for block in np.split(stereo, 24)]
    result = Decoded(Scripted(*blocks, paced=True))
    ends = np.cumsum([len(block.samples) for block in result.blocks])
    assert set(range(SR // 2, len(SONG) + 1, SR // 2)) <= set(ends)
    assert lost(result.y[6 * SR :], SONG[6 * SR :]) == 0


def test_the_hiss_between_words_does_not_bring_the_mean_back():
    speech = SONG * (SECONDS % 8 < 3)
    stereo = np.c_[speech, -speech] + np.random.default_rng(0).normal(0, 1e-4, (len(SONG), 2))
    result = Decoded(Scripted(*(Block(block, SR) for block in np.split(stereo, 24)), paced=True))
    assert lost(result.y, speech) < 1e-3


def test_held_audio_comes_before_a_gap_or_a_new_rate():
    second = np.c_[SONG, -SONG][:SR]
    result = Decoded(Scripted(Block(second, SR), Gap(1, "lost"), Block(second, 2 * SR)))
    assert [item.seconds for item in result.items if item not in result.notices] == [1, 1, 0.5]


def test_blocks_are_the_callers_to_keep():
    assert not np.shares_memory(Decoded(Scripted(Block(SONG, SR))).blocks[0].samples, SONG)


def test_a_channel_is_chosen_and_a_missing_one_is_named():
    assert np.array_equal(downmix(SONG, OTHER, channel=2).y, OTHER)
    with pytest.raises(SourceError, match="the script has no channel 3: it has only 2"):
        downmix(SONG, OTHER, channel=3)


def test_a_channel_that_goes_away_ends_nothing():
    mono = Block(SONG, SR)
    result = Decoded(Scripted(Block(np.c_[SONG, OTHER], SR), mono, mono), channel=2)
    assert (result.seconds, len(result.notices)) == (36, 1)


@pytest.mark.parametrize("block", [Block(SONG, 800), Block(SONG, 0), Block(np.ones((9, 65)), SR)])
def test_an_impossible_block_is_an_error_at_first_and_one_gap_later(block):
    with pytest.raises(SourceError, match="cannot read the script: "):
        Decoded(Scripted(block))
    result = Decoded(Scripted(Block(SONG, SR), block, block, Block(SONG, SR), paced=True))
    assert (result.seconds, len(result.gaps), result.missed) == (24, 1, 0)


def test_invalid_samples_are_zeroed_and_all_counted_in_few_gaps():
    second = np.ones((SR, 2), np.float32)
    second[:4] = [[np.nan, 1], [1, np.inf], [np.inf, -np.inf], [1e30, -1e30]]
    result = Decoded(Scripted(*[Block(second, SR)] * 100))
    assert result.y[:5].tolist() == [0, 0, 0, 0, 1]
    assert [gap.kind for gap in result.gaps] == ["zeroed"] * 3
    assert result.missed == pytest.approx(400 / SR)
