"""Holiday calendars as regressors of the daily model, and the selection of those that a series follows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.structural.covariances import Indices
from tourcast_dagster.models.structural.daily_parameters import DailyStructuralParameters

# The days around a holiday on which its basis functions are evaluated.
_OFFSETS = np.arange(-35, 36)
# The components of a holiday's bases, from the finest. Only a movable holiday has the last.
_BASES = ("holiday", "around", "far_around")
# A day takes a fraction of the demand of the weekday that it resembles. These are the moments of a uniform prior.
_SWAP_MEAN, _SWAP_VARIANCE = 1 / 2, 1 / 12
# How many calendars get the exact score. It limits only the time.
_SHORTLIST_SIZE = 8


class Holiday(NamedTuple):
    days: Indices
    # Whether it moves by more than a week between years, so that the annual season cannot represent it.
    is_movable: bool


class DayFeatures(Protocol):
    """The features of one country or feast. Arrays have one row per day. A break is days off around a holiday."""

    @property
    def name(self) -> str: ...

    @property
    def holidays(self) -> list[Holiday]: ...

    @property
    def break_lengths(self) -> Floats:
        """The length of the break that contains the day, or zero."""

    @property
    def indicators(self) -> NDArray[np.float32]:
        """Indicator columns for the day's position in or next to a break."""

    @property
    def weekday_swaps(self) -> Floats:
        """The indicator of the weekday that the day resembles, minus that of its own weekday; Monday first."""


@dataclass(frozen=True, eq=False)
class Calendar:
    days: DayFeatures
    # The days that the series and its horizon cover.
    span: slice
    days_per_period: int
    # Of inclusion. Infinite for a country that the settings or the market's name specify.
    prior_log_odds: float

    def resample_days(self, daily: NDArray[Any]) -> Floats:
        values, step = daily[self.span], self.days_per_period
        return values if step == 1 else values.reshape(-1, step, *values.shape[1:]).mean(axis=1)

    def compute_swaps(self, weekday_profile: Floats) -> Floats:
        """By period: the change in log demand if each day had the demand of the weekday that it resembles."""
        return self.resample_days(self.days.weekday_swaps) @ weekday_profile

    def generate_holiday_blocks(self, params: DailyStructuralParameters) -> Iterator[tuple[int, str, Floats]]:
        """Yield the holiday's index, the component and the columns of each block of holiday-specific regressors."""
        lengths = self.days.break_lengths
        run_ids = np.cumsum(lengths == 0)
        for index, holiday in enumerate(self.days.holidays):
            offsets = np.full(len(lengths), -1)
            offsets[np.clip(holiday.days[:, None] + _OFFSETS, 0, len(lengths) - 1)] = np.arange(len(_OFFSETS))
            for power, component in enumerate(_BASES[: 2 + holiday.is_movable]):
                yield index, component, self.resample_days(_build_basis(params.basis_ratio**power)[offsets])
            inside = np.isin(run_ids, run_ids[holiday.days]) & (lengths > 0)
            yield index, "breaks", self.resample_days(inside[:, None].astype(float))


@cache
def _build_basis(spacing: int) -> Floats:
    """Offset x function: seven triangles that decay with distance from the holiday. The last row is for other days."""
    centers = np.arange(-3, 4)
    basis = np.maximum(1 - np.abs(_OFFSETS[:, None] / spacing - centers), 0) * np.exp(-np.abs(centers) / 2)
    return np.pad(basis, ((0, 1), (0, 0)))


