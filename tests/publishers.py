"""Functions that run a source in a test and inspect its rows."""

from datetime import date

import polars as pl

from tourcast_dagster.config.section import validate_section
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import OBSERVATIONS, VERSIONS
from tourcast_dagster.registry import load_source
from tourcast_dagster.sources.interface import DownloadRequest

TODAY = date(2026, 10, 20)


def parse_source_file(source_name, file, **options):
    """`file` is a `File`, a path, bytes or text."""
    if not isinstance(file, File):
        content = file.encode() if isinstance(file, str) else file
        file = File("file", content) if isinstance(content, bytes) else File(file.name, file.read_bytes())
    source = load_source(source_name)
    result = source.parse(file, validate_section(source.options, options))
    assert result.rows.drop(*VERSIONS, strict=False).schema == OBSERVATIONS
    return result


def read_rows(source_name, file, **options):
    return parse_source_file(source_name, file, **options).rows


def download_files(source_name, options, today=TODAY, **request_fields):
    source = load_source(source_name)
    return source.download(DownloadRequest(today, **request_fields), validate_section(source.options, options))


def get_series(rows, market, variable=None):
    """Return one series as `{"2020-01-01": value}`."""
    rows = rows.filter(market=market, **({"variable": variable} if variable else {}))
    assert rows["period"].is_unique().all()
    return dict(rows.select(pl.col.period.cast(pl.String), "value").iter_rows())


def sum_year(rows, year, *markets):
    return rows.filter(pl.col.market.is_in(markets), pl.col.period.dt.year() == year)["value"].sum()
