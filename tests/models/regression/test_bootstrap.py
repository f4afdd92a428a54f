import numpy as np
import pytest

from tests.models.simulated_demand import simulate_market
from tourcast_dagster.models.regression.bootstrap import (
    bootstrap_demand,
    compute_stl_remainder,
    sample_moving_blocks,
    select_box_cox_power,
)

T = np.arange(1, 121)
SERIES = (100 + T) * (1 + 0.2 * np.sin(T * np.pi / 6) / np.sqrt(1 + T / 100)) + 5 * np.sin(T * T / 7)


def test_the_box_cox_power_is_that_of_r():
    # forecast::BoxCox.lambda(SERIES, lower = 0, upper = 1)
    assert select_box_cox_power(SERIES, 12) == pytest.approx(0.383433, abs=0.005)


def test_the_remainder_is_that_of_r():
    # stl(log(SERIES), "periodic")
    expected = [-0.01296709, 0.01782892, -0.03497583, -0.00163776, -0.00716719]
    assert compute_stl_remainder(np.log(SERIES), 12)[[0, 1, 59, 118, 119]] == pytest.approx(expected, abs=1e-4)


def test_blocks_are_contiguous_and_cover_every_value():
    drawn = sample_moving_blocks(np.arange(100.0), 24, 200, np.random.default_rng(0))
    assert (np.diff(drawn) != 1).sum(axis=1).max() <= 5
    assert set(drawn.ravel()) == set(range(100))


def test_bags_stay_close_to_demand_and_do_not_resample_disruptions():
    simulation = simulate_market(noise=0.03)
    disrupted = np.isin(np.arange(240), range(100, 118))
    demand = simulation.market.demand.values * np.where(disrupted, 0.01, 1)
    bags = bootstrap_demand(simulation.replace_market(demand, disrupted=disrupted).market, 50, seed=0)
    assert bags[0] == pytest.approx(demand)
    assert (bags[:, disrupted] == demand[disrupted]).all()
    assert 0.02 < np.log(bags[1:] / demand)[:, ~disrupted].std() < 0.07
