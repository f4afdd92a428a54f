"""Stepwise search for a seasonal ARIMA order (Hyndman and Khandakar, 2008).

Tests select the differencing. Neighboring orders are then ranked by the AICc of their conditional sum of squares, and
the best are refitted by exact maximum likelihood.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.arima.estimation import ScaledRegression, fit_arima, minimize_css
from tourcast_dagster.models.arima.order import Order, difference_series
from tourcast_dagster.models.arima.prediction import ArimaFit
from tourcast_dagster.models.interface import FitError
from tourcast_dagster.models.numerics.decomposition import compute_seasonal_strength
from tourcast_dagster.models.numerics.likelihood import Likelihood, compute_scale

# R always requires a seasonal strength of 0.64. Weaker seasonality is then left to seasonal ARMA terms, whose forecast
# of it decays within two cycles, so 0.64 applies only below `_MIN_CYCLES`, where the strength is uncertain.
_SHORT_SERIES_STRENGTH, _MIN_STRENGTH, _MIN_CYCLES = 0.64, 0.35, 4
_KPSS_5_PERCENT = 0.463
_MAX_REGULAR_ORDER = 5
_MAX_CANDIDATES = 94
_LONG_SEASON = 24
# A root this close to the unit circle indicates over- or under-differencing, or factors that cancel.
_MIN_ROOT_MODULUS = 1.01
# On a short series the conditional sum of squares ranks orders less reliably, and exact fits are cheap.
_SHORT_SERIES_LENGTH, _REFIT_COUNT = 150, 4
_ORDER_STEPS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


def search_arima(values: Floats, season: int = 1, regressors: Floats | None = None) -> ArimaFit:
    """Return the fit of the best order found for `values` (NaN if missing)."""
    errors = values / compute_scale(values)
    if regressors is not None:
        errors = ScaledRegression(values, Order(0, 0, 0, constant=True), regressors).compute_errors()
    base = select_differencing(errors, season)
    if regressors is not None:
        errors = ScaledRegression(values, base._replace(constant=base.d + base.D < 2), regressors).compute_errors()
    fits, refit_count = [], _REFIT_COUNT if np.count_nonzero(~np.isnan(values)) <= _SHORT_SERIES_LENGTH else 1
    for order, start in _StepwiseSearch(errors, base).rank_orders():
        with suppress(FitError):
            fit = fit_arima(values, order, regressors, start)
            if _is_admissible(order, fit.partials):
                fits.append(fit)
        if len(fits) == refit_count:
            break
    return min(fits, key=lambda fit: fit.likelihood.aicc) if fits else fit_arima(values, base, regressors)


def select_differencing(values: Floats, season: int) -> Order:
    """Set D = 1 if the seasonality is strong, then increase d while the KPSS test rejects and d + D < 2."""
    order = Order(0, 0, 0, season=season)
    cycles = np.count_nonzero(~np.isnan(values)) / season
    threshold = _SHORT_SERIES_STRENGTH if cycles < _MIN_CYCLES else _MIN_STRENGTH
    if season > 1 and cycles >= 2 and compute_seasonal_strength(values, season) > threshold:
        order = order._replace(D=1)
    while order.d + order.D < 2:
        differences, observed = difference_series(values, order)
        if compute_kpss(differences[observed > 0]) < _KPSS_5_PERCENT:
            break
        order = order._replace(d=order.d + 1)
    return order


def compute_kpss(values: Floats) -> float:
    """Return the level-stationarity statistic of Kwiatkowski, Phillips, Schmidt and Shin (1992); 0 for a constant."""
    count = len(values)
    if count < 2 or values.var() < 1e-16:
        return 0.0
    centered, lags = values - values.mean(), int(3 * math.sqrt(count) / 13)
    covariances = ((1 - lag / (lags + 1)) * (centered[lag:] @ centered[:-lag]) for lag in range(1, lags + 1))
    long_run = centered @ centered + 2 * sum(covariances)
    return float(np.sum(np.cumsum(centered) ** 2) / count / long_run)


class _StepwiseSearch:
    def __init__(self, values: Floats, base: Order) -> None:
        self.base = base
        self.differences, self.observed = difference_series(values, base)
        self.count = int(self.observed.sum())
        self.centered = self.differences - self.observed * self.differences.sum() / max(self.count, 1)
        self.max_regular = min(_MAX_REGULAR_ORDER, self.count // 3, base.season - 1 or _MAX_REGULAR_ORDER)
        cycles = int((~np.isnan(values)).sum()) // (3 * base.season)
        self.max_seasonal = 0 if base.season == 1 else min(cycles, 1 if base.season > _LONG_SEASON else 2)
        self.evaluated: dict[Order, tuple[float, Floats]] = {}

    def rank_orders(self) -> list[tuple[Order, Floats]]:
        """Return the admissible orders that the search evaluates, best first, each with its partials."""
        constant = self.base.d + self.base.D < 2
        regular, seasonal = self.max_regular, min(self.max_seasonal, 1)
        best = self.base._replace(constant=constant)
        self._evaluate_order(best, None)
        for p, q, seasonal_p, seasonal_q in ((1, 0, 1, 0), (0, 1, 0, 1), (2, 2, 1, 1)):
            order = best._replace(p=min(p, regular), q=min(q, regular))
            order = order._replace(P=seasonal_p * seasonal, Q=seasonal_q * seasonal)
            self._evaluate_order(order, None)
        best = min(self.evaluated, key=lambda order: self.evaluated[order][0])
        while len(self.evaluated) < _MAX_CANDIDATES:
            score = self.evaluated[best][0]
            neighbors = self._generate_neighbors(best)
            better = next((order for order in neighbors if self._evaluate_order(order, best) < score - 1e-6), None)
            if better is None:
                break
            best = better
        ranking = sorted(self.evaluated.items(), key=lambda item: round(item[1][0], 6))
        return [(order, partials) for order, (score, partials) in ranking if score < math.inf or not order.term_count]

    def _generate_neighbors(self, order: Order) -> Iterator[Order]:
        for ar, ma in _ORDER_STEPS:
            if 0 <= order.P + ar <= self.max_seasonal and 0 <= order.Q + ma <= self.max_seasonal:
                yield order._replace(P=order.P + ar, Q=order.Q + ma)
        for ar, ma in _ORDER_STEPS:
            if 0 <= order.p + ar <= self.max_regular and 0 <= order.q + ma <= self.max_regular:
                yield order._replace(p=order.p + ar, q=order.q + ma)
        if order.d + order.D == 1:
            yield order._replace(constant=not order.constant)

    def _evaluate_order(self, order: Order, neighbor: Order | None) -> float:
        if order not in self.evaluated:
            partials, score = self._build_start(order, neighbor), math.inf
            parameters = order.term_count + order.constant + 1
            if self.count > parameters + 1:
                differences = self.centered if order.constant else self.differences
                partials, rss = minimize_css(differences, self.observed, order, partials)
                if _is_admissible(order, partials):
                    score = Likelihood.from_rss(rss, 1, self.count, parameters).aicc
            self.evaluated[order] = score, partials
        return self.evaluated[order][0]

    def _build_start(self, order: Order, neighbor: Order | None) -> Floats:
        """Return the partials of `neighbor`, padded with zeros, so that a larger model starts at the nested fit."""
        if neighbor is None:
            return np.zeros(order.term_count)
        start = []
        for partials, count in zip(_split_partials(neighbor, self.evaluated[neighbor][1]), order.shape, strict=False):
            start += [*partials, 0.0][:count]
        return np.array(start)


def _split_partials(order: Order, partials: Floats) -> Iterator[list[float]]:
    rest = partials.tolist()
    for count in order.shape[:4]:
        yield rest[:count]
        rest = rest[count:]


def _is_admissible(order: Order, partials: Floats) -> bool:
    seasonal_root = _MIN_ROOT_MODULUS ** min(order.season, 12)
    # A seasonal MA root that cancels the seasonal difference represents deterministic seasonality, and forecasts well.
    radii = (_MIN_ROOT_MODULUS, _MIN_ROOT_MODULUS, seasonal_root, 1 if order.D else seasonal_root)
    return all(map(_has_roots_outside, _split_partials(order, partials), radii))


def _has_roots_outside(partials: list[float], radius: float) -> bool:
    """Return whether the polynomial stays stationary when its roots are divided by `radius`."""
    terms: list[float] = []
    for partial in partials:
        terms = [term - partial * mirror for term, mirror in zip(terms, terms[::-1], strict=True)] + [partial]
    terms = [term * radius ** (lag + 1) for lag, term in enumerate(terms)]
    while terms:
        partial = terms.pop()
        if abs(partial) >= 1:
            return False
        terms = [(term + partial * mirror) / (1 - partial**2) for term, mirror in zip(terms, terms[::-1], strict=True)]
    return True
