"""Lasso and Ridge, with the penalty chosen by cross-validation over blocks of consecutive rows."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from tourcast_dagster.config.section import Section
from tourcast_dagster.domain.series import Floats

Penalty = Literal["lasso", "ridge"]
_PATH_LENGTH = 100


class CrossValidationOptions(Section):
    folds: int = Field(10, ge=2, le=100, description="Blocks of consecutive periods in the cross-validation.")
    criterion: Literal["mse", "mae", "deviance"] = Field(
        "mse", description="The held-out error to minimise. With normal errors, deviance is the squared error."
    )
    margin: float = Field(
        1,
        ge=0,
        description="Take the strongest penalty within this many standard errors of the best. The paper's is 0.",
    )


@dataclass(frozen=True, eq=False)
class PenalizedFit:
    coefficients: Floats
    strength: float
    held_out_error: float


def fit_penalized(
    penalty: Penalty, target: Floats, columns: Floats, controls: Floats, options: CrossValidationOptions
) -> PenalizedFit:
    """Cross-validate and fit `target` on `columns`, from which the unpenalized `controls` are partialled out."""
    row_count, count = columns.shape
    scales, target_scale = columns.std(axis=0), target.std()
    augmented = np.column_stack([columns / scales, target / target_scale])
    max_strength = max(np.abs(augmented[:, -1] @ augmented[:, :-1]).max() / row_count, 1e-9)
    first, last = (1, 1e-2 if count >= row_count / 2 else 1e-3) if penalty == "lasso" else (1e3 * count, 1e-3)
    strengths = max_strength * np.geomspace(first, last, _PATH_LENGTH)
    losses = []
    for block in np.array_split(np.arange(row_count), min(options.folds, row_count)):
        training = np.delete(np.arange(row_count), block)
        # Refit the controls without `block`, which would otherwise leak into its own prediction.
        partialled = augmented - controls @ np.linalg.lstsq(controls[training], augmented[training], rcond=1e-8)[0]
        path = _compute_path(penalty, partialled[training], strengths)
        errors = partialled[block, -1:] - partialled[block, :-1] @ path
        losses.append((np.abs(errors * target_scale) ** (1 if options.criterion == "mae" else 2)).sum(axis=0))
    total = np.sum(losses, axis=0)
    standard_error = np.array(losses)[:, total.argmin()].std(ddof=1) * np.sqrt(len(losses))
    best = int((total <= total.min() + options.margin * standard_error).argmax())
    coefficients = _compute_path(penalty, augmented, strengths[: best + 1])[:, -1]
    return PenalizedFit(coefficients * target_scale / scales, float(strengths[best]), float(total[best] / row_count))


def _compute_path(penalty: Penalty, augmented: Floats, strengths: Floats) -> Floats:
    """Return a column of coefficients per strength. The target is the last column of `augmented`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lasso_path, ridge_regression

    columns, target = np.asfortranarray(augmented[:, :-1]), augmented[:, -1].copy()
    if penalty == "ridge":
        targets = np.tile(target[:, None], len(strengths))
        path = ridge_regression(columns, targets, strengths * len(target), solver="svd")
        return np.reshape(path, (len(strengths), -1)).T
    with warnings.catch_warnings():
        # Under the weakest penalties, nearly collinear columns converge slowly although the fit no longer changes.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return lasso_path(columns, target, alphas=strengths, max_iter=300, check_input=False)[1]
