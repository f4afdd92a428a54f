"""The BayesBag paper's Tables 2 to 5 for ten European destinations, replicated.

    python -m benchmarks.bayesbag_paper [normal] [crisis]

The paper's travel sentiment index is unavailable, so the crisis models run without it.
See docs/benchmarks/papers-rmidas-bayesbag.md.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from benchmarks import DATA
from benchmarks.markdown import format_comparison, print_table
from benchmarks.paper_backtests import NO_DISRUPTIONS, compute_mean_score, run_backtest
from benchmarks.published_files import build_demand_histories, load_economic_histories, read_observations
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.evaluation.accuracy import compute_accuracy
from tourcast_dagster.evaluation.comparison import compute_model_comparison
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.dataset_archive import build_archive
from tourcast_dagster.ingest.vintages import Vintage

START = date(2010, 1, 1)
# Table 1: the first and last month of each of the two lockdowns.
_SPRING, _WINTER = ("2020-04", "2020-05"), ("2020-11", "2021-04")
LOCKDOWNS = {
    "Austria": (_SPRING, _WINTER),
    "Croatia": (_SPRING, ("2020-10", "2021-04")),
    "Czechia": (_SPRING, _WINTER),
    "France": (_SPRING, ("2020-11", "2021-06")),
    "Germany": (_SPRING, _WINTER),
    "Greece": (_SPRING, _WINTER),
    "Italy": (("2020-03", "2020-05"), _WINTER),
    "Netherlands": (_SPRING, _WINTER),
    "Portugal": (("2020-04", "2020-04"), ("2021-01", "2021-02")),
    "Spain": (("2020-04", "2020-06"), ("2020-09", "2021-04")),
}
# Tables 2 to 4: RMSE in hundreds of thousands, and MASE, at each horizon shown.
NORMAL = {
    "snaive": ((2.18, 2.27, 2.36, 1.58, 0.94, 0.50), (1.25, 1.31, 1.37, 1.06, 0.65, 0.52)),
    "sarima": ((1.13, 1.28, 1.50, 1.67, 1.10, 0.34), (0.74, 0.85, 0.98, 1.14, 0.72, 0.25)),
    "ets": ((1.11, 1.17, 1.20, 0.93, 0.92, 0.31), (0.72, 0.80, 0.81, 0.74, 0.60, 0.34)),
    "adl": ((1.26, 1.41, 1.64, 1.51, 1.49, 1.06), (0.88, 0.99, 1.09, 1.05, 0.92, 0.73)),
    "adl_bagging": ((1.14, 1.29, 1.50, 1.43, 1.12, 0.56), (0.78, 0.87, 0.95, 0.95, 0.71, 0.39)),
    "bayesian_adl": ((1.06, 1.21, 1.47, 1.32, 1.03, 0.61), (0.74, 0.84, 0.95, 0.91, 0.66, 0.46)),
    "bayesbag": ((1.03, 1.17, 1.37, 1.24, 0.77, 0.41), (0.70, 0.78, 0.86, 0.84, 0.55, 0.30)),
    "sarimax": ((1.61, 1.64, 1.89, 1.83, 1.75, 0.38), (0.74, 0.80, 0.92, 0.94, 0.86, 0.29)),
}
CRISIS_EX_POST = {
    "snaive": ((3.32, 3.20, 3.12, 3.21, 2.37, 1.50), (0.25, 0.24, 0.22, 0.23, 0.17, 0.13)),
    "sarima": ((8.55, 13.00, 13.16, 11.23, 8.00, 6.45), (0.42, 0.66, 0.70, 0.69, 0.60, 0.47)),
    "ets": ((7.76, 13.89, 16.18, 13.34, 9.83, 7.33), (0.39, 0.66, 0.79, 0.68, 0.53, 0.47)),
    "adl": ((4.72, 5.31, 5.52, 5.47, 4.84, 2.11), (0.27, 0.29, 0.29, 0.32, 0.30, 0.16)),
    "adl_bagging": ((4.66, 5.27, 5.39, 5.41, 4.86, 2.10), (0.27, 0.29, 0.28, 0.32, 0.30, 0.15)),
    "bayesian_adl": ((4.16, 4.78, 5.04, 4.65, 3.91, 1.84), (0.25, 0.30, 0.31, 0.29, 0.25, 0.15)),
    "bayesbag": ((4.01, 3.74, 3.96, 2.94, 2.57, 0.85), (0.21, 0.20, 0.21, 0.17, 0.15, 0.07)),
    "sarimax": ((7.14, 9.74, 7.47, 6.90, 7.22, 4.36), (0.32, 0.45, 0.44, 0.45, 0.51, 0.34)),
}
CRISIS_EX_ANTE = {
    "snaive": ((3.32, 3.20, 3.12, 3.21, 2.37, 1.50), (0.25, 0.24, 0.22, 0.23, 0.17, 0.13)),
    "sarima": ((8.55, 13.00, 13.16, 11.23, 8.00, 6.45), (0.42, 0.66, 0.70, 0.69, 0.60, 0.47)),
    "ets": ((7.76, 13.89, 16.18, 13.34, 9.83, 7.33), (0.39, 0.66, 0.79, 0.68, 0.53, 0.47)),
    "adl": ((4.24, 5.25, 5.64, 5.67, 4.92, 2.63), (0.21, 0.28, 0.31, 0.33, 0.32, 0.23)),
    "adl_bagging": ((4.18, 5.23, 5.71, 5.80, 5.03, 2.71), (0.21, 0.29, 0.32, 0.34, 0.33, 0.24)),
    "bayesian_adl": ((3.72, 4.63, 4.79, 4.01, 3.07, 1.33), (0.22, 0.28, 0.29, 0.26, 0.21, 0.15)),
    "bayesbag": ((3.63, 4.23, 4.04, 2.65, 1.98, 1.09), (0.19, 0.20, 0.21, 0.16, 0.13, 0.11)),
    "sarimax": ((7.83, 12.89, 11.42, 7.10, 8.76, 7.12), (0.35, 0.55, 0.60, 0.49, 0.54, 0.54)),
}
# Table 5, by MASE: at how many of the 60 destinations and horizons a model is first or second, ex ante.
TOP_TWO = {
    "snaive": 35, "sarima": 7, "ets": 0, "adl": 5, "adl_bagging": 12, "bayesian_adl": 10, "bayesbag": 46, "sarimax": 5
}  # fmt: skip


@dataclass(frozen=True)
class Phase:
    title: str
    first_period: date
    last_period: date
    horizons: tuple[int, ...]
    regression_options: Mapping[str, object]
    paper_scores: Mapping[str, Mapping[str, tuple[Sequence[float], Sequence[float]]]]


PHASES = {
    "normal": Phase(
        "2019", date(2019, 1, 1), date(2019, 12, 1), (1, 2, 3, 6, 9, 12),
        NO_DISRUPTIONS | {"calendar": False}, {"ex_post": NORMAL},
    ),
    "crisis": Phase(
        "June to November 2023", date(2023, 6, 1), date(2023, 11, 1), (1, 2, 3, 4, 5, 6),
        {"crisis": "dummies", "calendar": False}, {"ex_post": CRISIS_EX_POST, "ex_ante": CRISIS_EX_ANTE},
    ),
}  # fmt: skip


def build_europe_archive() -> Archive:
    dataset = Dataset(
        variable="arrivals",
        markets=tuple(LOCKDOWNS),
        remainder="",
        markets_are="destinations",
        drivers=("worldbank", "drivers"),
    )
    arrivals = read_observations("eurostat", DATA / "macro" / "eurostat" / "estat_tour_occ_arm_2026-05.tsv")
    demand = build_demand_histories("eurostat", arrivals.filter(variable="arrivals"), START)
    return build_archive("europe", dataset, demand, load_economic_histories())


def add_lockdown_drivers(archive: Archive) -> Archive:
    """Add the lockdowns as user drivers: 0/1 indicators whose future values are known to be 0."""
    months, indicators = Frequency.MONTH.list_periods(START, 15 * 12), {}
    for market, spans in LOCKDOWNS.items():
        for number, (start, end) in enumerate(spans, 1):
            values = ((months >= np.datetime64(start)) & (months <= np.datetime64(end))).astype(float)
            key = SeriesKey("drivers", market, f"lockdown {number}", Frequency.MONTH)
            indicators[key] = (Vintage(START, (Series(Frequency.MONTH, START, values),)),)
    return replace(archive, drivers={**archive.drivers, **indicators})


def print_phase(phase: Phase, archive: Archive) -> None:
    span = phase.first_period, phase.last_period, phase.horizons[-1]
    options = {"snaive": NO_DISRUPTIONS} | {model: NO_DISRUPTIONS | {"log": True} for model in ("ets", "sarima")}
    options["sarimax"] = NO_DISRUPTIONS | {"longest_lead": 0}
    options |= dict.fromkeys(("adl", "bayesian_adl"), phase.regression_options)
    options |= {model: {**phase.regression_options, "shuffle": "remainder"} for model in ("adl_bagging", "bayesbag")}
    rows = run_backtest(
        add_lockdown_drivers(archive) if "crisis" in phase.regression_options else archive, list(NORMAL), *span, options
    )
    # Separate runs keep `bayesbag` out of the default model's blend.
    default_rows = pl.concat(run_backtest(archive, [model], *span, {}) for model in ("bayesbag", DEFAULT_MODEL))
    replicated_scores, default_scores = compute_accuracy(rows, {}), compute_accuracy(default_rows, {})
    ranks = compute_model_comparison(rows, {})
    case_count = rows.filter(model="snaive", mode="ex_ante").height

    def format_row(label: str, scores: pl.DataFrame, model: str, mode: str, paper_model: str | None) -> list[str]:
        model_scores = scores.filter(pl.col("horizon").is_in(phase.horizons), model=model, mode=mode)
        rmse, mase = phase.paper_scores.get(mode, {}).get(paper_model or "", [[None] * 6] * 2)
        cells = [
            format_comparison(compute_mean_score(model_scores, "mase", horizon=horizon), value)
            for horizon, value in zip(phase.horizons, mase, strict=True)
        ]
        cells.append(format_comparison(compute_mean_score(model_scores, "mase"), mase[0] and np.mean(mase)))
        cells.append(
            format_comparison((compute_mean_score(model_scores, "rmse") or np.nan) / 1e5, rmse[0] and np.mean(rmse))
        )
        forecast_count = scores.filter(pl.col("horizon").is_null(), model=model, mode=mode)["count"].sum()
        cells.append(format_comparison(compute_mean_score(model_scores, "mape"), None))
        return [label, *cells, f"{1 - forecast_count / case_count:.0%}"]

    horizon_labels = (f"MASE, h = {horizon}" if horizon == 1 else str(horizon) for horizon in phase.horizons)
    header = ["model", *horizon_labels, "mean", "RMSE", "MAPE", "failed", "mean rank", "top two"]
    for mode in ("ex_post", "ex_ante"):
        table_rows = []
        for model in NORMAL:
            model_ranks = ranks.filter(pl.col("horizon").is_in(phase.horizons), model=model, mode=mode)
            paper_top_two = TOP_TWO[model] if mode in phase.paper_scores and mode == "ex_ante" else None
            top_two = format_comparison(model_ranks["top_two"].sum(), paper_top_two, "d")
            mean_rank = format_comparison(model_ranks["mean_rank"].mean(), None, ".1f")
            table_rows.append([*format_row(f"`{model}`", replicated_scores, model, mode, model), mean_rank, top_two])
        table_rows += [
            [*format_row("`bayesbag`, default settings", default_scores, "bayesbag", mode, "bayesbag"), "", ""],
            [*format_row(f"`{DEFAULT_MODEL}`, ex ante", default_scores, DEFAULT_MODEL, "ex_ante", None), "", ""],
        ]
        print_table(f"{phase.title}, {mode.replace('_', ' ')}: ours (the paper's)", header, table_rows)


if __name__ == "__main__":
    europe_archive = build_europe_archive()
    for phase_name in sys.argv[1:] or PHASES:
        print_phase(PHASES[phase_name], europe_archive)
