"""One equation's rows of the `FittedModel` frames."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tourcast_dagster.domain.series import Dates, Floats
from tourcast_dagster.models.interface import Role
from tourcast_dagster.models.regression.design import ColumnKind
from tourcast_dagster.models.regression.estimator import Estimate, Sample


def build_equation_details(
    sample: Sample, estimate: Estimate, periods: Dates, residuals: Floats
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a frame's name and a block of its rows. Columns that the estimator dropped have no coefficient."""
    yield "fitted_values", {"period": periods, "observed": sample.y, "fitted": sample.y - residuals}
    yield "residuals", {"period": periods, "residual": residuals}
    if estimate.coefficients is None:
        return
    coefficients, errors = estimate.mean_coefficients, np.full(len(sample.columns), np.nan)
    if estimate.covariance is not None and estimate.variance is not None:
        errors = sample.compute_standard_errors(estimate.covariance, estimate.variance)
    kept = np.flatnonzero(coefficients)
    labels = _label_columns(sample, kept)
    yield "coefficients", labels | {"estimate": coefficients[kept], "std_error": np.where(errors, errors, np.nan)[kept]}
    for number, bag in enumerate(() if estimate.bags is None else estimate.bags, 1):
        yield "bag_estimates", labels | {"bag": number, "estimate": bag[kept]}
    if estimate.inclusion is not None:
        drivers = np.arange(sample.own_count, sample.free_count)
        yield "inclusion_probabilities", _label_columns(sample, drivers) | {"probability": estimate.inclusion[drivers]}
    if estimate.week_columns is not None and (weeks := coefficients[estimate.week_columns]).any():
        lags = np.arange(1, len(weeks) + 1)
        yield "lag_weights", {"term": Role.SEARCH_WEEK.value, "lag": lags, "weight": weeks / weeks.sum()}
    if estimate.draw_posterior is not None:
        yield "posterior_draws", _flatten_draws(sample, estimate.draw_posterior())


def _label_columns(sample: Sample, indices: np.ndarray) -> dict[str, Any]:
    columns = [sample.columns[index] for index in indices]
    lags = [None if column.kind is ColumnKind.FIXED else column.lag for column in columns]
    return {"term": [column.name for column in columns], "lag": lags}


def _flatten_draws(sample: Sample, draws: Floats) -> dict[str, Any]:
    labels, (bags, numbers, _) = _label_columns(sample, np.arange(sample.free_count)), np.indices(draws.shape)
    count = len(draws) * draws.shape[1]
    return {
        "bag": bags.ravel() + 1,
        "draw": numbers.ravel() + 1,
        "term": [*labels["term"], "sigma"] * count,
        "lag": [*labels["lag"], None] * count,
        "value": draws.ravel(),
    }
