from dataclasses import replace

import numpy as np
import pytest

from tests.models.simulated_demand import HORIZON, simulate_market
from tourcast_dagster.models.interface import Future, Role

LONG_HORIZON, STEP = 96, 0.01
SIMULATION = simulate_market(noise=0.03, by_month=(0.3, 0.9, 1.2), search=0.3)
MODELS = (
    *("ardl", "ardl_search", "midas", "rumidas", "rmidas", "rmidas_monthly_search", "rmidas_weekly_search"),
    *("adl", "adl_bagging", "bayesian_adl", "bayesbag", "sarimax", "bma", "lasso", "ridge"),
)


def build_future(market, stepped_name=None):
    """Hold each driver at its last value, and raise the log of `stepped_name` by `STEP`."""
    drivers = []
    for driver in market.drivers:
        name = "search_week" if driver.role is Role.SEARCH_WEEK else driver.name
        values = driver.series.values
        path = np.full(LONG_HORIZON + HORIZON, values[-1] * np.exp(STEP * (name == stepped_name)))
        drivers.append(replace(driver, series=replace(driver.series, values=np.append(values, path))))
    return Future(tuple(drivers))


@pytest.mark.parametrize("model", MODELS)
def test_each_elasticity_equals_the_long_run_response_to_a_step(model):
    drivers = SIMULATION.market.drivers
    if model in ("bma", "lasso", "ridge"):
        drivers = tuple(replace(driver, role=Role.USER) for driver in drivers[1:3])
    simulation = SIMULATION.replace_market(horizon=LONG_HORIZON, drivers=drivers)
    fitted = simulation.fit(model, **({"bags": 20} if "bag" in model else {}))
    baseline = fitted.predict(build_future(simulation.market))
    actual = {effect.driver: effect.elasticity for effect in fitted.summary.effects}
    expected = {
        name: np.log(fitted.predict(build_future(simulation.market, name)) / baseline)[-12:].mean() / STEP
        for name in actual
    }
    assert max(np.abs(list(expected.values()))) > 0.3
    assert actual == pytest.approx(expected, abs=0.005)
