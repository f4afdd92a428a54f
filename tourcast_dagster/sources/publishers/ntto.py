"""Finding the current workbook on a page of the US National Travel and Tourism Office."""

import html
import re
from collections.abc import Sequence
from urllib.parse import unquote, urljoin, urlsplit

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.download_options import DownloadOptions, Url

_HREF_PATTERN = re.compile(r"""\shref\s*=\s*(?:"([^"]{1,2000})"|'([^']{1,2000})')""", re.IGNORECASE)


class WorkbookOptions(DownloadOptions):
    page_url: Url
    url: Url


def fetch_workbook(options: WorkbookOptions, link_substrings: Sequence[str]) -> File:
    """Download the link on `page_url` that contains all `link_substrings`, or `url` if that fails or is customized."""
    from tourcast_dagster.sources.http import HttpClient

    with HttpClient(options) as client:
        response = None
        if options.url == type(options).model_fields["url"].default:
            try:
                page = client.fetch_url(options.page_url).content.decode("utf-8", "replace")
                link = _find_workbook_link(page, link_substrings)
                response = client.fetch_url(urljoin(options.page_url, link)) if link else None
            except (TourcastError, ValueError):
                pass  # Fall back to `url`, whose failure is the one reported.
        if response is None or not response.content.startswith(b"PK"):
            response = client.fetch_url(options.url)
    name = unquote(urlsplit(response.url).path).rpartition("/")[2] or "workbook.xlsx"
    return File(name, response.content, response.url)


def _find_workbook_link(page: str, link_substrings: Sequence[str]) -> str | None:
    links = (html.unescape("".join(groups)).strip() for groups in _HREF_PATTERN.findall(page))
    required = [substring.lower() for substring in (*link_substrings, ".xlsx")]
    matches = [link for link in links if all(substring in unquote(link).lower() for substring in required)]
    # A link's directory is the month of the file's first upload, so the latest one is current.
    return max(matches, key=lambda link: re.findall(r"/(\d{4}-\d\d)/", link), default=None)
