"""How much of a URL is shown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from musum_stream.redaction import has_unescaped_login, public_name, public_stem, without_secrets

TOKEN = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"


@pytest.mark.parametrize(
    ("path", "shown", "stem"),
    [
        ("/live-128k.mp3?token=x#y", "/live-128k.mp3", "live-128k"),
        ("/live/al/sesame/12.ts", "/…/12.ts", "12"),
        ("/shows/Épisode 12.M4A", "/…/Épisode%2012.M4A", "Épisode 12"),
        ("/exp=1~hmac=abc/index.m3u8;jsessionid=sesame", "/…/index.m3u8", "index"),
        ("/sesame", "/…", "station.example"),
        ("/sesame.php", "/…", "station.example"),
        ("/live.mp3/sesame", "/…", "station.example"),
        (f"/{TOKEN}.mp3", "/…", "station.example"),
        ("/xK3pQz7L.m3u8", "/…", "station.example"),
        ("/token/sesame.mp3", "/…", "station.example"),
        ("/al%2Fsesame%2F1.mp3", "/…", "station.example"),
        ("/;", "", "station.example"),
    ],
)
def test_only_a_plain_file_name_is_shown_of_a_path(path, shown, stem):
    url = f"https://user:sesame@station.example:8443{path}"
    name = public_name(url)
    assert (name, public_stem(url)) == (f"https://station.example:8443{shown}", stem)
    assert without_secrets(f"cannot read {name}: HTTP 404.") == f"cannot read {name}: HTTP 404."


@given(
    st.sampled_from(
        ["http://", "RTSP://", "https:/", "/home/al/http:/", "--to=tgram://", "json://"]
    ),
    st.sampled_from(["", "al:sesame@", "al:1/sesame@", "sesame:1#x@", "al:se@sesame@", "sesame@"]),
    st.sampled_from(["a.example", "[::1]:80", "127.0.0.1:8000"]),
    st.sampled_from(["", "/sesame", "/a'b/sesame/1.mp3", "?sesame", "/a.mp3?k=sesame", "#sesame"]),
    st.sampled_from(["{}", "cannot read {}: no.", "Got extra arguments ({}).", "Invalid: '{}'."]),
)
def test_no_secret_is_left_in_a_message(scheme, login, host, rest, message):
    assert "sesame" not in without_secrets(message.format(scheme + login + host + rest))


@pytest.mark.parametrize(
    "url",
    ["slack://sesame/x", "al:sesame@a.example/1", "a.example:80/sesame", "www.a.example/sesame"],
)
def test_a_token_is_hidden_where_there_is_no_host_or_no_scheme(url):
    assert "sesame" not in public_name(url) + without_secrets(f"see {url}.")


@pytest.mark.parametrize(
    "text", ["music/Who?.mp3", "C:/my.music/a.mp3", "12:30/13:00", "only http:// and rtsp://."]
)
def test_what_is_no_url_is_left_alone(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize("login", ["al:2024#sesame", "al:12/sesame", "al:1?sesame", "al:a@b#1"])
def test_a_password_that_is_torn_in_two_is_not_taken_for_a_host(login):
    assert public_name(f"http://{login}@station.example/live.mp3") == "http://…"


@pytest.mark.parametrize("rest", ["/i/a_1@123/x.m3u8", ":80/@al/a.mp3", ":80/a?mail=al@b.example"])
def test_an_at_sign_elsewhere_is_no_torn_password(rest):
    assert not has_unescaped_login(f"http://station.example{rest}")
