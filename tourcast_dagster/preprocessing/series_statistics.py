"""Statistics of a demand series that several detectors use."""

import numpy as np

from tourcast_dagster.domain.series import Bools, Floats

# The mean absolute value of a standard normal variable.
NORMAL_MEAN_ABSOLUTE = (2 / np.pi) ** 0.5


def estimate_dispersion(values: Floats, year: int) -> float:
    """Estimate the noise's variance over the squared mean: near 0 for a large market, and 1 or more if intermittent.

    The square root of quasi-Poisson demand has constant variance. It is differenced once, and also over a year, and
    the smaller estimate is the one that season and growth inflate less.
    """
    changes, estimates = np.diff(np.sqrt(np.maximum(values, 0))), []
    for differences, terms in ((changes, 2), (changes[year:] - changes[:-year], 4)):
        if len(observed := differences[~np.isnan(differences)]):
            estimates.append(2 * np.pi * np.abs(observed).mean() ** 2 / terms)
    return float(min(estimates) / np.nanmean(values)) if estimates and np.nanmean(values) > 0 else 0.0


def sum_peer_evidence(sizes: Floats, values: Floats, ratio: float) -> Floats:
    """By market: the sum of the other markets' rows of `values`, each with weight min(1, `ratio` x its size / own)."""
    order, sizes = np.argsort(sizes), np.maximum(sizes, 1e-12 * (sizes.max() or 1))
    plain, weighted = (np.cumsum(np.insert(v[order], 0, 0, axis=0), axis=0) for v in (values, values * sizes[:, None]))
    smaller_counts = np.searchsorted(sizes[order], sizes / ratio)
    sums: Floats = weighted[smaller_counts] * (ratio / sizes[:, None]) + plain[-1] - plain[smaller_counts] - values
    return sums


def mask_before_opening(values: Floats) -> Floats:
    """Set leading zeros to NaN if the later rate of zeros makes so long a run improbable (Laplace's rule, at 1%)."""
    first = int(np.argmax(values > 0))
    later = values[first:]
    zero_rate = (np.count_nonzero(later == 0) + 1) / (len(later) + 2)
    return np.where(np.arange(len(values)) < first, np.nan, values) if zero_rate**first < 0.01 else values


def find_resolution(values: Floats) -> float:
    """Return the smallest difference between two distinct values, zero included."""
    steps = np.diff(np.unique(np.append(values[~np.isnan(values)], 0)))
    return float(steps.min()) if len(steps) else 1.0


def flag_resumptions(values: Floats, season: int) -> Bools:
    """Flag each first observation after a gap of at least `season` periods."""
    observed = np.flatnonzero(~np.isnan(values))
    return np.isin(np.arange(len(values)), observed[1:][np.diff(observed) > season])


def compute_moving_sum(values: Floats | Bools, width: int) -> Floats:
    """Sum the `width` periods centered on each period."""
    return np.convolve(values, np.ones(width))[width // 2 :][: len(values)]
