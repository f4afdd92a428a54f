"""The study's comparison of BMA, Lasso and Ridge, on public search data, since its own queries are not public.

    python -m benchmarks.bma_paper

As in the study, the last 22 days are held out (of monthly data, the last 12 months), demand is regressed on the same
period's real queries, and each BMA figure is the mean of five chains. See docs/benchmarks/papers-bma-outbound.md.
"""

import csv
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
import polars as pl

from benchmarks import DATA
from benchmarks.markdown import print_table
from benchmarks.walk_forward import Case, SeriesPanel, build_series
from tourcast_dagster.domain.series import Frequency, Series

TEST_PERIODS = {Frequency.DAY: 22, Frequency.MONTH: 12}
CHAIN_COUNT = 5
# The study's best setting comes first.
BEST_OPTIONS = {"model_prior": "uniform", "sampler": "reversible_jump"}
METHODS: list[tuple[str, dict[str, Any]]] = [
    *(
        ("bma", {"model_prior": prior, "sampler": sampler})
        for prior in ("uniform", "binomial", "beta_binomial")
        for sampler in ("reversible_jump", "birth_death")
    ),
    *(("bma", BEST_OPTIONS | {"g_prior": g}) for g in ("empirical_bayes", "hyper")),
    *(("lasso", {"criterion": criterion}) for criterion in ("mse", "mae", "deviance")),
    ("ridge", {"criterion": "mse"}),
]


def _build_column_series(frequency: Frequency, periods: pl.Series, frame: pl.DataFrame) -> dict[str, Series]:
    return {column.name: build_series(frequency, periods, column) for column in frame}


def _read_siguniang() -> Iterator[SeriesPanel]:
    frame = pl.read_excel(DATA / "search" / "daily" / "siguniang_visitors_baidu.xlsx")
    days = frame[:, 0].str.to_date()
    yield SeriesPanel(
        {"Siguniang": build_series(Frequency.DAY, days, frame[:, 1])},
        _build_column_series(Frequency.DAY, days, frame[:, 2:]),
    )


def _read_hong_kong() -> Iterator[SeriesPanel]:
    directory = DATA / "search" / "daily" / "hong_kong"
    baidu = pl.read_csv(directory / "baidu_daily.csv", try_parse_dates=True)
    crossings = {path.stem: pl.read_excel(path) for path in sorted(directory.glob("crossings_*.xlsx"))}
    yield SeriesPanel(
        {
            name: build_series(Frequency.DAY, rows["Date"].str.to_date("%d-%m-%Y"), rows["Total"])
            for name, rows in crossings.items()
        },
        _build_column_series(Frequency.DAY, baidu["Date"], baidu.drop("Date")),
    )


def _read_tulip_file(path: Path) -> SeriesPanel:
    # GB18030 is the Macau file's encoding, and reads the others' ASCII too. Keywords repeat, so they are numbered.
    header, *rows = csv.reader(path.read_text(encoding="gb18030").splitlines())
    start = date(*map(int, rows[0][0].split("-")), 1)
    columns = {
        f"{index} {name}": Series(
            Frequency.MONTH, start, np.array([float(row[index] or "nan") for row in rows])
        ).slice_periods()
        for index, name in enumerate(header)
        if index
    }
    arrivals = [columns.pop(name) for name in list(columns) if name.split()[1].startswith("arrival")]
    return SeriesPanel({path.stem: arrivals[-1]}, columns)


def _read_tulip() -> Iterator[SeriesPanel]:
    return map(_read_tulip_file, sorted((DATA / "search" / "baidu" / "tulip").glob("*/*.csv")))


def _backtest_holdout(panels: list[SeriesPanel], model: str, **options: Any) -> list[Case]:
    cases = []
    for panel in panels:
        demand = next(iter(panel.demand.values()))
        horizon = TEST_PERIODS[demand.frequency]
        cases += panel.run_backtest(model, [demand.frequency.shift_period(demand.last, -horizon)], horizon, **options)
    return cases


def _backtest_ex_post(panels: list[SeriesPanel], model: str, options: dict[str, Any]) -> list[list[Case]]:
    # Cross-validation on contiguous blocks is deterministic, so Lasso and Ridge run once.
    runs = [{"seed": seed} for seed in range(CHAIN_COUNT)] if model == "bma" else [{}]
    return [_backtest_holdout(panels, model, ex_post=True, configuration="paper", **options, **run) for run in runs]


def _compute_rmse(runs: list[list[Case]]) -> float:
    """Return the geometric mean over series of the mean over runs."""
    return geometric_mean(
        fmean(np.sqrt(np.mean(case.errors**2)) for case in cases) for cases in zip(*runs, strict=True)
    )


def _average_diagnostic(runs: list[list[Case]], name: str) -> float:
    summaries = [case.fit.summary for cases in runs for case in cases if case.fit.summary]
    return fmean(float(summary.diagnostics.get(name, "nan")) for summary in summaries)


def _get_selected_queries(cases: list[Case]) -> set[tuple[str, str]]:
    effects = [(case.market, effect) for case in cases if case.fit.summary for effect in case.fit.summary.effects]
    return {(market, effect.driver) for market, effect in effects if (effect.inclusion or 0) > 0.5}


def _print_comparison(title: str, panels: list[SeriesPanel]) -> None:
    results = [_backtest_ex_post(panels, model, options) for model, options in METHODS]
    rows = []
    for (model, options), runs in zip(METHODS, results, strict=True):
        diagnostics = [
            f"{_average_diagnostic(runs, 'model_size'):.1f}",
            f"{_average_diagnostic(runs, 'convergence'):.2f}".replace("nan", ""),
        ]
        rows.append([f"`{model}` {', '.join(options.values())}", f"{_compute_rmse(runs):,.0f}", *diagnostics])
    for model in ("bma", "lasso", "ridge", "snaive"):
        rmse = _compute_rmse([_backtest_holdout(panels, model)])
        rows.append([f"`{model}` ex ante, default settings", f"{rmse:,.0f}", "", ""])
    print_table(f"{title}: {len(results[0][0])} series", ["method", "RMSE", "model size", "convergence"], rows)
    bma = _get_selected_queries(results[0][0])
    lasso = _get_selected_queries(results[METHODS.index(("lasso", {"criterion": "mse"}))][0])
    counts = f"{len(bma)} by BMA (inclusion over 0.5), {len(lasso)} by Lasso, {len(bma & lasso)} by both"
    print(f"\nQueries selected: {counts}.", flush=True)


if __name__ == "__main__":
    for name, read_panels in {"Siguniang": _read_siguniang, "Hong Kong": _read_hong_kong, "TULIP": _read_tulip}.items():
        _print_comparison(name, list(read_panels()))
