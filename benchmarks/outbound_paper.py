"""The outbound study's tables for the eight regions, replicated.

    python -m benchmarks.outbound_paper

The study says that it trains on 2013-2019 and tests on 2020-2023, but the mean demand that it prints for each region
is that of 2018-2019. Both splits are run. See docs/benchmarks/papers-bma-outbound.md.
"""

import warnings
from collections.abc import Sequence
from datetime import date
from functools import partial

import numpy as np
import polars as pl
from statsmodels.tsa.arima.model import ARIMA

from benchmarks import DATA
from benchmarks.markdown import format_comparison, print_table
from benchmarks.walk_forward import Case, SeriesPanel, build_monthly_panel
from tourcast_dagster.domain.series import Floats, Frequency, Series

MODELS = ("arima", "xgboost", "random_forest", "lstm", "gru")
# Tables 7 to 13: the mean of the test set, then RMSE and MAE in the order of MODELS. Central America has no table.
PAPER_SCORES = {
    "Africa": (40_999.96, (9126, 13_473, 10_607, 23_512, None), (7322, 11_302, 8440, 19_676, None)),
    "Asia": (533_275.12, (65_062, 81_353, 74_972, 56_747, 64_776), (51_120, 71_267, 63_720, 48_898, 48_020)),
    "Caribbean": (
        752_918.58,
        (155_509, 122_773, 95_221, 139_538, 136_793),
        (131_744, 101_617, 80_708, 106_494, 107_670),
    ),
    "Central America": (None, (None,) * 5, (None,) * 5),
    "Europe": (
        1_532_984.42,
        (343_122, 290_915, 304_987, 227_320, 238_337),
        (284_167, 238_561, 268_881, 186_344, 200_376),
    ),
    "Middle East": (207_847.71, (27_617, 16_557, 25_293, 43_639, 41_798), (23_451, 14_405, 21_994, 36_282, 35_624)),
    "Oceania": (75_791.0, (15_776, 19_674, 16_309, 21_296, 28_451), (13_029, 15_029, 13_535, 17_199, 23_538)),
    "South America": (185_103.38, (37_132, 23_702, 29_001, 36_307, 36_881), (27_842, 18_466, 23_553, 30_483, 32_838)),
}
# Table 6: RMSE over all regions.
PAPER_POOLED_RMSE = (509_181, 117_384, 117_762, 101_999, 107_763)
# The last month of training, and the months tested.
SPLITS = {"2018-2019": (date(2017, 12, 1), 24), "2020-2023": (date(2019, 12, 1), 48)}
ARIMA_OPTIONS = {"order": (1, 1, 1), "disruptions": False}
_format_counts = partial(format_comparison, format_spec=",.0f")


def _group_errors(cases: Sequence[Case]) -> dict[str, Floats]:
    return {region: np.concatenate([case.errors for case in cases if case.market == region]) for region in PAPER_SCORES}


def _backtest_one_step(panel: SeriesPanel, model: str, origin: date, month_count: int, **options: object) -> list[Case]:
    return panel.run_backtest(
        model, [Frequency.MONTH.shift_period(origin, step) for step in range(month_count)], 1, **options
    )


def _compute_statsmodels_errors(demand: Series, origin: date, month_count: int) -> Floats:
    """Return the one-step errors of statsmodels' ARIMA, which the study uses."""
    y, start = demand.values, demand.get_index(origin) + 1
    with warnings.catch_warnings(record=True):
        return np.array(
            [ARIMA(y[:t], order=(1, 1, 1)).fit().forecast()[0] - y[t] for t in range(start, start + month_count)]
        )


def _compute_rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _print_paper_tables(panel: SeriesPanel, name: str) -> None:
    origin, month_count = SPLITS[name]
    arima = _backtest_one_step(panel, "arima", origin, month_count, **ARIMA_OPTIONS)
    errors = {"arima": _group_errors(arima)} | {
        model: _group_errors(panel.run_backtest(model, [origin], month_count, configuration="paper", pooled=False))
        for model in MODELS[1:]
    }
    actuals = {
        region: panel.demand[region].get_window(Frequency.MONTH.shift_period(origin, 1), month_count)
        for region in PAPER_SCORES
    }
    rmse, mae, nrmse = [], [], []
    for region, (mean, paper_rmse, paper_mae) in PAPER_SCORES.items():
        region_errors, actual = [errors[model][region] for model in MODELS], actuals[region]
        statsmodels_rmse = _format_counts(
            _compute_rmse(_compute_statsmodels_errors(panel.demand[region], origin, month_count)), paper_rmse[0]
        )
        rmse.append(
            [
                region,
                format_comparison(actual.mean(), mean, ",.2f"),
                statsmodels_rmse,
                *map(_format_counts, map(_compute_rmse, region_errors), paper_rmse),
            ]
        )
        mae.append([region, *map(_format_counts, (np.abs(values).mean() for values in region_errors), paper_mae)])
        nrmse.append(
            [
                region,
                *(
                    f"{_compute_rmse(values) / actual.mean():.2f} / {_compute_rmse(values) / np.ptp(actual):.2f}"
                    for values in region_errors
                ),
            ]
        )
    print_table(
        f"{name}: RMSE, a model for each region (the paper's in brackets)",
        ["region", "mean", "statsmodels", *MODELS],
        rmse,
    )
    print_table(f"{name}: MAE", ["region", *MODELS], mae)
    print_table(f"{name}: NRMSE, over the mean / over the range", ["region", *MODELS], nrmse)
    fits = [(case.market, case.fit.summary) for case in arima[: len(PAPER_SCORES)]]
    rows = [[region, f"{summary.aic:.1f}", f"{summary.bic:.1f}"] for region, summary in fits if summary]
    print_table(f"{name}: ARIMA(1,1,1) on the training set", ["region", "AIC", "BIC"], rows)
    pooled = [
        errors["arima"],
        *(
            _group_errors(panel.run_backtest(model, [origin], month_count, configuration="paper"))
            for model in MODELS[1:]
        ),
    ]
    overall = (_compute_rmse(np.concatenate(list(values.values()))) for values in pooled)
    print_table(
        f"{name}: RMSE of all regions, learners pooled", MODELS, [list(map(_format_counts, overall, PAPER_POOLED_RMSE))]
    )


def _print_default_table(panel: SeriesPanel) -> None:
    """Refit every model at each monthly origin, which the paper omits because of its cost."""
    models = ("snaive", *MODELS)
    errors = {
        model: _group_errors(
            _backtest_one_step(panel, model, *SPLITS["2018-2019"], **(ARIMA_OPTIONS if model == "arima" else {}))
        )
        for model in models
    }
    rows = []
    for region in PAPER_SCORES:
        rmse = {model: _compute_rmse(errors[model][region]) for model in models}
        rows.append([region, *(f"{value:,.0f}" for value in rmse.values()), min(rmse, key=rmse.__getitem__)])
    print_table("2018-2019: RMSE one month ahead, learners with their defaults", ["region", *models, "best"], rows)


def main() -> None:
    frame = pl.read_csv(DATA / "panels" / "us_outbound.csv", try_parse_dates=True)
    panel = build_monthly_panel(frame.filter(pl.col("month").dt.year().is_between(2013, 2023)))
    for name in SPLITS:
        _print_paper_tables(panel, name)
    _print_default_table(panel)


if __name__ == "__main__":
    main()
