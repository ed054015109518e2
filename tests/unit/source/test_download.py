import base64
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
import requests

from support.downloads import file_server, sha256
from tfrefit.core.errors import RefitError
from tfrefit.source import transfer
from tfrefit.source.addresses import NotFound, bazel_urls, shown, source_urls
from tfrefit.source.download import WrongHash, download

BLOCK = 64 * 1024
BODY = random.Random(1).randbytes(10 * BLOCK)
DROP = {"drop_after": BLOCK}
DOWN = [{"status": 500}] * 4


@pytest.fixture
def target(tmp_path):
    return tmp_path / "file"


def break_off(server, target, first=DROP):
    url = server.offer("/f", BODY, first, *DOWN)
    with pytest.raises(RefitError, match="500"):
        download(url, target)
    assert not target.exists()
    return url


def test_a_dropped_connection_is_resumed(server, target):
    assert download(server.offer("/f", BODY, DROP, DROP), target) == sha256(BODY)
    assert target.read_bytes() == BODY
    assert server.header("Range") == [None, f"bytes={BLOCK}-", f"bytes={2 * BLOCK}-"]
    assert not list(target.parent.glob("*partial*"))


def test_tries_that_make_headway_are_not_counted(server, target):
    assert download(server.offer("/f", BODY, *[DROP] * 9), target) == sha256(BODY)


def test_an_ignored_range_starts_the_file_again(server, target):
    assert download(server.offer("/f", BODY, DROP, {"ignore_range": True}), target) == sha256(BODY)
    assert server.header("Range") == [None, f"bytes={BLOCK}-"]


def test_a_server_that_always_drops_and_never_resumes_is_given_up(server, target):
    with pytest.raises(RefitError, match="broke off"):
        download(server.offer("/f", BODY, *[DROP | {"ignore_range": True}] * 50), target)
    assert len(server.requests) == 5


@pytest.mark.parametrize("answer", [{"status": 416}, {"headers": {"Content-Range": "bytes 99999-5/6"}}])
def test_a_range_that_does_not_fit_starts_again(server, target, answer):
    assert download(server.offer("/f", BODY, DROP, answer), target) == sha256(BODY)
    assert server.header("Range")[-1] is None


def test_the_next_run_resumes(server, target):
    assert download(break_off(server, target), target) == sha256(BODY)
    assert server.header("Range")[-1] == f"bytes={BLOCK}-"


@pytest.mark.parametrize("first", [DROP, DROP | {"headers": {"ETag": None}}])
def test_two_editions_are_never_spliced(server, target, first):
    break_off(server, target, first)
    assert download(server.offer("/f", BODY[::-1]), target) == sha256(BODY[::-1])


def test_a_part_from_another_address_is_not_continued(server, target):
    break_off(server, target)
    download(server.offer("/other", BODY), target)
    assert server.header("Range")[-1] is None


def test_a_damaged_part_is_fetched_again(server, target):
    url = break_off(server, target)
    target.with_name(".file.partial").write_bytes(bytes(BLOCK))
    download(url, target, sha256=sha256(BODY))
    assert target.read_bytes() == BODY