class HolidayRegressors:
    """The selected calendars' regressors, over history and horizon. Their coefficients are shrunk toward zero."""

    def __init__(self, count: int, params: DailyStructuralParameters) -> None:
        from scipy.sparse import csr_array

        self.params = params
        self.calendars: list[Calendar] = []
        self.columns: Any = csr_array((count, 0))
        # By column: its component, its holiday, and that holiday's factor on the component's variance.
        self.components, self.holiday_ids, self.factors = np.array([], dtype=str), np.array([], dtype=int), np.ones(0)
        # By period: the prior mean effect; and the weight of `holiday_noise`, which is 1 inside a break.
        self.prior_effect, self.noise_weights = np.zeros((2, count))

    def add_calendar(self, calendar: Calendar, weekday_profile: Floats) -> None:
        from scipy.sparse import csr_array, hstack

        swaps, in_break = calendar.compute_swaps(weekday_profile), calendar.days.break_lengths > 0
        indices, components, blocks = zip(
            (
                -1,
                "days_off" if calendar.days.holidays else "month_days",
                calendar.resample_days(calendar.days.indicators),
            ),
            (-1, "swaps", np.column_stack([swaps, swaps * calendar.resample_days(in_break)])),
            *calendar.generate_holiday_blocks(self.params),
            strict=True,
        )
        widths, id_offset = [block.shape[1] for block in blocks], self.holiday_ids.max(initial=-1) + 2
        self.columns = hstack([self.columns, csr_array(np.hstack(blocks))], "csr")
        self.components = np.append(self.components, np.repeat(components, widths))
        self.holiday_ids = np.append(self.holiday_ids, np.repeat(indices, widths) + id_offset)
        self.factors = np.append(self.factors, np.ones(sum(widths)))
        proximity = np.minimum(np.convolve(in_break, np.exp(-np.abs(np.arange(-2, 3))), "same"), 1)
        self.noise_weights = np.maximum(self.noise_weights, calendar.resample_days(proximity))
        if not self.prior_effect.any():
            self.prior_effect = _SWAP_MEAN * swaps
        self.calendars.append(calendar)

    def get_variances(self, by_component: Mapping[str, float]) -> Floats:
        variances = [by_component.get(component, _SWAP_VARIANCE) for component in self.components]
        return np.array(variances, dtype=float) * self.factors

    def update_factors(self, squared_effects: Floats, expected_squares: Floats) -> None:
        """Apply MacKay's update by holiday. Both arguments are in units of the prior variances."""
        actual, expected = (
            self.params.pooling_count + np.bincount(self.holiday_ids, squares)
            for squares in (squared_effects * self.factors, expected_squares)
        )
        self.factors = np.where(self.components == "swaps", 1.0, (actual / expected)[self.holiday_ids])


def select_calendars(
    calendars: Sequence[Calendar],
    rows: Indices,
    target: Floats,
    precision: Floats,
    weekday_profile: Floats,
    effect_sd: float,
) -> Iterator[Calendar]:
    """Forward selection by posterior odds, each calendar scored on the residuals of the model and earlier selections.

    `effect_sd` is the prior standard deviation of an effect. A score that assumes independent errors makes a shortlist.
    """
    designs = {
        calendar: np.column_stack(
            [
                effect_sd * calendar.resample_days(calendar.days.indicators)[rows],
                (_SWAP_MEAN**2 + _SWAP_VARIANCE) ** 0.5 * calendar.compute_swaps(weekday_profile)[rows],
            ]
        )
        for calendar in calendars
    }
    weights, diagonal, explained = precision @ target, precision.diagonal(), np.zeros((len(rows), 0))
    while designs:
        approximate = {c: c.prior_log_odds + _approximate_evidence(x, weights, diagonal) for c, x in designs.items()}
        best, best_log_odds = None, 0.0
        for calendar in sorted(approximate, key=lambda c: -approximate[c])[:_SHORTLIST_SIZE]:
            x = designs[calendar]
            nonzero = np.flatnonzero(x.any(axis=1))
            weighted = precision[nonzero].T @ x[nonzero] - explained @ (explained.T @ x)
            root = np.linalg.cholesky(np.eye(x.shape[1]) + x.T @ weighted)
            scores = np.linalg.solve(root, weights @ x)
            effects = np.linalg.solve(root.T, scores)
            # Any one-off shock coincides with some country's holiday, so the month with the most evidence is dropped.
            blocks = rows * calendar.days_per_period // 30
            top_block = np.bincount(blocks, x @ effects * (weights - weighted @ effects / 2)).max()
            log_odds = calendar.prior_log_odds + scores @ scores / 2 - np.log(root.diagonal()).sum() - top_block
            if log_odds > best_log_odds:
                best, best_log_odds = (calendar, np.linalg.solve(root, weighted.T).T, scores), log_odds
        if not best:
            return
        calendar, directions, scores = best
        yield calendar
        del designs[calendar]
        weights, explained = weights - directions @ scores, np.column_stack([explained, directions])


def _approximate_evidence(x: Floats, weights: Floats, diagonal: Floats) -> float:
    """Return the log Bayes factor of the columns of `x`, assuming independent errors."""
    information = 1 + diagonal @ x**2
    return float(((weights @ x) ** 2 / information - np.log(information)).sum() / 2)
