import doctest
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import tourcast_dagster as tourcast
from tests.workbooks import build_ntto_inbound
from tests.workspaces import run_cli, simulate_visits, write_demand_file
from tourcast_dagster import api
from tourcast_dagster.evaluation.accuracy import compute_accuracy


@pytest.fixture(scope="module")
def demand_path(tmp_path_factory):
    return write_demand_file(tmp_path_factory.mktemp("demand"))


@pytest.fixture(scope="module")
def backtests(demand_path):
    return tourcast.backtest(demand_path, "2017-01..2018-12", 2, ["naive", "snaive"], workers=1)


def test_the_docstring_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_demand_file(tmp_path).rename("visitors.csv")
    result = doctest.testmod(api)
    assert result.failed == 0 and result.attempted >= 5


def test_paths_frames_and_read_tables_give_the_same_forecast(demand_path, tmp_path):
    drivers, events = tmp_path / "drivers.csv", tmp_path / "events.csv"
    north = pl.read_csv(demand_path).filter(market="North")
    north.select("month", seats=pl.col("visitors") + pl.int_range(66) % 7 * 50).write_csv(drivers)
    events.write_text("market,first,last,kind\nNorth,2018-07-01,2018-09-30,temporary\n", encoding="utf-8")
    paths = {"demand": demand_path, "drivers": drivers, "events": events}
    results = [
        tourcast.forecast(tables.pop("demand"), 3, "ridge", workers=1, **tables)
        for tables in (
            {source: str(path) for source, path in paths.items()},
            {source: pl.read_csv(path) for source, path in paths.items()},
            {source: tourcast.read_table(path, source) for source, path in paths.items()},
        )
    ]
    assert results[0].equals(results[1]) and results[0].equals(results[2])
    assert not results[0].equals(tourcast.forecast(demand_path, 3, "ridge", drivers=drivers, workers=1))


