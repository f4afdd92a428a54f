"""A fictional destination and five fictional markets, simulated from a seed. No figure here is real.

    log arrivals(t) = level + season + holiday + disruption + interest(t) + noise
                      + income x log GDP(t-1) + own x log own price(t-1) + substitute x log substitute price(t-1)

`interest` is an AR(1) process that appears in the relevant search queries a month before the trip. Nights are all
arrivals times a length of stay, and spending is all nights times a real price and the destination's price index.
"""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

import numpy as np

from tourcast_dagster.domain.series import Floats, Frequency, Series
from tourcast_dagster.features.drivers.resampling import compute_period_edges, resample_series, to_epoch_day

SEED = 2013
DESTINATION = "Demo Isles"
COMPETITOR = "Rivalia"
RELEVANT_QUERIES = ("demo isles flights", "demo isles hotels")
IRRELEVANT_QUERIES = ("bread recipe", "football scores", "phone repair", "tax return")
DISRUPTION_START = date(2020, 3, 1)
# Two months in which one market's only airport was shut.
CLOSURE = ("Mockovia", date(2017, 9, 1), date(2017, 10, 31))

# The economy starts a year before demand, and both extend beyond the demo's files.
_START, _DEMAND_OFFSET, _MONTH_COUNT = date(2012, 1, 1), 12, 18 * 12
_TIME = np.arange(_MONTH_COUNT)
_SINCE_DISRUPTION = _TIME - Frequency.MONTH.count_steps(_START, DISRUPTION_START)


@dataclass(frozen=True)
class MarketParameters:
    """The true parameters that a model should recover. The market observes the holidays of `country`."""

    country: str
    arrivals: float
    peak_month: int
    income_elasticity: float
    own_price_elasticity: float
    substitute_price_elasticity: float
    # Travel is higher in the ten days around this day.
    holiday: str
    days_after_holiday: int
    months_closed: int


MARKETS = {
    "Fictoria": MarketParameters("DE", 120_000, 8, 1.5, -0.8, 0.4, "Good Friday", 2, 13),
    "Inventia": MarketParameters("CN", 45_000, 10, 1.8, -1.0, 0.5, "Chinese New Year (Spring Festival)", 3, 24),
    "Mockovia": MarketParameters("PL", 18_000, 7, 1.2, -1.2, 0.6, "Easter Monday", -1, 12),
    "Pretendia": MarketParameters("BR", 30_000, 1, 2.0, -0.9, 0.3, "Good Friday", -45, 16),
    "Simland": MarketParameters("GB", 80_000, 7, 1.0, -0.6, 0.5, "Good Friday", 2, 14),
}
# By island and type of lodging: nights per arrival from all markets, and the month in which stays are longest.
_STAYS = {
    ("North Isle", "Hotels"): (2.6, 8),
    ("North Isle", "Rentals"): (1.1, 8),
    ("South Isle", "Hotels"): (1.9, 1),
    ("South Isle", "Rentals"): (0.8, 1),
}
# Dollars per night, at the prices of the first month.
_REAL_PRICES = {"Lodging": 70.0, "Food and tours": 45.0}


@dataclass(frozen=True, eq=False)
class World:
    """The complete series. Drivers are keyed by market and name, as in a user's file."""

    demand: dict[str, Series]
    drivers: dict[tuple[str, str], Series]


@cache
def simulate_world(seed: int = SEED, disrupted: bool = True) -> World:
    rng = np.random.default_rng(seed)
    shock = _compute_travel_loss(14) if disrupted else np.zeros(_MONTH_COUNT)
    recession = disrupted * np.where(_SINCE_DISRUPTION >= 0, -0.08 * 0.85 ** np.abs(_SINCE_DISRUPTION), 0.0)
    cycle = _simulate_ar1(rng, 0.96, 0.015) + recession
    production = 100 * np.exp(0.002 * _TIME + cycle + _simulate_ar1(rng, 0.3, 0.004))
    world_cpi = 100 * np.exp(0.002 * _TIME + _simulate_ar1(rng, 0.97, 0.01))
    emv = np.exp(_simulate_ar1(rng, 0.5, 0.4)) * (0.6 + 25 * shock)
    sentiment = _build_series(60 - 35 * shock + _simulate_ar1(rng, 0.6, 2.5)).slice_periods(_MONTH_COUNT - 12 * 12)
    drivers = {
        ("World", "production"): _build_series(production),
        ("World", "cpi"): _build_series(world_cpi),
        ("", "emv"): _build_series(emv),
        ("", "sentiment"): sentiment,
    }
    prices = {}
    for name in (DESTINATION, COMPETITOR, *MARKETS):
        cpi = 100 * np.exp(np.cumsum(0.0018 + _simulate_ar1(rng, 0.7, 0.0015)))
        rate = rng.uniform(0.8, 12) * np.exp(_simulate_ar1(rng, 0.96, 0.08))
        drivers[name, "cpi"], drivers[name, "exchange_rate"] = _build_series(cpi), _build_series(rate)
        prices[name] = np.log(cpi / rate)
    demand = {}
    for name, market in MARKETS.items():
        trend = rng.uniform(0.001, 0.0025) * _TIME
        income = trend + cycle + np.convolve(_simulate_ar1(rng, 0.95, 0.03), [1 / 3] * 3)[:-2]
        drivers[name, "gdp"] = resample_series(_build_series(100 * np.exp(income)), Frequency.QUARTER, _START)
        economy = (
            market.income_elasticity * income
            + market.own_price_elasticity * (prices[DESTINATION] - prices[name])
            + market.substitute_price_elasticity * (prices[COMPETITOR] - prices[name])
        )
        angle = 2 * np.pi * (_TIME + 1 - market.peak_month) / 12
        season, interest = 0.3 * np.cos(angle) + 0.08 * np.cos(2 * angle), _simulate_ar1(rng, 0.6, 0.05)
        travel_loss = _compute_travel_loss(market.months_closed) if disrupted else shock
        log_values = np.roll(economy - economy[0], 1) + season + interest + _simulate_ar1(rng, 0.2, 0.015)
        holiday_factor = 1 + 0.6 * _compute_holiday_overlap(market)
        arrivals = market.arrivals * np.exp(log_values) * holiday_factor * (1 - travel_loss)
        if disrupted and name == CLOSURE[0]:
            arrivals *= 1 - 0.7 * _compute_month_overlap(CLOSURE[1], (CLOSURE[2] - CLOSURE[1]).days + 1)
        demand[name] = _build_series(arrivals, digits=0).slice_periods(_DEMAND_OFFSET)
        intent = np.roll(season + 2 * interest, -1) + np.log(1 - 0.7 * travel_loss)
        drivers |= {(name, f"search:{query}"): _simulate_searches(rng, intent) for query in RELEVANT_QUERIES}
        for query in IRRELEVANT_QUERIES:
            log_interest = 0.2 * np.cos(2 * np.pi * (_TIME / 12 + rng.uniform())) + _simulate_ar1(rng, 0.8, 0.1)
            drivers[name, f"search:{query}"] = _simulate_searches(rng, log_interest)
    return World(demand, drivers)


