"""Drift in the default forecast's backtest accuracy and coverage."""

from dataclasses import dataclass

import polars as pl

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.models.execution import EX_ANTE

_RECENT_DATE_COUNT = 6
_MAX_HORIZON = 3
_MAX_ERROR_RATIO = 1.5
_MIN_COVERAGE = 0.6


@dataclass(frozen=True)
class AccuracyDrift:
    """Over the first three horizons: mean error in percent of a market's demand, and the 80% intervals' coverage."""

    recent_error: float
    earlier_error: float | None
    recent_coverage: float

    def __str__(self) -> str:
        before = "" if self.earlier_error is None else f" against {self.earlier_error:.1f}% before"
        return f"error {self.recent_error:.1f}%{before}; 80% intervals held {self.recent_coverage:.0%}"

    @property
    def accuracy_holds(self) -> bool:
        return self.earlier_error is None or self.recent_error <= _MAX_ERROR_RATIO * self.earlier_error

    @property
    def coverage_holds(self) -> bool:
        return self.recent_coverage >= _MIN_COVERAGE


def compute_drift(backtests: pl.LazyFrame) -> dict[str, AccuracyDrift]:
    """Compare each dataset's latest six as-of dates with all earlier ones."""
    actual, recent = pl.col("actual"), pl.col("recent")
    cases = backtests.filter(pl.col("horizon") <= _MAX_HORIZON, actual.is_not_null(), model=DEFAULT_MODEL, mode=EX_ANTE)
    by_market = (
        cases.with_columns(recent=pl.col("as_of").rank("dense", descending=True).over("dataset") <= _RECENT_DATE_COUNT)
        .group_by("dataset", "market", "recent")
        .agg(
            error=100 * (pl.col("forecast") - actual).abs().sum() / actual.sum(),
            coverage=actual.is_between(pl.col("lower_80"), pl.col("upper_80")).mean(),
        )
        .filter(pl.col("error").is_finite())
    )
    by_dataset = by_market.group_by("dataset").agg(
        recent_error=pl.col("error").filter(recent).mean(),
        earlier_error=pl.col("error").filter(~recent).mean(),
        recent_coverage=pl.col("coverage").filter(recent).mean(),
    )
    return {
        name: AccuracyDrift(*statistics) for name, *statistics in by_dataset.drop_nulls("recent_error").collect().rows()
    }
