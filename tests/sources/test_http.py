import gzip
import socket
import time
from itertools import repeat
from threading import Event

import pytest

from tests.loopback import StubResponse, StubServer
from tourcast_dagster.config.section import validate_section
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.sources.download_options import DownloadOptions
from tourcast_dagster.sources.http import HttpClient


@pytest.fixture
def server():
    with StubServer() as stub:
        yield stub


def fetch_path(server, path="/data", **options):
    with HttpClient(validate_section(DownloadOptions, server.build_options(**options))) as client:
        return client.fetch_url(server.url + path)


def test_base_url_replaces_scheme_and_host(server):
    server.add_route("/mirror/a b", b"ok")
    with StubServer() as other, HttpClient(DownloadOptions(base_url=f"{server.url}/mirror/")) as client:
        assert client.fetch_url(f"{other.url}/a%20b?c=d%2Be+f").content == b"ok"
    assert ([request.target for request in server.requests], other.requests) == (["/mirror/a%20b?c=d%2Be+f"], [])


def test_transient_failures_are_retried(server):
    server.add_route(
        "/data",
        StubResponse(status=500),
        StubResponse(status=429),
        StubResponse(status=503, headers={"Retry-After": "?"}),
        b"ok",
    )
    assert fetch_path(server).content == b"ok"


@pytest.mark.parametrize(("status", "attempts"), [(503, 3), (404, 1), (400, 1)])
def test_retries_are_bounded_and_permanent_errors_are_not_retried(server, status, attempts):
    server.add_route("/data", StubResponse(status=status))
    with pytest.raises(TourcastError, match=f"/data answered HTTP {status}"):
        fetch_path(server, retries=2)
    assert len(server.requests) == attempts


def test_short_retry_after_is_honored_and_long_one_raises(server, monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    server.add_route(
        "/data", *(StubResponse(status=429, headers={"Retry-After": wait}) for wait in ("7", "3600")), b"too soon"
    )
    with pytest.raises(TourcastError, match="wait of 3600 seconds"):
        fetch_path(server)
    assert (delays, len(server.requests)) == ([7], 2)


@pytest.mark.parametrize(
    "response",
    [
        StubResponse(b"half", headers={"Content-Length": "8"}),
        StubResponse([b"4\r\nhalf\r\n"], headers={"Transfer-Encoding": "chunked"}),
        StubResponse(b"not gzip", headers={"Content-Encoding": "gzip"}),
    ],
)
def test_truncated_or_corrupt_body_raises(server, response):
    server.add_route("/data", response)
    with pytest.raises(TourcastError, match="incomplete"):
        fetch_path(server)


def test_truncated_body_is_requested_again(server):
    server.add_route("/data", StubResponse(b"half", headers={"Content-Length": "8"}), b"complete")
    assert fetch_path(server).content == b"complete"


@pytest.mark.parametrize(
    "response",
    [
        StubResponse(repeat(b"0" * 9999)),
        StubResponse(gzip.compress(b"0" * 2_000_000), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_size_limit_applies_to_infinite_and_decompressed_bodies(server, response):
    server.add_route("/data", response)
    with pytest.raises(TourcastError, match="more than 1 MB"):
        fetch_path(server, max_megabytes=1)


def test_a_redirect_is_followed_without_reading_its_body(server):
    server.add_route("/data", StubResponse(repeat(b"0" * 9999), 302, {"Location": "/new"}))
    server.add_route("/new", b"ok")
    assert fetch_path(server).content == b"ok"


def test_slow_body_exceeds_deadline_and_later_requests_are_not_sent(server):
    server.add_route("/data", StubResponse(b"0" for _ in iter(lambda: time.sleep(0.01), True)))
    with HttpClient(validate_section(DownloadOptions, server.build_options(deadline_seconds=0.2))) as client:
        for path in "/data", "/next":
            with pytest.raises(TourcastError, match="deadline_seconds"):
                client.fetch_url(server.url + path)
    assert "/next" not in [request.path for request in server.requests]


def test_unresponsive_server_times_out(server):
    done = Event()
    server.add_route("/data", lambda _: done.wait() and b"")
    with pytest.raises(TourcastError, match="timed out"):
        fetch_path(server, timeout_seconds=0.05, retries=1)
    done.set()


def test_secrets_in_url_are_sent_but_redacted_in_messages(server):
    server.add_route("/data", b"ok")
    url_with_credentials = server.url.replace("//", "//ann:hunter2@")
    with HttpClient(DownloadOptions(base_url=url_with_credentials)) as client:
        assert client.fetch_url(f"{server.url}/data?id=1&api_key=hunter2").url == f"{server.url}/data?id=1&api_key=..."
    assert server.requests[0].headers["Authorization"] == "Basic YW5uOmh1bnRlcjI="
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://ann:hunter2@127.0.0.1:{closed.getsockname()[1]}/?token=hunter2"
        with HttpClient(DownloadOptions(retries=0, timeout_seconds=3)) as client, pytest.raises(TourcastError) as error:
            client.fetch_url(url)
    assert "127.0.0.1" in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("url", ["file:///data", "localhost:80", "http://", "http://localhost:port"])
def test_invalid_base_url_is_rejected(url):
    with pytest.raises(TourcastError, match="base_url: give an absolute URL"):
        validate_section(DownloadOptions, {"base_url": url})


def test_retry_after_of_503_is_honored_without_retry_on_429(server, monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    server.add_route(
        "/data", *(StubResponse(status=status, headers={"Retry-After": "7"}) for status in (503, 429)), b"too soon"
    )
    with HttpClient(validate_section(DownloadOptions, server.build_options()), retry_on_429=False) as client:
        assert client.send_request("GET", f"{server.url}/data").status == 429
    assert (delays, len(server.requests)) == ([7], 2)


@pytest.mark.parametrize(("pause_seconds", "expected"), [(1, [2, 4, 8]), (20, [40, 60, 60])])
def test_first_retry_is_immediate_and_backoff_doubles_up_to_a_minute(server, monkeypatch, pause_seconds, expected):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    server.add_route("/data", *[StubResponse(status=502)] * 4, b"ok")
    assert fetch_path(server, retries=4, pause_seconds=pause_seconds).content == b"ok"
    assert delays == [0, *expected]


def test_timeout_is_retried(server):
    done = Event()
    server.add_route("/data", lambda _: done.wait() and b"", b"ok")
    assert fetch_path(server, timeout_seconds=0.3).content == b"ok"
    done.set()
