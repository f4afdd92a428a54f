"""The HTTP client of all sources. Every download is bounded in time and memory, whatever the server does."""

import ssl
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from threading import Thread
from typing import Any, Self
from urllib.parse import urlsplit

import requests
import tenacity
import truststore
from requests.adapters import HTTPAdapter
from urllib3 import Retry
from urllib3.exceptions import DecodeError, HTTPError, InvalidHeader, ProtocolError

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.sources.download_options import DownloadOptions, redact_url

# Caps the backoff. A longer Retry-After fails the request, which the next run repeats.
MAX_RETRY_DELAY_SECONDS = 60
_TRANSIENT_STATUSES = (408, 500, 502, 503, 504)


@dataclass(frozen=True)
class HttpResponse:
    url: str  # redacted
    status: int
    headers: Mapping[str, str]
    content: bytes

    def build_error(self, label: str = "") -> TourcastError:
        """Build the error for this status. `label` identifies a request whose URL is too long to read."""
        subject = f"{urlsplit(self.url).netloc}, asked for {label}," if label else self.url
        if self.status in (404, 410):
            remedy = "If it has moved, set the new URL under this source in tourcast.toml."
        elif self.status == 429:
            remedy = "The publisher limits requests: run again later."
        else:
            remedy = "Run again later, or download the file in a browser and use `tourcast add`."
        return TourcastError(f"{subject} answered HTTP {self.status}. {remedy}")


class HttpClient:
    """Sends one source's requests in one run. They share cookies and `deadline_fraction` of `deadline_seconds`."""

    def __init__(self, options: DownloadOptions, *, retry_on_429: bool = True, deadline_fraction: float = 1) -> None:
        self._options = options
        self._total_seconds = self._remaining_seconds = options.deadline_seconds * deadline_fraction
        self._retry_statuses = (*_TRANSIENT_STATUSES, 429) if retry_on_429 else _TRANSIENT_STATUSES
        self.session = requests.Session()
        self.session.headers["User-Agent"] = "Mozilla/5.0 (compatible; tourcast)"
        self.session.hooks["response"].append(_discard_redirect_body)
        self.session.mount("https://", _SystemTrustAdapter())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.session.close()

    def fetch_url(self, url: str) -> HttpResponse:
        """Send a GET request, and raise unless the status is 200."""
        response = self.send_request("GET", url)
        if response.status != 200:
            raise response.build_error()
        return response

    def send_request(self, method: str, url: str, **kwargs: Any) -> HttpResponse:
        """Return the response after any retries, whatever its status. `kwargs` are passed to `requests`."""
        url = self._apply_base_url(url)
        if self._remaining_seconds <= 0:
            raise self._build_deadline_error(url)
        deadline = time.monotonic() + self._remaining_seconds
        future: Future[HttpResponse] = Future()

        def resolve_future() -> None:
            try:
                future.set_result(self._fetch_response(method, url, deadline, kwargs))
            except Exception as error:
                future.set_exception(error)

        # Socket timeouts restart with every byte and exclude DNS lookups, so only a wait in another thread
        # bounds a request. A daemon thread, unlike an executor's, does not block interpreter exit.
        Thread(target=resolve_future, daemon=True).start()
        try:
            return future.result(self._remaining_seconds)
        except TimeoutError:
            deadline = 0
            raise self._build_deadline_error(url) from None
        finally:
            self._remaining_seconds = deadline - time.monotonic()

    def delay_next_request(self, multiplier: float = 1) -> None:
        """Sleep for `multiplier` times `pause_seconds`, which counts against the deadline."""
        seconds = self._options.pause_seconds * multiplier
        time.sleep(max(min(seconds, self._remaining_seconds), 0))
        self._remaining_seconds -= seconds

    def get_display_url(self, url: str) -> str:
        """Return the `HttpResponse.url` that a request for `url` would have."""
        return redact_url(self._apply_base_url(url))

    def _apply_base_url(self, url: str) -> str:
        base_url = (self._options.base_url or "").rstrip("/")
        if not base_url or url.startswith(f"{base_url}/"):
            return url
        return base_url + urlsplit(url)._replace(scheme="", netloc="").geturl()

    def _fetch_response(self, method: str, url: str, deadline: float, kwargs: Mapping[str, Any]) -> HttpResponse:
        retries, timeout = self._options.retries, self._options.timeout_seconds
        retry_request = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((requests.ConnectionError, requests.Timeout))
            | tenacity.retry_if_result(lambda response: response.status_code in self._retry_statuses),
            stop=tenacity.stop_after_attempt(retries + 1),
            wait=self._compute_retry_delay,
            before_sleep=_prepare_retry,
            # Return the last attempt's response, or raise its exception.
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )

        # `retry_request` ends with the headers. A truncated body, which may be large, is requested once more.
        @tenacity.retry(
            retry=tenacity.retry_if_exception_type(ProtocolError),
            stop=tenacity.stop_after_attempt(min(retries, 1) + 1),
            reraise=True,
        )
        def read_response() -> HttpResponse:
            with retry_request(self.session.request, method, url, stream=True, timeout=timeout, **kwargs) as response:
                body = self._read_body(response, url, deadline)
                return HttpResponse(redact_url(url), response.status_code, response.headers, body)

        try:
            return read_response()
        except (OSError, ValueError, HTTPError) as error:
            # The library's message is omitted: it repeats the URL, including any secret.
            raise TourcastError(f"{redact_url(url)} {_describe_error(error)}") from None

    def _compute_retry_delay(self, state: tenacity.RetryCallState) -> float:
        """Return a positive Retry-After, or else 0, 2, 4, 8... times `pause_seconds`."""
        if state.outcome and not state.outcome.failed:
            with suppress(InvalidHeader):
                if seconds := Retry().parse_retry_after(state.outcome.result().headers.get("Retry-After", "0")):
                    return seconds
        backoff = tenacity.wait_exponential(self._options.pause_seconds, MAX_RETRY_DELAY_SECONDS)
        return backoff(state) if state.attempt_number > 1 else 0

    def _read_body(self, response: requests.Response, url: str, deadline: float) -> bytes:
        limit = self._options.max_megabytes
        body = bytearray()
        while chunk := response.raw.read1(1 << 16, decode_content=True):
            body += chunk
            if len(body) > limit * 1e6:
                raise TourcastError(
                    f"{redact_url(url)} sent more than {limit:g} MB. Raise `max_megabytes` to allow it."
                )
            if time.monotonic() > deadline:
                raise self._build_deadline_error(url)
        return bytes(body)

    def _build_deadline_error(self, url: str) -> TourcastError:
        return TourcastError(
            f"{redact_url(url)} exceeded the deadline of {self._total_seconds:g} seconds. "
            "Run again later, or raise `deadline_seconds`."
        )


