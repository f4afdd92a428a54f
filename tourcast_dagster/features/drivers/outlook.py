"""Benchmarking of an extrapolated GDP or price index to published forecasts of its yearly growth."""

import numpy as np

from tourcast_dagster.domain.series import Floats, Series
from tourcast_dagster.features.drivers.extrapolation import extrapolate_growth

# The variable of the source `weo` that extends each input.
OUTLOOK_VARIABLES = {"gdp": "gdp_growth", "cpi": "inflation"}

# The prior of the correction to annualized growth: its standard deviation, and its autocorrelation over a year.
_CORRECTION_SD = 0.02
_CORRECTION_PERSISTENCE = 0.3
# The standard deviation of the difference between a year's growth in the series and in the outlook, if the whole year
# is observed. Revisions and fiscal years cause it, and the year's last periods must not absorb it.
_DISCREPANCY_SD = 0.004
_MIN_DISCREPANCY_SD = 1e-5


def extrapolate_with_outlook(history: Series, count: int, outlook: Series) -> Floats:
    """Return the next `count` values of the monthly or quarterly `history`, given `outlook`'s yearly percent changes.

    This is `extrapolate_growth` plus a smooth correction to each period's log growth: the conditional mean of an AR(1)
    process, given that each calendar year's mean grows as in `outlook`. Later years repeat the last percent.
    """
    frequency = history.frequency
    per_year, first = round(frequency.periods_per_year), frequency.shift_period(history.last, 1)
    if outlook.last < first:
        return extrapolate_growth(history, count)
    last_year = max(frequency.shift_period(history.last, count).year, outlook.last.year)
    known_count = frequency.count_steps(first.replace(year=first.year - 1, month=1), first)
    if len(history) < known_count:
        return extrapolate_growth(history, count)
    year_count = last_year - first.year + 1
    future_count = (year_count + 1) * per_year - known_count
    logs = np.log(np.concatenate((history.values[-known_count:], extrapolate_growth(history, future_count))))
    percents = outlook.interpolate_window(first.replace(month=1), 4 * year_count)[::4]
    residuals = np.log1p(np.maximum(percents, -99) / 100) - np.diff(logs.reshape(-1, per_year).mean(axis=1))
    # Row y, column t: the derivative of year y's growth by the annualized growth of the future period t.
    cumulative = np.tri(len(logs), future_count, -known_count) / per_year
    design = np.diff(cumulative.reshape(-1, per_year, future_count).mean(axis=1), axis=0)
    years = np.arange(future_count) / per_year
    covariance = _CORRECTION_SD**2 * _CORRECTION_PERSISTENCE ** np.abs(years[:, None] - years)
    noise_sds = np.full(year_count, _MIN_DISCREPANCY_SD)
    noise_sds[0] += _DISCREPANCY_SD * (known_count / per_year - 1) ** 2
    weights = np.linalg.solve(design @ covariance @ design.T + np.diag(noise_sds**2), residuals)
    values: Floats = np.exp(logs + cumulative @ (covariance @ (design.T @ weights)))
    return values[known_count : known_count + count]
