"""A maximized Gaussian likelihood and its information criteria."""

import math
from dataclasses import dataclass

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.interface import FitError
from tourcast_dagster.models.numerics.levenberg_marquardt import MIN_MSE

_MIN_OBSERVATIONS = 3


@dataclass(frozen=True)
class Likelihood:
    log: float
    count: int
    # Includes the error variance.
    parameter_count: int

    @classmethod
    def from_rss(cls, rss: float, scale: float, count: int, parameter_count: int) -> "Likelihood":
        """Build it from the sum of `count` squared residuals of a series that was divided by `scale`."""
        log_variance = math.log(max(rss / count, MIN_MSE)) + 2 * math.log(scale)
        return cls(-count / 2 * (math.log(2 * math.pi) + log_variance + 1), count, parameter_count)

    @property
    def aic(self) -> float:
        return 2 * self.parameter_count - 2 * self.log

    @property
    def aicc(self) -> float:
        dof = self.count - self.parameter_count - 1
        return self.aic + 2 * self.parameter_count * (self.parameter_count + 1) / dof if dof > 0 else math.inf

    @property
    def bic(self) -> float:
        return math.log(self.count) * self.parameter_count - 2 * self.log


def compute_scale(values: Floats) -> float:
    """Return the divisor that makes a fit independent of the unit. Raise FitError if `values` cannot be fitted."""
    observed = values[~np.isnan(values)]
    if len(observed) < _MIN_OBSERVATIONS:
        raise FitError(f"the model requires {_MIN_OBSERVATIONS} observations; got {len(observed)}")
    scale = float(np.abs(observed).mean())
    if not math.isfinite(scale):
        raise FitError("the series contains an infinite value")
    return scale or 1.0
