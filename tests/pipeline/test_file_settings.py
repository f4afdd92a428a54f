"""Every dataset setting changes the result of a forecast without a workspace, or is refused."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest

import tourcast_dagster as tourcast
from tests.workspaces import run_cli, simulate_visits
from tourcast_dagster.config.dataset import Dataset

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MONTHS = pl.date_range(date(2014, 1, 1), date(2019, 6, 1), "1mo", eager=True)
SCENARIOS = {"low": {"change": "demand", "percent": -10, "first": "2019-07-01"}}
WITH_DRIVERS = {"model": "adl", "drivers": "drivers.csv", "country": "USA"}
WITH_QUERIES = {**WITH_DRIVERS, "model": "ardl_search", "drivers": "queries.csv"}

# By setting: a value, and the other arguments with which it changes the result.
EFFECTIVE = {
    "markets": (["Japan"], {}),
    "remainder": ("Rest", {"markets": ["Japan"]}),
    "total_market": ("", {}),
    "additive": (False, {"markets": ["Japan"]}),
    "aggregate": ("mean", {"markets": ["Japan"]}),
    "deflator": (5, {}),
    "upper_bound": (12000, {}),
    "unit": ("%", {"file": "rates.csv"}),
    "scale": (100, {"file": "rates.csv", "unit": "%"}),
    "country": ("USA", {"model": "adl", "drivers": "drivers.csv"}),
    "markets_are": ("destinations", {**WITH_DRIVERS, "competitors": ["Canada"]}),
    "competitors": (["Canada"], {**WITH_DRIVERS, "model": "sarimax", "markets": ["Japan"], "remainder": ""}),
    "driver_roles": ({"beach": "capacity"}, {"model": "tourcast", "drivers": "drivers.csv"}),
    "queries": (True, WITH_QUERIES),
    "screening": ("lasso", {**WITH_QUERIES, "queries": True}),
    "horizon": (3, {}),
    "backtests": (3, {"command": "backtest"}),
    "ex_post": (True, {**WITH_DRIVERS, "command": "backtest", "backtests": 1}),
    "fiscal_year_start": (4, {"horizon": None}),
    "read": ({"rename": {"Japan": "Nippon"}}, {}),
    "market": ({"Japan": {"end": "2019-09-30"}}, {}),
    "groups": ({"Asia": ["Japan"]}, {}),
    "levels": ([], {}),
}
# The setting, a value, the other arguments, and a part of the error message.
REFUSED = [
    ("source", "oecd", {}, "Use one of: ntto_inbound"),
    ("variable", "nights", {}, "holds no 'nights'"),
    ("weight_dataset", "rooms", {}, "requires a workspace"),
    ("ratio_to", "arrivals", {}, "requires a workspace"),
    ("label", "Visitors", {}, "FILE.html"),
    ("scale", 1000, {}, "FILE.html"),
    ("baseline_year", 2018, {}, "FILE.html"),
    ("fiscal_year_start", 4, {}, "FILE.html"),
    ("scenarios", SCENARIOS, {}, "FILE.html"),
    ("scenarios", SCENARIOS, {"command": "backtest"}, "FILE.html"),
    ("models", ["ets"], {}, "--model"),
    ("drivers", ["oecd"], {}, "--drivers FILE"),
    ("windows", {"late": {"first": "2019-01-01", "last": "2019-06-01"}}, {"command": "backtest"}, "score_backtest"),
    ("backtests", 3, {}, "Use `backtest`"),
    ("backtests", 3, {"command": "backtest", "origins": "2018-01"}, "Remove it or `origins`"),
    ("ex_post", True, {}, "Use `backtest`"),
    ("ex_post", True, {"command": "backtest"}, "--drivers FILE"),
    ("market", {"Japan": {"keywords": ["hotel"]}}, {}, "in a workspace"),
    *(
        (key, EFFECTIVE[key][0], {}, "--drivers FILE")
        for key in ("markets_are", "competitors", "driver_roles", "queries", "screening")
    ),
]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    japan, mexico = simulate_visits("Japan", 66), simulate_visits("Mexico", 66)
    pl.DataFrame({"month": MONTHS, "Japan": japan, "Mexico": mexico, "Total": japan + mexico}).write_csv("demand.csv")
    pl.DataFrame({"month": MONTHS, "Japan": 99.5 * japan / japan.max()}).write_csv("rates.csv")
    series = {
        (country, name): 100 * np.exp(rng.normal(0.002, 0.02, 66).cumsum())
        for country in ("Japan", "Mexico", "USA", "Canada")
        for name in ("gdp", "cpi", "exchange_rate")
    }
    series["Japan", "exchange_rate"] = 1e6 / japan * rng.lognormal(0, 0.01, 66)
    series |= {("Japan", name): japan * rng.lognormal(0, sd, 66) for name, sd in (("beach", 0.01), ("hotel", 0.03))}
    drivers = pl.concat(
        pl.DataFrame({"market": market, "driver": name, "month": MONTHS, "value": values})
        for (market, name), values in series.items()
    )
    drivers.write_csv("drivers.csv")
    queries = {
        "search: flights": japan * rng.lognormal(0, 0.02, 66),
        "visa": np.roll(japan, -1) * rng.lognormal(0, 0.002, 66),
    }
    wide = pl.DataFrame({"market": "Japan", "month": MONTHS, **queries})
    long = wide.unpivot(index=["market", "month"], variable_name="driver")
    pl.concat([drivers, long], how="diagonal").write_csv("queries.csv")


def call_python(command="forecast", file="demand.csv", model="snaive", **arguments):
    return getattr(tourcast, command)(file, model=model, workers=1, **{"horizon": 6} | arguments).write_csv()


def format_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {format_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def call_cli(command="forecast", file="demand.csv", model="snaive", status=0, **arguments):
    options = ["--model", model, "--workers", 1]
    for key, value in ({"horizon": 6} | arguments).items():
        if key in ("drivers", "origins", "output") and isinstance(value, str):
            options += [f"--{key}", value]
        elif value is not None:
            options += ["--set", f"{key}={format_toml(value)}"]
    result = run_cli(command, file, *options, status=status)
    return result.err if status else result.out


def test_the_cases_cover_every_dataset_setting():
    assert {*EFFECTIVE, *(key for key, *_ in REFUSED)} == set(Dataset.model_fields)


@pytest.mark.parametrize("call", [call_python, call_cli])
@pytest.mark.parametrize("key", EFFECTIVE)
def test_an_accepted_setting_changes_the_result(key, call):
    value, arguments = EFFECTIVE[key]
    assert call(**arguments | {key: value}) != call(**arguments)


@pytest.mark.parametrize(("key", "value", "arguments", "expected"), REFUSED)
def test_an_ineffective_setting_is_refused_with_the_alternative(key, value, arguments, expected):
    messages = [call_cli(status=1, **arguments | {key: value})]
    # In Python, `drivers` is the table of drivers.
    if key != "drivers":
        with pytest.raises(tourcast.TourcastError) as error:
            call_python(**arguments | {key: value})
        messages.append(str(error.value))
    for message in messages:
        assert key in message and expected in " ".join(message.split())


def test_the_options_of_a_model_that_is_not_fitted_are_refused():
    with pytest.raises(tourcast.TourcastError, match="options of 'sarima' have no effect"):
        call_python(options={"sarima": {"log": True}})


def test_a_group_is_the_sum_of_its_markets():
    frame = tourcast.forecast("demand.csv", 1, "snaive", groups={"Both": ["Japan", "Mexico"]})
    expected = simulate_visits("Japan", 66)[-12] + simulate_visits("Mexico", 66)[-12]
    assert frame.filter(market="Both")["forecast"].to_list() == pytest.approx([expected])


def test_a_report_contains_the_scenarios_and_the_label(tmp_path):
    scenarios = {"Ferry_strike": SCENARIOS["low"]}
    call_cli(model="tourcast", output="report.html", scenarios=scenarios, label="Ferry passengers")
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Ferry_strike" in report and "Ferry passengers" in report
