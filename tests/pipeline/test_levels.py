"""`levels` in Python, on the command line and in a workspace."""

from datetime import date
from functools import cache

import numpy as np
import polars as pl
import pytest

import tourcast_dagster as tourcast
from tests.workspaces import FIRST_PERIOD, run_cli, run_pipeline, simulate_visits
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.series import Frequency

STATES = {"Sydney": "NSW", "Hunter": "NSW", "Perth": "Other"}
LEVELS = ["state", "purpose", "state,purpose"]
VALUES = ["forecast", "lower_80", "upper_95"]


def build_demand(months=60):
    periods = Frequency.MONTH.list_periods(FIRST_PERIOD, months)
    return pl.concat(
        pl.DataFrame({"month": periods, "state": state, "region": region, "purpose": purpose}).with_columns(
            nights=simulate_visits(region + purpose * 3, months)
        )
        for region, state in STATES.items()
        for purpose in ("Holiday", "Other")
    )


@cache
def forecast_levels():
    return tourcast.forecast(build_demand(), 12, levels=LEVELS)


def test_each_level_has_its_groups_and_adds_up_to_the_total():
    rows = forecast_levels()
    assert dict(rows.filter(pl.col("level") != "market", horizon=1).group_by("level").agg("market").rows()) == {
        "all": ["All markets"],
        "state": ["NSW", "Other"],
        "purpose": ["Holiday", "Other"],
        "state,purpose": ["NSW / Holiday", "NSW / Other", "Other / Holiday", "Other / Other"],
    }
    sums = rows.pivot("level", index="period", values="forecast", aggregate_function="sum").drop("period")
    assert sums.width == 5 and np.allclose(sums.to_numpy(), sums.select("all").to_numpy())


def test_without_levels_the_rows_are_markets_reconciled_on_each_dimension():
    plain = tourcast.forecast(build_demand(), 12)
    explicit = tourcast.forecast(build_demand(), 12, levels=["state", "region", "purpose"]).filter(level="market")
    assert "level" not in plain.columns and plain["market"].equals(explicit["market"])
    assert np.allclose(plain[VALUES], explicit[VALUES], rtol=1e-5)


def test_an_unknown_dimension_is_refused_with_the_nearest_one():
    with pytest.raises(TourcastError, match=r"levels: the data has no label column 'purpos'.*purpose"):
        tourcast.forecast(build_demand(), levels="state,purpos")


def test_overlapping_markets_have_no_levels():
    with pytest.raises(TourcastError, match="additive = false"):
        tourcast.forecast(build_demand(), levels="state", additive=False)


def test_markets_that_the_total_leaves_over_are_a_group_of_each_level():
    demand = build_demand().drop("state")
    total = demand.group_by("month").agg(
        region=pl.lit("Total"), purpose=pl.lit("Total"), nights=pl.sum("nights") + 9000
    )
    rows = tourcast.forecast(pl.concat([demand, total]), 1, "naive", levels="purpose").filter(level="purpose")
    assert rows.filter(market="Other markets")["forecast"].to_list() == [9000]
    assert rows["forecast"].sum() == total.sort("month")["nights"][-1]


def test_a_sources_subtotal_is_the_sum_of_its_markets_and_changes_none_of_them():
    series = {market: simulate_visits(market, 60) for market in ("North", "South", "East", "West")}
    months = {"month": Frequency.MONTH.list_periods(FIRST_PERIOD, 60)}
    rows = tourcast.forecast(pl.DataFrame({**months, "Coast": series["North"] + series["South"], **series}), 6)
    by_market = rows.pivot("market", index="period", values="forecast")
    assert np.allclose(by_market["Coast"], by_market["North"] + by_market["South"])
    without = tourcast.forecast(pl.DataFrame({**months, **series}), 6)
    assert np.allclose(rows.filter(pl.col("market") != "Coast")[VALUES], without[VALUES])


