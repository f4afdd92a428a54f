from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.tsa.ardl import ARDL

from tests.models.simulated_demand import (
    HORIZON,
    OWN,
    PRICE,
    build_monthly_series,
    build_simulation,
    get_effect,
    simulate_market,
)
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.models.interface import FitError, Role
from tourcast_dagster.models.regression.design import Design, build_terms
from tourcast_dagster.models.regression.estimation import fit_regression
from tourcast_dagster.models.regression.least_squares import estimate_general_to_specific, estimate_ols

WITHOUT_SEARCH = ["ardl", "rumidas", "rmidas", "adl", "adl_bagging", "bayesian_adl", "bayesbag"]
MODELS = [*WITHOUT_SEARCH, "ardl_search", "midas", "rmidas_monthly_search", "rmidas_weekly_search"]
SIMULATION = simulate_market()


def simulate_seats(seed=0, count=160, frequency=Frequency.MONTH, **extra_drivers):
    """Demand follows seats in the same period, and a temperature that crosses zero."""
    rng = np.random.default_rng(seed)
    seats, cold = np.exp(np.cumsum(rng.normal(0, 0.05, count))), rng.normal(0, 3, count)
    demand = 1000 * seats**0.7 * np.exp(0.02 * cold + rng.normal(0, 0.01, count))
    drivers = {"seats": seats, "cold": cold, **{name: make(seats) for name, make in extra_drivers.items()}}
    return build_simulation(demand, {name: (Role.USER, values) for name, values in drivers.items()}, frequency)


def test_least_squares_and_its_forecast_agree_with_statsmodels():
    market = SIMULATION.market
    regression = fit_regression(market, Design((1, 2), build_terms(market, [Role.OWN_PRICE], (1, 2))), estimate_ols)
    price = np.log(SIMULATION.future.drivers[2].series.values)[:, None]
    demand = np.log(market.demand.values)
    reference = ARDL(demand, 2, price[:-HORIZON], 2, causal=True, seasonal=True, period=12).fit()
    assert regression.equations[0].estimate.coefficients[:4] == pytest.approx(reference.params[-4:])
    assert regression.predict(SIMULATION.future) == pytest.approx(
        np.exp(reference.forecast(HORIZON, exog=price[-HORIZON:]))
    )
    sample, estimate = regression.equations[0].sample, regression.equations[0].estimate
    ols = sm.OLS(sample.y, sample.x).fit()
    assert (estimate.aic, estimate.bic) == pytest.approx((ols.aic, ols.bic))
    assert estimate.covariance == pytest.approx(ols.cov_params()[:4, :4])


def test_general_to_specific_drops_what_refitting_in_statsmodels_drops():
    design = Design(tuple(range(1, 7)), build_terms(SIMULATION.market, [Role.OWN_PRICE, Role.GDP_MONTHLY], range(5)))
    equation = fit_regression(SIMULATION.market, design, estimate_general_to_specific).equations[0]
    sample, kept = equation.sample, list(range(len(equation.sample.columns)))

    def fit_ols(columns):
        return sm.OLS(sample.y, sample.x[:, columns]).fit()

    while True:
        best = min(
            ([c for c in kept if c != dropped] for dropped in kept if dropped < sample.free_count),
            key=lambda c: fit_ols(c).aic,
        )
        if fit_ols(best).aic > fit_ols(kept).aic:
            break
        kept = best
    assert list(np.flatnonzero(equation.estimate.coefficients)) == kept
    assert equation.estimate.coefficients[kept] == pytest.approx(fit_ols(kept).params)


def test_each_bag_gets_the_coefficients_of_a_fit_of_its_own():
    market = SIMULATION.market
    design = Design((1, 2, 12), build_terms(market, [Role.OWN_PRICE], range(3)), difference=12)
    bags = market.demand.values * np.random.default_rng(1).lognormal(0, 0.02, (4, len(market.demand)))
    together = fit_regression(market, design, estimate_general_to_specific, bags).equations[0].estimate.bags
    for bag, actual in zip(bags, together, strict=True):
        alone = (
            fit_regression(SIMULATION.replace_market(bag).market, design, estimate_general_to_specific)
            .equations[0]
            .estimate
        )
        assert actual == pytest.approx(alone.coefficients, abs=1e-9)


@pytest.mark.parametrize("name", ["ardl", "rmidas"])
def test_elasticity_intervals_cover_the_truth_about_as_often_as_stated(name):
    actual = [get_effect(simulate_market(seed).fit(name, demand_lags=2), "own_price") for seed in range(150)]
    assert 0.86 <= np.mean([item.lower < PRICE / (1 - OWN) < item.upper for item in actual]) <= 0.99


@pytest.mark.parametrize("name", MODELS)
def test_with_the_real_drivers_forecasts_are_close_and_scale_with_demand(name):
    assert SIMULATION.compute_mape(name) < 0.04
    scaled = SIMULATION.replace_market(SIMULATION.market.demand.values / 1e6)
    assert 1e6 * scaled.forecast(name) == pytest.approx(SIMULATION.forecast(name), rel=1e-5)


@pytest.mark.parametrize("name", WITHOUT_SEARCH)
def test_the_users_drivers_alone_suffice_even_if_negative_constant_or_copied(name):
    simulation = simulate_seats(copy=lambda seats: 2 * seats, flat=np.ones_like, never=np.zeros_like)
    fitted = simulation.fit(name)
    assert simulation.compute_mape(name) < 0.05
    assert get_effect(fitted, "seats").elasticity + get_effect(fitted, "copy").elasticity == pytest.approx(0.7, abs=0.1)
    assert get_effect(fitted, "cold").elasticity is None


