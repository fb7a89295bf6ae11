"""Input devices, and choosing among them."""

import re
from dataclasses import dataclass

from musum_stream.errors import SourceError

# ALSA's plugins, such as "default" and "pulse", report at least this many, most of them fake.
PLUGIN_CHANNELS = 32
CARD_NUMBER = re.compile(r"(?<=\(hw:)\d+")


@dataclass(frozen=True)
class Device:
    number: int  # it may change when devices come and go
    name: str
    system: str  # ALSA, Core Audio, MME and the like
    channels: int
    sr: int
    default: bool


def choose(devices: list[Device], wanted: str | None) -> Device:
    """Return the device with this number, name or part of a name, or else the default one."""
    if not devices:
        raise SourceError("there is no input device")
    if wanted is None:
        matches = [device for device in devices if device.default]
    else:
        part = wanted.casefold()
        matches = [device for device in devices if str(device.number) == wanted]
        matches = matches or [device for device in devices if part == device.name.casefold()]
        if not matches and not wanted.isdigit():
            matches = [device for device in devices if part in device.name.casefold()]
    # Windows lists each device once for every host API.
    usual = {device.system for device in devices if device.default}
    matches = [device for device in matches if device.system in usual] or matches
    if len(matches) == 1:
        return matches[0]
    problem = "several input devices match" if matches else "no input device matches"
    choices = ", ".join(f"mic:{device.number} ({device.name})" for device in matches or devices)
    raise SourceError(f"{problem if wanted else 'there is no default input'}.\nChoose {choices}")


def find_again(devices: list[Device], device: Device, former: list[Device]) -> Device:
    """Find `device` in a new list, in which its number may differ from that in `former`."""

    def alike(among: list[Device]) -> list[Device]:
        model = CARD_NUMBER.sub("", device.name), device.system
        return [
            other for other in among if (CARD_NUMBER.sub("", other.name), other.system) == model
        ]

    has_twin = len(alike(former)) > 1  # then only the card's number tells them apart
    for other in alike(devices):
        if other.name == device.name or not has_twin:
            return other
    raise SourceError("the device has gone")


def channels_to_open(device: Device, channel: int | None) -> int:
    if (channel or 1) > device.channels:
        raise SourceError(f"there is no channel {channel}, as {device.name} has {device.channels}")
    return device.channels if device.channels < PLUGIN_CHANNELS else max(channel or 1, 2)
