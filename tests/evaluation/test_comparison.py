import numpy as np
import polars as pl
import pytest

from tourcast_dagster.evaluation.comparison import compute_model_comparison
from tourcast_dagster.evaluation.diebold_mariano import compute_diebold_mariano

T = np.arange(1, 25)
FIRST = np.abs(np.sin(T * T / 7)) + 0.3 * np.cos(T / 3) + 0.5
SECOND = np.abs(np.cos(T * T / 5)) + 0.4
# R's forecast::dm.test(FIRST, SECOND, h, power = 1)
R_RESULTS = {
    1: (1.278050581860, 0.213980082166),
    2: (0.955188537652, 0.349414876191),
    3: (0.949855272137, 0.352060829941),
    6: (1.210820579628, 0.238259836952),
}


def index_by_model(table, horizon=None):
    return {row["model"]: row for row in table.filter(pl.col("horizon").eq_missing(horizon)).to_dicts()}


def broadcast_errors(errors, markets=1, horizons=1):
    return np.broadcast_to(errors[:, None, None], (len(errors), markets, horizons))


@pytest.mark.parametrize("horizon", R_RESULTS)
def test_the_statistic_and_p_value_are_those_of_r(horizon):
    assert compute_diebold_mariano(FIRST - SECOND, horizon) == pytest.approx(R_RESULTS[horizon], abs=1e-9)


def test_negative_variance_falls_back_to_bartlett_weights_as_in_r():
    differences = 2 + (-1.0) ** T + 0.1 * np.sin(T) - 1.9
    assert compute_diebold_mariano(differences, 2) == pytest.approx((2.2366488054626, 0.0352965327156), abs=1e-9)


def test_duplicated_markets_do_not_change_statistic(backtest_factory):
    table = compute_model_comparison(
        backtest_factory({"a": broadcast_errors(FIRST, 30, 7), "snaive": broadcast_errors(SECOND, 30, 7)}), {}
    )
    for horizon, expected in R_RESULTS.items():
        row = index_by_model(table, horizon)["a"]
        assert (row["dm_statistic"], row["dm_p_value"]) == pytest.approx(expected)
    assert index_by_model(table, 7)["a"]["dm_p_value"] is None


def test_quarterly_origins_overlap_for_a_third_as_many_dates(backtest_factory):
    table = compute_model_comparison(
        backtest_factory({"a": broadcast_errors(FIRST, 1, 9), "snaive": broadcast_errors(SECOND, 1, 9)}, step=3), {}
    )
    assert index_by_model(table, 3)["a"]["dm_p_value"] == pytest.approx(R_RESULTS[1][1])
    assert index_by_model(table)["a"]["dm_p_value"] == pytest.approx(R_RESULTS[3][1])


def test_type_one_error_rate_is_near_five_percent(backtest_factory):
    rng = np.random.default_rng(0)
    runs = []
    for run in range(200):
        shocks = {model: rng.normal(size=(24, 1, 1)) + 0.3 * rng.normal(size=(24, 6, 1)) for model in ("a", "snaive")}
        runs.append(backtest_factory(shocks).with_columns(dataset=pl.lit(str(run))))
    p_values = compute_model_comparison(pl.concat(runs), {}).filter(horizon=1, model="a")["dm_p_value"]
    assert 0.015 < (p_values < 0.05).mean() < 0.09


def test_ranks_top_two_and_relative_error_match_a_worked_example(backtest_factory):
    errors = {"a": [[[1], [8]]], "b": [[[2], [1]]], "snaive": [[[4], [2]]]}
    rows = index_by_model(compute_model_comparison(backtest_factory(errors), {}))
    actual = {name: (row["mean_rank"], row["top_two"], round(row["relative_error"], 9)) for name, row in rows.items()}
    assert actual == {"a": (2, 1, 1), "b": (1.5, 2, 0.5), "snaive": (2.5, 1, 1)}


def test_mostly_failing_model_does_not_reduce_shared_cases(backtest_factory):
    rare, nearly = np.full((24, 2, 1), np.nan), np.ones((24, 2, 1))
    rare[0, 0], nearly[5, 1] = 1, np.nan
    errors = {"rare": rare, "nearly": nearly, "snaive": np.full((24, 2, 1), 4)}
    rows = index_by_model(compute_model_comparison(backtest_factory(errors), {}))
    assert {name: (row["count"], row["mean_rank"]) for name, row in rows.items()} == {
        "nearly": (47, 1),
        "rare": (1, None),
        "snaive": (47, 2),
    }
    assert rows["rare"]["relative_error"] == pytest.approx(0.25)


def test_exact_forecasts_and_a_missing_baseline_give_no_nan(backtest_factory):
    exact = np.zeros((12, 1, 1))
    row = index_by_model(compute_model_comparison(backtest_factory({"a": exact, "snaive": exact}), {}))["a"]
    assert (row["relative_error"], row["dm_p_value"], row["mean_rank"]) == (1, None, 1.5)
    assert (
        index_by_model(compute_model_comparison(backtest_factory({"a": exact + 1}), {}))["a"]["relative_error"] is None
    )


def test_no_known_actual_gives_an_empty_table_of_the_same_columns(backtest_factory):
    rows = backtest_factory({"a": [[[1]]]})
    empty = compute_model_comparison(rows.with_columns(actual=None), {})
    assert (empty.height, empty.schema) == (0, compute_model_comparison(rows, {}).schema)
