"""Accuracy with and without reconciliation: Tourism-L's 555 series, and the markets and totals of three panels."""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from time import process_time

import numpy as np
import polars as pl

from benchmarks import DATA
from benchmarks.markdown import print_table
from benchmarks.panels import ERAS, HORIZON
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.hierarchy import MARKET_LEVEL
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats, Frequency
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.pipeline.file_forecast import DATASET, build_file_request, build_file_settings
from tourcast_dagster.pipeline.forecast_steps import fit_models
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths, build_base_paths, compute_quantiles
from tourcast_dagster.postprocessing.level_frames import PERIOD_SPAN, build_level_forecasts
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths
from tourcast_dagster.sources.user_series import read_demand_frame
from tourcast_dagster.tabular.options import ReadOptions

LEVELS = ("state", "zone", "region", "purpose", "state,purpose", "zone,purpose")
METHODS = {"bottom-up": build_base_paths, "reconciled": reconcile_paths}
_CRPS_QUANTILES = np.arange(1, 100) / 100
_PANEL_ORIGINS = {"2014 to 2016": ("2014-12", "2015-12", "2016-12"), **ERAS}


def fit_origins(demand: pl.DataFrame, origins: Sequence[str], **settings: object) -> tuple[Panel, list[OriginResult]]:
    """Return the whole panel, and the result at each origin from the steps that `tourcast backtest` runs."""
    file_settings = build_file_settings(Dataset.model_validate({"horizon": HORIZON, **settings}), {}, 1)
    request = build_file_request(file_settings, [DEFAULT_MODEL], read_demand_frame(demand, ReadOptions()).rows)
    dates = [Frequency.MONTH.shift_period(date.fromisoformat(f"{origin}-01"), 1) for origin in origins]
    item = replace(request.datasets[DATASET], backtest_dates=dates, has_live_forecast=False)
    return item.panel, list(fit_models(replace(request, datasets={DATASET: item})).backtests[DATASET])


def get_actuals(panel: Panel, paths: ForecastPaths) -> dict[str, Floats]:
    return {market: panel.demand[market].get_window(paths.panel.as_of, HORIZON) for market in paths.points}


def compute_scaled_crps(paths: ForecastPaths, actuals: Mapping[str, Floats]) -> dict[str, float]:
    """Return each level's twice the mean pinball loss, summed over series and months, over the sum of actuals."""
    hierarchy, draws = paths.panel.hierarchy, {market: paths.sample_market(market) for market in paths.points}
    series = [(hierarchy.get_level(group), members) for group, members in hierarchy.groups.items()]
    losses: defaultdict[str, float] = defaultdict(float)
    for level, members in [*series, *((MARKET_LEVEL, (market,)) for market in draws)]:
        quantiles = compute_quantiles(np.sum([draws[market] for market in members], axis=0), tuple(_CRPS_QUANTILES))
        errors = sum(actuals[market] for market in members) - quantiles
        losses[level] += 2 * (errors * (_CRPS_QUANTILES[:, None] - (errors < 0))).mean(axis=0).sum()
    return {level: loss / np.sum(list(actuals.values())) for level, loss in losses.items()}


def print_tourism_l(years: Sequence[int]) -> None:
    rows = []
    for year in years:
        start_time = process_time()
        demand = pl.read_csv(DATA / "hierarchy" / "tourism_l.csv.gz").filter(pl.col("month") < str(year + 1))
        panel, [result] = fit_origins(demand, [f"{year - 1}-12"], levels=LEVELS)
        paths = reconcile_paths(result, DEFAULT_MODEL)
        groups = build_level_forecasts(paths, 1).filter(span=PERIOD_SPAN)
        seconds, total = process_time() - start_time, np.sum(list(paths.points.values()), axis=0)
        sums = groups.pivot("level", index="period", values="forecast", aggregate_function="sum").drop("period")
        print(
            f"{year}: {groups['market'].n_unique() + len(paths.points)} series in {seconds:.1f} CPU seconds; "
            f"the levels' sums differ by at most {np.abs(sums.to_numpy() / total[:, None] - 1).max():.0e}."
        )
        for method, item in zip(METHODS, (build_base_paths(result, DEFAULT_MODEL), paths), strict=True):
            actuals = get_actuals(panel, item)
            scores = compute_scaled_crps(item, actuals)
            bias = np.sum(list(item.points.values())) / np.sum(list(actuals.values())) - 1
            values = (np.mean(list(scores.values())), *scores.values())
            rows.append((year, method, *(f"{value:.4f}" for value in values), f"{bias:+.1%}"))
    print_table("Tourism-L: scaled CRPS", ("year", "method", "mean", *scores, "total's bias"), rows)


def score_case(draws: Floats, points: Floats, actual: Floats) -> tuple[float, float, float]:
    """Return the absolute error and the 80% interval score as fractions of the actual sum, and the 80% coverage."""
    lower, upper = compute_quantiles(draws, (0.1, 0.9))
    excess = np.maximum(np.maximum(lower - actual, actual - upper), 0)
    error, interval_score = np.abs(points - actual).sum(), (upper - lower + 10 * excess).sum()
    return error / actual.sum(), interval_score / actual.sum(), (excess == 0).mean()


def score_origin(paths: ForecastPaths, actuals: Mapping[str, Floats]) -> Iterator[tuple[str, float, float, float]]:
    cases = [(paths.sample_market(market), paths.points[market], actual) for market, actual in actuals.items()]
    for case in cases:
        yield "a market's months", *score_case(*case)
    totals = [np.sum(values, axis=0) for values in zip(*cases, strict=True)]
    yield "the total's months", *score_case(*totals)
    yield "the total's 12 months", *score_case(*(values.sum(axis=-1, keepdims=True) for values in totals))


def print_panels() -> None:
    eras, rows = {origin: era for era, origins in _PANEL_ORIGINS.items() for origin in origins}, []
    for name in ("us_inbound", "us_outbound", "europe"):
        panel, results = fit_origins(pl.read_csv(DATA / "panels" / f"{name}.csv"), list(eras))
        for era, result in zip(eras.values(), results, strict=True):
            for method, build_paths in METHODS.items():
                paths = build_paths(result, DEFAULT_MODEL)
                rows += [(name, era, method, *row) for row in score_origin(paths, get_actuals(panel, paths))]
    columns = ["panel", "era", "method", "kind", "error", "score", "coverage"]
    cases, losses = pl.DataFrame(rows, schema=columns, orient="row"), pl.col("error", "score")
    cells = cases.group_by(columns[:4], maintain_order=True).agg(losses.mean(), pl.len(), pl.sum("coverage"))
    table = cells.group_by("kind", "method", maintain_order=True).agg(
        pl.sum("len"), (losses.log().mean().exp() * 100).round(2), (pl.sum("coverage") / pl.sum("len")).round(3)
    )
    header = ("", "method", "cases", "error, %", "80% interval score, %", "80% coverage")
    print_table("Three panels: geometric means over panels and eras", header, table.sort("kind", "method").rows())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, nargs="*", default=[2016], help="the years of Tourism-L to forecast")
    parser.add_argument("--panels", action="store_true", help="also score the three panels")
    arguments = parser.parse_args()
    if arguments.years:
        print_tourism_l(arguments.years)
    if arguments.panels:
        print_panels()
