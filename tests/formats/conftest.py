from dataclasses import replace

import pytest
from signals import music

import musum_stream as ms
from musum_stream.summary import Origin


@pytest.fixture(scope="package")
def summary():
    made = ms.summarize(music(12), 4, "random", sr=22050, seed=7)
    return replace(made, origin=Origin("Dvořák, PEAK data.mp3", "ab" * 16))
