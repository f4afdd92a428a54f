"""Exponential smoothing in state space form (Hyndman, Koehler, Ord and Snyder, 2008), by maximum likelihood.

A form names its error (A, M), trend (N, A, Ad) and season (N, A, M). With an additive season and error e:

    y[t] = l[t-1] + phi b[t-1] + s[t-m] + e[t]      l[t] = l[t-1] + phi b[t-1] + alpha e[t]
    b[t] = phi b[t-1] + beta e[t]                   s[t] = s[t-m] + gamma e[t]
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.ets.kernel import ALPHA, BETA_SHARE, GAMMA_SHARE, LEVEL, PHI, SEASON, SLOPE, run_recursion
from tourcast_dagster.models.interface import FitError, Fitted, Market, Model, ModelOptions, Summary, each_market
from tourcast_dagster.models.numerics.decomposition import estimate_seasonal_indices
from tourcast_dagster.models.numerics.levenberg_marquardt import minimize_rss, select_best_optimum
from tourcast_dagster.models.numerics.likelihood import Likelihood, compute_scale
from tourcast_dagster.models.regression.design import Scale

# Simplest first, which breaks ties. An additive error with a multiplicative season has no finite forecast variance.
FORMS = tuple(
    error + trend + season
    for season in "NAM"
    for trend in ("N", "A", "Ad")
    for error in "AM"
    if (error, season) != ("A", "M")
)
# Initial (alpha, beta share, gamma share). The likelihood is often multimodal: a low alpha, or a high beta.
_STARTS = ((0.3, 0.03, 0.1), (0.05, 0.001, 0.01), (0.2, 0.4, 0.1))
_BOUND_MARGIN = 1e-4
_TOLERANCE = 1e-3
_LONG_SEASON = 24
_PERIODS_PER_HARMONIC = 16


@dataclass(frozen=True, eq=False)
class EtsFit:
    """A fitted ETS form. States are in the series' unit, and are the values after each period."""

    form: str
    likelihood: Likelihood
    alpha: float
    beta: float
    gamma: float
    phi: float
    # One-step predictions, including those of missing periods.
    fitted: Floats
    # `levels` and `slopes` start with the initial state, and `seasonals` with a full initial cycle.
    levels: Floats
    slopes: Floats
    seasonals: Floats

    @property
    def name(self) -> str:
        return f"ETS({self.form[0]},{self.form[1:-1]},{self.form[-1]})"

    def forecast(self, horizon: int) -> Floats:
        base = self.levels[-1] + self.slopes[-1] * np.cumsum(self.phi ** np.arange(1, horizon + 1))
        seasonals = np.resize(self.seasonals[len(self.fitted) :], horizon)
        return base * seasonals if self.form[-1] == "M" else base + seasonals


def fit_ets(values: Floats, form: str, season: int = 1) -> EtsFit:
    """Fit one form, such as `AAdA`, to `values` (NaN if missing)."""
    return _Smoother(values, season).fit(form, _STARTS)


def search_ets(values: Floats, season: int = 1, forms: Sequence[str] = FORMS) -> EtsFit:
    """Return the fit with the lowest AICc among the `forms` that are valid for `values`."""
    smoother = _Smoother(values, season)
    fits = []
    for form in forms:
        with suppress(FitError):
            fits.append(smoother.fit(form, _STARTS[:1]))
    # If no form fits, refit the first one to raise its FitError.
    best = min(fits, key=lambda fit: round(fit.likelihood.aicc, 6)).form if fits else forms[0]
    return smoother.fit(best, _STARTS)


