from dataclasses import replace

import numpy as np
import pytest

from tests.simulated_markets import AS_OF, START, simulate_demand
from tourcast_dagster.default_model.baseline import forecast_baseline
from tourcast_dagster.default_model.parameters import DEFAULT_PARAMETERS
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Frequency, Series


def forecast_markets(markets, parameters=DEFAULT_PARAMETERS, **options):
    demand = {name: Series(Frequency.MONTH, START, values) for name, values in markets.items()}
    return forecast_baseline(Panel(AS_OF, Frequency.MONTH, demand), dict.fromkeys(demand, 12), parameters, **options)


def override_group(group, **changes):
    return replace(DEFAULT_PARAMETERS, **{group: replace(getattr(DEFAULT_PARAMETERS, group), **changes)})


def test_pooled_member_alone_repeats_an_exactly_periodic_series():
    season = np.arange(100.0, 112.0)
    parameters = replace(
        override_group("calendar", enabled=False), members=override_group("members", weights={"pooled": 3}).members
    )
    forecast = forecast_markets({"a": np.tile(season, 6)}, parameters).markets["a"]
    assert forecast.member_weights == {"pooled": 1}
    assert forecast.median == pytest.approx(season)


def test_disabling_the_recovery_keeps_a_reopened_market_at_its_level():
    markets = {"a": simulate_demand([0.01] * 12, 0.1, 0.25, 0.4)}
    ablated = forecast_markets(markets, override_group("recovery", enabled=False)).markets["a"]
    # Normal demand averages about 1020.
    assert ablated.median.mean() == pytest.approx(0.4 * 1020, rel=0.15)
    assert forecast_markets(markets).markets["a"].median.mean() > 0.55 * 1020


def test_shard_has_the_same_forecast_as_the_whole_panel():
    markets = {"a": simulate_demand(), "b": simulate_demand(seed=1) * 1.01 ** np.arange(96)}
    shard = forecast_markets(markets, shard=["a"]).markets
    assert list(shard) == ["a"]
    assert np.array_equal(shard["a"].median, forecast_markets(markets).markets["a"].median)
