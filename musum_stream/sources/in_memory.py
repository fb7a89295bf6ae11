"""Audio that has no path: arrays, bytes, tar members, and what Hugging Face's datasets yield."""

import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from musum_stream.core.pcm import as_array, is_number, split_pair
from musum_stream.core.settings import MAX_CHANNELS
from musum_stream.core.speakers import Speakers, common_speakers
from musum_stream.errors import SourceError, UsageError
from musum_stream.redaction import public_name
from musum_stream.sources.array import ArraySource, IteratorSource
from musum_stream.sources.base import Block, Gap, Source
from musum_stream.sources.opening import URL_SCHEME, SourceLike, open_source

LARGEST_IN_MEMORY = 32 * 2**20  # bytes of a member; a larger one goes to a temporary file
PACKED_PATH = re.compile(r"(?:zip|tar)://(?P<member>.+?)::(?P<outer>.+)")  # as fsspec writes it


class Decoder(Protocol):
    """torchcodec's AudioDecoder, which is what an audio column of `datasets` holds."""

    def get_all_samples(self) -> Any: ...


Samples: TypeAlias = ArrayLike | Iterable[ArrayLike] | tuple[ArrayLike, int] | tuple[int, ArrayLike]
Clip: TypeAlias = SourceLike | Samples | bytes | Mapping[str, Any] | Decoder
AudioLike: TypeAlias = Clip | Sequence[Clip]


def as_source(audio: Any, sr: int | None) -> SourceLike | Sequence[SourceLike]:
    """Turn any audio into something that `open_source` takes. `sr` is the rate of bare arrays."""
    if pair := split_pair(audio):
        return ArraySource(*pair)
    if _is_list_of_clips(audio):
        are_names = all(_is_name(clip) and not _packed_path(clip) for clip in audio)
        return audio if are_names else ClipList(audio, sr)
    if packed := _packed_path(audio):
        return _unpacked(packed)
    if _is_name(audio) or isinstance(audio, Source):
        return audio
    if isinstance(audio, bytes | bytearray | memoryview):
        return io.BytesIO(audio)
    if hasattr(audio, "as_py"):  # a cell of an Arrow table
        return as_source(audio.as_py(), sr)
    if isinstance(audio, Mapping):
        return _from_mapping(audio, sr)
    if hasattr(audio, "get_all_samples"):
        samples = audio.get_all_samples()
        return ArraySource(as_array(samples.data).T, samples.sample_rate)
    if hasattr(audio, "read"):
        return _seekable_copy(audio) if _is_tar_member(audio) else audio
    if not needs_rate(audio):
        raise UsageError(
            f"{type(audio).__name__} is not audio. Give a path, a URL, bytes, a binary file "
            "object, an array, an iterator of arrays, or a list of clips."
        )
    if sr is None:
        raise UsageError("an array does not say what its sample rate is. Give sr=.")
    return ArraySource(audio, sr) if hasattr(audio, "__len__") else IteratorSource(audio, sr)


def needs_rate(audio: Any) -> bool:
    """Say whether this is, or holds, an array that does not state its own sample rate."""
    if split_pair(audio):
        return False
    if _is_list_of_clips(audio):
        return any(map(needs_rate, audio))
    if isinstance(audio, Mapping):
        return audio.get("array") is not None and not audio.get("sampling_rate")
    is_encoded = isinstance(audio, bytes | bytearray | memoryview) or hasattr(audio, "read")
    has_items = hasattr(audio, "__len__") or isinstance(audio, Iterable)
    return has_items and not (is_encoded or _is_name(audio) or isinstance(audio, Source))


class ClipList(Source):
    """Several clips as one stream, in the order given."""

    name = "the list of clips"
    stem = "clips"

    def __init__(self, clips: Sequence[Clip], sr: int | None) -> None:
        self._clips, self._sr = clips, sr
        if not any(hasattr(clip, "read") or isinstance(clip, Source | Iterator) for clip in clips):
            self.reopen = partial(ClipList, clips, sr)

    def stated_speakers(self) -> Speakers:
        sources = self._sources() if self.reopen else ()
        return common_speakers(source.stated_speakers() for source in sources)

    def __iter__(self) -> Iterator[Block | Gap]:
        for source in self._sources():
            yield from source

    def _sources(self) -> Iterator[Source]:
        for clip in self._clips:
            with closing(open_source(as_source(clip, self._sr))) as source:
                yield source


