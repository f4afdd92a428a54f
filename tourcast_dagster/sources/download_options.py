"""Download settings shared by all publishers. Separate from `http`, so that parsing a file does not import it."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from tourcast_dagster.config.section import Section


def _validate_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("give an absolute URL that starts with https:// or http://")
    return url


Url = Annotated[str, AfterValidator(_validate_url)]


class DownloadOptions(Section):
    download: bool = Field(True, description="`false` takes this source from the inbox and `tourcast add` only.")
    base_url: Url | None = Field(
        None, description="A mirror that gets all of this source's requests: it replaces each URL's scheme and host."
    )
    timeout_seconds: float = Field(70, gt=0, le=3600, description="The timeout for connecting and for each read.")
    deadline_seconds: float = Field(
        240, gt=0, le=86400, description="The time limit for all of this source's requests and delays in one run."
    )
    retries: int = Field(3, ge=0, le=10, description="The maximum number of retries after a transient failure.")
    pause_seconds: float = Field(
        1, ge=0, le=600, description="The delay between throttled requests, and the base of the retry backoff."
    )
    max_megabytes: float = Field(100, gt=0, description="The maximum size of a response.")


def redact_url(url: str) -> str:
    """Remove the credentials and mask secret query parameters, for use in messages and stored metadata."""
    url = re.sub(r"(?<=//)[^/?#]*@", "", url, count=1)
    return re.sub(r"(?i)([?&][^=&]*(?:key|token|secret|pass|pwd|sig|auth|credential)[^=&]*=)[^&#]*", r"\1...", url)
