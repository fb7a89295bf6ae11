"""Fifty MP3 stations on a real Icecast: `musum watch` beside an FFmpeg process for each.

The stations keep excerpts in an archive, with every alert on and a page open. It needs Linux.
"""

import argparse
import base64
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

import musum_stream as ms
from benchmarks.inputs import Inputs
from benchmarks.measure import FFMPEG, MUSUM, print_header, print_row

BYTES_A_SECOND = 16_000  # 128 kbit/s
MUSIC_SECONDS = 1200
WARM_UP = 180  # seconds. The figures are from the fourth minute on.
QUICK = 40, 100  # the start and end of a quick measurement
TIMEOUT = 600  # seconds for the summaries that fall due when the window changes
CPU_TARGET, MEMORY_TARGET = 1.6, 2.0  # times FFmpeg's
PEER = ["-ac", "1", "-ar", "22050", "-af", "silencedetect", "-f", "null", "-"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(*command: str | Path, **options: object) -> Iterator[psutil.Popen]:
    process = psutil.Popen(command, stdin=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def broadcasting(mp3: bytes, stations: int, folder: Path) -> Iterator[list[str]]:
    """Play the music on each mount from another place, in real time, and yield the URLs."""
    port = free_port()
    owner = "<changeowner><user>nobody</user><group>nogroup</group></changeowner>"
    (folder / "icecast.xml").write_text(f"""<icecast>
        <listen-socket><port>{port}</port><bind-address>127.0.0.1</bind-address></listen-socket>
        <limits><sources>{stations}</sources><clients>{4 * stations + 10}</clients></limits>
        <authentication><source-password>test</source-password></authentication>
        <paths><logdir>{folder}</logdir><webroot>{folder}</webroot></paths>
        <security><chroot>0</chroot>{owner if os.geteuid() == 0 else ""}</security>
    </icecast>""")
    login = base64.b64encode(b"source:test").decode()
    head = f"HTTP/1.0\r\nAuthorization: Basic {login}\r\nContent-Type: audio/mpeg\r\n\r\n"
    with ExitStack() as stack:
        stack.enter_context(
            running("icecast2", "-c", folder / "icecast.xml", stderr=subprocess.DEVNULL)
        )
        time.sleep(3)  # a request that comes while it is starting can crash it
        mounts = []
        for number in range(stations):
            mounts.append(stack.enter_context(socket.create_connection(("127.0.0.1", port))))
            mounts[-1].sendall(f"PUT /{number}.mp3 {head}".encode())
        threading.Thread(target=feed, args=[mounts, mp3], daemon=True).start()
        time.sleep(5)  # to fill the burst that each listener is greeted with
        yield [f"http://127.0.0.1:{port}/{number}.mp3" for number in range(stations)]


def feed(mounts: list[socket.socket], mp3: bytes) -> None:
    """Send a tenth of a second at a time, about as encoders do."""
    start, size, looped = time.monotonic(), BYTES_A_SECOND // 10, mp3 * 2
    with suppress(OSError):  # the end
        for step in count():
            for number, mount in enumerate(mounts):
                place = (number * len(mp3) // len(mounts) + step * size) % len(mp3)
                mount.sendall(looped[place : place + size])
            time.sleep(max(start + (step + 1) / 10 - time.monotonic(), 0))


def fetch(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        url, timeout=60
    ) as reply:
        return reply.read().decode()


def keep_page_open(root: str) -> None:
    """Ask what an open page asks, and what Prometheus does."""
    for second in count():
        with suppress(OSError):
            fetch(f"{root}/now.json?token=benchmark")
            if second % 15 == 0:
                fetch(f"{root}/metrics")
        time.sleep(1)


def metric(root: str, name: str) -> list[float]:
    families = text_string_to_metric_families(fetch(f"{root}/metrics"))
    return [each.value for family in families for each in family.samples if each.name == name]


def with_children(processes: list[psutil.Popen]) -> list[psutil.Process]:
    return [each for process in processes for each in [process, *process.children(recursive=True)]]


def cpu_seconds(processes: list[psutil.Popen]) -> float:
    return sum(sum(each.cpu_times()[:4]) for each in with_children(processes))


def memory(processes: list[psutil.Popen]) -> float:
    """Return the proportional set size, in MiB."""
    return sum(each.memory_full_info().pss for each in with_children(processes)) / 2**20


def window_ending_after(moment: float) -> tuple[int, int]:
    """Return a length of about an hour, and the time just after `moment` at which a window ends."""
    ends = ((length, -(-int(moment) // length) * length) for length in range(3400, 3800))
    return min(ends, key=lambda each: each[1])


def seconds_to_fill() -> float:
    """Return the sound that a station's reservoir holds, by filling one."""
    import numpy as np

    summarizer = ms.Plan(method="excerpts", lean=True).new_summarizer(22050)
    summarizer.update(np.random.default_rng(0).standard_normal(600 * 22050, np.float32))
    return len(summarizer.snapshot().frames) * summarizer.settings.frame_seconds


def print_ratio(name: str, ours: float, peer: float, form: str, target: float = 0) -> None:
    verdict = f"{target}×: {'met' if ours <= target * peer else 'missed'}" if target else ""
    print_row(name, form.format(ours), form.format(peer), f"{ours / peer:.2f}×", verdict)


def compare(urls: list[str], folder: Path, stack: ExitStack, is_quick: bool) -> None:
    fill, port, start = seconds_to_fill(), free_port(), time.time()
    # Long enough to fill the reservoirs, and to include the first checkpoints at five minutes.
    window, ending = window_ending_after(start + max(320, 1.05 * fill + 40))
    tables = [f'[stations.s{number}]\nsource = "{url}"' for number, url in enumerate(urls)]
    settings = [f"window = {window}", 'method = "excerpts"']
    (folder / "stations.toml").write_text("\n".join([*settings, *tables]))
    command = [*MUSUM, "watch", folder / "stations.toml", "--serve", str(port)]
    log = stack.enter_context((folder / "log").open("w"))
    environment = os.environ | {"MUSUM_TOKEN": "benchmark"}
    ours = [stack.enter_context(running(*command, env=environment, stderr=log))]
    peers = [
        stack.enter_context(running(*FFMPEG, "-i", url, *PEER, stderr=subprocess.DEVNULL))
        for url in urls
    ]
    root = f"http://127.0.0.1:{port}"
    threading.Thread(target=keep_page_open, args=[root], daemon=True).start()

    def reading() -> tuple[float, float, float]:
        if any(process.poll() is not None for process in ours + peers):
            sys.exit(f"A listener has ended.\n{(folder / 'log').read_text()}")
        return time.time(), cpu_seconds(ours), cpu_seconds(peers)

    if is_quick:
        time.sleep(start + QUICK[0] - time.time())
        first = reading()
        time.sleep(start + QUICK[1] - time.time())
        span, cpu, peer_cpu = (b - a for a, b in zip(first, reading(), strict=True))
        print_header(f"{len(urls)} stations, early on", "musum watch", "FFmpeg", "Ratio", "Target")
        print_ratio("CPU, share of a core", cpu / span, peer_cpu / span, "{:.1%}")
        print_ratio("Memory, reservoirs not full", memory(ours), memory(peers), "{:.0f} MiB")
        return

    time.sleep(start + WARM_UP - time.time())
    first, sizes = reading(), []
    while time.time() < ending - 7:  # a station's opening burst runs ahead of the clock
        if min(metric(root, "musum_heard_seconds_total")) > 1.05 * fill:
            sizes.append((memory(ours), memory(peers)))
        time.sleep(max(min(10, ending - 7 - time.time()), 0))
    last, peak = reading(), 0.0
    if not sizes:
        sys.exit(f"The reservoirs, of {fill:.0f} s, were not all full.")
    while min(metric(root, "musum_summaries_total")) < 1 or time.time() < ending + 10:
        if time.time() > ending + TIMEOUT:
            sys.exit(f"Some windows were never written.\n{(folder / 'log').read_text()}")
        peak = max(peak, memory(ours))
        time.sleep(2)
    after = reading()

    span, cpu, peer_cpu = (b - a for a, b in zip(first, last, strict=True))
    share, peer_share = cpu / span, peer_cpu / span
    turn_cpu = after[1] - last[1] - share * (after[0] - last[0])
    size, peer_size = (max(column) for column in zip(*sizes, strict=True))
    print_header(f"{len(urls)} stations", "musum watch", "FFmpeg", "Ratio", "Target")
    print_ratio("CPU, share of a core", share, peer_share, "{:.1%}", CPU_TARGET)
    hourly = share + turn_cpu / 3600
    print_ratio("with an hourly change of window", hourly, peer_share, "{:.1%}", CPU_TARGET)
    print_ratio("Memory, reservoirs full", size, peer_size, "{:.0f} MiB", MEMORY_TARGET)
    print_ratio("at its peak, as the window changes", peak, peer_size, "{:.0f} MiB", MEMORY_TARGET)
    gaps = sum(metric(root, "musum_gaps_total"))
    rows = ms.Archive(folder / "archive").windows()
    closed = [row for row in rows if row["end"].timestamp() == ending]
    short = max(ending - start - row["heard"] for row in closed)
    print(
        f"\n{gaps:.0f} gaps. {len(closed)} windows were written within {after[0] - ending:.0f} s "
        f"of the change, for {turn_cpu:.0f} s of CPU. The shortest lacks {short:.1f} s of the time "
        "since the command was started."
    )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark stations", description=__doc__)
    parser.add_argument("music", type=Path, help="a folder of music")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmark"))
    parser.add_argument("--stations", type=int, default=50)
    parser.add_argument("--quick", action="store_true", help="measure only the first 100 s")
    arguments = parser.parse_args(argv)
    mp3 = Inputs(arguments.music, arguments.cache).get(MUSIC_SECONDS, ".mp3").read_bytes()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (served := folder / "icecast").mkdir()
        folder.chmod(0o711)  # Icecast will not run as root
        served.chmod(0o777)
        urls = stack.enter_context(broadcasting(mp3, arguments.stations, served))
        compare(urls, folder, stack, arguments.quick)


if __name__ == "__main__":
    main(sys.argv[1:])