class _RetryAfterTooLongError(ValueError):
    pass


class _SystemTrustAdapter(HTTPAdapter):
    """Uses the system's certificate store, which on a corporate network includes the proxy's certificate."""

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        if not hasattr(self, "_context"):
            self._context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return host, {**pool, "ssl_context": self._context}


def _prepare_retry(state: tenacity.RetryCallState) -> None:
    """Close the failed attempt's response, and raise if its Retry-After exceeds `MAX_RETRY_DELAY_SECONDS`."""
    if state.outcome and not state.outcome.failed:
        response, seconds = state.outcome.result(), state.upcoming_sleep
        response.close()
        if seconds > MAX_RETRY_DELAY_SECONDS:
            raise _RetryAfterTooLongError(f"HTTP {response.status_code} and requires a wait of {seconds:.0f} seconds")


def _discard_redirect_body(response: requests.Response, **_: Any) -> None:
    # requests would read the entire body, ignoring `max_megabytes`.
    if response.is_redirect:
        response.close()


def _describe_error(error: Exception) -> str:
    if isinstance(error, _RetryAfterTooLongError):
        return f"answered {error} or more. Run again later."
    if isinstance(error, ProtocolError | DecodeError):
        return "sent an incomplete or corrupt response. Run again later."
    if isinstance(error, requests.exceptions.SSLError):
        return "has no certificate that this computer trusts. Check the URL and your proxy's certificate."
    if isinstance(error, requests.TooManyRedirects):
        return "exceeded the redirect limit. Check the URL."
    if "timed out" in str(error):
        return "timed out. Run again later, or raise `timeout_seconds`."
    return "could not be reached. Check the URL and the network, or run with --offline."
