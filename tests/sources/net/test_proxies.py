"""Requests through a proxy. The proxies here answer by themselves, or connect only to loopback."""

import base64
import traceback

import pytest
from programs import free_port
from received import Received, Receiving
from servers import WebServer, broadcast, failure, redirect

from musum_stream.errors import SourceError
from musum_stream.sources import open_source
from musum_stream.sources.net import connection

LOGIN = "Basic " + base64.b64encode(b"user:open/sesame").decode()
HOSTS = {"127.0.0.1": "127.0.0.1", "[::1]": "[::1]", "Bücher.example": "xn--bcher-kva.example"}


@pytest.fixture
def use_proxy(monkeypatch):
    def use(url):
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, url.replace("://", "://user:open%2Fsesame@"))
        monkeypatch.setenv("no_proxy", "")

    return use


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """A TLS server whose certificate is trusted."""
    with WebServer(tls_folder=tmp_path) as server:
        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        context = connection._create_tls_context.__wrapped__()
        monkeypatch.setattr(connection, "_tls_context", lambda: context)
        yield server


def error_from(url):
    with pytest.raises(SourceError) as raised:
        open_source(url)
    assert "sesame" not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


@pytest.mark.parametrize("way", ["direct", "proxy", "tls", "redirect"])
def test_a_signed_url_is_sent_as_it_was_typed(web, secure, mp3, use_proxy, way):
    path, query = "/x/../a%2fb%7e.mp3", "?acl=/*~exp=1|2&ids[]={3}&sig=%2b%3d^50%"
    server = secure if way == "tls" else web
    url = server.serve(path, mp3) + query
    if way == "proxy":
        use_proxy(web.url)
        web.serve(web.url + path, mp3)
    elif way == "redirect":
        url = secure.serve("/first", redirect(url))
    assert Received(url).seconds > 19
    assert server.requests[0].path.removeprefix(web.url) == path + query


@pytest.mark.parametrize("host", HOSTS)
def test_a_plain_request_is_forwarded(web, mp3, use_proxy, host):
    use_proxy(web.url)
    web.serve(f"http://{HOSTS[host]}:8000/a.mp3", mp3)
    assert Received(f"http://{host}:8000/a.mp3").seconds > 19
    assert web.requests[0].headers["Host"] == f"{HOSTS[host]}:8000"
    assert web.requests[0].headers["Proxy-Authorization"] == LOGIN


@pytest.mark.parametrize("host", HOSTS)
def test_a_tls_request_is_tunnelled(web, secure, mp3, use_proxy, host):
    use_proxy(web.url)
    assert Received(secure.serve("/a.mp3", mp3).replace("127.0.0.1", host)).seconds > 19
    [tunnel] = web.requests
    assert (tunnel.command, tunnel.path) == ("CONNECT", f"{HOSTS[host]}:{secure.server_port}")
    assert tunnel.headers["Proxy-Authorization"] == LOGIN
    assert not secure.requests[0].headers["Proxy-Authorization"]


def test_a_station_plays_and_closes_through_a_proxy_that_speaks_tls(
    secure, mp3, use_proxy, monkeypatch
):
    for name in ("READ_TIMEOUT", "DEADLINE"):
        monkeypatch.setattr(connection, name, 3600)
    use_proxy(secure.url)
    with Receiving(secure.serve("/live", broadcast(mp3, then_stall=True))) as radio:
        radio.wait(lambda: radio.seconds > 15)
    assert [request.command for request in secure.requests] == ["CONNECT", "GET"]


def test_a_host_in_no_proxy_is_asked_directly(web, other_web, mp3, use_proxy, monkeypatch):
    use_proxy(web.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert Received(other_web.serve("/a.mp3", mp3)).seconds > 19
    assert not web.requests
    assert not other_web.requests[0].headers["Proxy-Authorization"]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_wants_a_login_is_named(web, use_proxy, scheme):
    use_proxy(web.url)
    url = f"{scheme}://127.0.0.1:{free_port()}/a.mp3"
    web.serve(url if scheme == "http" else "CONNECT", failure(407))
    assert "HTTP 407 Proxy Authentication Required. Give the proxy's login" in error_from(url)
    assert len(web.requests) == 1


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("proxy", "cause"),
    [
        ("socks5h://127.0.0.1:{port}", "SOCKS proxies are not supported"),
        ("http://127.0.0.1:{port}", "the proxy did not connect: connection refused"),
        ("http://127.0.0.1:port", "https_proxy is not a valid URL"),
    ],
)
def test_a_proxy_that_cannot_be_used_is_named_and_not_bypassed(
    web, use_proxy, scheme, proxy, cause
):
    use_proxy(proxy.format(port=free_port()))
    assert cause in error_from(web.url.replace("http", scheme))
    assert not web.requests
