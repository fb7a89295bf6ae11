"""Real Icecast, MediaMTX and PulseAudio servers, and a scripted web server, all on loopback."""

import base64
import http.server
import json
import os
import re
import select
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

from programs import free_port, need, wait_until

QUIET = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
CODECS = {
    "mp3": ("libmp3lame", "mp3", "audio/mpeg"),
    "aac": ("aac", "adts", "audio/aac"),
    "vorbis": ("libvorbis", "ogg", "application/ogg"),
    "opus": ("libopus", "ogg", "application/ogg"),
}


class Programs:
    """Background programs with a folder of their own. Use it in a `with`."""

    def __init__(self):
        # pytest's folders are too long for a socket's path, and closed to Icecast's user.
        self.folder = Path(tempfile.mkdtemp(prefix="musum-"))
        self._processes = []

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def start(self):
        """Start the server, if there is one. A test may kill it and start it again."""

    def __exit__(self, *error):
        for process in self._processes:
            kill(process)
        shutil.rmtree(self.folder, ignore_errors=True)

    def spawn(self, program, *arguments, **options):
        command = [need(program), *map(str, arguments)]
        self._processes.append(subprocess.Popen(command, **QUIET | options))
        return self._processes[-1]


def kill(process):
    process.kill()
    process.wait()


class Icecast(Programs):
    """A radio station: `with Icecast() as station: station.play(song)`, then read `station.url`."""

    def __init__(self):
        need("icecast2")
        super().__init__()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/live.mp3"
        self.folder.chmod(0o777)
        owner = "<changeowner><user>nobody</user><group>nogroup</group></changeowner>"
        (self.folder / "icecast.xml").write_text(f"""<icecast>
            <listen-socket>
                <port>{self.port}</port><bind-address>127.0.0.1</bind-address>
            </listen-socket>
            <limits><source-timeout>120</source-timeout></limits>
            <authentication><source-password>test</source-password></authentication>
            <paths><logdir>{self.folder}</logdir><webroot>{self.folder}</webroot></paths>
            <security><chroot>0</chroot>{owner if os.geteuid() == 0 else ""}</security>
        </icecast>""")

    def start(self):
        (self.folder / "ready.txt").write_text("ready")
        self.server = None
        wait_until(self._is_up)

    def _is_up(self):
        # A request that comes while Icecast is starting can crash it.
        if self.server is None or self.server.poll() is not None:
            self.server = self.spawn("icecast2", "-c", self.folder / "icecast.xml")
        return _answers(f"http://127.0.0.1:{self.port}/ready.txt")

    def play(self, song, codec="mp3", *options):
        """Broadcast a file over and over, in real time."""
        encoder, container, content_type = CODECS[codec]
        self._encode(
            content_type, "-stream_loop", -1, "-i", song, "-c:a", encoder, *options, "-f", container
        )

    def relay(self, encoded, bytes_a_second, content_type):
        """Broadcast bytes as they are, which FFmpeg can do only by taking them for PCM."""
        pcm = ["-f", "u8", "-ar", bytes_a_second, "-i", encoded]
        self._encode(content_type, *pcm, "-c:a", "copy", "-f", "u8")

    def _encode(self, content_type, *arguments):
        mount = self.url.replace("http://", "icecast://source:test@")
        self.encoder = self.spawn("ffmpeg", "-re", *arguments, "-content_type", content_type, mount)
        wait_until(lambda: _answers(self.url))

    def announce(self, title):
        """Say what is playing, as a station's software does."""
        query = urlencode(
            {"mode": "updinfo", "mount": "/live.mp3", "song": title, "charset": "UTF-8"}
        )
        login = {"Authorization": "Basic " + base64.b64encode(b"source:test").decode()}
        url = f"http://127.0.0.1:{self.port}/admin/metadata?{query}"
        assert _answers(urllib.request.Request(url, headers=login))


class Camera(Programs):
    """An RTSP server, which gives `url` over TCP to the user al with the password open@sesame."""

    def __init__(self):
        need("mediamtx")
        super().__init__()
        self.port, secure_port = free_port(), free_port()
        self.url = f"rtsp://al:open%40sesame@127.0.0.1:{self.port}/garden"
        self.secure_url = f"rtsps://al:open%40sesame@127.0.0.1:{secure_port}/garden"
        self.certificate, key = make_certificate(self.folder)
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspsAddress": f"127.0.0.1:{secure_port}",
            "rtspTransports": ["tcp"],
            "rtspEncryption": "optional",
            "rtspServerCert": str(self.certificate),
            "rtspServerKey": str(key),
            "rtspAuthMethods": ["digest"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "al", "pass": "open@sesame", "permissions": [{"action": "read"}]},
            ],
            "paths": {"garden": {}},
        }
        (self.folder / "mediamtx.yml").write_text(json.dumps(settings))

    def start(self):
        self._log = self.folder / "log"
        with self._log.open("w") as log:
            self.server = self.spawn("mediamtx", "mediamtx.yml", cwd=self.folder, stdout=log)
        wait_until(lambda: "[RTSPS]" in self._log.read_text())

    def play(self, song, *options):
        """Film a file over and over, in real time."""
        before = self._log.read_text().count("is publishing")
        target = ["-rtsp_transport", "tcp", "-f", "rtsp", f"rtsp://127.0.0.1:{self.port}/garden"]
        self.encoder = self.spawn(
            "ffmpeg", "-re", "-stream_loop", -1, "-i", song, *options, *target
        )
        wait_until(lambda: self._log.read_text().count("is publishing") > before)


