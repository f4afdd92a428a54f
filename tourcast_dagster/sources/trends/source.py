"""The Google Trends source: search interest in windows, each scaled separately from 0 to 100."""

from collections.abc import Iterator

import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import OBSERVATIONS
from tourcast_dagster.sources.interface import DownloadRequest, ParseResult, Source
from tourcast_dagster.sources.publishers.parsing import build_observations
from tourcast_dagster.sources.trends import responses
from tourcast_dagster.sources.trends.exports import read_export
from tourcast_dagster.sources.trends.options import TrendsOptions
from tourcast_dagster.sources.trends.request_plan import RequestPlan
from tourcast_dagster.tabular.values.frequency import compute_period_starts, infer_spacing

_LAG_DAYS = 1


def download_files(request: DownloadRequest, options: TrendsOptions) -> Iterator[File]:
    from tourcast_dagster.sources.http import HttpClient
    from tourcast_dagster.sources.trends.client import QueryRejectedError, TrendsClient

    errors: dict[str, None] = {}
    with HttpClient(options, retry_on_429=False) as client:
        trends_client = TrendsClient(client, options.url)

        def fetch_query(query: responses.TrendsQuery) -> File | None:
            try:
                file = trends_client.fetch_query(query)
            except QueryRejectedError as error:
                errors[f"{query.topic.market}: {error}"] = None
                return None
            parse_file(file, options)  # Validate before storing: a cached query is never repeated.
            return file

        yield from RequestPlan(request, options, fetch_query).download_files()
    if errors:
        raise TourcastError("\n".join(errors))


def parse_file(file: File, options: TrendsOptions) -> ParseResult:
    query = responses.deserialize_query(file.request)
    if query is None and file.content.startswith(responses.XSSI_PREFIX):
        raise TourcastError(
            f"{file.name} is a raw Google Trends response, which names neither its keywords nor its region. "
            "Export 'Interest over time' from the website as CSV."
        )
    if query is None:
        points, notes = read_export(file, options.market)
    elif query.kind == "related":
        query_count = len(responses.parse_top_queries(file))
        return ParseResult(OBSERVATIONS.to_frame(), (f"{query_count} related queries; no series.",))
    else:
        points, notes = responses.parse_timeline(file, query.topic), ()
        if points["period"].n_unique() < 2:
            return ParseResult(OBSERVATIONS.to_frame(), (f"Too few searches for {', '.join(query.topic.keywords)}.",))
    days = points["period"].to_numpy()
    frequency = infer_spacing(days).unit or ""
    if frequency not in ("day", "week", "month"):
        raise TourcastError(f"{file.name} does not have daily, weekly or monthly frequency. Export it again.")
    points = points.with_columns(period=pl.Series(compute_period_starts(days, frequency)))
    return ParseResult(build_observations(file.name, points, frequency=frequency, lag_days=_LAG_DAYS), notes)


SOURCE = Source(parse_file, TrendsOptions, download_files)
