"""`musum watch` as a service runs it: with secrets in variables, and signals at any time."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from programs import Running, free_port
from servers import WebServer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]


def test_no_variable_in_a_url_is_shown_or_stored(folder, tmp_path_factory):
    with WebServer() as web, WebServer(tmp_path_factory.mktemp("tls")) as secure:
        Path("list.toml").write_text(f"""
            dead_air = 1
            notify = "json://127.0.0.1:{web.server_port}/${{KEY}}"
            stations.file.source = "{web.url}/hls/${{KEY}}.m3u8"
            stations.host.source = "https://${{HOST}}:{secure.server_port}/live.mp3"
            stations.whole.source = "${{URL}}"
        """)
        variables = {"KEY": "sesame", "HOST": "localhost", "URL": f"{web.url}/sesame.mp3"}
        env = os.environ | variables | {"MUSUM_TOKEN": "t", "SSL_CERT_FILE": secure.certificate}
        port = free_port()
        with Running("watch", "list.toml", "--serve", port, env=env) as watch:
            watch.next("error")  # the notify URL has refused an alert
            watch.next("status", lambda status: "Hostname mismatch" in (status["trouble"] or ""))
            paths = [
                "metrics",
                *(f"now.json?token=t&station={s}" for s in ("file", "host", "whole")),
            ]
            get = build_opener(ProxyHandler({})).open
            served = [get(f"http://127.0.0.1:{port}/{path}").read() for path in paths]
            done = watch.finish(signal.SIGTERM)
    assert {request.path for request in web.requests} >= {"/hls/sesame.m3u8", "/sesame.mp3"}
    stored = [bytes(path) + path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    everything = b"".join([*served, *stored, done.stdout, done.stderr.encode()])
    assert b"sesame" not in everything
    assert b"localhost" not in everything


def test_a_reload_while_modules_are_loading_does_not_end_it(song):
    script = """if True:
        import os, signal, sys
        from musum_stream.__main__ import main

        def reload_at_each_import(event, details):
            if event == "import" and details[0].startswith("musum_stream."):
                os.kill(os.getpid(), signal.SIGHUP)

        sys.addaudithook(reload_at_each_import)
        main()
    """
    Path("list.toml").write_text(f"stations.a = {{source = '{song}', method = 'gaussian'}}")
    subprocess.run([sys.executable, "-c", script, "watch", "list.toml"], check=True)
    assert list(Path("archive").rglob("*.flac"))
