"""Selects the backtest forecasts that can be scored, and the cases that all ranked models forecast."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from tourcast_dagster.config.spans import Window

ALL_PERIODS = "all"
# Identifies a case: one forecast target, which any number of models may have forecast.
CASE_KEY = ("dataset", "mode", "market", "as_of", "period")
# A model is left unranked if ranking it would leave less than this fraction of the cases.
_MIN_SHARED_FRACTION = 0.5
# Errors that agree to this many digits tie, so that summation order cannot affect a rank.
TIE_DIGITS = 10

FORECAST_ERROR = pl.col("forecast") - pl.col("actual")


def select_scorable_rows(backtests: pl.DataFrame) -> pl.DataFrame:
    """Keep rows with a finite forecast and actual. Add the model's `bit`, and the case's model bitmask `present`."""
    rows = backtests.filter(pl.col("actual").is_finite(), pl.col("forecast").is_finite())
    bits = {model: 1 << index for index, model in enumerate(rows["model"].unique().sort())}
    return rows.with_columns(
        pl.col("horizon").cast(pl.Int32),
        pl.col("forecast", "actual").cast(pl.Float64),
        scale=pl.when(pl.col("scale").cast(pl.Float64).is_between(0, np.inf, closed="none")).then("scale"),
        bit=pl.col("model").replace_strict(bits, return_dtype=pl.Int64) if bits else pl.lit(0, pl.Int64),
    ).with_columns(present=pl.col("bit").bitwise_or().over(CASE_KEY))


def split_by_window(rows: pl.DataFrame, windows: Mapping[str, Window]) -> Iterator[tuple[str, pl.DataFrame]]:
    yield ALL_PERIODS, rows
    for name, window in windows.items():
        yield name, rows.filter(pl.col("period").is_between(window.first, window.last))


def flag_shared_cases(rows: pl.DataFrame, scope: Sequence[str]) -> pl.DataFrame:
    """Add `ranked` (the model is ranked in its `scope`) and `shared` (all ranked models forecast the case).

    Models are added greedily by descending coverage, so one that mostly fails cannot shrink the shared cases.
    """
    patterns = rows.group_by(*scope, "present").len().sort(*scope, "present")
    patterns = patterns.with_columns(
        cases=pl.col("len") / pl.col("present").bitwise_count_ones(),
        group=pl.struct(scope).rank("dense").cast(pl.Int64) - 1,
    )
    group, present, cases = (patterns[name].to_numpy() for name in ("group", "present", "cases"))
    case_count = np.bincount(group, cases)
    bits = 1 << np.arange(int(present.max(initial=1)).bit_length(), dtype=np.int64)
    coverage = np.array([np.bincount(group, cases * (present & bit > 0)) for bit in bits])
    ranked_mask = np.zeros(len(case_count), dtype=np.int64)
    for candidate in bits[np.argsort(-coverage, axis=0, kind="stable")]:
        trial_mask = (ranked_mask | candidate)[group]
        shared_count = np.bincount(group, cases * (present & trial_mask == trial_mask))
        ranked_mask |= np.where((shared_count >= _MIN_SHARED_FRACTION * case_count) | (ranked_mask == 0), candidate, 0)
    ranked_masks = patterns.select(*scope, ranked_mask=pl.Series(ranked_mask[group], dtype=pl.Int64)).unique()
    mask = pl.col("ranked_mask")
    return rows.join(ranked_masks, on=list(scope), maintain_order="left").with_columns(
        ranked=pl.col("bit") & mask > 0, shared=pl.col("present") & mask == mask
    )


def append_horizon_totals(sums: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Append to `sums` their totals over all horizons by `keys`, with a null `horizon`."""
    return pl.concat([sums, sums.drop("horizon").group_by(keys).sum()], how="diagonal_relaxed")


def nullify_non_finite(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace NaN and infinity, which BI tools reject, with null."""
    numbers = pl.col(pl.Float64)
    return frame.with_columns(pl.when(numbers.is_finite()).then(numbers).name.keep())
