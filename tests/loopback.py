"""A stub HTTP server on the loopback interface. Point a source at it with its `base_url` setting."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass(frozen=True)
class Request:
    method: str
    target: str  # the path and query, as sent
    headers: Message
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


@dataclass(frozen=True)
class StubResponse:
    """`body` may be an iterable of chunks. A `Content-Length` above its length simulates a truncated download."""

    body: bytes | Iterable[bytes] = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


class StubServer:
    """A context manager that records `requests`. Pass `build_options()` to a source, or set `base_url` to `url`."""

    def __init__(self):
        self.requests: list[Request] = []
        self._routes = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_route(
        self, path_substring: str, *responses: bytes | StubResponse | Callable[[Request], bytes | StubResponse]
    ):
        """Serve `responses` in order, repeating the last, for paths that contain `path_substring`. The longest wins."""
        self._routes[path_substring] = list(responses)

    def build_options(self, **overrides):
        """Return download options for this server, without delays."""
        return {"base_url": self.url, "pause_seconds": 0, **overrides}

    def route_request(self, request):
        self.requests.append(request)
        matches = [path_substring for path_substring in self._routes if path_substring in request.path]
        if not matches:
            return StubResponse(b"<html><body>Not found</body></html>", 404)
        queue = self._routes[max(matches, key=len)]
        response = queue.pop(0) if len(queue) > 1 else queue[0]
        response = response(request) if callable(response) else response
        return response if isinstance(response, StubResponse) else StubResponse(response)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.server.stub.route_request(Request(self.command, self.path, self.headers, body))
        is_bytes = isinstance(response.body, bytes)
        with suppress(OSError):  # the client may close the connection
            self.send_response(response.status)
            for name, value in (
                ({"Content-Length": len(response.body)} if is_bytes else {}) | response.headers
            ).items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [response.body] if is_bytes else response.body:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *_):
        pass
