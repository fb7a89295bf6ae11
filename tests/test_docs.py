"""The commands and examples in the docs do what a reader would copy them for."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import soundfile
from paths import ROOT
from programs import MUSUM, ffmpeg
from servers import Icecast, VirtualMicrophone
from signals import music

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STATION = "http://station.example/live.mp3"
# Setting up is for test_install.py, and the benchmarks take an hour.
RUN_ELSEWHERE = ("pip ", "python3 -m venv", "scripts/")


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line and not line.startswith(RUN_ELSEWHERE)]


@pytest.fixture
def workplace(folder, song):
    """The files that the docs name."""
    for name in "song.wav", "song.mp3", "concert.mkv":
        ffmpeg("-i", song, name)
    Path("music").mkdir()
    rows = ["path,genre,artist,power,tenderness"]
    for n in range(10):
        soundfile.write(f"music/{n}.flac", music(6, seed=n) / (1 + 3 * (n % 2)), 22050)
        rows.append(f"music/{n}.flac,{'loud' if n % 2 else 'soft'},{n // 2},{n % 2},{n / 10}")
    Path("labels.csv").write_text("\n".join(rows))


def shell(command, env):
    script = f'musum() {{ {shlex.join(MUSUM)} "$@"; }}; {command}'
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, timeout=300)
    assert done.returncode == 0, f"{command}\n{done.stderr.decode()}"


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
@pytest.mark.usefixtures("workplace")
def test_commands(page, song):
    text, env, url = "\n".join(commands(page)), os.environ, STATION
    with ExitStack() as servers:
        if STATION in text:
            station = servers.enter_context(Icecast())
            station.play(song)
            url = station.url
        if re.search(r" mic\b|parec", text):
            microphone = servers.enter_context(VirtualMicrophone())
            microphone.play(song)
            env = microphone.env
        for command in commands(page):
            command = command.partition("  #")[0].replace("--serve 8080", "--serve 0")
            if re.search(rf"{STATION}| mic\b|parec", command):
                command += " --stop-after 2"  # these would go on for ever
            shell(command.replace(STATION, url), env)
            if written := re.search(r" -o ([\w./]+)( |$)", command):
                assert os.path.exists(written[1])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
@pytest.mark.usefixtures("workplace")
def test_python(page):
    subprocess.run([sys.executable, "-c", "".join(blocks(page, "python"))], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.usefixtures("workplace")
def test_the_file_example():
    command = [sys.executable, ROOT / "examples/summarize_file.py", "song.mp3"]
    losses = dict(re.findall(r"(\w+): KL (\S+)", subprocess.check_output(command, text=True)))
    assert float(losses["refined"]) < float(losses["random"]) / 2
    assert soundfile.info("song.summary.wav").duration == pytest.approx(5, abs=0.05)
