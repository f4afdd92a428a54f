"""Google Trends queries and their JSON responses. Only the query, not the response, contains the keywords."""

import json
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime
from typing import Any, Literal

import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File

XSSI_PREFIX = b")]}'"
# Google's "below 1" is a share that rounds to 0 without being 0.
BELOW_ONE_VALUE = 0.5
# The exceptions that parsing a corrupt or restructured response can raise.
MALFORMED_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, OSError, RecursionError)


@dataclass(frozen=True)
class Topic:
    """Keywords that are always requested together, so that they share one scale in each window."""

    market: str
    geo: str
    category: int
    keywords: tuple[str, ...]


@dataclass(frozen=True)
class TrendsQuery:
    kind: Literal["timeline", "related"]
    topic: Topic
    first: date
    last: date

    @property
    def request(self) -> str:
        """The serialized query. Workspaces store it and use it as the cache key, so the keys and order are fixed."""
        fields = {"what": self.kind, "topic": asdict(self.topic), "first": self.first, "last": self.last}
        return json.dumps(fields, default=str, ensure_ascii=False)

    @property
    def file_name(self) -> str:
        return f"trends_{self.kind}_{self.topic.geo or 'world'}_{self.first}_{self.last}.json"


def deserialize_query(request: str) -> TrendsQuery | None:
    try:
        data = json.loads(request)
        topic = Topic(**data["topic"] | {"keywords": tuple(data["topic"]["keywords"])})
        return TrendsQuery(data["what"], topic, date.fromisoformat(data["first"]), date.fromisoformat(data["last"]))
    except MALFORMED_ERRORS:
        return None


def decode_response(content: bytes) -> Any:
    """Parse the JSON after the first line, which is the anti-XSSI prefix."""
    return json.loads(content.partition(b"\n")[2])


def parse_top_queries(file: File) -> list[str]:
    """Return the top related queries by descending volume. Rising queries are transient, and are excluded."""
    try:
        ranked_lists = decode_response(file.content)["default"]["rankedList"]
        return [item["query"].strip().lower() for ranked in ranked_lists[:1] for item in ranked["rankedKeyword"]]
    except MALFORMED_ERRORS:
        raise build_malformed_error(file.name) from None


def parse_timeline(file: File, topic: Topic) -> pl.DataFrame:
    """Return the `market`, `variable`, `period`, `value` and `flag` of every non-partial point."""
    rows = []
    try:
        for point in decode_response(file.content)["default"]["timelineData"]:
            if point.get("isPartial"):
                continue
            period = datetime.fromtimestamp(int(point["time"]), UTC).date()
            # An `axisNote` marks a change in how Google collects its data.
            flag = "b" if "axisNote" in point else None
            has_data = point.get("hasData", [False] * len(topic.keywords))
            for keyword, value, is_nonzero in zip(topic.keywords, point["value"], has_data, strict=True):
                if not 0 <= value <= 100:
                    raise ValueError(value)
                rows.append(
                    (topic.market, keyword, period, BELOW_ONE_VALUE if is_nonzero and not value else float(value), flag)
                )
    except MALFORMED_ERRORS:
        raise build_malformed_error(file.name) from None
    schema = {"market": pl.String, "variable": pl.String, "period": pl.Date, "value": pl.Float64, "flag": pl.String}
    return pl.DataFrame(rows, schema=schema, orient="row")


def build_malformed_error(name: str) -> TourcastError:
    return TourcastError(
        f"{name} is truncated, or is not in the response format of Google Trends. "
        "Run again later, or export CSV files from the website and use `tourcast add trends`."
    )
