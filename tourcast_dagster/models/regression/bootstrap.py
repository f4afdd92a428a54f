"""Bootstrapped series as in Bergmeir, Hyndman and Benitez (2016): Box-Cox, STL, and moving blocks of the remainder."""

import numpy as np

from tourcast_dagster.domain.series import Bools, Floats
from tourcast_dagster.models.interface import FitError, Market
from tourcast_dagster.models.numerics.decomposition import interpolate_seasonally
from tourcast_dagster.models.regression.design import Design, DesignMatrix, Scale, Term, build_lags
from tourcast_dagster.models.regression.estimator import Sample
from tourcast_dagster.models.regression.least_squares import estimate_general_to_specific


def bootstrap_demand(market: Market, count: int, seed: int, terms: tuple[Term, ...] = ()) -> Floats:
    """Return bag x period. The first bag is the original series; missing and disrupted periods are not resampled.

    Neither is the part of the remainder that the drivers in `terms` explain, or their effect would be attenuated.
    """
    demand, season = market.demand.values, market.demand.frequency.season
    is_normal = ~np.isnan(demand) & ~market.disrupted
    if is_normal.sum() <= 2 * season or not (unit := demand[is_normal].mean()):
        raise FitError(f"bagging requires more than {2 * season} undisrupted periods, not all zero")
    offset = Scale.from_values(demand, log=True).offset
    values = (demand + offset) / unit
    power = select_box_cox_power(np.where(is_normal, values, np.nan), season)
    transformed = (values**power - 1) / power if power else np.log(values)
    remainder = compute_stl_remainder(np.where(is_normal, transformed, np.nan), season)[is_normal]
    if terms:
        remainder = _remove_driver_effects(market, terms, remainder, is_normal)
    bags = np.tile(transformed, (count, 1))
    resampled = sample_moving_blocks(remainder, 2 * season, count - 1, np.random.default_rng(seed))
    bags[1:, is_normal] += resampled - remainder
    # Below `floor`, the inverse Box-Cox transform or the regression's log is undefined.
    floor = max(values[is_normal].min() / 2, offset / unit)
    restored = np.maximum(power * bags + 1, 0) ** (1 / power) if power else np.exp(bags)
    return np.where(is_normal, np.maximum(restored, floor) * unit - offset, demand)


def _remove_driver_effects(market: Market, terms: tuple[Term, ...], remainder: Floats, is_normal: Bools) -> Floats:
    """Regress the drivers out of `remainder`. STL is linear, so each contributes a multiple of its own remainder."""
    layout = DesignMatrix(market, Design(terms=terms, seasonal=False, calendar=False))
    exogenous, blocks = layout.build_exogenous(market.drivers)[: len(is_normal)], []
    for term, offset in zip(terms, np.cumsum([0, *(len(term.lags) for term in terms)]), strict=False):
        driver = np.where(is_normal, exogenous[:, offset], np.nan)
        residual = driver if np.isnan(driver).all() else compute_stl_remainder(driver, market.demand.frequency.season)
        residual = np.where(np.isnan(driver) | (np.abs(residual) < 1e-9 * np.abs(driver)), 0, residual)
        blocks.append(np.nan_to_num(build_lags(residual, [lag - term.lags[0] for lag in term.lags])))
    x = np.column_stack([*blocks, np.ones(len(is_normal))])[is_normal]
    coefficients = estimate_general_to_specific(Sample(x, remainder, layout.columns), "bic").coefficients
    assert coefficients is not None
    return remainder - x[:, :-1] @ coefficients[:-1]


def select_box_cox_power(values: Floats, season: int) -> float:
    """Return the Box-Cox power in [0, 1] that best stabilizes the variance across cycles (Guerrero's method)."""
    groups = values[len(values) % season :].reshape(-1, season)
    groups = groups[~np.isnan(groups).any(axis=1)]
    if len(groups) < 2 or not (cycle_sd := groups.std(axis=1, ddof=1)).any():
        return 0.0
    powers = np.linspace(0, 1, 101)
    ratios = cycle_sd / groups.mean(axis=1) ** (1 - powers[:, None])
    return float(powers[(ratios.std(axis=1) / ratios.mean(axis=1)).argmin()])


def sample_moving_blocks(values: Floats, block_length: int, count: int, rng: np.random.Generator) -> Floats:
    """Draw `count` moving-block bootstrap series. Each starts at a random offset, so that block boundaries vary."""
    block_length = min(block_length, len(values) // 2)
    starts = rng.integers(0, len(values) - block_length + 1, (count, len(values) // block_length + 2))
    indices = rng.integers(0, block_length, (count, 1)) + np.arange(len(values))
    return values[np.take_along_axis(starts, indices // block_length, axis=1) + indices % block_length]


def compute_stl_remainder(values: Floats, season: int) -> Floats:
    """Return the remainder of STL with a fixed seasonal pattern, as in R's `stl(x, "periodic")`."""
    from statsmodels.tsa.seasonal import STL

    # STL accepts no NaN, and non-seasonal interpolation would bias the seasonal pattern.
    filled = interpolate_seasonally(values, season)
    window = 10 * len(values) + 1
    trend, low_pass = (int(np.ceil(1.5 * season / (1 - 1.5 / window))) | 1, (season + 1) | 1)
    jumps = {
        f"{name}_jump": -(-span // 10)
        for name, span in (("seasonal", window), ("trend", trend), ("low_pass", low_pass))
    }
    return np.asarray(STL(filled, season, window, trend, low_pass, seasonal_deg=0, **jumps).fit(inner_iter=2).resid)
