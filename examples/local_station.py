"""Broadcast a file over and over on this computer, to have a radio station to try musum on.

python examples/local_station.py song.mp3
"""

import struct
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import musum_stream as ms

sound = ms.summarize(sys.argv[1], "10m", "beginning", stop_after="10m")
samples = (sound.y.clip(-1, 1) * 32767).astype("<i2")
unknown = 2**32 - 1  # the length of a stream
header = struct.pack("<4sI4s4sI", b"RIFF", unknown, b"WAVE", b"fmt ", 16)
header += struct.pack("<HHIIHH4sI", 1, 1, sound.sr, 2 * sound.sr, 2, 16, b"data", unknown)


class Station(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("icy-name", "Local station")
        self.end_headers()
        start, sent, size = time.monotonic(), 0, sound.sr // 4
        with suppress(OSError):  # the listener has left
            self.wfile.write(header)
            while True:
                self.wfile.write(samples.take(range(sent, sent + size), mode="wrap").tobytes())
                sent += size
                time.sleep(max(start + sent / sound.sr - time.monotonic(), 0))

    def log_message(self, *arguments):
        pass


with ThreadingHTTPServer(("127.0.0.1", 0), Station) as server, suppress(KeyboardInterrupt):
    print(f"http://127.0.0.1:{server.server_port}/live.wav", flush=True)
    server.serve_forever()