def test_read_table_keeps_label_columns(tmp_path):
    rows = [
        (state, purpose, date(2020 + index // 12, index % 12 + 1, 1), value)
        for state in ("NSW", "Victoria")
        for purpose in ("Holiday", "Business")
        for index, value in enumerate(simulate_visits(state + purpose, 30))
    ]
    pl.DataFrame(rows, ["state", "purpose", "month", "nights"], orient="row").write_csv(path := tmp_path / "nights.csv")
    from_path, from_table = (
        tourcast.forecast(table, 1, "snaive", levels="state") for table in (path, tourcast.read_table(path))
    )
    assert from_table.equals(from_path)


def test_a_publishers_workbook_is_read_and_forecast(tmp_path):
    series = {name: simulate_visits(name, 30).tolist() for name in ("Canada", "Mexico", "France", "Japan")}
    (path := tmp_path / "arrivals.xlsx").write_bytes(build_ntto_inbound(series))
    assert tourcast.read_table(path, "ntto_inbound").filter(market="Japan")["value"].to_list() == series["Japan"]
    frame = tourcast.forecast(path, 1, "snaive", source="ntto_inbound")
    piped = pl.read_csv(
        run_cli("forecast", path, "--horizon", 1, "--model", "snaive", "--set", "source=ntto_inbound").out.encode()
    )
    for result in (frame, piped):
        assert result.filter(market="Japan")["forecast"].to_list() == [series["Japan"][-12]]


def test_an_origin_range_includes_both_ends(backtests):
    assert backtests["origin"].unique().sort().to_list() == [date(2017 + i // 12, i % 12 + 1, 1) for i in range(24)]


def test_a_rolling_window_gives_the_forecast_from_only_those_periods(demand_path, tmp_path):
    window = tourcast.read_table(demand_path).filter(pl.col("period").is_between(date(2015, 7, 1), date(2018, 6, 1)))
    expected = tourcast.forecast(window, 3, ["tourcast", "theta"], workers=1)
    result = tourcast.backtest(demand_path, "2018-06", 3, ["tourcast", "theta"], window_size=36, workers=1)
    assert_frame_equal(result.select(expected.columns), expected)
    options = ("--origins", "2018-06..2018-06", "--horizon", 3, "--model", "tourcast,theta", "--window-size", 36)
    run_cli("backtest", demand_path, *options, "--workers", 1, "-o", tmp_path / "result.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "result.parquet"), result)


def test_each_variant_equals_its_own_run(demand_path):
    variants = {"fixed": ("arima", {"order": (0, 1, 0)}), "default": "theta", "mean": lambda y, h: np.full(h, y.mean())}
    result = tourcast.backtest(demand_path, "2018-06", 2, variants, workers=1)
    assert result["model"].unique(maintain_order=True).to_list() == list(variants)
    expected = tourcast.backtest(demand_path, "2018-06", 2, "arima", options={"arima": {"order": (0, 1, 0)}}, workers=1)
    assert result.filter(model="fixed").drop("model").equals(expected.drop("model"))
    assert result.filter(model="mean", market="North")["forecast"][0] == pytest.approx(
        simulate_visits("North", 54).mean()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"origins": "2018-06..2018-01"}, "ends before it starts"),
        ({"origins": "2018-06.."}, "is not a period"),
        ({"window_size": 0}, "positive integer"),
        ({"interval_levels": 0.9}, "from 1 to 99"),
        ({"interval_levels": [50], "deflator": 2}, "cannot be combined"),
        ({"model": {}}, "`model` is empty"),
        ({"model": {"a": ("ets", "log")}}, "pair"),
        ({"model": {"a": "etz"}}, "is no model"),
        ({"model": {"a": ("ets", {"frm": "AAA"})}}, "no setting 'frm'"),
        ({"drivers": "absent.csv"}, "There is no file"),
    ],
)
def test_invalid_backtest_arguments_are_refused(demand_path, arguments, message):
    with pytest.raises(tourcast.TourcastError, match=message):
        tourcast.backtest(demand_path, **arguments)


def test_scores_equal_the_accuracy_table(backtests):
    scores = tourcast.score_backtest(backtests, by=["market", "horizon"])
    accuracy = compute_accuracy(backtests.with_columns(scale="mase_scale", mode=pl.lit("ex_ante")), {})
    expected = accuracy.drop_nulls("horizon").drop("dataset", "window", "mode")
    assert_frame_equal(scores, expected, check_row_order=False, check_column_order=False)


def test_scores_pool_markets_but_not_modes(backtests):
    modes = pl.concat(backtests.with_columns(mode=pl.lit(mode)) for mode in ("ex_ante", "ex_post"))
    scores = tourcast.score_backtest(modes, by=[]).filter(model="snaive")
    errors = [
        (y[t + h] - y[t + h - 12])
        for y in (simulate_visits(m, 66) for m in ("North", "South"))
        for t in range(36, 60)
        for h in (1, 2)
    ]
    assert scores["mode"].to_list() == ["ex_ante", "ex_post"]
    assert scores["rmse"].to_list() == pytest.approx([np.sqrt(np.mean(np.square(errors)))] * 2)


@pytest.mark.parametrize(
    ("loss", "compute_loss"),
    [
        ("squared", lambda actual, forecast: (actual - forecast) ** 2),
        ("absolute", lambda actual, forecast: abs(actual - forecast)),
        ("percentage", lambda actual, forecast: 100 * abs(forecast / actual - 1)),
        (lambda actual, forecast: np.maximum(actual - forecast, 0), lambda a, f: (a - f).clip(0)),
    ],
)
def test_the_one_step_comparison_is_the_paired_t_test(backtests, loss, compute_loss):
    values = simulate_visits("North", 66)
    first, second = (compute_loss(values[37:61], forecast) for forecast in (values[25:49], values[36:60]))
    expected = stats.ttest_rel(first, second)
    row = tourcast.compare_models(backtests, "snaive", "naive", loss).filter(market="North", horizon=1)
    assert row.select("statistic", "p_value", "first_loss").row(0) == pytest.approx((*expected, first.mean()))


def test_pandas_input_gives_pandas_output(backtests):
    for function in (tourcast.score_backtest, lambda frame: tourcast.compare_models(frame, "naive", "snaive")):
        pd.testing.assert_frame_equal(function(backtests.to_pandas()), function(backtests).to_pandas())


def test_a_comparison_with_too_few_origins_warns(backtests):
    with pytest.warns(UserWarning, match="too few `origins`"):
        result = tourcast.compare_models(backtests.filter(pl.col("origin") < date(2017, 4, 1)), "naive", "snaive")
    assert result["p_value"].is_null().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: tourcast.score_backtest(frame.drop("actual")), "lacks the columns actual"),
        (lambda frame: tourcast.score_backtest(frame, by="horizn"), "Did you mean 'horizon'"),
        (lambda frame: tourcast.score_backtest(pl.concat([frame, frame])), "several rows"),
        (lambda frame: tourcast.compare_models(frame, "naive", "ets"), "model 'ets'"),
        (lambda frame: tourcast.compare_models(frame, "naive", "naive"), "two different models"),
        (lambda frame: tourcast.compare_models(frame, "naive", "snaive", "mse"), "must be squared"),
        (lambda frame: tourcast.compare_models(frame, "naive", "snaive", lambda a, f: 1), "one value per row"),
    ],
)
def test_invalid_evaluation_arguments_are_refused(backtests, call, message):
    with pytest.raises(tourcast.TourcastError, match=message):
        call(backtests)


@pytest.mark.parametrize("origins", [None, "2018-05..2018-06"])
def test_interval_levels_nest_within_the_published_intervals(demand_path, origins):
    function = tourcast.forecast if origins is None else partial(tourcast.backtest, origins=origins)
    compute = partial(function, demand_path, horizon=2, model=["tourcast", "snaive"], levels=[], workers=1)
    expected, result = compute(), compute(interval_levels=[50, 80, 90])
    assert_frame_equal(result.select(expected.columns), expected, check_exact=True)
    levels = (50, 80, 90, 95)
    ordered = result.select(*(f"lower_{n}" for n in levels[::-1]), "forecast", *(f"upper_{n}" for n in levels))
    assert "All markets" in result["market"] and (np.diff(ordered.to_numpy()) > 0).all()


def test_the_cli_writes_interval_levels_that_can_be_scored(demand_path, tmp_path):
    options = ("--horizon", 1, "--model", "snaive", "--interval-level", 50, "--workers", 1)
    assert "lower_50" in run_cli("forecast", demand_path, *options).out
    assert "--output" in run_cli("backtest", demand_path, *options, status=1).err
    run_cli("backtest", demand_path, "--origins", "2018-01..2018-06", *options, "-o", tmp_path / "result.csv")
    frame = pl.read_csv(tmp_path / "result.csv")
    expected = ((frame["lower_50"] <= frame["actual"]) & (frame["actual"] <= frame["upper_50"])).mean()
    assert tourcast.score_backtest(frame, by=[])["coverage_50"].item() == pytest.approx(expected)
