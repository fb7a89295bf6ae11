"""Mixing channels to mono, without losing the sound where their mean would cancel it."""

from __future__ import annotations

import copy

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Audio, Floats, Pcm
from musum_stream.core.features import SILENCE
from musum_stream.core.pcm import clean_channels

# A mix's power is judged as a share of what unrelated channels would give. For two channels of
# one level, that is 1 plus their correlation.
CANCELLED = 0.2
RESTORED = 0.7
PAUSE = 0.01  # of the power that cancelled: the noise between words restores nothing
PROOF = 80  # cells, or two seconds: spaced microphones can put a whole note in antiphase
POINTS = 64  # samples that are looked at in each cell
POINTS_A_SECOND = 2600
NOTHING = np.empty(0, np.float32)


class Mixer:
    """Gives the mean of the channels. Where that cancels, it first inverts some of them.

    The audio is measured in *cells* of about 25 ms at fixed positions, so block size has no effect.
    When a cell suggests other signs, audio is held back until later cells confirm or reject them.
    At other times, which for ordinary stereo is nearly always, nothing is held.

    >>> y = np.random.default_rng(0).normal(size=48000).astype(np.float32)
    >>> mixer = Mixer(sr=16000)
    >>> np.array_equal(mixer.mix(np.c_[y, -y]), y), mixer.inverted
    (True, (2,))
    """

    _signs: tuple[int, ...]  # by which the channels are multiplied; the first is always 1
    probe: Audio  # (channels, n): the samples of the last block by which it was judged
    _is_confirmed: bool  # some sound has confirmed the signs

    def __init__(self, sr: int) -> None:
        self.sr = sr
        self.invalid = 0  # samples that were NaN or infinite, and so were taken as zero
        self.cancelled: tuple[int, ...] = ()  # the channels that first had to be inverted
        self._stride = probe_stride(sr)
        self._reset(channels=1)

    @property
    def inverted(self) -> tuple[int, ...]:
        """The channels, from 1, that are being inverted."""
        return tuple(number for number, sign in enumerate(self._signs, 1) if sign < 0)

    @property
    def held(self) -> int:
        """The number of samples that are being held back."""
        return sum(piece.shape[1] for piece in self._held)

    def copy(self) -> Mixer:
        return copy.copy(self)  # no attribute is changed in place

    def mix(self, block: Pcm) -> Audio:
        """Mix (n,) or (n, channels) of any PCM to mono, less any that is held back.

        Mono floats may come back as a view of the block.
        """
        channels, invalid = clean_channels(block)
        self.invalid += invalid
        mixed = []
        if len(channels) != len(self._signs):
            mixed.append(self.flush())
            self._reset(len(channels))
        mixed += self._mix(channels) if len(channels) > 1 else [channels[0]]
        return mixed[0] if len(mixed) == 1 else np.concatenate(mixed)

    def flush(self) -> Audio:
        """Return what is held, as at the end or before a gap."""
        if not self._held:
            return NOTHING
        if self._doubt is not None and not self._is_confirmed:
            self._change_signs(self._doubt)  # it is all the evidence there is
        return self._release(np.empty((len(self._signs), 0), np.float32))

    def _reset(self, channels: int) -> None:
        self._signs = (1,) * channels
        self._is_confirmed = False
        self._power = 0.0  # of a cell, when the signs last changed
        self._position = 0
        self._points = np.empty((channels, 0), np.float32)  # of the unfinished cell
        self.probe = self._points
        self._held: tuple[Audio, ...] = ()
        # The channels' mean scatter, and its count of cells, since the signs came into doubt.
        self._doubt: Floats | None = np.zeros((channels, channels))
        self._cells = 0

    def _mix(self, channels: Audio) -> list[Audio]:
        cell = POINTS * self._stride
        first_end = cell - self._position % cell
        scatters = self._scatters(channels)
        suspects = self._is_wrong(scatters)
        if not self._is_confirmed:
            suspects |= _has_sound(scatters)
        mixed, given = [], 0
        for index in range(len(scatters)) if self._doubt is not None or suspects.any() else ():
            if self._doubt is None and not suspects[index]:
                continue
            was, was_in_doubt = (self._signs, self._is_confirmed), self._doubt is not None
            self._weigh(scatters[index])
            if was_in_doubt != (self._doubt is not None):
                end = first_end + index * cell
                mixed.append(self._release(channels[:, given:end]))
                given = end
            if (self._signs, self._is_confirmed) != was:
                suspects = self._is_wrong(scatters)
        if self._doubt is None:
            mixed.append(self._release(channels[:, given:]))
        else:
            self._held += (channels[:, given:].copy(),)
        return mixed or [NOTHING]

    def _scatters(self, channels: Audio) -> Floats:
        """Return (cells, channels, channels) for the cells that end in this block."""
        new = channels[:, -self._position % self._stride :: self._stride]
        points = np.ascontiguousarray(np.concatenate([self._points, new], axis=1))
        self._position += channels.shape[1]
        cell = POINTS * self._stride
        whole = (self._position // cell - (self._position - channels.shape[1]) // cell) * POINTS
        self.probe, self._points = points[:, :whole], points[:, whole:]
        cells = self.probe.reshape(len(points), -1, POINTS)
        cells = cells - np.einsum("acp->ac", cells)[..., None] / POINTS  # an offset is no sound
        return np.einsum("acp,bcp->cab", cells, cells)

    def _weigh(self, scatter: Floats) -> None:
        self._cells += 1
        before = 0 if self._doubt is None else self._doubt * (self._cells - 1)
        doubt = self._doubt = (before + scatter.astype(np.float64)) / self._cells
        is_wrong = self._is_wrong(doubt)
        if is_wrong and self._cells < PROOF:
            return
        if is_wrong:
            self._change_signs(doubt)
        self._is_confirmed |= bool(_has_sound(doubt))
        self._doubt, self._cells = None, 0

    def _is_wrong(self, scatter: Floats) -> NDArray[np.bool_]:
        unrelated = np.einsum("...aa->...", scatter)
        of_mean = scatter.sum(axis=(-2, -1))
        if not self.inverted:
            return (of_mean < CANCELLED * unrelated) & _has_sound(scatter)
        of_mix = np.einsum("...ab,a,b->...", scatter, self._signs, self._signs)
        is_restored = (of_mean > RESTORED * unrelated) & (unrelated > PAUSE * self._power)
        return ((of_mix < CANCELLED * unrelated) | is_restored) & _has_sound(scatter)

    def _change_signs(self, scatter: Floats) -> None:
        self._signs = (1,) * len(scatter)
        if scatter.sum() < CANCELLED * scatter.trace():
            signs = np.where(scatter[scatter.diagonal().argmax()] < 0, -1, 1)
            self._signs = tuple((signs * signs[0]).tolist())
        self._power = scatter.trace()
        self.cancelled = self.cancelled or self.inverted

    def _release(self, channels: Audio) -> Audio:
        if self._held:
            channels, self._held = np.concatenate([*self._held, channels], axis=1), ()
        first, *others = channels
        mono = np.empty_like(first)
        # Channel by channel, which is several times faster than a mean along so short an axis.
        for channel, sign in zip(others, self._signs[1:], strict=True):
            first = (np.add if sign > 0 else np.subtract)(first, channel, out=mono)
        mono *= 1 / len(channels)
        return mono


def probe_stride(sr: int) -> int:
    """Return the distance between the samples that are looked at."""
    return sr // POINTS_A_SECOND | 1  # odd, so that test tones do not alias to zero


def describe(inverted: tuple[int, ...]) -> str:
    """Tell the user that these channels have been inverted."""
    which = f"channel{'s' * (len(inverted) > 1)} {', '.join(map(str, inverted))}"
    return f"The channels cancel each other. Where they do, they are mixed with {which} inverted."


def _has_sound(scatter: Floats) -> NDArray[np.bool_]:
    return np.einsum("...aa->...", scatter) > POINTS * SILENCE**2
