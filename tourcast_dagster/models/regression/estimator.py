"""The input (`Sample`) and output (`Estimate`) of a regression estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.regression.design import Column, ColumnKind


@dataclass(frozen=True, eq=False)
class Sample:
    """One equation's complete rows, oldest first.

    The columns are the lags of demand, the drivers, and then the fixed columns, which start with the constant and have
    full rank. The first two groups are free: an estimator may drop or shrink them, and they may be collinear.
    """

    x: Floats
    y: Floats
    columns: tuple[Column, ...]
    # For bagging: bag x row x (own lags, then y).
    bootstraps: Floats | None = None

    @cached_property
    def own_count(self) -> int:
        return sum(column.kind is ColumnKind.OWN for column in self.columns)

    @cached_property
    def free_count(self) -> int:
        return sum(column.kind is not ColumnKind.FIXED for column in self.columns)

    @property
    def fixed_count(self) -> int:
        return len(self.columns) - self.free_count

    @cached_property
    def partialled(self) -> tuple[Floats, Floats]:
        """The free columns and y, with the fixed columns partialled out."""
        augmented = np.column_stack([self.x[:, : self.free_count], self.y])
        augmented -= self.x[:, self.free_count :] @ (self._fixed_inverse @ augmented)
        return augmented[:, :-1], augmented[:, -1]

    @cached_property
    def moments(self) -> Floats:
        """Cross products of the partialled free columns and y (last), for the original series and then each bag."""
        augmented = np.column_stack(self.partialled)
        original = (augmented.T @ augmented)[None]
        if self.bootstraps is None:
            return original
        bags = np.ascontiguousarray(self.bootstraps.transpose(0, 2, 1))
        flat = bags.reshape(-1, len(self.y))
        flat = flat - (flat @ self._fixed_inverse.T) @ self.x[:, self.free_count :].T
        bags = flat.reshape(bags.shape)
        resampled = np.append(np.arange(self.own_count), self.free_count)
        result = np.repeat(original, len(bags) + 1, axis=0)
        rows = (flat @ augmented).reshape(len(bags), len(resampled), -1)
        rows[:, :, resampled] = bags @ bags.transpose(0, 2, 1)
        result[1:, resampled, :] = rows
        result[1:, :, resampled] = rows.transpose(0, 2, 1)
        return result

    def expand_coefficients(self, free: Floats) -> Floats:
        """Append the fixed columns' least-squares coefficients, given the `free` coefficients."""
        return np.append(free, self._fixed_inverse @ (self.y - self.x[:, : self.free_count] @ free))

    def expand_bag_coefficients(self, free: Floats) -> Floats | None:
        """Apply `expand_coefficients` to each bag. `free` is stacked in the order of `moments`."""
        if self.bootstraps is None:
            return None
        free = free[1:]
        residuals = self.bootstraps[:, :, -1] - (self.bootstraps[:, :, :-1] @ free[:, : self.own_count, None])[:, :, 0]
        residuals -= free[:, self.own_count :] @ self.x[:, self.own_count : self.free_count].T
        return np.hstack([free, residuals @ self._fixed_inverse.T])

    def compute_standard_errors(self, covariance: Floats, variance: float) -> Floats:
        """Return every column's standard error, given the free coefficients' `covariance` and the error `variance`."""
        projection = self._fixed_inverse @ self.x[:, : self.free_count]
        fixed = variance * (self._fixed_inverse**2).sum(axis=1) + (projection @ covariance * projection).sum(axis=1)
        return np.sqrt(np.maximum(np.append(covariance.diagonal(), fixed), 0))

    @cached_property
    def _fixed_inverse(self) -> Floats:
        fixed = self.x[:, self.free_count :]
        return np.asarray(np.linalg.solve(fixed.T @ fixed, fixed.T), dtype=float)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`coefficients` has an entry per column, 0 if dropped. A nonlinear model sets `predict` (x to y) instead."""

    coefficients: Floats | None = None
    predict: Callable[[Floats], Floats] | None = None
    # The covariance of the free coefficients, for the elasticities' intervals.
    covariance: Floats | None = None
    # Each free column's inclusion probability.
    inclusion: Floats | None = None
    # Bag x column. The forecast is then the mean over the bags.
    bags: Floats | None = None
    aic: float | None = None
    bic: float | None = None
    diagnostics: Mapping[str, float | str] = field(default_factory=dict)
    # The error variance that `covariance` assumes.
    variance: float | None = None
    # The indices of the columns with Almon weights, newest week first.
    week_columns: np.ndarray | None = None
    # Returns posterior draws as bag x draw x (free columns, then sigma). Without bagging there is one bag.
    draw_posterior: Callable[[], Floats] | None = None

    @property
    def mean_coefficients(self) -> Floats:
        """The coefficients of a linear model, averaged over the bags if it has any."""
        return np.asarray(self.coefficients if self.bags is None else self.bags.mean(axis=0))


Estimator = Callable[[Sample], Estimate]
