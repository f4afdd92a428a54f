"""Readers of the publishers' real files, returning observations or series histories."""

from datetime import date
from functools import cache
from pathlib import Path

import polars as pl

from benchmarks import DATA
from tourcast_dagster import registry
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.ingest.histories import build_snapshot_histories
from tourcast_dagster.ingest.vintages import History

# Later than all data, so that every period counts as published after its usual lag.
RECEIVED_ON = date(2100, 1, 1)


def read_observations(source: str, *paths: Path) -> pl.DataFrame:
    reader = registry.load_source(source)
    return pl.concat(reader.parse(File(path.name, path.read_bytes()), reader.options()).rows for path in paths)


def build_demand_histories(source: str, rows: pl.DataFrame, start: date) -> dict[SeriesKey, History]:
    """Use one publication lag for all markets, since the papers forecast them from a common origin."""
    return build_snapshot_histories(
        source, rows.filter(pl.col("period") >= start).with_columns(lag_days=20), RECEIVED_ON
    )


@cache
def load_economic_histories() -> dict[SeriesKey, History]:
    """Load GDP, prices, exchange rates and production from the World Bank's Global Economic Monitor."""
    rows = read_observations("worldbank", *sorted((DATA / "macro" / "gem" / "2025-09").glob("*.xlsx")))
    return build_snapshot_histories("worldbank", rows, RECEIVED_ON)
