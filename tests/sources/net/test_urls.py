"""Which source a string means, TLS, and keeping secrets."""

import base64
import logging
import signal
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

import pytest
import urllib3
from programs import Running, free_port
from received import Received
from servers import WebServer, broadcast, not_found, redirect

from musum_stream.errors import SourceError, UsageError
from musum_stream.sources import FileSource, open_source
from musum_stream.sources.net import address, connection
from musum_stream.sources.net.client import Client

TOKEN = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"


def with_login(url, login="user:sesame"):
    return url.replace("://", f"://{login}@")


def test_the_scheme_may_be_in_any_case(web, mp3):
    assert Received(web.serve("/a.mp3", mp3).replace("http", "HtTp")).seconds > 19


@pytest.mark.parametrize("name", ["mic", "mic:1", "list.m3u", "http:a.mp3"])
def test_a_path_is_always_a_file(folder, mp3, name):
    Path(name).write_bytes(mp3)
    assert isinstance(Received(Path(name)).source, FileSource)


def test_reading_a_file_loads_no_network_or_sound_library(song):
    script = (
        "import sys; from musum_stream.sources import open_source; list(open_source(sys.argv[1]));"
        "print({'ssl', 'http', 'sounddevice', 'cryptography'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, song]).strip() == b"set()"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rtmp://user:sesame@127.0.0.1/live", "rtmp://"),
        ("RTSP://user:sesame@127.0.0.1:{port}/sesame", "onnection refused"),
        ("file:///sesame.wav", "file://"),
        ("http://user:sesame/x@127.0.0.1/live", "where its password ends"),
        ("http://user:sesame@[127.0.0.1/live", "not a valid"),
        ("http://user:sesame@/live", "not a valid"),
        ("http://user:sesame@127.0.0.1:{port}/a b\x01?sesame", "connection refused"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, cause):
    with pytest.raises(SourceError, match=cause) as raised:
        open_source(url.format(port=free_port()))
    assert "sesame" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("by", ["redirect", "list"])
def test_a_password_goes_to_its_own_server_and_no_other(web, other_web, mp3, by):
    lead_to = redirect if by == "redirect" else str.encode
    second = web.serve("/second", lead_to(other_web.serve("/a.mp3", mp3)))
    Received(with_login(web.serve("/first", lead_to(second)), "user:open%2Fsesame"))
    login = "Basic " + base64.b64encode(b"user:open/sesame").decode()
    assert [request.headers["Authorization"] for request in web.requests] == [login] * 2
    assert [request.headers["Authorization"] for request in other_web.requests] == [None]


def test_headers_reach_every_server_but_credentials_and_cookies_only_their_own(web, other_web, mp3):
    elsewhere = other_web.serve("/a.mp3", mp3).replace("127.0.0.1", "localhost")
    web.serve("/second", elsewhere.encode())
    url = web.serve("/first", lambda it: it.reply(302, Location="/second", Set_Cookie="given=1"))
    open_to_all = {"Referer": "https://radio.example/", "User-Agent": "Player"}
    private = {"Authorization": "Bearer sesame", "X-Api-Key": "sesame", "Cookie": "own=1"}
    Received(
        url, header=[f"{name.lower()}:{value}" for name, value in (open_to_all | private).items()]
    )
    own, other = (dict(server.requests[-1].headers) for server in (web, other_web))
    assert own.items() >= (open_to_all | private | {"Cookie": "own=1; given=1"}).items()
    assert other.items() >= open_to_all.items()
    assert not other.keys() & private.keys()


@pytest.mark.parametrize(
    "line", ["sesame", "Key:", "Key: sesame\r\nHost: a", "A b: sesame", "K: sesame…"]
)
def test_a_malformed_header_is_refused_without_being_shown(web, line):
    with pytest.raises(UsageError, match="Name: value") as raised:
        open_source(web.url, header=[line])
    assert "sesame" not in str(raised.value)
    assert not web.requests


def test_a_password_follows_an_upgrade_to_tls_but_no_downgrade():
    plain, secure = "http://station.example/a", "https://station.example/a"
    assert address.follow(with_login(plain), secure) == with_login(secure)
    assert address.follow(with_login(secure), plain) == plain


