"""Fit a design with an estimator, optionally on bootstrapped series, and forecast it recursively."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import Any

import numpy as np

from tourcast_dagster.domain.series import Bools, Floats
from tourcast_dagster.models.interface import Details, FitError, Fitted, Future, Market, Summary
from tourcast_dagster.models.regression.design import Column, ColumnKind, Design, DesignMatrix
from tourcast_dagster.models.regression.details import build_equation_details
from tourcast_dagster.models.regression.elasticities import compute_effects
from tourcast_dagster.models.regression.estimator import Estimate, Estimator, Sample
from tourcast_dagster.models.regression.least_squares import sweep_columns

_MIN_ROWS = 6
# A forecast this factor above the historical maximum, or below the minimum, has diverged.
_DIVERGENCE_FACTOR = 4.0


@dataclass(frozen=True, eq=False)
class Equation:
    # A mask of the design matrix's columns that are in `sample`.
    columns: Bools
    rows: np.ndarray
    sample: Sample
    estimate: Estimate

    @property
    def residuals(self) -> Floats:
        return self.sample.y - self.predict_rows(self.sample.x)

    @property
    def weights(self) -> Floats:
        """The coefficients as bag x design matrix column."""
        estimate = self.estimate
        weights = np.zeros((1 if estimate.bags is None else len(estimate.bags), len(self.columns)))
        if estimate.coefficients is not None:
            weights[:, self.columns] = estimate.coefficients if estimate.bags is None else estimate.bags
        return weights

    @property
    def used(self) -> Bools:
        return self.columns if self.estimate.predict else np.asarray(self.weights.any(axis=0))

    def predict_rows(self, x: Floats) -> Floats:
        if self.estimate.predict:
            return self.estimate.predict(x)
        return x @ np.asarray(self.estimate.coefficients)


@dataclass(frozen=True, eq=False)
class Regression:
    layout: DesignMatrix
    equations: tuple[Equation, ...]

    def predict(self, future: Future) -> Floats:
        """Forecast recursively: each forecast is the next period's lag. Missing lags are imputed the same way."""
        layout, design = self.layout, self.layout.design
        demand = layout.market.demand.values
        exogenous = layout.build_exogenous(future.drivers)
        if np.isnan(exogenous[len(demand) :]).any():
            raise FitError("a driver ends before the end of the horizon")
        with np.errstate(over="ignore", invalid="ignore"):
            paths = self._run_recursion(exogenous)[:, len(demand) :]
            forecasts = layout.scale.invert(paths)
        low = np.nanmin(demand) / _DIVERGENCE_FACTOR if design.log else 0
        is_bounded = ((forecasts >= low) & (forecasts <= _DIVERGENCE_FACTOR * np.nanmax(demand))).all(axis=1)
        if is_bounded.mean() < 0.5:
            raise FitError("the recursion is explosive: the forecast is far outside the historical range of demand")
        return layout.scale.invert(paths[is_bounded].mean(axis=0))

    def _run_recursion(self, exogenous: Floats) -> Floats:
        """Return bag x period paths, transformed but not differenced."""
        layout, difference_lag = self.layout, self.layout.design.difference
        lags = np.array(layout.design.own_lags, dtype=int)
        history = layout.scale.transform(layout.market.demand.values)
        max_lag = lags.max(initial=0) + difference_lag
        if len(history) < max_lag:
            raise FitError(f"too little history for a lag of {max_lag} periods")
        observed_rows = np.flatnonzero(~np.isnan(history))
        filled = np.interp(np.arange(len(exogenous)), observed_rows, history[observed_rows])
        weights = [equation.weights for equation in self.equations]
        paths = np.tile(filled, (len(weights[0]), 1))
        missing_rows = np.flatnonzero(np.isnan(history) & ~np.isnan(exogenous[: len(history)]).any(axis=1))
        imputed_rows = missing_rows[missing_rows >= max(max_lag, len(history) - max_lag)]
        for row in (*imputed_rows, *range(len(history), len(exogenous))):
            equation, weight = self.equations[layout.equation[row]], weights[layout.equation[row]]
            own = paths[:, row - lags]
            own = own - paths[:, row - lags - difference_lag] if difference_lag else own
            if equation.estimate.predict:
                step = equation.predict_rows(np.append(own, exogenous[row])[None, equation.columns])
            else:
                step = (own * weight[:, : len(lags)]).sum(axis=1) + weight[:, len(lags) :] @ exogenous[row]
            paths[:, row] = step + paths[:, row - difference_lag] if difference_lag else step
        return paths

    def build_fitted(self, method: str, diagnostics: Mapping[str, float | str] | None = None) -> Fitted:
        """Return the `Fitted` model, whose summary has the selected columns and each driver's effect."""
        estimates = [equation.estimate for equation in self.equations]
        estimator_diagnostics = {
            key if len(estimates) == 1 else f"{key}_equation_{number}": value
            for number, estimate in enumerate(estimates, 1)
            for key, value in estimate.diagnostics.items()
        }
        used = np.any([equation.used for equation in self.equations], axis=0)
        row_count = sum(len(equation.rows) for equation in self.equations)
        summary = Summary(
            f"{method}: {_format_formula(self.layout, list(compress(self.layout.columns, used)))}",
            _sum_optional([estimate.aic for estimate in estimates]),
            _sum_optional([estimate.bic for estimate in estimates]),
            {"rows": row_count, **estimator_diagnostics, **(diagnostics or {})},
            compute_effects(self.layout, [equation.sample for equation in self.equations], estimates),
        )
        return Fitted(self.predict, summary, self.build_details)

    def build_details(self) -> Details:
        blocks: defaultdict[str, list[Mapping[str, Any]]] = defaultdict(list)
        for number, equation in enumerate(self.equations, 1):
            periods = self.layout.periods[equation.rows]
            for name, block in build_equation_details(equation.sample, equation.estimate, periods, equation.residuals):
                blocks[name].append({"equation": number, **block})
        return blocks


