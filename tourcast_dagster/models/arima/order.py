"""A seasonal ARIMA order, its lag polynomials, and differencing of series with missing values."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.arima.kernel import Shape, expand_polynomial


class Order(NamedTuple):
    """ARIMA(p,d,q)(P,D,Q)[season]. `constant` is a mean if d + D = 0, and otherwise a drift."""

    p: int
    d: int
    q: int
    P: int = 0
    D: int = 0
    Q: int = 0
    season: int = 1
    constant: bool = False

    @property
    def shape(self) -> Shape:
        return self.p, self.q, self.P, self.Q, self.season

    @property
    def term_count(self) -> int:
        return self.p + self.q + self.P + self.Q

    @property
    def name(self) -> str:
        seasonal = f"({self.P},{self.D},{self.Q})[{self.season}]" if self.P or self.D or self.Q else ""
        constant = (" with drift" if self.d or self.D else " with mean") if self.constant else ""
        return f"ARIMA({self.p},{self.d},{self.q}){seasonal}{constant}"

    def expand_polynomials(self, partials: Floats) -> tuple[Floats, Floats]:
        """Return the expanded AR and MA lag polynomials."""
        p, q, seasonal_p, seasonal_q, season = self.shape
        ar = expand_polynomial(partials, 0, p, p + q, seasonal_p, season)
        return ar, expand_polynomial(partials, p, q, p + q + seasonal_p, seasonal_q, season)

    @property
    def difference(self) -> Floats:
        return _expand_difference(self.d, self.D, self.season)

    def build_trend(self, period_count: int) -> Floats:
        """Return the regressor that differencing reduces to a constant."""
        return np.arange(period_count, dtype=np.float64) ** (self.d + self.D)


def difference_series(values: Floats, order: Order) -> tuple[Floats, Floats]:
    """Return the differenced series (0 if missing) and a mask that is 1 where it is observed."""
    for lag in [1] * order.d + [order.season] * order.D:
        values = values[lag:] - values[:-lag]
    observed = ~np.isnan(values)
    return np.where(observed, values, 0.0), observed.astype(np.float64)


def fill_unobserved_seasons(columns: Floats, order: Order) -> Floats:
    """Interpolate, in place, one row for each seasonal index at which the first column is never observed.

    Otherwise a series that is missing every winter could not be seasonally differenced. The diffuse initialization
    absorbs such a row, so it changes neither the likelihood nor the forecast at any other seasonal index.
    """
    observed = np.flatnonzero(~np.isnan(columns[:, 0]))
    if order.D and len(observed) < len(columns):
        cycle = np.arange(observed[0], min(observed[0] + order.season, len(columns)))
        unobserved = cycle[np.bincount(observed % order.season, minlength=order.season)[cycle % order.season] == 0]
        for column in columns.T:
            column[unobserved] = np.interp(unobserved, observed, column[observed])
    return columns


@cache
def _expand_difference(regular: int, seasonal: int, season: int) -> Floats:
    """Return the coefficients of (1 - B)^d (1 - B^m)^D."""
    product = np.ones(1)
    for lag in [1] * regular + [season] * seasonal:
        product = np.convolve(product, [1, *[0] * (lag - 1), -1])
    return product
