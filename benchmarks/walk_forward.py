"""One model's backtest through the engine, on series held in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from benchmarks.published_files import RECEIVED_ON
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Floats, Frequency, Series
from tourcast_dagster.forecasting.engine import Engine
from tourcast_dagster.forecasting.workers import Runner
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.vintages import Vintage
from tourcast_dagster.models.execution import EX_POST, Fit


@dataclass(frozen=True, eq=False)
class Case:
    market: str
    actual: Floats
    fit: Fit

    @property
    def errors(self) -> Floats:
        """Ex-post errors if available, else ex-ante. A failed fit exits, since omitting it would bias the scores."""
        if self.fit.forecast is None:
            raise SystemExit(f"{self.market}: {self.fit.reason}")
        return self.fit.alternatives.get(EX_POST, self.fit.forecast)[: len(self.actual)] - self.actual


@dataclass(frozen=True, eq=False)
class SeriesPanel:
    demand: Mapping[str, Series]
    # Search queries by name, for every market.
    queries: Mapping[str, Series] = field(default_factory=dict)

    def run_backtest(
        self, model: str, origins: Sequence[date], horizon: int, ex_post: bool = False, **options: Any
    ) -> list[Case]:
        """Return a case for each origin and market that is observed at the origin and throughout the horizon."""
        frequency = next(iter(self.demand.values())).frequency
        archive = Archive.from_markets(
            Dataset(horizon=horizon, queries=True),
            {name: (Vintage(RECEIVED_ON, (series,)),) for name, series in self.demand.items()},
            drivers={
                SeriesKey("drivers", "", name, frequency): (Vintage(RECEIVED_ON, (series,)),)
                for name, series in self.queries.items()
            },
        )
        as_of_dates = [frequency.shift_period(origin, 1) for origin in origins]
        engine = Engine(archive, {model: options}, Runner(workers=1))
        forecasts = engine.compute_forecasts(as_of_dates, [model], ex_post_as_of=RECEIVED_ON if ex_post else None)
        return [
            Case(market, actual, fit)
            for as_of, forecast in zip(as_of_dates, forecasts, strict=True)
            for market, fit in forecast.fits[model].items()
            if forecast.horizons[market] == horizon
            and not np.isnan(actual := self.demand[market].get_window(as_of, horizon)).any()
        ]


def build_series(frequency: Frequency, periods: pl.Series, values: pl.Series) -> Series:
    """Build a series from dated values in any order. A missing period becomes NaN."""
    start = min(periods)
    indices = [frequency.count_steps(start, period) for period in periods]
    dense_values = np.full(max(indices) + 1, np.nan)
    dense_values[indices] = values.cast(pl.Float64).to_numpy()
    return Series(frequency, start, dense_values).slice_periods()


def build_monthly_panel(frame: pl.DataFrame) -> SeriesPanel:
    """Build a panel from the columns `market`, `month` and `arrivals`."""
    markets = frame.partition_by("market", as_dict=True)
    return SeriesPanel(
        {key[0]: build_series(Frequency.MONTH, rows["month"], rows["arrivals"]) for key, rows in markets.items()}
    )