@pytest.mark.parametrize("frequency", [Frequency.DAY, Frequency.WEEK, Frequency.QUARTER])
@pytest.mark.parametrize("name", ["ardl", "bayesbag"])
def test_other_frequencies_are_forecast_too(name, frequency):
    assert simulate_seats(count=300, frequency=frequency).compute_mape(name) < 0.06


@pytest.mark.parametrize("name", MODELS)
def test_a_missing_driver_or_a_short_history_is_a_failure_with_its_reason(name):
    with pytest.raises(FitError, match="the model requires"):
        SIMULATION.replace_market(drivers=()).fit(name)
    with pytest.raises(FitError, match=r"too little history|undisrupted periods"):
        simulate_market(months=12).fit(name)


@pytest.mark.parametrize("name", MODELS)
def test_lags_are_shortened_for_four_years_of_data(name):
    assert simulate_market(months=51).compute_mape(name) < 0.15


@pytest.mark.parametrize("name", ["ardl", "rmidas", "adl", "bayesbag"])
def test_missing_values_and_a_lagging_driver_barely_increase_the_error(name):
    demand = SIMULATION.market.demand.values.copy()
    demand[[50, 51, 120, -7, -2]] = np.nan
    late = tuple(
        replace(item, series=item.series.slice_periods(0, len(item.series) - 2)) for item in SIMULATION.market.drivers
    )
    assert SIMULATION.replace_market(demand, drivers=late).compute_mape(name) < 0.04


def test_too_many_drivers_error_suggests_a_selection_model():
    simulation = simulate_seats(**{f"seats {power}": lambda seats, power=power: seats**power for power in range(2, 40)})
    with pytest.raises(FitError, match=r"got 40\. Use 'lasso'"):
        simulation.fit("adl")


def test_nonstationary_demand_has_no_long_run_elasticity():
    demand, other = np.exp(np.random.default_rng(0).normal(0.02, 0.02, (2, 200)).cumsum(axis=1))
    actual = get_effect(
        build_simulation(demand, {"x": (Role.USER, np.diff(np.log(other), prepend=0) + 1)}).fit("ardl"), "x"
    )
    assert actual.coefficient is not None
    assert (actual.elasticity, actual.lower, actual.upper) == (None, None, None)


def test_short_driver_is_dropped_instead_of_shortening_the_sample():
    simulation = simulate_seats(
        new=lambda seats: build_monthly_series(np.sqrt(np.arange(len(seats)) + 1.0)).slice_periods(128)
    )
    assert "new" not in simulation.fit("ardl").summary.specification
    assert simulation.compute_mape("ardl") < 0.03


@pytest.mark.parametrize("name", ["ardl", "adl", "bayesbag"])
def test_a_season_that_is_always_closed_is_forecast_as_closed(name):
    is_open = np.arange(240 + HORIZON) % 12 > 2
    forecast = SIMULATION.replace_market(SIMULATION.market.demand.values * is_open[:240]).forecast(name)
    assert (forecast / SIMULATION.actual)[~is_open[240:]].max() < 0.01
    assert np.abs(forecast / SIMULATION.actual - 1)[is_open[240:]].mean() < 0.2


def test_calendar_columns_that_repeat_the_seasons_change_nothing():
    january = (np.arange(240 + HORIZON) % 12 == 0).astype(float)
    simulation = SIMULATION.replace_market(calendar={"new year": january, "again": january, "never": 0 * january})
    assert simulation.forecast("rmidas") == pytest.approx(SIMULATION.forecast("rmidas"))


def test_an_explosive_recursion_is_a_failure_rather_than_a_number():
    simulation = build_simulation(np.exp(1.06 ** np.arange(70)), {"noise": (Role.USER, np.sin(np.arange(70) ** 2.0))})
    with pytest.raises(FitError, match="explosive"):
        simulation.forecast("ardl")


@pytest.mark.parametrize("name", ["ardl", "rmidas", "adl", "bayesbag"])
@pytest.mark.parametrize("crisis", ["adjusted", "dummies"])
def test_past_disruption_does_not_bias_the_forecast(name, crisis):
    disrupted = np.isin(np.arange(240), range(180, 196))
    simulation = SIMULATION.replace_market(
        SIMULATION.market.demand.values * np.where(disrupted, 0.03, 1), disrupted=disrupted
    )
    cleaned = SIMULATION.replace_market(disrupted=disrupted)
    assert (simulation if crisis == "dummies" else cleaned).compute_mape(name, crisis=crisis) < 0.1


@given(st.sampled_from(WITHOUT_SEARCH), st.integers(1, 90), st.sampled_from([0, 0.1, 3, 1e9]), st.integers(0, 999))
def test_any_counts_end_in_a_bounded_forecast_or_a_recorded_failure(name, months, mean, seed):
    rng = np.random.default_rng(seed)
    demand = rng.poisson(mean, months + HORIZON) + 7.0 * (seed % 2)
    simulation = build_simulation(demand, {"x": (Role.USER, rng.integers(-1, 3, len(demand)).astype(float))})
    try:
        fitted = simulation.fit(name)
        forecast = fitted.predict(simulation.future)
    except FitError:
        return
    assert ((forecast >= 0) & (forecast <= 4 * demand[:months].max())).all()
    assert all(isinstance(value, str) or np.isfinite(value) for value in fitted.summary.diagnostics.values())
