"""Real daily demand 1 to 28 days ahead, and its weekly sums 1 to 13 weeks ahead, against MSTL and Chronos-2.

`tourcast` receives each series alone, with default settings and no country name. The peers receive the same
history. Errors are mean absolute errors over all origins and horizons, relative to the peer's on the same cases.
"""

import argparse
import io
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import tourcast_dagster
from benchmarks import DATA, STATSFORECAST_PYTHON
from benchmarks.markdown import print_table
from tourcast_dagster.domain.series import Floats, Frequency, Series
from tourcast_dagster.models.baselines import repeat_season

HORIZONS = {Frequency.DAY: 28, Frequency.WEEK: 13}
MIN_HISTORY = {Frequency.DAY: 180, Frequency.WEEK: 56}
# Periods between origins, in series of under and over four years. None is a multiple of the season.
ORIGIN_STRIDES = {Frequency.DAY: (17, 59), Frequency.WEEK: (4, 15)}
# The model's parameters were tuned on the origins before these dates. All other origins were held out in advance.
TUNING_CUTOFFS = {
    "Hawaii": date(2021, 1, 1),
    "Jiuzhaigou": date(2018, 1, 1),
    "Hong Kong, airport": date.max,
    "Hong Kong, hzm bridge": date.max,
    "Hong Kong, lo wu": date.max,
}
MSTL_PROGRAM = """
import io, sys
import numpy as np
from statsforecast.models import MSTL
histories, horizon, forecasts = np.load(io.BytesIO(sys.stdin.buffer.read())), int(sys.argv[1]), []
for name in histories.files:
    y = histories[name]
    seasons = [7, 365] if sys.argv[2] == "year" and len(y) > 730 else [7]
    forecasts.append(MSTL(seasons).forecast(y, horizon)["mean"])
np.savetxt(sys.stdout, forecasts)
"""


@dataclass(frozen=True, eq=False)
class Cases:
    name: str
    series: Series
    # The length of the history at each origin.
    lengths: list[int]

    @property
    def horizon(self) -> int:
        return HORIZONS[self.series.frequency]

    @property
    def origins(self) -> list[date]:
        return [self.series.frequency.shift_period(self.series.start, length - 1) for length in self.lengths]

    @property
    def histories(self) -> list[Floats]:
        return [self.series.values[:length] for length in self.lengths]

    @property
    def interpolated_histories(self) -> list[Floats]:
        """The histories with gaps interpolated linearly, for peers that reject missing values."""
        gaps = [(history, np.flatnonzero(~np.isnan(history))) for history in self.histories]
        return [np.interp(np.arange(len(history)), observed, history[observed]) for history, observed in gaps]

    @property
    def actuals(self) -> Floats:
        return np.array([self.series.values[length : length + self.horizon] for length in self.lengths])

    @property
    def tuning_mask(self) -> np.ndarray:
        return np.array([origin < TUNING_CUTOFFS.get(self.name, date.min) for origin in self.origins])


def read_daily_series() -> Iterator[tuple[str, Series]]:
    directory = DATA / "search" / "daily"
    tables = {
        "Hawaii": (pl.read_csv(directory / "hawaii_daily_passengers.csv")[:, 1:3], "%Y/%m/%d"),
        "Jiuzhaigou": (pl.read_csv(directory / "jiuzhaigou_daily_visitors.csv"), "%Y-%m-%d"),
        "Siguniang": (pl.read_excel(directory / "siguniang_visitors_baidu.xlsx"), None),
    }
    for path in sorted(directory.glob("hong_kong/crossings_*.xlsx")):
        tables["Hong Kong, " + " ".join(path.stem.split("_")[1:])] = (pl.read_excel(path), "%d-%m-%Y")
    for name, (table, date_format) in tables.items():
        days = table[:, 0].str.to_date(date_format).to_numpy()
        indices = (days - days.min()).astype(int)
        values = np.full(indices.max() + 1, np.nan)
        values[indices] = table[:, 1].to_numpy()
        yield name, Series(Frequency.DAY, days.min().item(), values)


