from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from benchmarks import rmidas_paper
from tourcast_dagster.config.spans import Window
from tourcast_dagster.evaluation.accuracy import compute_accuracy


def get_overall_row(table, model="a", window="all"):
    return table.filter(pl.col("horizon").is_null(), model=model, window=window).row(0, named=True)


def test_measures_match_a_worked_example(backtest_factory):
    row = get_overall_row(
        compute_accuracy(backtest_factory({"a": [[[3, -4, 10, -21]]]}, actual=[50, 100, 200, 50]), {})
    )
    expected = {
        "count": 4,
        "rmse": (566 / 4) ** 0.5,
        "nrmse": (566 / 4) ** 0.5 / 100,
        "mae": 9.5,
        "mape": (6 + 4 + 5 + 42) / 4,
        "mase": 0.95,
        "bias": -3,
        "coverage_80": 0.5,
        "coverage_95": 0.75,
        "interval_score_80": 10 + 10 * (5 + 16) / 4,
        "interval_score_95": 30 + 40 * 6 / 4,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_the_naive_errors_of_2021_are_those_that_the_rmidas_paper_prints(data):
    rows = rmidas_paper.PHASES["recovery"].run_phase_backtest(rmidas_paper.build_us_archive(), ["naive"], as_paper=True)
    actual = dict(compute_accuracy(rows, {}).filter(horizon=1).select("market", pl.col("mape").round(2)).rows())
    published = {"Canada": 27.25, "United Kingdom": 37.24, "Japan": 36.50, "South Korea": 31.61, "Brazil": 37.59}
    assert published.items() <= actual.items()


def test_zero_actual_is_excluded_only_from_mape(backtest_factory):
    row = get_overall_row(compute_accuracy(backtest_factory({"a": [[[2, 10]]]}, actual=[0, 100]), {}))
    assert (row["mape"], row["mae"], row["count"]) == (10, 6, 2)


@pytest.mark.parametrize("scale", [0.0, None])
def test_undefined_measures_are_null(backtest_factory, scale):
    rows = backtest_factory({"a": [[[2, 4]]]}, actual=0.0, scale=scale).with_columns(lower_80=None, upper_80=None)
    row = get_overall_row(compute_accuracy(rows, {}))
    assert [row[name] for name in ("mape", "nrmse", "mase", "coverage_80", "interval_score_80")] == [None] * 5
    assert (row["mae"], row["coverage_95"]) == (3, 1)


def test_a_window_counts_forecasts_by_their_period(backtest_factory):
    windows = {
        "february": Window(first=date(2019, 2, 1), last=date(2019, 2, 28)),
        "never": Window(first=date(1990, 1, 1), last=date(1990, 2, 1)),
    }
    table = compute_accuracy(backtest_factory({"a": [[[1, 2]], [[4, 8]]]}), windows)
    assert get_overall_row(table, window="february")["mae"] == 3
    assert set(table["window"]) == {"all", "february"}


def test_a_model_does_not_become_best_by_failing_on_the_hard_dates(backtest_factory):
    errors = {"steady": [[[1]], [[1]], [[50]]], "failing": [[[2]], [[2]], [[np.nan]]]}
    table = compute_accuracy(backtest_factory(errors), {})
    assert get_overall_row(table, "failing")["mae"] < get_overall_row(table, "steady")["mae"]
    assert set(table.filter("is_best")["model"]) == {"steady"}


def test_single_exact_forecast_does_not_make_failing_model_best(backtest_factory):
    sparse = np.full((6, 1, 1), np.nan)
    sparse[0] = 0
    table = compute_accuracy(
        backtest_factory({"a": np.full((6, 1, 1), 2), "b": np.ones((6, 1, 1)), "sparse": sparse}), {}
    )
    assert set(table.filter("is_best")["model"]) == {"b"}


def test_no_known_actual_gives_an_empty_table_of_the_same_columns(backtest_factory):
    rows = backtest_factory({"a": [[[1]]]})
    empty = compute_accuracy(rows.with_columns(actual=None), {})
    assert (empty.height, empty.schema) == (0, compute_accuracy(rows, {}).schema)


@given(st.integers(0, 1000))
def test_result_ignores_row_order_and_each_group_has_one_best_model(backtest_factory, seed):
    rng = np.random.default_rng(seed)
    rows = backtest_factory(
        {model: rng.integers(-2, 3, (3, 2, 2)) for model in "abc"}, actual=rng.integers(0, 3, (3, 2, 2))
    )
    table = compute_accuracy(rows, {})
    assert_frame_equal(table, compute_accuracy(rows.sample(fraction=1, shuffle=True, seed=seed), {}))
    assert table.group_by("market", "horizon").agg(pl.col("is_best").sum())["is_best"].to_list() == [1] * 6