def make_certificate(folder):
    """Return the paths of a self-signed certificate for this computer, and of its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = [need("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes"]
    hosts = "IP:127.0.0.1,IP:::1,DNS:xn--bcher-kva.example"
    names = ["-subj", "/CN=station", "-addext", f"subjectAltName={hosts}"]
    subprocess.check_call([*command, *names, "-keyout", key, "-out", certificate], **QUIET)
    return certificate, key


def _answers(url):
    try:
        with urllib.request.urlopen(url, timeout=5):
            return True
    except OSError:
        return False


class VirtualMicrophone(Programs):
    """A PulseAudio input called vmic. It is the default one for programs that are run in `env`."""

    def __init__(self):
        need("pulseaudio")
        super().__init__()
        self.variables = {
            "HOME": str(self.folder),
            "XDG_RUNTIME_DIR": str(self.folder),
            "PULSE_SERVER": f"unix:{self.folder}/pulse.sock",
        }
        self.env = os.environ | self.variables
        device = "{ type pulse; device vmic.monitor; hint { show on; description Virtual } }"
        (self.folder / ".asoundrc").write_text(f"pcm.vmic {device}\npcm.!default {device}\n")

    def start(self):
        path = self.folder / "pulse.sock"
        self.server = self.spawn(
            "pulseaudio",
            *["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"],
            *["-L", f"module-native-protocol-unix socket={path} auth-anonymous=1"],
            *["-L", "module-null-sink sink_name=vmic rate=48000 norewinds=1"],
            env=self.env,
        )
        wait_until(lambda: not subprocess.call([need("pactl"), "info"], env=self.env, **QUIET))

    def play(self, song):
        """Play a file into the microphone, over and over."""
        pcm = ["-f", "s16le", "-ar", 48000, "-ac", 2, "-"]
        loop = self.spawn("ffmpeg", "-stream_loop", -1, "-i", song, *pcm, stdout=subprocess.PIPE)
        with loop.stdout:
            self.spawn("pacat", "-d", "vmic", "--rate=48000", stdin=loop.stdout, env=self.env)


class Request(http.server.BaseHTTPRequestHandler):
    """What a route is called with. A route is bytes, or a function of the request."""

    def do_GET(self):
        self.server.requests.append(self)
        routes = self.server.routes.get(self.path.partition("?")[0], [not_found])
        route = routes.pop(0) if len(routes) > 1 else routes[0]
        route(self) if callable(route) else self.send_file(route)

    def do_CONNECT(self):
        """Act as a proxy that takes every host for this computer, unless CONNECT has a route."""
        self.server.requests.append(self)
        if "CONNECT" in self.server.routes:
            self.server.routes["CONNECT"][0](self)
            return
        with socket.create_connection(("127.0.0.1", self.path.rpartition(":")[2])) as server:
            self.reply(200)
            other = {server: self.connection, self.connection: server}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[end].sendall(data)

    def reply(self, status=200, body=b"", **headers):
        """Answer with no stated length, unless Content_Length is given."""
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def send_file(self, data, ranges=True, cut_after=None, **headers):
        status = 200
        if ranges and (span := re.match(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            first, last = int(span[1]), int(span[2] or len(data) - 1)
            headers["Content_Range"] = f"bytes {first}-{last}/{len(data)}"
            status, data = 206, data[first : last + 1]
        self.reply(status, data[:cut_after], Content_Length=len(data), **headers)

    def send_chunks(self, data, is_whole=True, pause=0, **headers):
        """Answer in chunks of 8,000 bytes, which state no length but do mark their end."""
        self.protocol_version = "HTTP/1.1"
        self.reply(200, Transfer_Encoding="chunked", Connection="close", **headers)
        for start in range(0, len(data), 8000):
            chunk = data[start : start + 8000]
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.server.stopping.wait(pause)
        self.wfile.write(b"0\r\n\r\n" if is_whole else b"")

    def trickle(self, data):
        for byte in data:
            self.wfile.write(bytes([byte]))
            if self.server.stopping.wait(0.02):
                return

    def stall(self):
        self.server.stopping.wait()

    def log_message(self, *message):
        pass


class WebServer(http.server.ThreadingHTTPServer):
    """Stages the faults that Icecast cannot. With a folder for its certificate, it speaks TLS."""

    def __init__(self, tls_folder=None):
        super().__init__(("127.0.0.1", 0), Request)
        self.routes, self.requests = {}, []
        self.stopping = threading.Event()
        self.url = f"{'https' if tls_folder else 'http'}://127.0.0.1:{self.server_port}"
        if tls_folder:
            self.certificate, key = make_certificate(tls_folder)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *details):
        """Listeners hang up when they like."""

    def serve(self, path, *routes):
        """Answer by each route in turn, and by the last from then on. Return the URL."""
        self.routes[path] = list(routes)
        return self.url + path


def not_found(request):
    request.reply(404)


def redirect(location):
    return lambda request: request.reply(302, Location=location)


def failure(status, **headers):
    return lambda request: request.reply(status, **headers)


def broadcast(data, then_stall=False):
    """A route that sends a live stream's bytes all at once."""

    def route(request):
        request.reply(200, data, icy_name="Test")
        if then_stall:
            request.stall()

    return route
