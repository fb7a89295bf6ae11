"""The table of options, and the signatures and commands that must agree with it."""

import inspect
import os

import numpy as np
import pytest
from programs import musum
from signals import music

import musum_stream as ms
from musum_stream.errors import UsageError
from musum_stream.methods import METHODS
from musum_stream.options import GROUPS, OPTIONS, options_of

COMMAND_ONLY = {"as_json", "serve", "rate", "channels", "format"}  # Python has RawFormat


def defaults_of(function):
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def names_in(*headings):
    return {option.name for heading in headings for option in GROUPS[heading]}


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (ms.Plan, options_of("summarize").keys() - COMMAND_ONLY),
        (
            ms.summarize,
            options_of("summarize").keys() & names_in("The summary", "Reading the source"),
        ),
        (ms.batch, options_of("batch").keys()),
        (ms.evaluate, options_of("evaluate").keys()),
    ],
)
def test_signatures_have_the_options_and_defaults_of_the_table(function, names):
    defaults = defaults_of(function)
    assert names - defaults.keys() == set()
    found = {name: OPTIONS[name].read(defaults[name]) or None for name in names}
    assert found == {name: OPTIONS[name].default or None for name in names}


def test_a_plan_takes_values_as_they_are_typed():
    typed = ms.Plan(
        duration="5s", frame="100ms", target_sr="16000", archive="a", keep="2d", max_disk="1.5G"
    )
    assert typed == ms.Plan(
        duration=5, frame=0.1, target_sr=16000, archive="a", keep=172_800, max_disk=1_500_000_000
    )


def test_summarize_takes_values_as_they_are_typed():
    y = music(20)
    typed = ms.summarize(y, "2s", "Gaussian", sr=22050, stop_after="0:10", target_sr="Native")
    plain = ms.summarize(y, 2, "gaussian", sr=22050, stop_after=10)
    np.testing.assert_array_equal(typed.y, plain.y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"duration": "soon"}, "duration: 'soon' is not a time"),
        ({"stop_after": float("nan")}, "stop_after: it must be between"),
        ({"seed": 1.5}, "seed: it must be a whole number"),
        ({"target_sr": "16k"}, "target_sr: '16k' is not a whole number of Hz, or native"),
    ],
)
def test_an_error_names_the_option(options, message):
    with pytest.raises(UsageError, match=message):
        ms.Plan(**options)


def test_a_plan_shows_no_secret():
    plan = ms.Plan(duration=5, header="Key: hush", notify="json://hush@x", on_alert="echo hush")
    assert "duration=5" in repr(plan)
    assert "hush" not in repr(plan)


def test_the_help_names_every_method():
    words = OPTIONS["method"].help.replace(",", " ").replace(".", " ").split()
    assert METHODS.keys() - set(words) == set()


def test_help_puts_each_option_under_its_heading():
    sections = musum("summarize", "--help").stdout.decode().replace(os.linesep, "\n").split("\n\n")
    (archive,) = (section for section in sections if section.startswith("Archive:"))
    assert "--max-disk SIZE" in archive
    assert "--duration" not in archive