def _is_name(audio: object) -> bool:
    return isinstance(audio, str | os.PathLike)


def _is_list_of_clips(audio: Any) -> bool:
    """A list is one array if it holds numbers, rows with a number for each channel, or stereo."""
    if not isinstance(audio, Sequence) or isinstance(audio, str | bytes | bytearray | memoryview):
        return False
    if audio and all(map(_is_one_instant, islice(audio, 2))):
        return False
    if not _may_be_channels(audio):
        return True
    if len(audio) > 2:
        raise UsageError(
            f"{len(audio)} lists of the same length could be channels or clips. For channels, give "
            "np.array(lists). For clips, give a list of arrays."
        )
    return False


def _may_be_channels(rows: Sequence[Any]) -> bool:
    """`datasets` returns an array of shape (channels, n) as nested lists."""
    return 1 < len(rows) <= MAX_CHANNELS and all(
        isinstance(row, list | tuple) and _has_numbers(row) and len(row) == len(rows[0])
        for row in rows
    )


def _has_numbers(row: Sequence[Any]) -> bool:
    return bool(row) and all(map(is_number, row[:2]))


def _is_one_instant(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return len(item) <= MAX_CHANNELS and _has_numbers(item)
    return is_number(item) or (getattr(item, "ndim", 0) == 1 and 0 < len(item) <= MAX_CHANNELS)


def _from_mapping(audio: Mapping[str, Any], sr: int | None) -> SourceLike | Sequence[SourceLike]:
    if audio.get("array") is not None:
        if not (sr := audio.get("sampling_rate") or sr):
            raise UsageError('the dict has an "array" but no "sampling_rate". Give sr=.')
        return ArraySource(audio["array"], sr)
    if audio.get("bytes") is not None:
        return io.BytesIO(audio["bytes"])
    if path := audio.get("path"):
        # As a Path, a file that is named "mic" or "-" is still a file.
        return as_source(path if URL_SCHEME.match(str(path)) else Path(path), sr)
    raise UsageError(
        'a dict of audio needs "array" and "sampling_rate", or "bytes", or "path". If this is '
        'a whole row of a data set, give its audio column, such as row["audio"].'
    )


def _packed_path(audio: object) -> re.Match[str] | None:
    return PACKED_PATH.fullmatch(audio) if isinstance(audio, str) else None


def _unpacked(path: re.Match[str]) -> IO[bytes]:
    """Return a copy of a file inside a zip or a tar, such as zip://a.wav::data.zip."""
    failure = f"cannot read {path['member']} in {public_name(path['outer'].split('::')[-1])}"
    try:
        from fsspec.core import url_to_fs

        files, name = url_to_fs(path.string)
        with files.open(name, "rb") as member:
            return _seekable_copy(member)
    except ImportError as error:  # of fsspec, or of what it needs for a protocol
        raise SourceError(f"{failure}: install {error.name or 'its fsspec backend'}.") from error
    except (FileNotFoundError, KeyError):
        raise SourceError(f"{failure}: there is no such file.") from None
    except Exception as error:  # each file system has errors of its own, which may show a token
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise SourceError(f"{failure}: it cannot be unpacked ({cause}).") from None


def _is_tar_member(file: object) -> bool:
    import tarfile

    return isinstance(file, tarfile.ExFileObject)


def _seekable_copy(member: IO[bytes]) -> IO[bytes]:
    """A member of a streamed tar cannot seek, and an MP4 may keep its index at its end."""
    copy = _SelfClosingFile(LARGEST_IN_MEMORY)
    copy.seek(position := member.tell())  # so that an error can say that it was not rewound
    shutil.copyfileobj(member, copy)
    copy.seek(position)
    return copy


class _SelfClosingFile(tempfile.SpooledTemporaryFile[bytes]):
    """A source leaves a file object open, and nobody else holds this one."""

    def __del__(self) -> None:
        self.close()
