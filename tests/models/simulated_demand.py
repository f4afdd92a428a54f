"""Simulated markets with a known data-generating process, for the regression tests."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from tourcast_dagster import registry
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.models.interface import Driver, Future, Market, Role, Task

START = date(2000, 1, 1)
HORIZON = 18
OWN, INCOME, PRICE, SEARCH = 0.4, 0.9, -0.45, 0.3
ALMON = (0.6, -0.12)


def build_monthly_series(values):
    return Series(Frequency.MONTH, START, np.asarray(values, dtype=float))


def compute_almon_weights(first, second, count=12):
    weights = np.exp(first * np.arange(count) + second * np.arange(count) ** 2)
    return weights / weights.sum()


@dataclass(frozen=True)
class Simulation:
    market: Market
    future: Future
    actual: np.ndarray

    def fit(self, name, **options):
        model = registry.load_model(name)
        return model.fit(Task((self.market,), model.options(**options)))[self.market.name]

    def forecast(self, name, **options):
        return self.fit(name, **options).predict(self.future)

    def compute_mape(self, name, **options):
        return np.abs(self.forecast(name, **options) / self.actual - 1).mean()

    def replace_market(self, demand=None, **fields):
        series = self.market.demand if demand is None else replace(self.market.demand, values=demand)
        return replace(self, market=replace(self.market, demand=series, **fields))


def build_simulation(demand, drivers, frequency=Frequency.MONTH):
    """Split series that include the horizon. `drivers` maps a name to its role and its values or series."""
    full_series = Series(frequency, START, demand)
    known = full_series.slice_periods(0, len(demand) - HORIZON)
    future = tuple(
        Driver(name, role, values if isinstance(values, Series) else replace(full_series, values=values))
        for name, (role, values) in drivers.items()
    )
    past = tuple(
        replace(driver, series=driver.series.slice_periods(0, driver.series.get_index(known.last) + 1))
        for driver in future
    )
    market = Market("Somewhere", known, HORIZON, np.zeros(len(known), dtype=bool), drivers=past)
    return Simulation(market, Future(future), demand[-HORIZON:])


def simulate_market(seed=0, months=240, noise=0.01, by_month=(INCOME,) * 3, search=0.0, almon=ALMON):
    """Simulate log demand from its lag, lagged GDP, lagged price, 12 weeks of search and seasonality."""
    rng = np.random.default_rng(seed)
    count = months + HORIZON
    gdp = np.cumsum(rng.normal(0.004, 0.02, count // 3 + 1))
    price = np.cumsum(rng.normal(0, 0.02, count))
    weeks = rng.normal(0, 0.15, 4 * count)
    log = np.zeros(count)
    for t in range(3, count):
        log[t] = OWN * log[t - 1] + by_month[t % 3] * gdp[t // 3 - 1] + PRICE * price[t - 1]
        log[t] += search * compute_almon_weights(*almon) @ weeks[4 * t - 12 : 4 * t][::-1]
        log[t] += 0.2 * np.sin(t * np.pi / 6) + rng.normal(0, noise)
    by_week = np.exp(weeks).reshape(-1, 4)
    drivers = {
        "gdp": (Role.GDP, Series(Frequency.QUARTER, START, np.exp(gdp))),
        "gdp_monthly": (Role.GDP_MONTHLY, np.exp(np.repeat(gdp, 3)[:count])),
        "own_price": (Role.OWN_PRICE, np.exp(price)),
        "search_index": (Role.SEARCH_INDEX, by_week.mean(axis=1)),
        **{f"search_week_{week + 1}": (Role.SEARCH_WEEK, by_week[:, week]) for week in range(4)},
    }
    return build_simulation(50_000 * np.exp(log), drivers)


def get_effect(fitted, driver):
    return next(effect for effect in fitted.summary.effects if effect.driver == driver)
