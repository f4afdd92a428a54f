"""The backtest protocol and score aggregation of the RMIDAS and BayesBag papers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import polars as pl

from benchmarks.published_files import RECEIVED_ON
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.forecasting.engine import Engine
from tourcast_dagster.forecasting.workers import Runner
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.vintages import History
from tourcast_dagster.postprocessing.backtest_frames import build_backtest_frames

# The papers fit unadjusted demand.
NO_DISRUPTIONS = {"disruptions": False}


def run_backtest(
    archive: Archive,
    models: Sequence[str],
    first_period: date,
    last_period: date,
    horizon: int,
    options: Mapping[str, Any],
) -> pl.DataFrame:
    """Return ex-ante and ex-post forecasts of the period range, with an origin before each of its months."""
    # A horizon may extend into 2020, whose drivers would distort the ex-post path, including the scored months.
    drivers = {
        key: _truncate_history(history, Frequency.MONTH.shift_period(last_period, 1) - timedelta(days=1))
        for key, history in archive.drivers.items()
    }
    archive = replace(archive, dataset=archive.dataset.model_copy(update={"horizon": horizon}), drivers=drivers)
    engine = Engine(archive, options, Runner(workers=1))
    origins = Frequency.MONTH.shift_period(first_period, -1), Frequency.MONTH.shift_period(last_period, -1)
    as_of_dates = [end_date for end_date, origin in engine.dates.items() if origins[0] <= origin <= origins[1]]
    forecasts = engine.compute_forecasts(as_of_dates, models, ex_post_as_of=RECEIVED_ON)
    rows = build_backtest_frames(forecasts, models, build_panel(archive, RECEIVED_ON))["backtests"]
    return rows.filter(pl.col("period").is_between(first_period, last_period)).with_columns(dataset=pl.lit("paper"))


def _truncate_history(history: History, end_date: date) -> History:
    return tuple(
        replace(
            vintage,
            windows=tuple(series.slice_periods(0, series.get_index(end_date) + 1) for series in vintage.windows),
        )
        for vintage in history
        if vintage.windows[0].start <= end_date
    )


def compute_mean_score(scores: pl.DataFrame, metric: str, **filters: object) -> float | None:
    """Average `metric` over markets and horizons with equal weights, as the papers do."""
    return scores.filter(pl.col("horizon").is_not_null(), **filters)[metric].mean()
