"""A real PulseAudio input, recorded through PortAudio."""

import dataclasses
import os
import signal
import time

import numpy as np
import pytest
import soundfile
from programs import Running, musum, parse_event
from received import Receiving
from servers import kill
from signals import tone

from musum_stream.errors import SourceError
from musum_stream.sources import MicrophoneSource
from musum_stream.sources.microphone.devices import Device, channels_to_open, choose, find_again

USB = Device(1, "USB Audio (hw:1,0)", "ALSA", 8, 48000, False)
USB_PRO = Device(2, "USB Audio Pro (hw:2,0)", "ALSA", 1, 96000, False)
DEFAULT = Device(12, "default", "ALSA", 32, 44100, True)


@pytest.fixture
def tones(tmp_path):
    """440 Hz on the left and 1000 Hz on the right, in whole cycles, so that it loops smoothly."""
    path = tmp_path / "tones.wav"
    soundfile.write(path, np.stack([tone(5, 48000, 440), tone(5, 48000, 1000)], axis=1), 48000)
    return path


@pytest.mark.slow
def test_twelve_seconds_are_read_in_full_while_summaries_are_made(microphone, song, folder):
    microphone.play(song)
    options = ["--stop-after", 12, "--every", 1, "-d", 3, "--state", "room.musum"]
    started = time.monotonic()
    done = musum("summarize", "mic", *options, "--json")
    assert time.monotonic() - started > 12
    assert done.summary["heard"] == pytest.approx(12, abs=0.001)
    assert len(done.events("summary")) > 3
    assert not done.events("gap")


@pytest.mark.slow
def test_windows_leave_out_no_audio(microphone, song, folder):
    microphone.play(song)
    options = ["--stop-after", 6, "--window", 2, "-d", 1, "-o", "{index}.wav"]
    done = musum("summarize", "mic:vmi", *options, "--json")
    windows = done.events("summary") + done.events("silence")
    assert len(windows) >= 3
    assert sum(window["heard"] for window in windows) == pytest.approx(6, abs=0.01)
    assert not done.events("gap")


@pytest.mark.slow
def test_no_sample_is_lost_while_the_interpreter_is_busy(microphone, tones):
    microphone.play(tones)
    with Receiving("mic:vmic") as mic:
        mic.wait(lambda: mic.blocks and mic.blocks[-1].samples.any())
        mic.wait_for_audio(0.5)
        start = len(mic.samples)
        sum(range(10**8))  # holds the interpreter's lock throughout
        mic.wait_for_audio(1)
    assert not mic.gaps
    for y, hz in zip(mic.samples[start:].T, (440, 1000), strict=True):
        # Each sample of an unbroken sine follows from the two before it.
        step = 2 * np.cos(2 * np.pi * hz / mic.blocks[0].sr)
        assert y.max() > 0.2
        assert np.abs(y[2:] - step * y[1:-1] + y[:-2]).max() < 0.002


@pytest.mark.slow
def test_what_a_full_queue_drops_is_a_gap(microphone):
    mic = Receiving(MicrophoneSource("vmic", backlog=0.5))
    mic.start_clock()
    time.sleep(3)
    with mic:
        mic.wait(lambda: mic.gaps)
        mic.wait_for_audio(0.5)
    assert "faster than it was taken" in mic.gaps[0].reason
    assert mic.missed > 1.5
    assert abs(mic.unaccounted) < 1


@pytest.mark.slow
def test_a_device_that_vanishes_or_freezes_is_waited_for(microphone):
    with Receiving("mic:vmic") as mic:
        mic.wait_for_audio(1)
        mic.start_clock()
        kill(microphone.server)
        mic.wait_for_trouble()
        microphone.start()
        mic.wait(lambda: mic.source.trouble is None)
        mic.wait_for_audio(1)
        microphone.server.send_signal(signal.SIGSTOP)
        mic.wait_for_trouble("does not respond")
        microphone.server.send_signal(signal.SIGCONT)
        mic.wait(lambda: mic.source.trouble is None)
        mic.wait_for_audio(1)
    assert len(mic.gaps) == 2
    assert mic.missed > 2
    assert abs(mic.unaccounted) < 1


@pytest.mark.slow
def test_ctrl_c_on_a_frozen_device_keeps_what_was_read(microphone, tones, folder):
    microphone.play(tones)
    with Running("summarize", "mic", "-d", 1, "--channel", 2, process_group=0) as run:
        run.next("status", lambda event: event["heard"] > 3)
        microphone.server.send_signal(signal.SIGSTOP)
        run.next("status", lambda event: event.get("trouble"))
        os.killpg(run.process.pid, signal.SIGINT)
        done = run.finish()
    assert done.summary["heard"] > 3
    assert done.events("gap")[-1]["seconds"] > 2
    y, sr = soundfile.read("mic.summary.wav")
    assert np.abs(np.fft.rfft(y, sr)).argmax() == pytest.approx(1000, abs=30)


@pytest.mark.slow
def test_devices_are_listed(microphone):
    assert "vmic" in musum("devices").stdout.decode()
    listed = map(parse_event, musum("devices", "--json").stdout.splitlines())
    (vmic,) = [device for device in listed if device["name"] == "vmic"]
    with Receiving(f"mic:{vmic['number']}") as mic:
        mic.wait_for_audio(0.1)
    assert (mic.source.device.name, mic.blocks[0].sr) == ("vmic", vmic["sr"])


def test_an_unknown_device_is_refused_with_the_choices(microphone):
    with pytest.raises(SourceError, match=r"no input device matches.\nChoose .*\(vmic\)"):
        MicrophoneSource("theremin")


@pytest.mark.slow
def test_without_portaudio_only_the_microphone_fails(song, folder):
    (folder / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    env = os.environ | {"PYTHONPATH": str(folder)}
    for command in (["summarize", "mic"], ["devices"]):
        done = musum(*command, env=env)
        assert done.code == 1
        assert "libportaudio2" in done.stderr
    assert musum("summarize", song, "-d", 1, env=env).code == 0


def test_a_device_is_chosen_by_number_or_by_part_of_its_name():
    devices = [USB, USB_PRO, DEFAULT]
    assert [choose(devices, wanted) for wanted in ("1", "pro", None)] == devices
    with pytest.raises(SourceError, match="several"):
        choose(devices, "usb")
    with pytest.raises(SourceError, match="no input device matches"):
        choose(devices, "0")


def test_a_device_that_windows_lists_for_each_host_api_is_one_device():
    systems = "MME", "Windows DirectSound", "Windows WASAPI"
    devices = [Device(n, "USB Audio", api, 2, 48000, False) for n, api in enumerate(systems)]
    devices.append(Device(3, "Built-in", "MME", 2, 48000, True))
    assert [choose(devices, name).number for name in ("usb", "USB Audio", "2")] == [0, 0, 2]


def test_a_replugged_device_is_found_again_but_not_mistaken_for_its_twin():
    moved = dataclasses.replace(USB, number=5, name="USB Audio (hw:3,0)")
    assert find_again([USB_PRO, moved], USB, former=[USB, USB_PRO]) == moved
    with pytest.raises(SourceError, match="gone"):
        find_again([USB_PRO, moved], USB, former=[USB, USB_PRO, moved])


def test_all_real_channels_are_opened_and_no_invented_ones():
    assert channels_to_open(USB, None) == 8
    assert channels_to_open(DEFAULT, None) == 2
    assert channels_to_open(DEFAULT, 5) == 5
    with pytest.raises(SourceError, match="no channel 2"):
        channels_to_open(USB_PRO, 2)