def aggregate_weeks(daily: Series) -> Series:
    days = daily.values[-daily.start.weekday() % 7 :]
    monday = Frequency.DAY.shift_period(daily.start, len(daily) - len(days))
    return Series(Frequency.WEEK, monday, days[: len(days) // 7 * 7].reshape(-1, 7).sum(axis=1)).slice_periods()


def build_cases(name: str, series: Series) -> Cases:
    """Select the origins on a regular grid at which the origin and over half of the horizon are observed."""
    frequency, observed = series.frequency, ~np.isnan(series.values)
    horizon, stride = HORIZONS[frequency], ORIGIN_STRIDES[frequency][len(series) > 4 * frequency.periods_per_year]
    grid = range(MIN_HISTORY[frequency], len(series) - horizon + 1, stride)
    lengths = [end for end in grid if observed[end - 1] and observed[end : end + horizon].mean() > 0.5]
    return Cases(name, series, lengths)


def forecast_tourcast(cases: Cases) -> Floats:
    """Return the forecast and the four interval bounds, with shape (5, origins, horizon)."""
    frame = pl.DataFrame({"date": cases.series.periods, "visitors": cases.series.values}).drop_nans()
    rows = tourcast_dagster.backtest(frame, cases.origins, cases.horizon, "tourcast", workers=1)
    columns = rows.sort("origin", "horizon").select("forecast", "lower_80", "upper_80", "lower_95", "upper_95")
    return columns.to_numpy().T.reshape(5, len(cases.lengths), cases.horizon)


def forecast_seasonal_naive(cases: Cases) -> Floats:
    season = cases.series.frequency.season
    return np.array([repeat_season(history, season, cases.horizon) for history in cases.interpolated_histories])


def forecast_chronos(cases: Cases) -> Floats:
    from tourcast_dagster.models.learners.chronos2 import ChronosOptions, _load_pipeline

    pipeline = _load_pipeline(ChronosOptions().name, None)
    histories = [history.astype(np.float32) for history in cases.histories]
    _, medians = pipeline.predict_quantiles(histories, cases.horizon, [0.5], batch_size=4)
    return np.array([median[0].numpy() for median in medians])


def build_mstl_forecaster(longest_season: str) -> Callable[[Cases], Floats]:
    def forecast_mstl(cases: Cases) -> Floats:
        np.savez(histories := io.BytesIO(), *cases.interpolated_histories)
        command = [STATSFORECAST_PYTHON or sys.executable, "-c", MSTL_PROGRAM, str(cases.horizon), longest_season]
        process = subprocess.run(command, input=histories.getvalue(), stdout=subprocess.PIPE, check=True)
        return np.loadtxt(io.BytesIO(process.stdout), ndmin=2)

    return forecast_mstl


_MSTL_PEERS = {"MSTL 7": build_mstl_forecaster("week"), "MSTL 7+365": build_mstl_forecaster("year")}
PEERS: dict[Frequency, dict[str, Callable[[Cases], Floats]]] = {
    Frequency.DAY: {
        "snaive": forecast_seasonal_naive,
        **(_MSTL_PEERS if STATSFORECAST_PYTHON or find_spec("statsforecast") else {}),
        "Chronos-2": forecast_chronos,
    },
    Frequency.WEEK: {"snaive": forecast_seasonal_naive, "Chronos-2": forecast_chronos},
}


def load_peer_forecasts(cases: Cases, cache_directory: Path | None) -> Iterator[Floats]:
    for peer, forecaster in PEERS[cases.series.frequency].items():
        file_name = f"{peer} {cases.name} {cases.series.frequency} {sum(cases.lengths)}.npy"
        path = cache_directory and cache_directory / file_name
        values = np.load(path) if path and path.exists() else np.maximum(forecaster(cases), 0)
        if path:
            np.save(path, values)
        yield values


def compute_scores(actuals: Floats, predictions: Floats, peers: Floats) -> list[float]:
    """Return the origin count, the error relative to each peer's, and the coverage of both intervals."""
    observed = ~np.isnan(actuals)
    actual, (forecast, *bounds) = actuals[observed], predictions[:, observed]
    ratios = np.abs(forecast - actual).mean() / np.abs(peers[:, observed] - actual).mean(axis=1)
    coverage = (np.mean((lower <= actual) & (actual <= upper)) for lower, upper in (bounds[:2], bounds[2:]))
    return [len(actuals), *ratios, *coverage]


def format_summary_row(name: str, rows: Sequence[Sequence[float]]) -> list[object]:
    """Aggregate over series: the geometric mean of the ratios, and the mean coverage."""
    table = np.array(rows)
    ratios, coverage = np.exp(np.log(table[:, 1:-2]).mean(axis=0)), table[:, -2:].mean(axis=0)
    return [name, int(table[:, 0].sum()), *(f"{ratio:.3f}" for ratio in ratios), *(f"{rate:.0%}" for rate in coverage)]


def print_comparison(frequency: Frequency, cache_directory: Path | None) -> None:
    table_rows, seconds = [], 0.0
    groups: dict[str, list[list[float]]] = {"Origins used in tuning": [], "Origins set aside": [], "**All**": []}
    for name, series in read_daily_series():
        cases = build_cases(name, series if frequency is Frequency.DAY else aggregate_weeks(series))
        peers, started = np.array(list(load_peer_forecasts(cases, cache_directory))), time.process_time()
        predictions = forecast_tourcast(cases)
        seconds += time.process_time() - started
        masks = cases.tuning_mask, ~cases.tuning_mask, cases.tuning_mask | True
        for rows, mask in zip(groups.values(), masks, strict=True):
            if mask.any():
                rows.append(compute_scores(cases.actuals[mask], predictions[:, mask], peers[:, mask]))
        table_rows.append(format_summary_row(name, groups["**All**"][-1:]))
    table_rows += [format_summary_row(name, rows) for name, rows in groups.items()]
    print_table(f"By {frequency}", ["series", "origins", *PEERS[frequency], "in 80%", "in 95%"], table_rows)
    print(f"\n{seconds / sum(row[0] for row in groups['**All**']):.3f} CPU seconds a series and origin")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--by", nargs="+", type=Frequency, choices=list(HORIZONS), default=list(HORIZONS))
    parser.add_argument(
        "--cache", type=Path, metavar="DIRECTORY", help="keep the peers' forecasts here for the next run"
    )
    arguments = parser.parse_args()
    if arguments.cache:
        arguments.cache.mkdir(parents=True, exist_ok=True)
    if _MSTL_PEERS.keys() - PEERS[Frequency.DAY].keys():
        print("MSTL is omitted: install statsforecast, or set TOURCAST_STATSFORECAST_PYTHON.")
    for frequency in arguments.by:
        print_comparison(frequency, arguments.cache)


if __name__ == "__main__":
    main()
