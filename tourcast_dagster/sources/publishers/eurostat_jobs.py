"""Eurostat's transport: gzip without a Content-Encoding header, SOAP faults, and asynchronous jobs."""

import gzip
import html
import io
import re
import zlib
from typing import TYPE_CHECKING

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.tabular.grid import MAX_FILE_BYTES

if TYPE_CHECKING:
    from tourcast_dagster.sources.http import HttpClient

_MAX_POLLS = 40


class SoapFaultError(TourcastError):
    def __init__(self, name: str, text: str) -> None:
        super().__init__(f"{name} is an error from Eurostat, not data: {text} Check the table and its codes.")
        self.text = text


def unwrap_file(file: File) -> File:
    """Decompress `file`, and raise if it is a SOAP fault or a job status message."""
    content = decompress_file(file)
    if (text := _find_soap_element(content, "faultstring")) is not None:
        raise SoapFaultError(file.name, text)
    if _find_soap_element(content, "status"):
        raise TourcastError(f"{file.name} is the status of a queued Eurostat job, not data. Download it again later.")
    return File(file.name, content, file.request)


def fetch_data(client: "HttpClient", base_url: str, path: str, name: str) -> File:
    """Download `path`. If Eurostat queues an asynchronous job for it, poll until the job finishes."""
    response = client.send_request("GET", base_url + path)
    request_url = response.url
    if job_id := _find_soap_element(decompress_file(File(request_url, response.content)), "id"):
        if not re.fullmatch(r"[\w-]+", job_id):
            raise TourcastError(f"{request_url} returned an invalid job ID. Run again later.")
        for attempt in range(_MAX_POLLS):
            client.delay_next_request(min(attempt + 1, 10))
            status_response = client.fetch_url(f"{base_url}/1.0/async/status/{job_id}")
            status = _find_soap_element(decompress_file(File(request_url, status_response.content)), "status")
            if status == "AVAILABLE":
                response = client.send_request("GET", f"{base_url}/1.0/async/data/{job_id}")
                if b"DATA_NOT_YET_AVAILABLE" not in response.content[:1000]:
                    break
            elif status not in ("SUBMITTED", "PROCESSING"):
                raise TourcastError(f"The job for {request_url} ended as {status or 'unknown'}. Run again later.")
        else:
            raise TourcastError(f"Eurostat's job for {request_url} is still in its queue. Run again later.")
    # A SOAP fault is more specific than the HTTP status, which may be 200.
    unwrap_file(File(request_url, response.content))
    if response.status != 200:
        raise response.build_error()
    return File(name, response.content, request_url)


def decompress_file(file: File) -> bytes:
    if not file.content.startswith(b"\x1f\x8b"):
        return file.content
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(file.content)).read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise TourcastError(f"{file.name} is a corrupt or truncated gzip file. Download it again.") from None
    if len(content) > MAX_FILE_BYTES:
        raise TourcastError(f"{file.name} decompresses to more than the limit of {MAX_FILE_BYTES // 10**6} MB.")
    return content


def _find_soap_element(content: bytes, name: str) -> str | None:
    """Return the text of the first non-empty element `name`, or None if `content` is not a SOAP message."""
    prefix = content[:4000].decode("utf-8", "replace")
    match = re.search(rf"<(?:\w+:)?{name}>\s*([^<\s][^<]*)<", prefix) if "schemas.xmlsoap.org" in prefix else None
    return html.unescape(match[1]).strip() if match else None
