"""A shift that has not ended at the origin is temporary or lasting, so the forecast is a mixture of both outcomes."""

from dataclasses import dataclass

import numpy as np

from tourcast_dagster.default_model.parameters import ShiftParameters
from tourcast_dagster.domain.series import Floats

# The tail probability and the standard score of the 80% interval's bounds.
_TAIL_PROBABILITY, _TAIL_SCORE = 0.1, 1.2816


@dataclass(frozen=True, eq=False)
class ShiftMixture:
    """Over the horizon: the factor on demand without the shift, and log standard deviations below and above it."""

    factor: Floats
    sd_lower: Floats
    sd_upper: Floats


def forecast_open_shift(size: float, age_months: float, months: Floats, params: ShiftParameters) -> ShiftMixture:
    """`size` is in logs, and `months` counts from the origin. A size of 0 gives a factor of 1 and no variance.

    Large shifts are less often lasting, and a temporary one has a Pareto duration. Bayes' rule gives the probability
    that the shift is still present. The standard deviations make the 80% interval hold each outcome above 10%.
    """
    lasting_odds = params.lasting_odds / (1 + (min(abs(size), 1) / params.lasting_size) ** 2)
    survival = np.append(age_months, age_months + months) ** -params.duration_exponent
    present = (lasting_odds + survival[1:]) / (lasting_odds + survival[0])
    # Squared odds put the forecast between the mixture's mean and its median.
    factor = 1 + np.expm1(size) * present**2 / (present**2 + (1 - present) ** 2)
    distances = np.array([size - np.log(factor), -np.log(factor)])
    sds = distances * np.minimum(np.array([present, 1 - present]) / _TAIL_PROBABILITY, 1) ** 2 / _TAIL_SCORE
    # Errors above the forecast are quadratic, not logarithmic.
    upper = 2 * np.expm1(np.maximum(sds.max(axis=0), 0) * _TAIL_SCORE / 2) / _TAIL_SCORE
    return ShiftMixture(factor, np.maximum(-sds.min(axis=0), 0), upper)
