import io
import os
import sys
from threading import Lock

import numpy as np
import polars as pl
import pytest

import tourcast_dagster
from tests.workspaces import (
    create_test_workspace,
    list_release_ids,
    query_release,
    run_cli,
    run_cli_in_subprocess,
    run_pipeline,
    simulate_visits,
    write_demand_file,
)
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.forecasting import workers
from tourcast_dagster.models.interface import Fitted, Model, Summary, each_market

PLUGIN_SOURCE = """
import os
import numpy as np
from tourcast_dagster.models.interface import Fitted, Model, Summary, each_market

def scale_last(history, horizon):
    from plugin_constants import FACTOR
    return [FACTOR * history[-1]] * horizon

def return_pid(history, horizon):
    return np.full(horizon, float(os.getpid()) / 1e4)

def return_scalar(history, horizon):
    return 1.0

def return_text(history, horizon):
    return ["high"] * horizon

def return_nothing(history, horizon):
    pass

def raise_error(history, horizon):
    raise KeyError("season")

def omit_horizon(history):
    return history

CONSTANT = Model(each_market(lambda market, options: Fitted(lambda _: np.full(market.horizon, 5000), Summary("5000"))))
"""
NORTH = simulate_visits("North", 66)


def write_plugin(directory):
    (directory / "team").mkdir()
    (directory / "team" / "rules.py").write_text(PLUGIN_SOURCE, encoding="utf-8")
    (directory / "plugin_constants.py").write_text("FACTOR = 2\n", encoding="utf-8")


@pytest.fixture(autouse=True)
def restored_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def demand_file(tmp_path, monkeypatch):
    write_plugin(tmp_path)
    monkeypatch.chdir(tmp_path)
    return write_demand_file(tmp_path)


def test_the_command_finds_a_function_in_the_current_directory(demand_file, tmp_path):
    result = run_cli_in_subprocess("forecast", demand_file, "--model", "team.rules:scale_last", cwd=tmp_path)
    rows = pl.read_csv(io.StringIO(result.out)).filter(market="North")
    assert set(rows.select("model", "forecast").rows()) == {("team.rules:scale_last", 2 * NORTH[-1])}


def test_a_model_object_is_a_target_and_takes_options(demand_file):
    arguments = ["--model", "team.rules:CONSTANT", "--set", '"team.rules:CONSTANT".disruptions=false']
    assert {float(row["forecast"]) for row in run_cli("forecast", demand_file, *arguments).rows} == {5000}


def test_a_backtest_passes_only_the_history_up_to_each_origin(demand_file):
    frame = tourcast_dagster.backtest(pl.read_csv(demand_file), "2018-12,2019-03", 1, "team.rules:scale_last")
    assert frame.filter(market="North")["forecast"].to_list() == [2 * NORTH[59], 2 * NORTH[62]]


def test_python_accepts_functions_and_models_under_distinct_names(demand_file):
    def naive(history, horizon):
        history[:] = 7
        return history[:horizon]

    model = Model(each_market(lambda market, _: Fitted(lambda _: np.full(market.horizon, 900.0), Summary(""))))
    models = [naive, lambda _, horizon: np.ones(horizon), lambda _, horizon: np.zeros(horizon), model, "naive"]
    frame = tourcast_dagster.forecast(pl.read_csv(demand_file), 1, models).filter(market="North")
    expected = {"naive_2": 7, "lambda": 1, "lambda_2": 0, "custom": pytest.approx(900, rel=0.05), "naive": NORTH[-1]}
    assert dict(frame.select("model", "forecast").rows()) == expected


def test_a_function_receives_gaps_interpolated():
    frame = pl.DataFrame({"month": ["2020-01", "2020-02", "2020-04"], "visitors": [10, 20, 40]})
    result = tourcast_dagster.forecast(frame, 4, lambda history, horizon: history)
    assert result["forecast"].to_list() == [10, 20, 30, 40]


def test_workers_run_targets_and_closures_and_reload_changed_code(demand_file, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_should_use_workers", lambda *_: True)
    level, lock = 3.0, Lock()

    def run_backtest(*models):
        frame = tourcast_dagster.backtest(pl.read_csv(demand_file), "2018-12,2019-03", 1, models, workers=2)
        return frame.filter(market="North")["forecast"].to_list()

    pid, *values = run_backtest("team.rules:return_pid", "team.rules:scale_last", lambda _, horizon: [level])[:3]
    assert round(pid * 1e4) != os.getpid()
    assert values == [2 * NORTH[59], 3]
    (tmp_path / "plugin_constants.py").write_text("FACTOR = 0.5\n", encoding="utf-8")
    assert run_backtest("team.rules:scale_last") == [NORTH[59] / 2, NORTH[62] / 2]
    with pytest.raises(TourcastError, match="cannot be sent to worker processes"):
        run_backtest(lambda _, horizon: [lock.locked()])


def test_a_change_to_a_workspace_plugin_refits_it_and_makes_a_release(tmp_path):
    root = create_test_workspace(tmp_path)
    (root / "tourcast.toml").write_text('[datasets.visits]\nbacktests = 0\nmodels = ["team.rules:scale_last"]', "utf-8")
    write_plugin(root)
    query = "SELECT DISTINCT forecast FROM model_forecasts WHERE market = 'North' AND model = 'team.rules:scale_last'"
    run_pipeline(root)
    run_pipeline(root)
    assert (len(list_release_ids(root)), query_release(root, query)) == (1, [(2 * NORTH[-1],)])
    (root / "plugin_constants.py").write_text("FACTOR = 1.5\n", encoding="utf-8")
    run_pipeline(root)
    assert (len(list_release_ids(root)), query_release(root, query)) == (2, [(1.5 * NORTH[-1],)])


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("team.absent:forecast", "No module named 'team.absent'"),
        ("team.rules:scale_lats", "Did you mean 'scale_last'?"),
        ("team/rules.py:scale_last", "expected package.module:name"),
        ("team.rules.scale_last", "package.module:name"),
        ("plugin_constants:FACTOR", "must be a function (history, horizon) or a Model"),
        ("team.rules:omit_horizon", "must be a function (history, horizon) or a Model"),
        ("broken:forecast", "SyntaxError"),
        ("team.rules:return_scalar", "expected 3 values, one per period of the horizon; got shape ()"),
        ("team.rules:return_text", "expected 3 numbers; got ['high', 'high', 'high']"),
        ("team.rules:return_nothing", "expected 3 numbers; got None"),
        ("team.rules:raise_error", "KeyError: 'season'"),
    ],
)
def test_a_bad_target_or_result_is_reported_with_its_cause(demand_file, tmp_path, target, message):
    (tmp_path / "broken.py").write_text("def forecast(:\n", encoding="utf-8")
    error_text = " ".join(run_cli("forecast", demand_file, "--model", target, "--horizon", 3, status=1).err.split())
    assert target in error_text
    assert message in error_text