def test_the_groups_of_an_averaged_measure_are_means():
    demand = build_demand()
    rows = tourcast.forecast(demand, 1, "naive", levels="state", aggregate="mean")
    expected = demand.filter(state="NSW", month=date(2018, 12, 1))["nights"].mean()
    assert rows.filter(market="NSW")["forecast"].item() == pytest.approx(expected)


def test_a_backtest_equals_the_forecast_at_its_origin_and_has_the_groups_actuals(tmp_path):
    demand = build_demand(66)
    demand.write_csv(tmp_path / "nights.csv")
    options = ["--origins", "2018-12", "--horizon", 12, "--model", "tourcast", "-o", tmp_path / "out.parquet"]
    printed = run_cli("backtest", tmp_path / "nights.csv", *options, *(f"--level={level}" for level in LEVELS)).out
    rows = pl.read_parquet(tmp_path / "out.parquet")
    assert "state,purpose" in printed and np.allclose(rows[VALUES], forecast_levels()[VALUES])
    actuals = demand.filter(pl.col("month").dt.year() == 2019, state="NSW").group_by("month").agg(pl.sum("nights"))
    assert rows.filter(market="NSW")["actual"].to_list() == [*actuals.sort("month")["nights"], *[None] * 6]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    directory = tmp_path_factory.mktemp("levels")
    root = directory / "workspace"
    run_cli("init", root)
    (root / "tourcast.toml").write_text(f"[datasets.nights]\nhorizon = 12\nbacktests = 2\nlevels = {LEVELS}\n", "utf-8")
    build_demand().write_csv(directory / "demand.csv")
    (directory / "adjustments.csv").write_text("market,first,percent\npurpose: Other,2019-07,-20\n", "utf-8")
    (directory / "targets.csv").write_text("market,year,target\nNSW,2019,1\n", "utf-8")
    for source in ("demand", "adjustments", "targets"):
        run_cli("add", source, directory / f"{source}.csv", "-w", root)
    run_pipeline(root)
    return {path.stem: pl.read_parquet(path) for path in (root / "published" / "current").rglob("*.parquet")}


def test_a_workspace_has_the_same_numbers_and_prefixes_a_shared_name(tables):
    expected, groups = forecast_levels(), tables["group_forecasts"]
    assert np.allclose(tables["forecasts"]["unadjusted"], expected.filter(level="market")["forecast"])
    assert {"state: Other", "purpose: Other", "NSW", "NSW / Other"} < set(groups["group"])
    assert np.allclose(groups.filter(group="Holiday")[VALUES], expected.filter(market="Holiday")[VALUES])
    assert set(tables["market_groups"]["level"]) == {"all", *LEVELS}


def test_an_adjustment_and_a_target_apply_to_a_levels_group(tables):
    rows = tables["forecasts"].filter(horizon=12)
    expected = [0.8 if market.endswith("/ Other") else 1 for market in rows["market"]]
    assert (rows["forecast"] / rows["unadjusted"]).to_list() == pytest.approx(expected)
    assert tables["outlook"].filter(market="NSW", span_label="2019")["target_probability"].item() == 1


def test_sums_are_scored_in_tables_of_their_own(tables):
    markets = set(tables["markets"]["market"])
    assert set(tables["backtests"]["market"]) == set(tables["accuracy"]["market"]) == markets
    year = tables["level_backtests"].filter(level="all", span="year", model="snaive", origin=date(2018, 11, 1))
    by_month = build_demand().group_by("month").agg(pl.sum("nights")).sort("month")["nights"]
    assert year.select("period", "forecast", "actual").rows() == [
        (date(2018, 1, 1), by_month[-12:-1].sum() + by_month[-13], by_month[-12:].sum())
    ]
    scores = tables["level_accuracy"].filter(pl.col("horizon").is_null(), model="snaive")
    assert set(scores["level"]) == {"all", "market", *LEVELS}
    errors = [by_month[-13] - by_month[-1], by_month[-14:-12].sum() - by_month[-2:].sum()]
    assert scores.filter(level="all", span="year")["bias"].item() == pytest.approx(np.mean(errors))
