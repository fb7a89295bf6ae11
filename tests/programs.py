"""Running musum, and the real programs that it is tested with."""

import importlib
import json
import os
import queue
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil
import pytest
from paths import TESTS

MUSUM = [sys.executable, "-m", "musum_stream"]
TIMEOUT = 60  # seconds; only a hang comes near it
WINDOWS = sys.platform == "win32"

needs_signals = pytest.mark.skipif(WINDOWS, reason="Windows cannot send this signal")
moves_open_files = pytest.mark.skipif(WINDOWS, reason="Windows cannot move or delete an open file")


def need(program):
    """Return a program's path. Without it a test is skipped, but fails under CI on Linux."""
    if not (path := shutil.which(program)):
        is_expected = os.environ.get("CI") and sys.platform == "linux"
        (pytest.fail if is_expected else pytest.skip)(f"{program} is not installed")
    return path


def allowed(name):
    """Return an odd name for a file, without the characters that this system refuses."""
    if sys.platform != "linux":
        name = name.encode(errors="ignore").decode()
    return re.sub(r'[<>:"|?*\\\x00-\x1f]', "", name) if WINDOWS else name


def mkfifo(path):
    if WINDOWS:
        pytest.skip("Windows has no named pipes among its files")
    os.mkfifo(path)


def symlink(target, link):
    with suppress(OSError) if WINDOWS else nullcontext():
        os.symlink(target, link)
    if not os.path.islink(link):
        pytest.skip("Wine 8 makes no symbolic links, and Windows only for some users")


def python_command(code):
    """Return a line that runs some Python, in sh and in cmd.exe. Use no double quotes in it."""
    return f'"{sys.executable}" -c "{code}"'


def write_script(stem, code):
    """Write a file that the shell can run, which runs some Python. Return its name."""
    script = Path(f"{stem}.bat" if WINDOWS else stem)
    script.write_text(f"@{python_command(code)} %*" if WINDOWS else f'{python_command(code)} "$@"')
    script.chmod(0o755)
    return str(script)


def river(name):
    """Return one of river's modules."""
    reason = "river needs bcryptprimitives.dll, which Wine 8 lacks"
    if WINDOWS:
        return pytest.importorskip(f"river.{name}", exc_type=ImportError, reason=reason)
    return importlib.import_module(f"river.{name}")


def limit_file_size(process, size=-1):
    """Let a process write no file of over `size` bytes, as if the disk were full. -1 lifts that."""
    if sys.platform != "linux":
        pytest.skip("only Linux can set the limits of another process")
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


def ffmpeg(*arguments):
    """Run FFmpeg, and return what it wrote to stdout."""
    command = [need("ffmpeg"), "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def parse_event(line):
    return json.loads(line, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


class Finished:
    """A command that has ended."""

    def __init__(self, code, stdout, stderr):
        self.code, self.stdout, self.stderr = code, stdout, stderr.decode(errors="replace")
        assert "Traceback" not in self.stderr, self.stderr

    def events(self, kind):
        events = map(parse_event, self.stdout.splitlines())
        return [event for event in events if event["event"] == kind]

    @property
    def summary(self):
        assert self.code == 0, self.stderr
        return self.events("summary")[-1]


def musum(*arguments, input=b"", **options):
    """Run the command to its end."""
    command = [*MUSUM, *map(str, arguments)]
    done = subprocess.run(command, input=input, capture_output=True, timeout=300, **options)
    return Finished(done.returncode, done.stdout, done.stderr)


class Running:
    """`musum ... --json` in the background, with a pipe to its stdin. Use it in a `with`."""

    def __init__(self, *arguments, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self._scratch = tempfile.TemporaryDirectory()
        self._interrupt = Path(self._scratch.name, "interrupt")
        start = [sys.executable, TESTS / "interruptible.py", self._interrupt] if WINDOWS else MUSUM
        command = [*start, *map(str, arguments), "--json"]
        self.process = subprocess.Popen(command, **pipes | options)
        self._lines = []
        self._unseen = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        self._scratch.cleanup()

    def _read(self):
        for line in self.process.stdout or ():
            self._lines.append(line)
            self._unseen.put(line)
        self._unseen.put(None)

    def feed(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def next(self, kind, where=lambda event: True):
        """Wait for the next event of a kind."""
        deadline = time.monotonic() + TIMEOUT
        while line := self._unseen.get(timeout=max(deadline - time.monotonic(), 0)):
            if (event := parse_event(line))["event"] == kind and where(event):
                return event
            assert time.monotonic() < deadline, f"no {kind} event came"
        pytest.fail(f"it ended with no {kind} event: {self.process.stderr.read()}")

    def finish(self, signal=None):
        """Send a signal, if any, and wait for the end. On Windows every signal is Ctrl-C."""
        if signal is not None and WINDOWS:
            self._interrupt.touch()
        elif signal is not None:
            self.process.send_signal(signal)
        code = self.process.wait(TIMEOUT)
        self._reader.join(TIMEOUT)
        return Finished(code, b"".join(self._lines), self.process.stderr.read())
