"""Encrypted audio is called that, and is never summarized as noise."""

import pytest

import musum_stream as ms
from musum_stream.errors import SourceError

KEYS = f"-encryption_scheme cenc-aes-ctr -encryption_key {'1' * 32} -encryption_kid {'2' * 32}"


@pytest.mark.parametrize("codec", ["aac", "libopus", "alac"])
@pytest.mark.parametrize("options", [{}, {"start": 2.5}, {"skim": True}])
def test_common_encryption_is_named(encode, codec, options):
    data = encode("a.mp4", "-t", 3, "-c:a", codec, *KEYS.split())
    with pytest.raises(SourceError, match="encrypted"):
        ms.summarize(data, **options)


@pytest.mark.parametrize("tag", [b"aavd", b"drms"])
def test_a_shops_own_encryption_is_named(encode, tag):
    with pytest.raises(SourceError, match="encrypted"):
        ms.summarize(encode("a.m4b", "-t", 1).replace(b"mp4a", tag))
