"""The effect of a user driver on the default model's accuracy, on simulated data.

python -m benchmarks.simulated_drivers
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from itertools import product

import numpy as np
import polars as pl
from scipy.signal import lfilter

import tourcast_dagster
from benchmarks.markdown import print_table
from tourcast_dagster.domain.series import Floats, Frequency

SEEDS = range(6)


@dataclass(frozen=True)
class TimeAxis:
    frequency: Frequency
    history_length: int
    horizon: int

    @property
    def steps(self) -> Floats:
        return np.arange(self.history_length + self.horizon, dtype=float)

    @property
    def years(self) -> Floats:
        """Time in years, relative to the first forecast period."""
        return (self.steps - self.history_length) / self.frequency.periods_per_year

    @property
    def plan_indicator(self) -> Floats:
        """1 after the first quarter of the horizon, and 0 before."""
        return (self.steps >= self.history_length + self.horizon // 4).astype(float)

    def draw_random_walk(self, rng: np.random.Generator, monthly_sd: float) -> Floats:
        return rng.normal(0, monthly_sd * np.sqrt(12 / self.frequency.periods_per_year), len(self.steps)).cumsum()


MONTHS, DAYS = TimeAxis(Frequency.MONTH, 144, 12), TimeAxis(Frequency.DAY, 1100, 28)
# Each regime's time axis, and the start, trough and end of its demand collapse, in years.
REGIMES = {
    "months": (MONTHS, None),
    "months, after a collapse": (MONTHS, (-4.5, -4, -2)),
    "months, in a recovery": (MONTHS, (-1.3, -0.8, 1.2)),
    "days": (DAYS, None),
}
# Returns the driver's known values and its additive effect on log demand.
DriverSimulator = Callable[[np.random.Generator, TimeAxis, Floats], tuple[Floats, Floats]]


def simulate_seats(rng: np.random.Generator, axis: TimeAxis, collapse: Floats) -> tuple[Floats, Floats]:
    routes = sum((axis.steps >= start) * rng.uniform(-0.2, 0.3) for start in rng.integers(20, axis.history_length, 4))
    log_values = routes + rng.normal(0, 0.02, len(collapse)) + np.log(1.3) * axis.plan_indicator
    return 50_000 * np.exp(log_values) * collapse**0.6, 0.7 * log_values


def simulate_price(rng: np.random.Generator, axis: TimeAxis, _: Floats) -> tuple[Floats, Floats]:
    log_values = axis.draw_random_walk(rng, 0.04) + np.log(1.2) * axis.plan_indicator
    return 100 * np.exp(log_values), -0.8 * log_values


def simulate_festival(rng: np.random.Generator, axis: TimeAxis, _: Floats) -> tuple[Floats, Floats]:
    flags = np.isin(axis.steps, [*rng.choice(axis.history_length, 10), axis.history_length + axis.horizon // 3]).astype(
        float
    )
    return flags, 0.4 * flags


def simulate_search(rng: np.random.Generator, axis: TimeAxis, collapse: Floats) -> tuple[Floats, Floats]:
    log_values = lfilter([1], [1, -0.7], rng.normal(0, 0.12, len(collapse) + 1))
    return (50 * np.exp(log_values[1:]) * collapse**0.5)[: axis.history_length], 0.8 * log_values[:-1]


def simulate_noise(rng: np.random.Generator, axis: TimeAxis, _: Floats) -> tuple[Floats, Floats]:
    return simulate_price(rng, axis, _)[0], np.zeros(len(axis.steps))


SIMULATORS: dict[str, DriverSimulator] = {
    "seats": simulate_seats,
    "price": simulate_price,
    "festival": simulate_festival,
    "search:hotels": simulate_search,
    "noise": simulate_noise,
}


def simulate_case(name: str, regime: str, seed: int) -> tuple[pl.DataFrame, pl.DataFrame, Floats]:
    """Return the demand history, the driver table and the actual demand over the horizon."""
    rng, (axis, collapse_years) = np.random.default_rng(seed), REGIMES[regime]
    collapse = (
        np.interp(axis.years, collapse_years, (0.05, 0.08, 1), left=1) if collapse_years else np.ones(len(axis.steps))
    )
    log_values = 0.25 * np.sin(2 * np.pi * axis.years) + 0.03 * axis.years + axis.draw_random_walk(rng, 0.008)
    log_values += lfilter([1], [1, -0.4], rng.normal(0, 0.03, len(log_values))) + 0.25 * (axis.steps % 7 > 4) * (
        axis is DAYS
    )
    driver, effect = SIMULATORS[name](rng, axis, collapse)
    demand = np.round(20_000 * np.exp(log_values + effect) * collapse)
    periods = axis.frequency.list_periods(date(2014, 1, 1), len(demand))
    return (
        pl.DataFrame({"date": periods, "visitors": demand}).head(axis.history_length),
        pl.DataFrame({"date": periods[: len(driver)], name: driver}),
        demand[axis.history_length :],
    )


def compute_mapes(name: str, regime: str, seed: int) -> Floats:
    """Return the MAPE without and with the driver. A query leads by one period, so only horizon 1 is scored."""
    demand, driver, actual = simulate_case(name, regime, seed)
    runs = [tourcast_dagster.forecast(demand, len(actual), drivers=drivers, workers=1) for drivers in (None, driver)]
    relative_errors = np.abs(np.array([run["forecast"] for run in runs]) / actual - 1)
    return 100 * relative_errors[:, : 1 if SIMULATORS[name] is simulate_search else None].mean(axis=1)


if __name__ == "__main__":
    mape = {
        case: np.mean([compute_mapes(*case, seed) for seed in SEEDS], axis=0) for case in product(SIMULATORS, REGIMES)
    }
    rows = [
        [f"`{name}`", *("{:.1f} to {:.1f}".format(*mape[name, regime]) for regime in REGIMES)] for name in SIMULATORS
    ]
    print_table("MAPE of the default, without the driver and with it", ["driver", *REGIMES], rows)
