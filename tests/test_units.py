import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from musum_stream.units import parse_size, parse_time


@pytest.mark.parametrize(
    "text", ["90", "90s", "90 S", " 1.5m", "1,5 min", "1m30s", "1 m 30 s", "1:30", "0:01:30", "9e1"]
)
def test_times_are_read_as_people_type_them(text):
    assert parse_time(text) == 90


@pytest.mark.parametrize("text", ["", "m", "1,500", "1h30", "1:99", "nan", "inf", "5 parsecs", "²"])
def test_unclear_times_are_refused(text):
    with pytest.raises(ValueError, match="not a time"):
        parse_time(text)


@settings(max_examples=500)
@given(st.text("0123456789.,:-+ ehmsdw", max_size=80) | st.text())
def test_any_text_is_a_finite_time_or_is_refused(text):
    try:
        assert math.isfinite(parse_time(text))
    except ValueError as error:
        assert "not a time" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("text", "size"),
    [("50G", 50e9), ("500MB", 500e6), ("1.5 GiB", 1.5 * 2**30), ("2,5 tb", 2.5e12), ("800", 800)],
)
def test_sizes_are_read_as_people_type_them(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "G", "-1G", "1,500MB", "5 iB", "inf", "5 acres"])
def test_unclear_sizes_are_refused(text):
    with pytest.raises(ValueError, match="not a size"):
        parse_size(text)