class _Smoother:
    """A scaled series and the initial states that its forms share."""

    def __init__(self, values: Floats, season: int) -> None:
        self.scale = compute_scale(values)
        self.values = np.asarray(values / self.scale, dtype=np.float64)
        self.observed = np.flatnonzero(~np.isnan(values))
        self.season = season
        self.initial_states: dict[str, tuple[float, Floats]] = {}

    def fit(self, form: str, smoothing_starts: Sequence[tuple[float, float, float]]) -> EtsFit:
        basis = self._select_basis(form)
        lower, upper = _build_bounds(form, basis.shape[1])
        parameter_count = int((lower < upper).sum()) + 1
        self._validate_form(form, parameter_count)
        states = np.empty((len(self.values), 4))

        def linearize(point: Floats) -> Floats:
            return run_recursion(self.values, point, basis, form[0] == "M", form[-1] == "M", states)

        level, seasonals = self._estimate_initial_state(form[-1], basis)
        starts = [[*start, 0.95, level, 0, *seasonals] for start in smoothing_starts]
        # The fallback start has alpha = 1, which tracks the series closely enough to keep predictions positive.
        for candidates in (starts, [[1, 0, 0, 0.95, level, 0, *0 * seasonals]]):
            points = (np.clip(start, lower, upper) for start in candidates)
            point, rss = select_best_optimum(minimize_rss(linearize, x, lower, upper, _TOLERANCE) for x in points)
            if rss < np.inf:
                linearize(point)
                likelihood = Likelihood.from_rss(rss, self.scale, len(self.observed), parameter_count)
                return self._build_fit(form, likelihood, point, basis, states)
        raise FitError(f"the form {form} predicts values below zero for this series: choose an additive form")

    def _validate_form(self, form: str, parameter_count: int) -> None:
        if "M" in form and self.values[self.observed].min() <= 0:
            raise FitError(f"the form {form} is multiplicative, and demand has zeros: choose an additive form")
        if form[-1] != "N" and self.season == 1:
            raise FitError(f"the form {form} is seasonal, but the series has a seasonal period of 1")
        required = max(parameter_count + 2, self.season + self.season // 2 if form[-1] != "N" else 0)
        if form != "ANN" and len(self.observed) < required:
            raise FitError(f"the form {form} requires {required} observations; got {len(self.observed)}")

    def _select_basis(self, form: str) -> Floats:
        if form[-1] == "N":
            return _build_fourier_basis(1, 0)
        # A few years of weekly data cannot support 51 free seasonal states: AICc would select no seasonality.
        harmonic_count = len(self.observed) // _PERIODS_PER_HARMONIC if self.season > _LONG_SEASON else self.season
        return _build_fourier_basis(self.season, min(2 * harmonic_count, self.season - 1))

    def _estimate_initial_state(self, season_type: str, basis: Floats) -> tuple[float, Floats]:
        """Estimate the initial level and the seasonal basis coefficients from the first cycles."""
        if season_type not in self.initial_states:
            first, season = self.observed[: max(len(basis), 4)], len(basis)
            early = self.values[: self.observed[: 4 * season][-1] + 1]
            weights = (estimate_seasonal_indices(early, season, season_type == "M") - (season_type == "M")) @ basis
            self.initial_states[season_type] = float(self.values[first].mean()), weights
        return self.initial_states[season_type]

    def _build_fit(self, form: str, likelihood: Likelihood, point: Floats, basis: Floats, states: Floats) -> EtsFit:
        is_multiplicative = form[-1] == "M"
        seasonals = np.concatenate([basis @ point[SEASON:] + is_multiplicative, states[:, 3]])
        return EtsFit(
            form,
            likelihood,
            alpha=float(point[ALPHA]),
            beta=float(point[ALPHA] * point[BETA_SHARE]),
            gamma=float((1 - point[ALPHA]) * point[GAMMA_SHARE]),
            phi=float(point[PHI]),
            fitted=states[:, 0] * self.scale,
            levels=np.concatenate([point[LEVEL : LEVEL + 1], states[:, 1]]) * self.scale,
            slopes=np.concatenate([point[SLOPE : SLOPE + 1], states[:, 2]]) * self.scale,
            seasonals=seasonals if is_multiplicative else seasonals * self.scale,
        )


@cache
def _build_fourier_basis(season: int, count: int) -> Floats:
    """Return, as columns, the first `count` orthonormal Fourier terms that sum to zero over `season` periods."""
    column = np.arange(count)
    harmonics = np.cos(2 * np.pi * np.outer(np.arange(season), column // 2 + 1) / season - column % 2 * np.pi / 2)
    return harmonics / np.linalg.norm(harmonics, axis=0)


@cache
def _build_bounds(form: str, basis_size: int) -> tuple[Floats, Floats]:
    """Return the bounds of the usual parameter region. Equal bounds fix a parameter that `form` does not have."""
    trend, unit_interval, free = form[1:-1], (_BOUND_MARGIN, 1 - _BOUND_MARGIN), (-np.inf, np.inf)
    bounds = [
        unit_interval,
        (0, 0) if trend == "N" else unit_interval,
        (0, 0) if form[-1] == "N" else unit_interval,
        (0.8, 0.98) if trend == "Ad" else (1, 1),
        free,
        (0, 0) if trend == "N" else free,
        *[free] * basis_size,
    ]
    lower, upper = np.array(bounds).T.copy()
    return lower, upper


class EtsOptions(ModelOptions):
    form: str | None = Field(
        None,
        pattern=r"^[AM](N|A|Ad)[NAM]$",
        description="Error (A, M), trend (N, A, Ad) and season (N, A, M), as in `MAdM`. Without it, the best by AICc.",
    )
    log: bool = Field(False, description="Fit the logarithm of demand, with additive forms only.")

    @model_validator(mode="after")
    def _require_additive_in_logs(self) -> Self:
        # A ratio of logarithms would make the forecast depend on the unit of demand.
        if self.log and "M" in (self.form or ""):
            raise ValueError("in logs an additive form already multiplies: write A for M in 'form', or unset 'log'")
        return self


def _fit_market(market: Market, options: EtsOptions) -> Fitted:
    forms = [options.form] if options.form else [form for form in FORMS if not (options.log and "M" in form)]
    scale = Scale.from_values(market.demand.values, options.log)
    fit = search_ets(scale.transform(market.demand.values), market.demand.frequency.season, forms)
    forecast = scale.invert(fit.forecast(market.horizon))
    used = {"alpha": True, "beta": fit.form[1] != "N", "gamma": fit.form[-1] != "N", "phi": "d" in fit.form}
    diagnostics = {name: getattr(fit, name) for name in used if used[name]}
    specification = fit.name + (", in logs" if scale.log else "")
    return Fitted(lambda _: forecast, Summary(specification, fit.likelihood.aic, fit.likelihood.bic, diagnostics))


ETS = Model(each_market(_fit_market), EtsOptions)
