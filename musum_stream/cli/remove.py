"""`musum remove`."""

import sys
from contextlib import suppress
from pathlib import Path

import click

from musum_stream.cli.console import printable, say, say_always
from musum_stream.cli.options import command


@command
@click.argument("folder", metavar="ARCHIVE", type=Path)
@click.option("--name", metavar="NAME", required=True, help="The source to delete.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def remove(folder: Path, name: str, yes: bool) -> None:
    """Delete one source from an archive.

    Use it to put a wrong time zone or name right: remove the source, and archive its files again.
    The original recordings and the other sources are not touched.

    \b
    Example:
      musum remove archive --name SITE1
    """
    from musum_stream.archive.reader import Archive
    from musum_stream.archive.removal import describe_source, remove_source

    archive = Archive(folder)
    what = f"{name!r} from {folder}: {describe_source(archive, name)}"
    if not (yes or _confirm(f"This will delete {what}.\nIt cannot be undone. Go on?")):
        say_always("Nothing was deleted. To delete without being asked, add --yes.")
        sys.exit(1)
    remove_source(archive, name)
    say(f"Deleted {what}.")


def _confirm(question: str) -> bool:
    with suppress(click.Abort):  # there is no input, as in a script
        return click.confirm(printable(question), err=True)
    say_always("")
    return False
