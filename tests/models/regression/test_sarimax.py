from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from scipy.signal import lfilter

from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.models.interface import Driver, FitError, Future, Market, Role, Task
from tourcast_dagster.models.regression.sarimax import SARIMAX

LENGTH, HORIZON = 168, 12


def build_monthly_series(values):
    return Series(Frequency.MONTH, date(2010, 1, 1), values)


def simulate_demand(seed=0):
    """Demand with an income elasticity of 1.5 and a price elasticity of -0.8, and its drivers, past the horizon."""
    rng, count = np.random.default_rng(seed), LENGTH + HORIZON
    income, price = np.cumsum(rng.normal(0.002, 0.02, count)), np.cumsum(rng.normal(0, 0.03, count))
    errors = lfilter([1], [1, -0.5], rng.normal(0, 0.02, count))
    demand = 1e4 * np.exp(1.5 * income - 0.8 * price + 0.3 * np.sin(np.arange(count) * np.pi / 6) + errors)
    return demand, (
        Driver("income", Role.GDP_MONTHLY, build_monthly_series(2e12 * np.exp(income))),
        Driver("price", Role.OWN_PRICE, build_monthly_series(np.exp(price))),
    )


def fit_sarimax(demand, drivers, disrupted=(), known=LENGTH, calendar=None, **options):
    past = tuple(replace(driver, series=driver.series.slice_periods(0, known)) for driver in drivers)
    flags = np.isin(np.arange(LENGTH), disrupted)
    market = Market("Japan", build_monthly_series(demand[:LENGTH]), HORIZON, flags, calendar or {}, past)
    return SARIMAX.fit(Task((market,), SARIMAX.options(**options)))["Japan"]


def get_elasticities(fitted):
    return {effect.driver: effect.elasticity for effect in fitted.summary.effects}


def test_elasticities_and_the_future_are_recovered():
    demand, drivers = simulate_demand()
    fitted = fit_sarimax(demand, drivers)
    assert get_elasticities(fitted) == pytest.approx({"income": 1.5, "price": -0.8}, abs=0.15)
    assert fitted.predict(Future(drivers)) == pytest.approx(demand[LENGTH:], rel=0.08)


def test_intervals_cover_about_as_stated():
    effects = [fit_sarimax(*simulate_demand(seed)).summary.effects for seed in range(50)]
    covered = [e.lower < truth < e.upper for pair in effects for e, truth in zip(pair, (1.5, -0.8), strict=True)]
    assert 0.85 <= np.mean(covered) < 1


def test_price_increase_lowers_the_forecast_by_the_elasticity():
    demand, (income, price) = simulate_demand()
    fitted = fit_sarimax(demand, (income, price))
    higher_price = replace(
        price, series=build_monthly_series(price.series.values * np.repeat([1, 1.1], [LENGTH, HORIZON]))
    )
    ratio = fitted.predict(Future((income, higher_price))) / fitted.predict(Future((income, price)))
    assert ratio == pytest.approx(np.full(HORIZON, 1.1 ** get_elasticities(fitted)["price"]))


def test_demand_after_the_last_known_driver_still_moves_the_forecast():
    demand, drivers = simulate_demand()
    options = {"known": LENGTH - 4, "order": [0, 1, 0], "seasonal_order": [0, 1, 1]}
    higher = demand * np.where(np.arange(len(demand)) < LENGTH - 4, 1, 1.2)
    base, moved = (fit_sarimax(values, drivers, **options).predict(Future(drivers))[0] for values in (demand, higher))
    assert moved / base == pytest.approx(1.2, abs=0.01)


def test_past_disruption_with_zeros_does_not_recur_in_the_forecast():
    demand, drivers = simulate_demand()
    demand[140:160] *= np.linspace(0, 0.9, 20)
    fitted = fit_sarimax(demand, drivers, disrupted=range(140, 160))
    assert get_elasticities(fitted) == pytest.approx({"income": 1.5, "price": -0.8}, abs=0.15)
    assert fitted.predict(Future(drivers)) == pytest.approx(demand[LENGTH:], rel=0.08)


def test_ongoing_disruption_keeps_its_latest_level_with_dummies():
    demand, drivers = simulate_demand()
    demand[158:] *= np.interp(np.arange(158, 180), [158, 167], [0.05, 0.5])
    fitted = fit_sarimax(demand, drivers, disrupted=range(158, LENGTH), crisis="dummies")
    assert fitted.predict(Future(drivers)) == pytest.approx(demand[LENGTH:], rel=0.12)


def test_sentiment_that_begins_with_a_crisis_explains_its_depth():
    demand, drivers = simulate_demand()
    sentiment = np.exp(np.append(0, np.random.default_rng(1).uniform(-1, 0, 39)))
    demand[140:] *= sentiment**2
    drivers += (Driver("mood", Role.SENTIMENT, Series(Frequency.MONTH, date(2021, 9, 1), sentiment)),)
    assert get_elasticities(fit_sarimax(demand, drivers, disrupted=range(141, LENGTH), crisis="dummies"))[
        "mood"
    ] == pytest.approx(2, abs=0.1)


def test_a_moving_holiday_is_carried_into_the_horizon():
    demand, drivers = simulate_demand()
    easter = np.zeros(LENGTH + HORIZON)
    easter[np.arange(15) * 12 + 2 + np.random.default_rng(0).integers(2, size=15)] = 1
    demand *= 1.4**easter
    fitted = fit_sarimax(demand, drivers, calendar={"easter": easter})
    assert fitted.predict(Future(drivers)) == pytest.approx(demand[LENGTH:], rel=0.08)


def test_constant_and_duplicate_drivers_are_dropped_and_named():
    demand, drivers = simulate_demand()
    redundant = (
        Driver("copy", Role.USER, build_monthly_series(3 * drivers[1].series.values)),
        Driver("flat", Role.USER, build_monthly_series(np.full(LENGTH + HORIZON, 5.0))),
    )
    fitted = fit_sarimax(demand, drivers + redundant)
    assert fitted.summary.diagnostics["dropped_drivers"] == "copy, flat"
    assert list(get_elasticities(fitted)) == ["income", "price"]
    assert fitted.predict(Future(drivers + redundant)) == pytest.approx(
        fit_sarimax(demand, drivers).predict(Future(drivers))
    )


@pytest.mark.parametrize(
    ("driver", "reason"),
    [
        (Driver("hotels", Role.QUERY, build_monthly_series(np.arange(1.0, 181))), "requires income, a price"),
        (Driver("flat", Role.USER, build_monthly_series(np.ones(180))), "every driver is constant"),
    ],
)
def test_no_usable_driver_raises_without_sarima_fallback(driver, reason):
    with pytest.raises(FitError, match=reason):
        fit_sarimax(simulate_demand()[0], (driver,))
