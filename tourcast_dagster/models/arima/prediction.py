"""A fitted regression with seasonal ARIMA errors, and its forecasts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.arima.kernel import expand_polynomial, whiten_columns
from tourcast_dagster.models.arima.order import Order, fill_unobserved_seasons
from tourcast_dagster.models.numerics.likelihood import Likelihood


@dataclass(frozen=True, eq=False)
class ArimaFit:
    order: Order
    likelihood: Likelihood
    partials: Floats
    # One per regressor. A constant or collinear regressor has coefficient 0 and standard error NaN.
    coefficients: Floats
    standard_errors: Floats
    constant: float
    sigma: float
    values: Floats
    # The contribution of the constant and the regressors to each value.
    regression_mean: Floats

    @property
    def fitted(self) -> Floats:
        """One-step predictions; NaN during the diffuse phase."""
        return self._states[:-1, 0] + self.regression_mean

    @property
    def arma_coefficients(self) -> dict[str, float]:
        """The coefficients with R's names and signs: `ar1`, `ma1`, `sar1`, `sma1` and so on."""
        named: dict[str, float] = {}
        offset = 0
        for name, count in zip(("ar", "ma", "sar", "sma"), self.order.shape, strict=False):
            terms = expand_polynomial(self.partials, offset, count, 0, 0, 1) * (-1 if name.endswith("ar") else 1)
            named |= {f"{name}{lag}": float(terms[lag]) for lag in range(1, count + 1)}
            offset += count
        return named

    def replace_data(self, values: Floats, regressors: Floats) -> "ArimaFit":
        """Apply the same parameters to other data with the same first period, such as an extended driver."""
        mean = self.constant * self.order.build_trend(len(values)) + regressors @ self.coefficients
        return replace(self, values=values, regression_mean=mean)

    def forecast(self, horizon: int, regressors: Floats | None = None) -> Floats:
        """Return the point forecast. A fit with regressors requires a row of `regressors` per forecast period."""
        drift = self.constant * self.order.build_trend(len(self.values) + horizon)[len(self.values) :]
        exogenous = np.empty((horizon, 0)) if regressors is None else regressors[:horizon]
        return self._propagate_state(self._states[-1], horizon) + drift + exogenous @ self.coefficients

    def forecast_series(self, values: Floats, horizon: int) -> Floats:
        """Forecast another series, around its own mean, with this fit's ARIMA terms only."""
        mean = np.nanmean(values)
        other = replace(self, values=values, regression_mean=np.full(len(values), mean))
        return self._propagate_state(other._states[-1], horizon) + mean

    def compute_error_variances(self, horizon: int) -> Floats:
        """Return the forecast error variance at each horizon, treating parameters and regressors as known."""
        responses = self._propagate_state(self.order.expand_polynomials(self.partials)[1], horizon)
        return self.sigma**2 * np.cumsum(responses**2)

    def _propagate_state(self, state: Floats, horizon: int) -> Floats:
        """Return the regression errors that follow from `state` with zero innovations."""
        transition = -np.convolve(self.order.expand_polynomials(self.partials)[0], self.order.difference)[1:]
        path = np.concatenate([state, np.zeros(horizon + len(transition))])
        for step in range(horizon):
            path[step + 1 : step + 1 + len(transition)] += transition * path[step]
        return path[:horizon]

    @cached_property
    def _states(self) -> Floats:
        """Row t is the state of the regression errors after t periods."""
        (ar, ma), difference = self.order.expand_polynomials(self.partials), self.order.difference
        states = np.full((len(self.values) + 1, max(len(ar) + len(difference) - 2, len(ma))), np.nan)
        states[0] = np.nan if len(difference) > 1 else 0
        errors = fill_unobserved_seasons((self.values - self.regression_mean).reshape(-1, 1), self.order)
        whiten_columns(errors, ar, ma, difference, states)
        return states
