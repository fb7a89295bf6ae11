"""What differs on Windows and macOS. Where it can be, it is simulated on the other systems too."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest
import soundfile
from programs import WINDOWS, musum, write_script
from signals import music

import musum_stream as ms
from musum_stream.cli.wildcards import expand_wildcards
from musum_stream.errors import OutputError, SourceError
from musum_stream.formats import files
from musum_stream.monitor.station_list import _command
from musum_stream.run.names import Template

pytestmark = pytest.mark.usefixtures("folder")
only_windows = pytest.mark.skipif(not WINDOWS, reason="only Windows does this")


def test_wildcards_match_in_order_and_brackets_are_text():
    names = ["a [+44.7].wav", "b.wav", "c [+44.7].wav"]
    for name in reversed(names):
        Path(name).touch()
    assert expand_wildcards(["*.wav"]) == tuple(names)
    assert expand_wildcards([Path("? [+44.7].wav")]) == (Path(names[0]), Path(names[2]))
    unchanged = "-", "[b].wav", "%PATH%", "http://127.0.0.1/b.wav?token=*"
    assert expand_wildcards(unchanged) == unchanged
    with pytest.raises(SourceError, match="no file matches"):
        expand_wildcards(["*.mp3"])


@only_windows
def test_the_command_expands_wildcards_but_not_in_options():
    for name in "1.wav", "2.wav":
        soundfile.write(name, music(2), 22050)
    done = musum("summarize", "*.wav", "--method", "random", "-o", "$OS.wav", "--json")
    assert (done.summary["heard"], Path(done.summary["path"]).name) == (4, "$OS.wav")


def test_redirected_output_is_utf8_whatever_the_code_page():
    ms.summarize(music(2), 1, "random", sr=22050).write("Dvořák.wav")
    done = musum("info", "Dvořák.wav", "歌.wav", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.stdout.decode().startswith("Dvořák.wav: a summary")
    assert "歌.wav" in done.stderr


def test_sqlite_takes_the_address_of_a_network_drive(folder):
    share = PureWindowsPath(r"\\server\share\a #1.db")
    assert files.sqlite_uri(share, "mode=ro") == "file:////server/share/a%20%231.db?mode=ro"
    with closing(sqlite3.connect(files.sqlite_uri(folder / "a #1.db", "mode=rwc"), uri=True)):
        assert os.listdir() == ["a #1.db"]


def test_scripts_and_styles_have_their_types_whatever_the_registry_says():
    program = """if True:
        import mimetypes
        for suffix in ".js", ".css":
            mimetypes.add_type("text/plain", suffix)
        import musum_stream.monitor.routes
        from starlette.responses import FileResponse
        print(FileResponse("a.js").media_type, FileResponse("a.css").media_type)
    """
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["text/javascript", "text/css"]


def test_the_shell_runs_a_station_lists_script_from_any_folder(folder):
    (place := folder / "R&D's (new) list").mkdir()
    script = Path(write_script(place / "hook", "import sys; print(sys.argv[1])"))
    command = _command(f"./{script.name} hello", place)
    assert subprocess.check_output(command, shell=True, text=True) == "hello\n"


def test_a_template_takes_unpadded_fields_and_times_before_1970():
    assert Template("%Y-%-m-%-d_%-H.wav").name(0, -86400 * 100) == "1969-9-23_0.wav"


@only_windows
def test_a_name_that_windows_lacks_is_refused_before_the_work():
    with pytest.raises(OutputError, match="does not allow :"):
        files.check_writable("at 12:30.wav")


@only_windows
def test_a_file_that_another_program_has_open_is_waited_for_or_named(monkeypatch):
    def write():
        with files.atomic_write("a") as file:
            file.write(b"new")

    Path("a").write_bytes(b"old")
    with open("a", "rb") as player:
        monkeypatch.setattr(files.time, "sleep", lambda seconds: None)
        with pytest.raises(files.TemporaryOutputError, match="another program has it open"):
            write()
        monkeypatch.setattr(files.time, "sleep", lambda seconds: player.close())
        write()
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"a": b"new"}


@pytest.mark.slow
@pytest.mark.skipif(WINDOWS, reason="Windows has no such limit")
@pytest.mark.parametrize(("hard", "workers"), [(256, 8), (48, 1)])
def test_workers_raise_a_low_limit_on_open_files_or_stay_within_it(hard, workers):
    program = f"""if True:
        import os, resource
        from musum_stream.datasets.workers import Workers
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, {hard}))
        print(len({{pid for _, pid in Workers(8).run(lambda task: os.getpid(), range(8))}}))
    """
    assert int(subprocess.check_output([sys.executable, "-c", program])) == workers
