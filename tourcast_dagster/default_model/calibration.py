"""Corrects the structural model's variances, and estimates the correlation between markets, from past errors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tourcast_dagster.default_model.parameters import CalibrationParameters, Parameters
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.preprocessing.series_statistics import NORMAL_MEAN_ABSOLUTE


@dataclass(frozen=True, eq=False)
class ErrorCalibration:
    """Each array has two values: for the horizon indices 0 and `long_index`."""

    long_index: int
    sd_factors: Floats
    correlation: Floats


def get_long_index(errors: Floats, params: CalibrationParameters) -> int:
    numerator, denominator = params.long_horizon_fraction
    return int(errors.shape[1] * numerator // denominator)


def calibrate_errors(panel: Panel, errors: Mapping[str, Floats], parameters: Parameters) -> ErrorCalibration:
    """`errors` holds each market's standardized past errors, as period x horizon."""
    params, frequency, latest = parameters.calibration, panel.frequency, panel.latest
    length = int(parameters.structural.error_history_years * frequency.periods_per_year)
    long_index = get_long_index(next(iter(errors.values())), params)
    sums, absolute_sums, squares, counts = np.zeros((4, length, 2))
    for name, series in panel.demand.items():
        end = length - frequency.count_steps(series.last, latest)
        if end > 0:
            recent = np.clip(errors[name][-end:, [0, long_index]], -params.max_error, params.max_error)
            span, filled = slice(end - len(recent), end), np.nan_to_num(recent)
            sums[span] += filled
            absolute_sums[span] += np.abs(filled)
            squares[span] += filled**2
            counts[span] += ~np.isnan(recent)
    weights = 0.5 ** (np.arange(length)[::-1] / frequency.periods_per_year / params.half_life_years)
    # Errors are correlated between markets, so the prior's weight grows with the square root of their count.
    prior_weight = params.prior_periods * len(errors) ** 0.5
    sd_factors = (weights @ absolute_sums / NORMAL_MEAN_ABSOLUTE + prior_weight) / (weights @ counts + prior_weight)
    covariance = ((sums**2 - squares) / np.maximum(counts - 1, 1)).sum(axis=0)
    variance = (squares * (counts > 1)).sum(axis=0)
    prior = np.array(params.correlation_prior_factors) * params.prior_periods * len(errors)
    correlation = (covariance + params.prior_correlation * prior) / (variance + prior)
    return ErrorCalibration(long_index, sd_factors, np.clip(correlation, 0, params.max_correlation))
