"""Residual diagnostics, and unit-root and cointegration tests.

They run at every fit, so the statistics are computed here, about 100 times faster than in statsmodels, whose tables
supply the p-values and bounds. A test that cannot be computed is omitted. NaN marks a period to skip.
"""

import numpy as np

from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.regression.design import build_lags
from tourcast_dagster.models.regression.estimation import Equation, Regression
from tourcast_dagster.models.regression.least_squares import compute_nested_rss

_MIN_ROWS = 12
_OCSB_LAGS = 3
# The 5% I(1) bounds of t for 0 to 10 drivers, which statsmodels lacks: Pesaran, Shin and Smith (2001), table CII(iii).
# The I(0) bound is the first value, for any number of drivers.
_T_BOUNDS = (-2.86, -3.22, -3.53, -3.78, -3.99, -4.19, -4.38, -4.57, -4.72, -4.88, -5.03)


def run_residual_tests(regression: Regression) -> dict[str, float]:
    """Return p-values of the Ljung-Box (up to one season), Jarque-Bera and ARCH(1) tests."""
    from scipy.special import chdtrc

    demand = regression.layout.market.demand
    by_period = np.full(len(demand), np.nan)
    for equation in regression.equations:
        by_period[equation.rows] = equation.residuals
    residuals = by_period[~np.isnan(by_period)]
    count, sd = len(residuals), float(residuals.std())
    if count < _MIN_ROWS or sd <= 1e-9 * max(np.abs(equation.sample.y).max() for equation in regression.equations):
        return {}
    standardized = (by_period - residuals.mean()) / sd
    lags = np.arange(1, min(demand.frequency.season, count // 4) + 1)
    correlations = np.nan_to_num(standardized) @ np.nan_to_num(build_lags(standardized, lags.tolist())) / count
    ljung_box = count * (count + 2) * (correlations**2 / (count - lags)).sum()
    jarque_bera = count * (np.nanmean(standardized**3) ** 2 + (np.nanmean(standardized**4) - 3) ** 2 / 4) / 6
    tests = {"residual_sd": sd, "ljung_box_p": chdtrc(len(lags), ljung_box), "jarque_bera_p": chdtrc(2, jarque_bera)}
    squares = _drop_incomplete_rows(build_lags(by_period**2, (0, 1)))
    if len(squares) >= _MIN_ROWS and squares.std(axis=0).all():
        tests["arch_p"] = chdtrc(1, len(squares) * np.corrcoef(squares.T).flat[1] ** 2)
    return {name: float(value) for name, value in tests.items()}


def run_adf_test(values: Floats) -> dict[str, float]:
    """Run the augmented Dickey-Fuller test with a constant and lags by AIC. A small p-value rejects a unit root."""
    from statsmodels.tsa.adfvalues import mackinnonp

    count = int((~np.isnan(values)).sum())
    max_lag = min(int(np.ceil(12 * (count / 100) ** 0.25)), count // 2 - 2)
    change = np.diff(values, prepend=np.nan)
    regressors = [np.ones(len(values)), build_lags(values, (1,)), build_lags(change, range(1, max_lag + 1))]
    table = np.column_stack([*regressors, change])
    if len(rows := _drop_incomplete_rows(table)) < max(_MIN_ROWS, max_lag + 4):
        return {}
    if not (centered := rows[:, 1:] - rows[:, 1:].mean(axis=0)).any(axis=0).all():
        return {}
    residuals = np.maximum(compute_nested_rss(centered.T @ centered, np.arange(max_lag + 1)), np.finfo(float).tiny)
    lags = (len(rows) * np.log(residuals) + 2 * np.arange(max_lag + 1)).argmin()
    statistic = _compute_t_statistic(table[:, [0, *range(2, lags + 2), 1, -1]])
    return {} if statistic is None else {"adf_statistic": statistic, "adf_p": float(mackinnonp(statistic))}


def run_ocsb_test(values: Floats, season: int) -> dict[str, float]:
    """Run the Osborn-Chui-Smith-Birchenhall test. A statistic below the 5% value rejects a seasonal unit root."""
    first, seasonal = values - build_lags(values, (1,))[:, 0], values - build_lags(values, (season,))[:, 0]
    double_difference = np.diff(seasonal, prepend=np.nan)
    lags = range(1, _OCSB_LAGS + 1)
    if len(rows := _drop_incomplete_rows(build_lags(double_difference, (0, *lags)))) < _MIN_ROWS:
        return {}
    ar_coefficients = np.linalg.lstsq(rows[:, 1:], rows[:, 0])[0]
    seasonal, first = (series - build_lags(series, lags) @ ar_coefficients for series in (seasonal, first))
    regressors = [build_lags(double_difference, lags), build_lags(seasonal, (1,)), build_lags(first, (season,))]
    statistic = _compute_t_statistic(np.column_stack([*regressors, double_difference]))
    # The curve that R's forecast package fitted to simulated critical values.
    distance = np.log(season) - 0.7656451
    critical = -0.2937411 * np.exp(-0.2850853 * distance - 0.05983644 * distance**2) - 1.652202
    return {} if statistic is None else {"ocsb_statistic": statistic, "ocsb_critical_5": float(critical)}


def run_bounds_test(equation: Equation) -> dict[str, float | str]:
    """Run the bounds test of Pesaran, Shin and Smith (case III) on a least-squares fit in levels.

    Under the null of no long-run relation, the coefficients of demand's lags sum to 1 and each driver's to 0. F also
    rejects if only the drivers' levels matter, so cointegration requires t, which tests demand's own level, as well.
    """
    from statsmodels.tsa.ardl.pss_critical_values import crit_percentiles, crit_vals

    sample, estimate = equation.sample, equation.estimate
    assert estimate.coefficients is not None and estimate.covariance is not None
    variables = [column.driver for column in sample.columns[: sample.free_count]]
    restrictions = np.array([[other == key for other in variables] for key in dict.fromkeys(variables)], dtype=float)
    drivers = len(restrictions) - 1
    if not sample.own_count or (drivers, 3, True) not in crit_vals or drivers >= len(_T_BOUNDS):
        return {}
    deviations = restrictions @ estimate.coefficients[: sample.free_count] - np.eye(len(restrictions))[0]
    covariance = restrictions @ estimate.covariance @ restrictions.T
    if np.linalg.matrix_rank(covariance) < len(restrictions):
        return {}
    statistic = float(deviations @ np.linalg.solve(covariance, deviations) / len(restrictions))
    lower, upper = (crit_vals[drivers, 3, integrated][crit_percentiles.index(95)] for integrated in (False, True))
    t_statistic = float(deviations[0] / np.sqrt(covariance[0, 0]))
    is_rejected = statistic > upper and t_statistic < _T_BOUNDS[drivers]
    is_retained = statistic < lower or t_statistic > _T_BOUNDS[0]
    return {
        "bounds_f": statistic,
        "bounds_t": t_statistic,
        "bounds_lower_5": lower,
        "bounds_upper_5": upper,
        "bounds_t_lower_5": _T_BOUNDS[0],
        "bounds_t_upper_5": _T_BOUNDS[drivers],
        "cointegration": "yes" if is_rejected else "no" if is_retained else "inconclusive",
    }


def _drop_incomplete_rows(table: Floats) -> Floats:
    return table[~np.isnan(table).any(axis=1)]


def _compute_t_statistic(table: Floats) -> float | None:
    """Return the t statistic of the last regressor. The last column of `table` is the target."""
    rows = _drop_incomplete_rows(table)
    if (dof := len(rows) - table.shape[1] + 1) < 3:
        return None
    r_factor = np.asarray(np.linalg.qr(rows, mode="r"))
    if (np.abs(r_factor.diagonal()) <= 1e-9 * np.abs(rows).max()).any():
        return None
    return float(np.sign(r_factor[-2, -2]) * r_factor[-2, -1] / abs(r_factor[-1, -1]) * np.sqrt(dof))