def test_silence_is_timed_out_and_resumed(server, target, monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUTS", (5, 0.5))
    release = threading.Event()
    assert download(server.offer("/f", BODY, DROP | {"stall": release}), target) == sha256(BODY)
    release.set()


@pytest.mark.parametrize(("status", "kind"), [(404, NotFound), (401, RefitError), (403, RefitError)])
def test_a_lasting_refusal_is_not_retried(server, target, status, kind):
    with pytest.raises(kind, match=str(status)):
        download(server.offer("/f", BODY, {"status": status}), target)
    assert len(server.requests) == 1


def test_500_backs_off(server, target, pauses):
    assert download(server.offer("/f", BODY, *DOWN), target) == sha256(BODY)
    assert pauses == [0.5, 1, 2, 4]


@pytest.mark.parametrize(("asked", "pause"), [("7", 7), ("99999", 120), ("soon", 0.5), ("", 0.5)])
def test_429_waits_as_long_as_asked(server, target, pauses, asked, pause):
    download(server.offer("/f", BODY, {"status": 429, "headers": {"Retry-After": asked}}), target)
    assert pauses == [pause]


def test_429_with_a_date(server, target, pauses):
    later = {"Retry-After": formatdate(time.time() + 100, usegmt=True)}
    download(server.offer("/f", BODY, {"status": 429, "headers": later}), target)
    assert 50 < pauses[0] <= 100


def test_a_wrong_hash_keeps_the_old_file(server, target):
    target.write_text("old")
    with pytest.raises(WrongHash, match=sha256(BODY)):
        download(server.offer("/f", BODY), target, sha256="0" * 64)
    assert target.read_text() == "old"


@pytest.mark.parametrize("expected", [None, "0" * 64])
def test_a_web_page_is_named_as_such(server, target, expected):
    with pytest.raises(RefitError, match="web page"):
        download(server.offer("/f", b"\n <!DOCTYPE html><p>Sign in"), target, sha256=expected)
    assert not target.exists()


def test_the_next_address_is_tried_and_a_good_file_is_kept(server, target):
    urls = [server.url + "/none", server.offer("/bad", b"x"), server.offer("/f", BODY)]
    for _ in range(2):
        assert download(urls, target, sha256=sha256(BODY).upper()) == sha256(BODY)
    assert len(server.requests) == 3


def test_a_file_labelled_gzip_is_not_decoded(server, target):
    download(server.offer("/f", BODY, {"headers": {"Content-Encoding": "gzip"}}), target)
    assert target.read_bytes() == BODY


def test_a_redirect_to_another_server_drops_the_password(server, target):
    with file_server() as other:
        url = server.offer("/f", b"", {"status": 302, "headers": {"Location": other.offer("/g", BODY)}})
        assert download(url.replace("://", "://me:hunter22@"), target) == sha256(BODY)
    assert server.header("Authorization") == ["Basic " + base64.b64encode(b"me:hunter22").decode()]
    assert other.header("Authorization") == [None]


def test_a_session_brings_its_credentials(server, target):
    with requests.Session() as session:
        session.headers["Authorization"] = "lab"
        assert download(server.offer("/f", BODY, DROP), target, session=session) == sha256(BODY)
    assert server.header("Authorization") == ["lab", "lab"]


def test_the_proxy_is_used(server, target, monkeypatch):
    with file_server() as proxy:
        proxy.offer("/f", BODY)
        monkeypatch.setenv("http_proxy", proxy.url)
        assert download(server.url + "/f", target) == sha256(BODY)
    assert ([path for path, _ in proxy.requests], server.requests) == ([server.url + "/f"], [])


def test_a_stopped_server_is_reported_without_the_token(target):
    with file_server() as stopped:
        url = stopped.url + "/f?auth=opensesame"
    with pytest.raises(RefitError, match="refused") as caught:
        download(url, target)
    assert "opensesame" not in str(caught.value)


@pytest.mark.parametrize("headers", [{}, {"Content-Length": None}])
def test_the_size_limit(server, target, headers):
    with pytest.raises(RefitError, match="limit of 64 KiB"):
        download(server.offer("/f", BODY, {"headers": headers}), target, limit=BLOCK)


@pytest.mark.parametrize("url", ["http://", "ftp://127.0.0.1/f", "http://127.0.0.1:port/f", "http://[/f"])
def test_a_malformed_address(url, target, pauses):
    with pytest.raises(RefitError, match="not a valid"):
        download(url, target)
    assert not pauses


def test_a_terminal_gets_a_progress_bar(server, target, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    download(server.offer("/f", BODY), target)
    assert "640.0/640.0 KiB" in capsys.readouterr().err


def test_quiet_downloads_run_side_by_side_and_say_nothing(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    bodies = {str(number): BODY[number:] for number in range(8)}
    urls = {name: server.offer(f"/{name}", body, DROP) for name, body in bodies.items()}
    with ThreadPoolExecutor(8) as pool:
        hashes = list(pool.map(lambda name: download(urls[name], tmp_path / name, quiet=True), urls))
    assert hashes == [sha256(body) for body in bodies.values()]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("code", [socket.EAI_NONAME, socket.EAI_AGAIN])
@pytest.mark.parametrize("answers", [0, 1])
def test_a_name_is_tried_again_only_if_it_has_resolved(server, target, pauses, monkeypatch, code, answers):
    resolve = socket.getaddrinfo

    def failing(*arguments):
        if len(server.requests) < answers:
            return resolve(*arguments)
        raise socket.gaierror(code, "no such name")

    monkeypatch.setattr(socket, "getaddrinfo", failing)
    with pytest.raises(RefitError, match="no such name"):
        download(server.offer("/f", BODY, DROP), target)
    assert len(pauses) == 4 * answers


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://me:s3cret@host/a", "https://host/a"),
        ("https://ghp_token@host/a", "https://host/a"),
        ("https://me:s3/c#r@t@host/a", "https://host/a"),
        ("https://me@lab:s3cret@host/a", "https://host/a"),
        ("https://me:s3cret@host/tf.git@v2", "https://host/tf.git@v2"),
        ("https://host:8443/a@b", "https://host:8443/a@b"),
        ("https://host/a?x=s3cret", "https://host/a?***"),
        ("/data/who?/a@b", "/data/who?/a@b"),
    ],
)
def test_shown_addresses(url, public):
    assert shown(url) == public


def test_mirror_templates():
    assert source_urls("v2.14.1", None)[0].endswith("/tensorflow/archive/refs/tags/v2.14.1.tar.gz")
    assert source_urls("v2.14.1", "http://m/{tag}/tf-{ Version }.zip") == ["http://m/v2.14.1/tf-2.14.1.zip"]
    assert source_urls("v2.14.1", "http://m/tf/?k=1") == ["http://m/tf/v2.14.1.tar.gz?k=1"]
    assert bazel_urls("6.1.0", "b", "http://m") == ["http://m/6.1.0/b"]
    with pytest.raises(RefitError, match="unknown placeholder"):
        source_urls("v2.14.1", "http://m/{release}")
    with pytest.raises(RefitError, match=r"has no \{file\}"):
        bazel_urls("6.1.0", "b", "http://m/{version}/bazel")