def simulate_stays(seed: int = SEED) -> tuple[dict[tuple[str, ...], Series], dict[tuple[str, ...], Series]]:
    """Return nights by island and type of lodging, and spending by category."""
    world, rng = simulate_world(seed), np.random.default_rng([seed, 1])
    arrivals = np.sum([series.get_window(_START, _MONTH_COUNT) for series in world.demand.values()], axis=0)
    nights: dict[tuple[str, ...], Floats] = {}
    for labels, (stay, peak_month) in _STAYS.items():
        season = 0.1 * np.cos(2 * np.pi * (_TIME + 1 - peak_month) / 12)
        nights[labels] = arrivals * stay * np.exp(season + _simulate_ar1(rng, 0.8, 0.03))
    cpi = world.drivers[DESTINATION, "cpi"].values
    spend: dict[tuple[str, ...], Floats] = {
        (category,): sum(nights.values()) * price * cpi / cpi[0] * np.exp(_simulate_ar1(rng, 0.8, 0.02))
        for category, price in _REAL_PRICES.items()
    }
    return (
        {labels: _build_series(values, digits=0).slice_periods() for labels, values in nights.items()},
        {labels: _build_series(values, digits=0).slice_periods() for labels, values in spend.items()},
    )


def _build_series(values: Floats, digits: int = 4) -> Series:
    return Series(Frequency.MONTH, _START, values.round(digits))


def _simulate_ar1(rng: np.random.Generator, persistence: float, sd: float) -> Floats:
    """Simulate an AR(1) process with coefficient `persistence` and stationary standard deviation `sd`."""
    shocks = rng.normal(0, sd * np.sqrt(1 - persistence**2), _MONTH_COUNT)
    return np.convolve(shocks, persistence**_TIME)[:_MONTH_COUNT]


def _compute_travel_loss(months_closed: int) -> Floats:
    """Return the fraction of travel lost: 0.5 in the first month, 0.9 or more while closed, then decaying to 0."""
    knots = [-1, 0, 1, months_closed, months_closed + 4, months_closed + 10, months_closed + 18]
    return np.interp(_SINCE_DISRUPTION, knots, [0, 0.5, 0.98, 0.9, 0.5, 0.18, 0])


def _compute_month_overlap(first: date, day_count: int) -> Floats:
    month_edges = compute_period_edges(Frequency.MONTH, _START, _MONTH_COUNT)
    return np.diff(np.clip(month_edges, to_epoch_day(first), to_epoch_day(first) + day_count)) / np.diff(month_edges)


def _compute_holiday_overlap(market: MarketParameters) -> Floats:
    import holidays

    years = range(_START.year, _START.year + _MONTH_COUNT // 12)
    calendar = holidays.country_holidays(market.country, years=years, language="en_US", observed=False)
    day_by_year = {day.year: day for day in sorted(calendar.get_named(market.holiday, lookup="exact"), reverse=True)}
    offset = timedelta(market.days_after_holiday - 5)
    return np.sum([_compute_month_overlap(day_by_year[year] + offset, 10) for year in years], 0)


def _simulate_searches(rng: np.random.Generator, log_values: Floats) -> Series:
    """Return integer search volumes with sampling noise, for weeks that start on Sunday."""
    weekly = resample_series(_build_series(np.exp(log_values)), Frequency.WEEK, date(2012, 1, 1))
    values = 45 * weekly.values * np.exp(rng.normal(0, 0.06, len(weekly)))
    return Series(Frequency.WEEK, weekly.start, values.round())
