"""Driver extrapolation against naive methods, search window stitching, and feature computation time."""

import time
from collections.abc import Iterable
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import DATA
from benchmarks.markdown import print_table
from benchmarks.published_files import read_observations
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.demo.world import build_demo_dataset, build_demo_panel
from tourcast_dagster.domain.panel import Panel, SeriesKey
from tourcast_dagster.domain.series import Floats, Frequency, Series
from tourcast_dagster.features.drivers.extrapolation import (
    Extrapolator,
    extrapolate_decay,
    extrapolate_growth,
    extrapolate_random_walk,
    extrapolate_seasonal,
)
from tourcast_dagster.features.drivers.linking import stitch_windows
from tourcast_dagster.features.drivers.market_drivers import build_market_drivers
from tourcast_dagster.features.drivers.resampling import interpolate_gaps, resample_series
from tourcast_dagster.ingest.dataset_archive import build_archive
from tourcast_dagster.ingest.histories import build_snapshot_histories
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.vintages import History

AS_OF = date(2026, 8, 1)
ORIGINS = [date(year, month, 1) for year in range(2012, 2026) for month in (1, 4, 7, 10)]


def read_histories(source: str, paths: Iterable[Path]) -> dict[SeriesKey, History]:
    return build_snapshot_histories(source, read_observations(source, *sorted(paths)), AS_OF)


def get_latest_series(histories: dict[SeriesKey, History], variable: str | None = None) -> list[Series]:
    return [history[-1].windows[0] for key, history in histories.items() if variable in (None, key.variable)]


def build_query_series(frame: pl.DataFrame, frequency: Frequency, start: date) -> list[Series]:
    """Return one series per query column. The first two columns are not queries."""
    return [Series(frequency, start, column.cast(pl.Float64, strict=False).to_numpy()) for column in frame[:, 2:]]


def repeat_last_year(series: Series, count: int) -> Floats:
    return np.resize(series.values[-round(series.frequency.periods_per_year) :], count)


def compute_errors(series_list: list[Series], extrapolator: Extrapolator, offset_fraction: float) -> Floats:
    """Return mean absolute log errors over a year, in percent. `offset_fraction` of the mean is added for zeros."""
    errors, methods = [], (extrapolator, extrapolate_random_walk, repeat_last_year)
    for series in map(interpolate_gaps, series_list):
        year_length = round(series.frequency.periods_per_year)
        for origin in map(series.get_index, ORIGINS):
            if 2 * year_length <= origin <= len(series) - year_length:
                history, actual = series.slice_periods(0, origin), series.values[origin : origin + year_length]
                paths = np.array([forecast(history, year_length) for forecast in methods])
                offset = offset_fraction * history.values.mean()
                if actual.min() + offset > 0 and history.values.min() + offset > 0:
                    errors.append(np.abs(np.log((paths + offset) / (actual + offset))).mean(axis=1))
    return 100 * np.mean(errors, axis=0)


def print_errors(gem: dict[SeriesKey, History], emv: dict[SeriesKey, History]) -> None:
    baidu = [
        series
        for path in sorted((DATA / "search/baidu/competition2/baidu_weekly").glob("*.xlsx"))
        for series in build_query_series(pl.read_excel(path), Frequency.WEEK, date(2010, 12, 27))
    ]
    google_table = pl.read_csv(DATA / "search/baidu/tulip/HK2012-2018/United_Kingdom.csv")
    google = build_query_series(google_table, Frequency.MONTH, date(2012, 1, 1))
    emv_by_month = [
        resample_series(interpolate_gaps(days), Frequency.MONTH, ORIGINS[0]) for days in get_latest_series(emv)
    ]
    rows = []
    for name, series_list, extrapolator, offset_fraction in (
        ("GDP", get_latest_series(gem, "gdp"), extrapolate_growth, 0.0),
        ("CPI", get_latest_series(gem, "cpi"), extrapolate_growth, 0.0),
        ("Industrial production", get_latest_series(gem, "production"), extrapolate_seasonal, 0.0),
        ("EMV, monthly means", emv_by_month, extrapolate_decay, 0.05),
        ("Baidu queries, weekly", baidu, extrapolate_seasonal, 0.05),
        ("Google queries, monthly", google, extrapolate_seasonal, 0.05),
    ):
        errors = compute_errors(series_list, extrapolator, offset_fraction)
        rows.append([name, len(series_list), *(f"{error:.1f}" for error in errors)])
    print_table("The drivers' own forecasts", ["driver", "series", "tourcast", "last value", "last year"], rows)


def print_stitching() -> None:
    paths = sorted((DATA / "search/trends/windows").glob("bitcoin_*"))
    *windows, reference = (get_latest_series(read_histories("trends", [path]))[0] for path in paths)
    (weeks,) = stitch_windows(windows)
    months = resample_series(weeks, Frequency.MONTH, reference.start)
    count = months.get_index(reference.last) + 1
    correlation = np.corrcoef(months.values[:count], reference.get_window(months.start, count))[0, 1]
    print(f"{len(windows)} windows stitched: correlation {correlation:.4f} with the monthly download, {count} months")


def print_feature_time(name: str, panel: Panel, dataset: Dataset) -> None:
    horizons, seconds = dict.fromkeys(panel.demand, 18), []
    for _ in range(7):
        started = time.process_time()
        build_market_drivers(panel, dataset, horizons)
        seconds.append(time.process_time() - started)
    print(f"{name}: {len(horizons)} markets, {1000 * np.median(seconds) / len(horizons):.2f} ms of CPU a market")


def main() -> None:
    gem = read_histories("worldbank", (DATA / "macro/gem/2025-09").glob("*.xlsx"))
    emv = read_histories("emv", [DATA / "us/fred_INFECTDISEMVTRACKD_2026-06.csv"])
    print_errors(gem, emv)
    print_stitching()
    arrivals = read_histories("ntto_inbound", [DATA / "us/ntto_i94_cor_monthly_2026-06.xlsx"])
    dataset = Dataset.model_validate({"country": "USA", "competitors": ["Canada"], "drivers": ["worldbank", "emv"]})
    print_feature_time("US arrivals", build_panel(build_archive("us", dataset, arrivals, gem | emv), AS_OF), dataset)
    print_feature_time("The demo, with six weekly queries a market", build_demo_panel(), build_demo_dataset())


if __name__ == "__main__":
    main()