def fit_regression(
    market: Market, design: Design, estimator: Estimator, bootstraps: Floats | None = None
) -> Regression:
    """Fit on the rows where demand, its lags and every driver are observed. `bootstraps` is bag x period."""
    layout = DesignMatrix(market, design)
    x, target, usable = layout.training
    equations = []
    for number in range(design.equations):
        rows = np.flatnonzero(usable & (layout.equation[: len(target)] == number))
        columns = _select_identified_columns(layout, x[rows])
        sample = Sample(x[np.ix_(rows, columns)], target[rows], tuple(compress(layout.columns, columns)))
        if bootstraps is not None:
            lags = np.append(np.array(design.own_lags, dtype=int)[columns[: len(design.own_lags)]], 0)
            sample = replace(sample, bootstraps=layout.build_target(bootstraps)[:, rows[:, None] - lags])
        equations.append(Equation(columns, rows, sample, estimator(sample)))
    return Regression(layout, tuple(equations))


def _select_identified_columns(layout: DesignMatrix, x: Floats) -> Bools:
    """Return a mask without the collinear dummies and the free columns that the dummies span."""
    fixed = np.array([column.kind is ColumnKind.FIXED for column in layout.columns])
    if len(x) < _MIN_ROWS:
        raise FitError(f"too little history: {len(x)} rows have demand, its lags and every driver")
    centered = x - x.mean(axis=0)
    centered[:, np.abs(centered).max(axis=0) <= 1e-12 * np.abs(x).max(axis=0)] = 0
    dummies = centered[:, fixed]
    entered = sweep_columns((dummies.T @ dummies)[None], np.ones(fixed.sum(), dtype=bool))[1][0]
    if len(x) < entered.sum() + _MIN_ROWS:
        raise FitError(f"too little history: {len(x)} complete rows for {entered.sum()} dummies")
    dummies, free = dummies[:, entered], centered[:, ~fixed]
    residuals = free - dummies @ np.linalg.solve(dummies.T @ dummies, dummies.T @ free)
    return np.concatenate([(residuals**2).sum(axis=0) > 1e-12 * (free**2).sum(axis=0), [True], entered[1:]])


def _sum_optional(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(value or 0 for value in values)


def _format_formula(layout: DesignMatrix, columns: Sequence[Column]) -> str:
    design = layout.design
    free = groupby((column for column in columns if column.kind is not ColumnKind.FIXED), lambda column: column.name)
    parts = [f"{name}[{_format_lag_ranges([column.lag for column in group])}]" for name, group in free]
    if len(parts) > 12:
        parts[10:] = [f"{len(parts) - 10} more drivers"]
    parts += dict.fromkeys(column.name.split()[0] for column in columns if column.kind is ColumnKind.FIXED)
    response = "log demand" if layout.scale.log else "demand"
    if design.difference:
        response = f"changes over {design.difference} periods of {response}"
    return f"{response} on {' + '.join(parts)}" + (f", in {design.equations} equations" if design.equations > 1 else "")


def _format_lag_ranges(lags: Sequence[int]) -> str:
    runs = [[lag for _, lag in run] for _, run in groupby(enumerate(lags), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
