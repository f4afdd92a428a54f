import numpy as np
import pytest
from scipy.optimize import least_squares

from tests.models.simulated_demand import (
    ALMON,
    INCOME,
    OWN,
    PRICE,
    SEARCH,
    build_simulation,
    compute_almon_weights,
    get_effect,
    simulate_market,
)
from tourcast_dagster.models.interface import Role


def get_fitted_weights(fitted, suffix=""):
    return compute_almon_weights(*(fitted.summary.diagnostics[f"almon_theta{number}{suffix}"] for number in (1, 2)))


def test_rmidas_recovers_the_long_run_elasticities_from_quarterly_gdp():
    fitted = simulate_market(months=600).fit("rmidas")
    assert get_effect(fitted, "gdp").elasticity == pytest.approx(INCOME / (1 - OWN), abs=0.02)
    assert get_effect(fitted, "own_price").elasticity == pytest.approx(PRICE / (1 - OWN), abs=0.02)


def test_rmidas_follows_an_income_effect_that_differs_by_month_of_the_quarter():
    simulation = simulate_market(by_month=(2.0, 0.2, -0.5), noise=0.003)
    assert simulation.compute_mape("rmidas") < simulation.compute_mape("ardl") / 2
    assert get_effect(simulation.fit("rmidas"), "gdp").elasticity == pytest.approx(1.7 / 3 / (1 - OWN), abs=0.03)


@pytest.mark.parametrize("shape", [ALMON, (-0.8, 0.0), (0.0, 0.0), (3.0, -0.18)])
def test_almon_weights_of_any_shape_are_recovered(shape):
    simulation = simulate_market(months=600, noise=0.002, search=SEARCH, almon=shape)
    fitted = simulation.fit("rmidas_weekly_search")
    for number in (1, 2, 3):
        assert get_fitted_weights(fitted, f"_equation_{number}") == pytest.approx(
            compute_almon_weights(*shape), abs=0.015
        )
    assert get_effect(fitted, "search_week").elasticity == pytest.approx(SEARCH / (1 - OWN), rel=0.05)


def test_no_start_of_a_general_optimiser_finds_better_almon_weights():
    rng = np.random.default_rng(3)
    weeks = rng.normal(0, 0.2, (138, 4))
    lagged_weeks = np.array([weeks[t - 3 : t].ravel()[::-1] for t in range(3, 138)])
    # The true weights are bimodal and the Almon curve is unimodal, so the problem has two local minima.
    log = np.append(
        np.zeros(3), lagged_weeks @ (0.6 * compute_almon_weights(2, -0.7) + 0.5 * compute_almon_weights(9, -0.5))
    )
    drivers = {f"week {number}": (Role.SEARCH_WEEK, np.exp(weeks[:, number])) for number in range(4)}
    fitted = build_simulation(np.exp(log), drivers).fit("midas", demand_lags=0)
    fixed = np.column_stack([np.eye(12)[np.arange(3, 120) % 12], np.arange(117)])

    def compute_residuals(theta):
        x = np.column_stack([fixed, lagged_weeks[:117] @ compute_almon_weights(*theta)])
        return log[3:120] - x @ np.linalg.lstsq(x, log[3:120])[0]

    minima = [least_squares(compute_residuals, start).fun.std() for start in ((0, 0), (1, -0.4), (8, -0.45), (-1, 0))]
    assert max(minima) > 1.05 * min(minima)
    assert fitted.summary.diagnostics["residual_sd"] == pytest.approx(min(minima), rel=1e-6)


def test_weekly_search_beats_its_monthly_mean_which_beats_none():
    simulation = simulate_market(noise=0.003, search=1.0, almon=(-0.8, 0.0))
    assert (
        simulation.compute_mape("rmidas_weekly_search")
        < simulation.compute_mape("rmidas_monthly_search")
        < simulation.compute_mape("rmidas")
    )


def test_the_unrestricted_model_gives_each_week_its_own_coefficient():
    simulation = simulate_market(noise=0.003, search=1.0, almon=(-0.8, 0.0))
    assert "search_week_4[1]" in simulation.fit("rumidas").summary.specification
    assert simulation.compute_mape("rumidas") < simulation.compute_mape("rmidas_monthly_search")


def test_emv_enters_only_the_crisis_form_of_a_disrupted_market():
    rng = np.random.default_rng(0)
    emv = np.where(np.arange(200) > 140, 20, 0.5) * rng.lognormal(0, 0.4, 200)
    drivers = {"emv": (Role.EMV, emv), "own_price": (Role.OWN_PRICE, rng.lognormal(0, 0.1, 200))}
    undisrupted = build_simulation(1000 * np.roll(emv, 1) ** -0.3 * rng.lognormal(0, 0.01, 200), drivers)
    crisis = undisrupted.replace_market(disrupted=np.arange(182) > 141)
    assert get_effect(crisis.fit("ardl", crisis="dummies"), "emv").elasticity == pytest.approx(-0.3, abs=0.05)
    assert "emv" not in undisrupted.fit("ardl", crisis="dummies").summary.specification
    assert "emv" not in crisis.fit("ardl").summary.specification
