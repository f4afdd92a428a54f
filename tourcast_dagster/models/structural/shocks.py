"""Selects shocks by their penalized likelihood ratio: de Jong and Penzer's (1998) tests, applied stepwise.

Each candidate is a dummy regressor. The best one becomes a random effect, which is a rank-one update of the precision,
and the others are tested again. Its variance grows from zero at its threshold, so the fit is continuous there.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.structural.covariances import Indices
from tourcast_dagster.models.structural.parameters import ShockParameters

_CHI_SQUARED_MEDIAN = 0.455


class ShockKind(IntEnum):
    OUTLIER = 0
    BREAK = 1
    TEMPORARY = 2
    # A span that recurs every year, or every second year, from its start on.
    ANNUAL = 3
    BIENNIAL = 4
    # Linear growth beyond the prior's.
    GROWTH = 5


@dataclass(frozen=True, eq=False)
class Shock:
    kind: ShockKind
    start: int
    # Over history and horizon.
    column: Floats
    variance: float


def select_shocks(
    residuals: Floats, precision: Floats, year: int, horizon: int, inflation: float, params: ShockParameters
) -> tuple[list[Shock], Floats]:
    """Return the shocks, and `precision` with them as random effects. `inflation` multiplies the squared thresholds."""
    count = len(residuals)
    kinds, tables, starts, ends = _list_candidates(count, year)
    thresholds = [
        params.outlier_threshold,
        params.break_threshold,
        *[params.span_threshold] * 3,
        params.break_threshold,
    ]
    penalties = inflation * np.square(thresholds)[np.append(kinds, ShockKind.GROWTH)]
    # A missing period's precision is near zero. Within one year, growth cannot be told from the season.
    is_observed = precision.diagonal() > 1e-3
    if not year < is_observed.sum() <= params.young_years * year:
        penalties[-1] = np.inf
    sums = np.array([_accumulate_rows(_accumulate_rows(precision, lag).T, lag) for lag in (0, year, 2 * year)])
    ramp = np.arange(1 - count, horizon + 1) / year
    information = sums[tables, ends, ends] - 2 * sums[tables, starts, ends] + sums[tables, starts, starts]
    information = np.append(information, ramp[:count] @ precision @ ramp[:count])

    accumulators = _build_accumulators(count, year)
    flat_starts, flat_ends = tables * (count + 1) + starts, tables * (count + 1) + ends

    def project_vector(vector: Floats) -> Floats:
        totals = accumulators @ vector
        return np.append(totals[flat_ends] - totals[flat_starts], ramp[:count] @ vector)

    scores, shocks = project_vector(precision @ residuals), list[Shock]()
    # The variances are still being estimated, so the tests are studentized by the outlier statistics' robust scale.
    outlier_statistics = scores[:count][is_observed] ** 2 / information[:count][is_observed]
    penalties *= max(np.median(outlier_statistics) / _CHI_SQUARED_MEDIAN, 1) if is_observed.any() else 1
    while (excess := scores**2 / np.maximum(information, 1e-9) - penalties).max() > 0:
        best = int(excess.argmax())
        if best == len(kinds):
            kind, start, column = ShockKind.GROWTH, 0, ramp
        else:
            kind, start = ShockKind(kinds[best]), int(starts[best])
            offsets, lag = np.arange(count + horizon) - start, tables[best] * year or count + horizon
            length = count + horizon if kind is ShockKind.BREAK else ends[best] - start
            column = ((offsets >= 0) & (offsets % lag < length)).astype(float)
        shocks.append(Shock(kind, start, column, excess[best] / information[best]))
        loadings, gain = precision @ column[:count], 1 / (1 / shocks[-1].variance + information[best])
        projections = project_vector(loadings)
        precision = precision - gain * np.outer(loadings, loadings)
        scores, information = scores - gain * scores[best] * projections, information - gain * projections**2
        penalties[best] = np.inf
    return shocks, precision


@lru_cache(maxsize=64)
def _list_candidates(count: int, year: int) -> Indices:
    """Return 4 x candidate: the kind, the recurrence in years (0 for none), and the first span's start and end."""
    rows = [(ShockKind.OUTLIER, 0, start, start + 1) for start in range(count)]
    rows += [(ShockKind.BREAK, 0, start, count) for start in range(1, count - 1)]
    # A temporary shift has ended, and a recurring span has been seen twice. The first year defines the season.
    for kind, years, lengths, first in (
        (ShockKind.TEMPORARY, 0, range(2, year + 1), 1),
        (ShockKind.ANNUAL, 1, range(1, year // 2 + 1), year),
        (ShockKind.BIENNIAL, 2, range(1, year // 4 + 1), 0),
    ):
        for length in lengths:
            rows += [(kind, years, s, s + length) for s in range(first, count - max(years * year, length))]
    return np.array(rows, dtype=np.intp).T


@lru_cache(maxsize=16)
def _build_accumulators(count: int, year: int) -> Floats:
    """Return the matrix that applies `_accumulate_rows` to a vector, stacked for recurrences of 0, 1 and 2 years."""
    return np.vstack([_accumulate_rows(np.eye(count), lag) for lag in (0, year, 2 * year)])


def _accumulate_rows(values: Floats, lag: int) -> Floats:
    """Add to each row all rows a multiple of `lag` later (none if 0), and return the cumulative sums from zero."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    sums[1:] = values
    for end in range(len(sums) - lag, 1, -lag) if lag else ():
        start = max(end - lag, 1)
        sums[start:end] += sums[start + lag : end + lag]
    return np.cumsum(sums, axis=0, out=sums)
