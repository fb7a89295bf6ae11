"""`musum devices`."""

from dataclasses import asdict, dataclass

import click

from musum_stream.cli.console import printable, say
from musum_stream.cli.options import command


@command
def devices(as_json: bool) -> None:
    """List the microphones and line inputs.

    \b
    Choose one by its number, or by part of its name, since numbers can change:
      musum summarize mic:2
      musum summarize mic:usb
    """
    from musum_stream.run import Event
    from musum_stream.sources.microphone.devices import Device
    from musum_stream.sources.microphone.source import input_devices

    @dataclass(frozen=True)
    class DeviceEvent(Device, Event):
        event = "device"

    found = input_devices()
    if not found:
        say("There is no input device.")
    for device in found:
        source = f"mic:{device.number}"
        if as_json:
            click.echo(DeviceEvent(**asdict(device)).to_json(source))
        else:
            channels = f"{device.channels} channel{'s' * (device.channels > 1)}"
            details = f"{device.system}, {device.sr} Hz, {channels}{', default' * device.default}"
            click.echo(printable(f"{source:<7} {device.name} ({details})"))