def test_urllib3_logs_none_of_our_urls_but_still_logs_for_others(web, mp3, caplog):
    def malformed(request):
        request.wfile.write(b"ICY 200 OK\r\nno colon here\r\n\r\n" + mp3)

    caplog.set_level(logging.DEBUG)
    open_source(web.serve("/sesame", lambda request: None, malformed) + "?key=sesame").close()
    urllib3.request("GET", web.serve("/other", b"text"))
    assert "sesame" not in caplog.text
    assert "/other" in caplog.text


def test_a_connection_is_reused_and_replaced_if_the_server_drops_it(web):
    def keep_alive(request):
        request.protocol_version, request.close_connection = "HTTP/1.1", False
        request.send_file(b"text")

    def hang_up(request):
        request.close_connection = True

    url = web.serve("/a", keep_alive, keep_alive, hang_up, b"!")
    with closing(Client(address.Headers([]))) as client:
        assert [client.get(url).read_all(9) for _ in range(3)] == [b"text", b"text", b"!"]
    ports = [request.client_address[1] for request in web.requests]
    assert ports[0] == ports[1] == ports[2] != ports[3]


@pytest.mark.slow
def test_no_secret_reaches_any_output(web, mp3, folder):
    url = web.serve(f"/sesame/{TOKEN}/live.mp3", broadcast(mp3), not_found)
    with Running(
        "summarize",
        with_login(url) + "?key=sesame",
        "-d",
        1,
        "--state",
        "s.musum",
        "--header",
        "Key: sesame",
    ) as run:
        run.next("status", lambda event: event.get("trouble"))
        done = run.finish(signal.SIGTERM)
    assert done.summary["source"] == f"{web.url}/…/live.mp3"
    files = b"".join(path.name.encode() + path.read_bytes() for path in folder.iterdir())
    for secret in (b"sesame", b"user:", TOKEN.encode()):
        assert secret not in done.stdout + done.stderr.encode() + files


def test_redirects_cannot_loop_or_leave_http(web, song):
    with pytest.raises(SourceError, match="redirects without end"):
        open_source(web.serve("/loop", redirect("/loop")))
    with pytest.raises(SourceError, match="not an http"):
        open_source(web.serve("/local", redirect(song.as_uri())))


def test_a_server_that_does_not_speak_http_is_named(web):
    for reply in b"220 hello\r\n", b"HTTP/1.1 99999\r\n\r\n", b"HTTP/1.1 103\r\n\r\n" * 99:
        with pytest.raises(SourceError, match="does not answer in HTTP"):
            open_source(web.serve("/a", lambda request, data=reply: request.wfile.write(data)))
    with pytest.raises(SourceError, match="off the air"):
        open_source(web.serve("/b", lambda request: request.wfile.write(b"ICY 401 Full\r\n\r\n")))


@pytest.mark.usefixtures("short_waits")
@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX: ", b"HTTP/1.0 200 OK\r\n\r\n#EXTM3U"])
def test_a_reply_that_trickles_has_a_deadline(web, start):
    url = web.serve(
        "/a", lambda request: (request.wfile.write(start), request.trickle(b"#" * 9999))
    )
    with pytest.raises(SourceError, match="too slowly"):
        open_source(url)


@pytest.mark.usefixtures("quick_retries")
def test_tls_is_verified_for_streams_and_for_segments(web, mp3, folder, monkeypatch):
    with WebServer(tls_folder=folder) as secure:
        url = secure.serve("/a.mp3", mp3)
        hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:20\n#EXTINF:20,\n{url}\n#EXT-X-ENDLIST"
        with pytest.raises(SourceError, match="certificate is not trusted"):
            open_source(url)
        with pytest.raises(SourceError, match="certificate is not trusted"):
            Received(web.serve("/a.m3u8", hls.encode()))
        assert not secure.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(secure.certificate))
        monkeypatch.setattr(connection, "_tls_context", connection._create_tls_context.__wrapped__)
        assert Received(url).seconds > 19
        with pytest.raises(SourceError, match="Hostname mismatch"):
            open_source(url.replace("127.0.0.1", "localhost"))
