"""The projection against the closed-form MinT, and reconciled tables on simulated hierarchies."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.simulated_markets import START, get_month, run_forecast, simulate_demand
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.spans import Scenario
from tourcast_dagster.domain.hierarchy import ALL_MARKETS
from tourcast_dagster.domain.panel import Event
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.postprocessing import reconciliation
from tourcast_dagster.postprocessing.adjustments import Adjustment, apply_assumptions
from tourcast_dagster.postprocessing.constraints import constrain_result
from tourcast_dagster.postprocessing.forecast_tables import build_forecast_tables
from tourcast_dagster.postprocessing.group_projection import project_paths
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths
from tourcast_dagster.postprocessing.scenarios import ScenarioEngine

MARKETS = "abcdef"
MEMBER_SETS = st.lists(st.sets(st.sampled_from(MARKETS), min_size=2).map(sorted).map(tuple), min_size=1, max_size=5)


@given(MEMBER_SETS, st.integers(0, 100))
def test_the_projection_equals_mint_with_a_diagonal_covariance(members, seed):
    generator = np.random.default_rng(seed)
    bottom = generator.normal(100, generator.uniform(1, 5, (6, 1, 1)), (6, 200, 3))
    summing = np.array([[market in group for market in MARKETS] for group in members], dtype=float)
    sums = np.einsum("gm,mdp->gdp", summing, bottom)
    # Each group's own paths are an increasing function of the sums, so that their ranks agree.
    own = sums * generator.uniform(0.9, 1.2, (len(members), 1, 3))
    projection = project_paths(
        members,
        lambda market: bottom[MARKETS.index(market)],
        lambda index: np.sort(own[index], axis=0),
        lambda _, paths: paths.var(axis=0),
    )
    reconciled = np.array([paths + projection.compute_shift(m) for m, paths in zip(MARKETS, bottom, strict=True)])
    full = np.vstack([summing, np.eye(6)])
    for period, base in enumerate(np.concatenate([own, bottom]).transpose(2, 0, 1)):
        weighted = full.T / base.var(axis=1)
        assert reconciled[:, :, period] == pytest.approx(np.linalg.solve(weighted @ full, weighted @ base), abs=0.01)


def simulate_markets(names=MARKETS, noise=0.3):
    return {name: simulate_demand(seed=seed, noise=noise) for seed, name in enumerate(names)}


@cache
def forecast_markets():
    """`e` is two months late, and `f` opened a year ago."""
    demand = simulate_markets()
    demand["e"], demand["f"][:-12] = demand["e"][:-2], np.nan
    return run_forecast(demand, horizon=24).forecast


def scale_group_forecast(result, factor):
    baseline = {name: replace(item, median=item.median * factor) for name, item in result.groups.baseline.items()}
    return replace(result, groups=replace(result.groups, baseline=baseline))


def test_the_totals_forecast_is_the_median_of_its_paths():
    paths = reconcile_paths(forecast_markets(), "tourcast")
    total = sum(paths.sample_market(market)[:, -24:] for market in MARKETS)
    assert sum(points[-24:] for points in paths.points.values()) == pytest.approx(np.median(total, axis=0))


def test_a_higher_forecast_of_the_total_raises_its_markets():
    result = forecast_markets()
    before, after = (reconcile_paths(item, "tourcast") for item in (result, scale_group_forecast(result, 1.2)))
    for market in "abcd":
        assert 1.03 < after.points[market].sum() / before.points[market].sum() < 1.2


def test_late_and_new_markets_are_no_part_of_a_groups_own_series():
    assert forecast_markets().groups.panel.hierarchy.groups == {ALL_MARKETS: tuple("abcd")}


def test_a_declared_event_is_not_diluted_by_the_totals_forecast():
    event = Event("a", get_month(94), None, "permanent", START)
    result = run_forecast(simulate_markets("abc"), [event]).forecast
    assert result.groups.panel.hierarchy.groups == {ALL_MARKETS: ("b", "c")}


def test_groups_are_no_evidence_for_the_markets_base_forecasts():
    demand = simulate_markets("abc")
    with_groups, without = (run_forecast(demand, models=[model]) for model in ("tourcast", "pooled"))
    assert with_groups.forecast.groups and not without.forecast.groups
    assert with_groups.get_points("a", "pooled").tolist() == without.get_points("a", "pooled").tolist()


def test_closed_seasons_ceilings_and_zero_bound_the_reconciled_paths():
    demand = simulate_markets("abc")
    demand["a"] *= np.arange(96) % 12 >= 3
    demand["b"] = np.minimum(demand["b"], 1200)
    result = constrain_result(run_forecast(demand, market={"b": {"upper_bound": 1200}}).forecast)
    for factor in (0.1, 3):
        paths = reconcile_paths(scale_group_forecast(result, factor), "tourcast")
        values = {market: np.vstack([paths.points[market], paths.sample_market(market)]) for market in demand}
        assert not values["a"][:, :3].any() and values["a"][:, 3:].any()
        assert values["b"].max() <= 1200 and min(rows.min() for rows in values.values()) >= 0


def test_late_markets_add_up_to_a_known_total_and_follow_it_afterwards():
    demand = {name: values[: 96 if name == "a" else 95] for name, values in simulate_markets("abc").items()}
    result, points = run_forecast(demand).forecast, {}
    for late_sum in (1200, 2500):
        total = np.append(sum(values[:95] for values in demand.values()), demand["a"][95] + late_sum)
        informed = replace(result, panel=replace(result.panel, total=Series(Frequency.MONTH, START, total)))
        points[late_sum] = reconcile_paths(constrain_result(informed), "tourcast").points
        assert points[late_sum]["b"][0] + points[late_sum]["c"][0] == pytest.approx(late_sum)
    assert (points[2500]["b"][1:] > 1.01 * points[1200]["b"][1:]).all()


def test_other_models_and_averages_are_not_reconciled():
    for model, dataset_settings in (("snaive", {}), ("tourcast", {"aggregate": "mean"})):
        outcome = run_forecast(simulate_markets("ab"), models=[model], **dataset_settings)
        assert reconcile_paths(outcome.forecast, model).points["a"].tolist() == outcome.get_points("a", model).tolist()


def test_paths_that_are_sampled_again_equal_those_that_are_kept(monkeypatch):
    kept = reconcile_paths(forecast_markets(), "tourcast")
    monkeypatch.setattr(reconciliation, "_MAX_CACHED_VALUES", 0)
    assert (reconcile_paths(forecast_markets(), "tourcast").sample_market("a") == kept.sample_market("a")).all()


@pytest.mark.parametrize("factor", [0, 0.8, 1.5])
def test_paths_follow_adjusted_points(factor):
    paths = reconcile_paths(forecast_markets(), "tourcast")
    adjusted = replace(paths, points={"a": paths.points["a"] * factor})
    expected = factor * np.median(paths.sample_market("a"), axis=0)
    assert np.median(adjusted.sample_market("a"), axis=0) == pytest.approx(expected, rel=0.03, abs=1)


ADJUSTMENTS = st.builds(
    lambda markets, start, change: Adjustment(tuple(sorted(markets)), get_month(start), None, *change),
    st.sets(st.sampled_from(MARKETS), min_size=1),
    st.integers(90, 110),
    st.tuples(st.integers(-100, 200), st.none()) | st.tuples(st.none(), st.integers(0, 10**5)),
)


@settings(max_examples=15)
@given(MEMBER_SETS, st.lists(ADJUSTMENTS, max_size=3), st.integers(-90, 90).filter(bool), st.floats(0.5, 2))
def test_every_table_adds_up_for_any_groups_adjustments_and_scenario(members, adjustments, percent, group_factor):
    result = scale_group_forecast(forecast_markets(), group_factor)
    groups = {ALL_MARKETS: tuple(MARKETS), **{"+".join(markets): markets for markets in members}}
    result = replace(result, panel=replace(result.panel, hierarchy=replace(result.panel.hierarchy, groups=groups)))
    unadjusted = reconcile_paths(result, "tourcast")
    adjusted, _ = apply_assumptions(unadjusted.points, result.panel, adjustments)
    scenario = Scenario(change="demand", percent=percent, first=get_month(100), markets=members[0])
    baseline = replace(unadjusted, points=adjusted)
    for paths in (
        baseline,
        ScenarioEngine(result, Dataset(), result).apply_scenario("shock", scenario, baseline).paths,
    ):
        tables = build_forecast_tables(paths, unadjusted.points, Dataset(), {})
        assert_tables_add_up(tables, groups)


def assert_tables_add_up(tables, groups):
    memberships = pl.DataFrame({"group": list(groups), "market": list(map(list, groups.values()))}).explode("market")
    outlook, total = tables["outlook"].filter("is_forecast"), pl.sum("forecast").alias("total")
    market_periods = tables["forecasts"].join(memberships, on="market").group_by("group", "period").agg(total)
    market_spans = tables["outlook"].join(memberships, on="market").group_by("group", "span_label").agg(total)
    market_years = tables["forecasts"].group_by("market", year=pl.col("period").dt.year()).agg(total)
    quarters = tables["outlook"].filter(span="quarter").group_by("market", "year").agg(total)
    to_date = pl.col("total") + pl.col("actual_to_date")
    for joined in (
        tables["group_forecasts"].join(market_periods, on=["group", "period"]).with_columns(total=to_date),
        outlook.filter(span="year").join(market_years, on=["market", "year"]).with_columns(total=to_date),
        outlook.join(market_spans, left_on=["market", "span_label"], right_on=["group", "span_label"]),
        outlook.filter(span="year").join(quarters, on=["market", "year"]),
    ):
        assert len(joined) and np.allclose(joined["forecast"], joined["total"])
    for table in (tables["forecasts"], tables["group_forecasts"], outlook):
        ordered = table.select("lower_95", "lower_80", "forecast", "upper_80", "upper_95").to_numpy()
        assert (np.diff(ordered, prepend=0) >= -1e-6).all()
