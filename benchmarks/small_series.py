"""The default model on small and irregular real series, against Chronos-2, seasonal naive and Croston's method.

A case is one market at one origin, one year ahead. Its error is the sum of absolute errors over the market's annual
scale: the mean of the actual year and the three years before it, which stays positive in a year without demand. A
ratio is the default's mean error over the peer's. Cases are classified by the history at their origin.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import gettempdir
from zlib import crc32

import numpy as np
import polars as pl

import tourcast_dagster
from benchmarks import DATA
from benchmarks.markdown import print_table
from benchmarks.published_files import read_observations
from benchmarks.walk_forward import build_series
from tourcast_dagster.domain.series import Floats, Frequency, Series
from tourcast_dagster.models.baselines import repeat_season

MIN_HISTORY_YEARS = 3
# 2016 is Tourism-L's published test year, so no horizon reaches it.
_TOURISM_L_ORIGINS = (date(2012, 6, 1), date(2014, 12, 1))
_RECENT_ORIGINS = (date(2017, 6, 1), date(2018, 12, 1), date(2022, 3, 1), date(2024, 6, 1))
# `benchmarks.panels` has the larger NTTO markets.
_FIRST_SMALL_NTTO_RANK = 141
_MAX_EUROSTAT_ANNUAL_ARRIVALS = 50_000
_CROSTON_ALPHA = 0.1
SIZE_CLASSES = ("over half zeros", "some zeros", "no zeros, under 1,000", "no zeros, 1,000 or more")


@dataclass(frozen=True, eq=False)
class Case:
    market: str
    history: Series
    actual: Floats

    @property
    def recent_values(self) -> Floats:
        values = self.history.values[-MIN_HISTORY_YEARS * len(self.actual) :]
        return values[~np.isnan(values)]

    @property
    def annual_scale(self) -> float:
        return float(np.append(self.recent_values, self.actual).mean() * len(self.actual))

    @property
    def size_class(self) -> str:
        zero_fraction = np.mean(self.recent_values == 0)
        if zero_fraction:
            return SIZE_CLASSES[0 if zero_fraction > 0.5 else 1]
        return SIZE_CLASSES[2 if self.recent_values.mean() < 1000 else 3]

    @property
    def interpolated_history(self) -> Floats:
        observed = np.flatnonzero(~np.isnan(self.history.values))
        return np.interp(np.arange(len(self.history)), observed, self.history.values[observed])


@dataclass(frozen=True, eq=False)
class SmallPanel:
    name: str
    # Columns `market`, `period` and `value`.
    frame: pl.DataFrame
    origins: Sequence[date]
    frequency: Frequency = Frequency.MONTH

    def build_cases(self) -> list[Case]:
        """Return the cases with sufficient history, some recent demand and a fully observed horizon."""
        cases, year = [], self.frequency.season
        for (market,), rows in self.frame.sort("market").partition_by("market", as_dict=True).items():
            series = build_series(self.frequency, rows["period"], rows["value"])
            for end in (series.get_index(origin) + 1 for origin in self.origins):
                window = series.values[end - 1 : end + year]
                if end >= MIN_HISTORY_YEARS * year and len(window) > year and not np.isnan(window).any():
                    cases.append(Case(market, series.slice_periods(0, end), window[1:]))
        return [case for case in cases if case.recent_values.any()]


def load_panels(holdout: bool = False) -> Iterator[SmallPanel]:
    """The holdout is Tourism-L's even-numbered series, the even-ranked small NTTO markets, and Hawaii's islands."""
    parity = slice(int(holdout), None, 2)
    monthly = pl.read_csv(DATA / "hierarchy" / "tourism_l.csv.gz", try_parse_dates=True).select(
        market=pl.col("region") + " " + pl.col("purpose"), period="month", value="nights"
    )
    monthly = _select_markets(monthly, monthly["market"].unique(maintain_order=True)[parity])
    yield SmallPanel("Tourism-L by month", monthly, _TOURISM_L_ORIGINS)
    quarterly = monthly.group_by("market", pl.col("period").dt.truncate("1q")).agg(pl.col("value").sum())
    quarter_origins = [origin.replace(month=origin.month - 2) for origin in _TOURISM_L_ORIGINS]
    yield SmallPanel("Tourism-L by quarter", quarterly, quarter_origins, Frequency.QUARTER)
    ntto = _read_markets("ntto_inbound", DATA / "us" / "ntto_i94_cor_monthly_2026-06.xlsx")
    ranked = _sum_2019(ntto)["market"][_FIRST_SMALL_NTTO_RANK - 1 :]
    yield SmallPanel("NTTO past rank 140", _select_markets(ntto, ranked[parity]), _RECENT_ORIGINS)
    if holdout:
        yield SmallPanel("Hawaii's islands", _read_hawaii_islands(), _RECENT_ORIGINS)
        return
    eurostat = _read_markets("eurostat", DATA / "macro" / "eurostat" / "estat_tour_occ_arm_2026-05.tsv")
    eurostat = eurostat.filter(~pl.col("variable").str.contains("PCH")).with_columns(
        market=pl.col("market") + " " + pl.col("variable")
    )
    smallest = _sum_2019(eurostat).filter(pl.col("value").is_between(1, _MAX_EUROSTAT_ANNUAL_ARRIVALS))["market"]
    yield SmallPanel("Small Eurostat series", _select_markets(eurostat, smallest), _RECENT_ORIGINS)


def _read_markets(source: str, path: Path) -> pl.DataFrame:
    return read_observations(source, path).filter(pl.col("period") >= date(2005, 1, 1), kind="market")


def _sum_2019(frame: pl.DataFrame) -> pl.DataFrame:
    totals = frame.group_by("market").agg(pl.col("value").filter(pl.col("period").dt.year() == 2019).sum())
    return totals.sort("value", "market", descending=True)


def _select_markets(frame: pl.DataFrame, markets: pl.Series) -> pl.DataFrame:
    return frame.filter(pl.col("market").is_in(markets.to_list())).select("market", "period", "value").drop_nulls()


def _read_hawaii_islands() -> pl.DataFrame:
    wide = pl.read_csv(DATA / "hawaii" / "visitor_trends.csv", infer_schema_length=0)
    islands = wide.filter(pl.col("Indicator") == "Visitor arrivals", pl.col("Destination") != "Statewide")
    rows = islands.filter(~pl.col("Market").str.contains("Total")).unpivot(
        wide.columns[4:], index=["Market", "Destination"]
    )
    return rows.select(
        market=pl.col("Market") + " on " + pl.col("Destination"),
        period=pl.col("variable").str.to_date("%Y-%m"),
        value=pl.col("value").str.replace_all(",", "").cast(pl.Float64, strict=False),
    ).drop_nulls()


def forecast_tourcast(panel: SmallPanel, cases: Sequence[Case]) -> Floats:
    """Return the forecast and its 80% bounds, with shape (cases, horizon, 3)."""
    horizon = panel.frequency.season
    rows = tourcast_dagster.backtest(panel.frame, list(panel.origins), horizon, "tourcast", workers=1, total_market="")
    blocks = rows.sort("horizon").partition_by("market", "origin", as_dict=True)
    columns = ["forecast", "lower_80", "upper_80"]
    return np.array([blocks[case.market, case.history.last][columns].to_numpy() for case in cases])


def forecast_chronos(cases: Sequence[Case]) -> Floats:
    from chronos import Chronos2Pipeline

    histories = [case.interpolated_history.astype(np.float32) for case in cases]
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2")
    quantiles, _ = pipeline.predict_quantiles(histories, len(cases[0].actual), [0.5, 0.1, 0.9], batch_size=32)
    return np.maximum([case_quantiles[0].numpy() for case_quantiles in quantiles], 0).astype(float)


def forecast_seasonal_naive(case: Case) -> Floats:
    return repeat_season(case.interpolated_history, len(case.actual), len(case.actual))


def forecast_croston(case: Case) -> Floats:
    """Croston (1972): the smoothed size of positive demands over the smoothed interval between them."""
    history = case.interpolated_history
    indices = np.flatnonzero(history)
    weights = (1 - _CROSTON_ALPHA) ** np.arange(len(indices))[::-1]
    weights[1:] *= _CROSTON_ALPHA
    return np.full(len(case.actual), weights @ history[indices] / (weights @ np.diff(indices, prepend=-1)))


POINT_PEERS: dict[str, Callable[[Case], Floats]] = {"snaive": forecast_seasonal_naive, "Croston": forecast_croston}
PEERS = ("Chronos-2", *POINT_PEERS)


def load_chronos_forecasts(cases: Sequence[Case], cache_directory: Path) -> Floats:
    checksum = crc32(np.concatenate([case.interpolated_history for case in cases]).astype(np.float32).tobytes())
    if not (path := cache_directory / f"small_series_{checksum:08x}.npy").exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        np.save(path, forecast_chronos(cases))
    forecasts: Floats = np.load(path)
    return forecasts


def compute_coverage(actual: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """Return the coverage without and with the ties at zero that a calibrated interval could leave out.

    A lower bound of zero covers the whole lower tail, so up to 10% of those periods are covered in excess.
    """
    covered = float(np.mean((lower <= actual) & (actual <= upper)))
    return covered - 0.1 * float(np.mean(lower <= 0)), covered


def score_panel(panel: SmallPanel, cache_directory: Path) -> pl.DataFrame:
    """Return one row per case, with each model's error and the default's coverage and interval score."""
    cases, rows = panel.build_cases(), []
    chronos_forecasts = load_chronos_forecasts(cases, cache_directory)
    for case, default, chronos in zip(cases, forecast_tourcast(panel, cases), chronos_forecasts, strict=True):
        actual, scale = case.actual, case.annual_scale
        points = {"tourcast": default[:, 0], "Chronos-2": chronos[:, 0]}
        points |= {name: forecaster(case) for name, forecaster in POINT_PEERS.items()}
        row = {name: 100 * np.abs(forecast - actual).sum() / scale for name, forecast in points.items()}
        for name, (_, lower, upper) in {"score": default.T, "chronos_score": chronos.T}.items():
            row[name] = (upper - lower + 10 * np.maximum(np.maximum(lower - actual, actual - upper), 0)).sum() / scale
        row["covered_net"], row["covered"] = compute_coverage(actual, *default.T[1:])
        row["bias"] = (default[:, 0].sum() - actual.sum()) / scale
        labels = {"panel": panel.name, "size": case.size_class, "market": case.market, "origin": case.history.last}
        rows.append(labels | row)
    return pl.DataFrame(rows)


def format_row(label: str, scores: pl.DataFrame) -> list[object]:
    mean = scores.select(pl.col(pl.Float64).mean()).row(0, named=True)
    ratios = [*(mean["tourcast"] / mean[peer] for peer in PEERS), mean["score"] / mean["chronos_score"]]
    rates = [f"{mean['bias']:+.0%}", f"{mean['covered']:.0%}", f"{mean['covered_net']:.0%}"]
    return [label, len(scores), f"{mean['tourcast']:.1f}", *(f"{ratio:.3f}" for ratio in ratios), *rates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--holdout", action="store_true", help="score the held-out series; never tune on them")
    parser.add_argument("--only", default="", metavar="TEXT", help="score the panels whose name contains TEXT")
    parser.add_argument("--cache", type=Path, default=Path(gettempdir(), "tourcast-chronos2"), metavar="DIRECTORY")
    arguments, started = parser.parse_args(), time.process_time()
    panels = [panel for panel in load_panels(arguments.holdout) if arguments.only in panel.name]
    scores = pl.concat(score_panel(panel, arguments.cache) for panel in panels)
    rows = [format_row(panel.name, scores.filter(panel=panel.name)) for panel in panels]
    rows += [format_row(size, scores.filter(size=size)) for size in SIZE_CLASSES if size in scores["size"]]
    header = ["", "cases", "error, %", *PEERS, "interval score", "bias", "in 80%", "net of ties"]
    title = "Held-out small series" if arguments.holdout else "Small series used in tuning"
    print_table(title, header, [*rows, format_row("**All**", scores)])
    print(f"\n{time.process_time() - started:.0f} CPU seconds")


if __name__ == "__main__":
    main()
