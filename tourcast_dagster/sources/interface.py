"""The interface of a source: `download` yields files, and `parse` converts one file to rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import polars as pl

from tourcast_dagster.config.section import Section
from tourcast_dagster.domain.files import File


@dataclass(frozen=True)
class CachedResponse:
    """The most recent stored response to an earlier request."""

    received_on: date
    read_content: Callable[[], bytes]


@dataclass(frozen=True)
class SearchTarget:
    """One market's search interest: searches in `origin` for `destination`, both ISO alpha-3 codes."""

    market: str
    origin: str | None
    destination: str | None
    keywords: tuple[str, ...] = ()


@dataclass(frozen=True)
class DownloadRequest:
    """The data that a workspace's datasets require from a publisher."""

    today: date
    # ISO alpha-3 codes: markets, destinations and competitors.
    countries: tuple[str, ...] = ()
    # For a demand source: the datasets' `variable` settings.
    variables: tuple[str, ...] = ()
    searches: tuple[SearchTarget, ...] = ()
    # Keyed by `File.request`.
    cached_responses: Mapping[str, CachedResponse] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ParseResult:
    """`rows` has the schema `OBSERVATIONS`, or that of the user's list. `notes` report what the parser inferred."""

    rows: pl.DataFrame
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """Both functions take the source's `options` last, and raise only `TourcastError`.

    Files that `download` yields before it raises are stored, so it can resume, and can report partial failures.
    """

    parse: Callable[[File, Any], ParseResult]
    options: type[Section]
    download: Callable[[DownloadRequest, Any], Iterator[File]] | None = None
