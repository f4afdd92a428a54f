"""Forecasts the recovery of disrupted markets, by partial adjustment toward a target level.

The adjustment rate is near zero while the market and its peers are closed, is highest after reopening, and decays if
the recovery stalls. The duration of a closure is no evidence that it will end.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tourcast_dagster.default_model.decomposition import Decomposition
from tourcast_dagster.default_model.parameters import RecoveryParameters
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Bools, Floats
from tourcast_dagster.preprocessing.disruption_filter import Episode
from tourcast_dagster.preprocessing.disruptions import DetectedDisruptions
from tourcast_dagster.preprocessing.series_statistics import sum_peer_evidence


@dataclass(frozen=True, eq=False)
class RecoveryState:
    """A market's state in its latest disruption. A ratio is its level relative to that before the disruption."""

    # In each period of the disruption so far; in the last period; and the extremes within the last year.
    ratios: Floats
    ratio: float
    min_ratio: float
    max_ratio: float
    age_months: float
    months_since_end: float
    # Per year, before the disruption.
    growth: float
    shared_fraction: float
    # Over the horizon: the periods of a declared ongoing event, in which the level stays constant.
    ongoing: Bools


@dataclass(frozen=True, eq=False)
class RecoveryPath:
    """Over the horizon: factors on a forecast at the current level."""

    expected: Floats
    best_case: Floats
    closure_probability: float = 0.0


def forecast_recoveries(
    panel: Panel,
    decompositions: Mapping[str, Decomposition],
    horizons: Mapping[str, int],
    params: RecoveryParameters,
    peer_size_ratio: float,
) -> dict[str, RecoveryPath]:
    """Return a path for every market. It is constant at 1 for a market with no disruption to recover from."""
    frequency, latest = panel.frequency, panel.latest
    states = {name: state for name, parts in decompositions.items() if (state := _measure_state(parts, params))}
    sizes = np.array([np.nanmean(series.values) for series in panel.demand.values()])
    shared = {name: (min(state.ratio, 1), 1.0) for name, state in states.items() if state.shared_fraction}
    evidence = np.array([shared.get(name, (0.0, 0.0)) for name in panel.demand])
    sums = evidence + sum_peer_evidence(sizes, evidence, peer_size_ratio)
    peer_ratios = {
        name: total / count for name, (total, count) in zip(panel.demand, sums, strict=True) if name in shared
    }
    paths = {
        name: _simulate_recovery(
            state, peer_ratios.get(name, min(state.ratio, 1)), 12 / frequency.periods_per_year, params
        )
        for name, state in states.items()
    }
    lags = {name: frequency.count_steps(series.last, latest) for name, series in panel.demand.items()}
    current = [name for name, lag in lags.items() if not lag]
    shocks = [
        np.append(state.ratios, state.ratio * paths[name].expected)
        for name in current
        if (state := states.get(name)) and state.shared_fraction and not state.months_since_end
    ]
    late = [name for name, lag in lags.items() if lag and (name not in states or states[name].months_since_end)]
    imputed = {horizon: _impute_common_shock(shocks, horizon, len(current)) for horizon in {horizons[n] for n in late}}
    paths |= {name: path for name in late if (path := imputed[horizons[name]])}
    return {name: paths.get(name) or RecoveryPath(*np.ones((2, horizons[name]))) for name in panel.demand}


def _measure_state(parts: Decomposition, params: RecoveryParameters) -> RecoveryState | None:
    """Return None if the market has no disruption to recover from."""
    level, count, year = parts.fit.level, len(parts.series), parts.series.frequency.season
    episode = _merge_latest_episodes(parts.detected, year) if params.enabled else None
    if episode is None or parts.is_drop_unconfirmed or parts.events.permanent[max(episode.start - 1, 0) : count].any():
        return None
    start, growth_periods = episode.start - (count - len(level)), params.growth_years * year
    if start < 1 or count - episode.end > growth_periods:
        return None
    is_normal = ~parts.detected.flag_periods()[-len(level) :][:start]
    before = (level[:start][is_normal] if is_normal.any() else level[:start])[-year // 2 :]
    earlier = level[max(start - growth_periods - year // 2, 0) :][: len(before)]
    years, months_per_period = min(start - len(before), growth_periods) / year, 12 / year
    ratios = np.exp(level[start:] - before.mean())
    return RecoveryState(
        ratios=ratios,
        ratio=float(ratios[-1]),
        min_ratio=float(ratios[-year:].min()),
        max_ratio=float(ratios[-year:].max()),
        age_months=len(ratios) * months_per_period,
        months_since_end=(count - episode.end) * months_per_period,
        growth=float((before.mean() - earlier.mean()) / max(years, 1)),
        shared_fraction=episode.shared_fraction if params.pool_markets else 0.0,
        ongoing=parts.events.ongoing[count:],
    )


def _merge_latest_episodes(detected: DetectedDisruptions, year: int) -> Episode | None:
    """Merge the latest episodes that lie within a quarter of each other. An ended one must have lasted a quarter."""
    episodes = [e for e in detected.episodes if e.end == len(detected.gap) or e.end - e.start >= year // 4]
    latest = episodes.pop() if episodes else None
    while latest and episodes and latest.start - episodes[-1].end < year // 4:
        previous = episodes.pop()
        latest = Episode(previous.start, latest.end, max(previous.shared_fraction, latest.shared_fraction))
    return latest


def _impute_common_shock(shocks: Sequence[Floats], horizon: int, market_count: int) -> RecoveryPath | None:
    """A market that reports late follows the others' median path, if most of them have dropped since its origin."""
    recent = [np.pad(path, (horizon - len(path), 0), constant_values=1) for path in shocks if len(path) <= horizon]
    if 2 * len(recent) <= market_count:
        return None
    path = np.median(recent, axis=0)
    return RecoveryPath(path, np.maximum(path, 1))


def _simulate_recovery(
    state: RecoveryState, peer_ratio: float, months_per_period: float, params: RecoveryParameters
) -> RecoveryPath:
    ratio, age, target = state.ratio, state.age_months, _compute_target(state, peer_ratio, params)
    recency = np.exp(-state.months_since_end / params.settling_months)
    # A drop without a turning point, a stalled recovery and a relapse all suggest a permanent shift.
    momentum = min((1 - state.min_ratio / ratio) / params.full_momentum_gain, 1)
    momentum *= (ratio / state.max_ratio) ** params.relapse_exponent
    rate = params.max_rate * max(momentum, np.exp(-age / params.stall_decay_months)) * recency
    support = params.peer_weight * peer_ratio * ratio / (ratio + params.half_support_ratio)
    if state.ongoing[0]:
        # A declared end date is full evidence of reopening.
        rate, support = params.declared_rate_factor * params.max_rate, 1.0
    closure_probability = 1 / (1 + (ratio + support) / params.half_support_ratio)
    expected = np.empty(len(state.ongoing))
    for index, is_ongoing in enumerate(state.ongoing):
        openness = 0.0 if is_ongoing else 1 / (1 + (params.half_rate_ratio / (ratio + support)) ** 2)
        ratio += max(target - ratio, 0) * (1 - (1 - rate * openness) ** months_per_period)
        expected[index] = ratio
    best_case = expected + recency * np.maximum(max(target, 1) - expected, 0) * ~state.ongoing
    return RecoveryPath(expected / state.ratio, best_case / state.ratio, closure_probability)


def _compute_target(state: RecoveryState, peer_ratio: float, params: RecoveryParameters) -> float:
    retained = 1 + params.permanent_loss * np.expm1(-state.age_months / params.settling_months)
    growth = params.growth_factor * state.growth * state.age_months / 12
    lead = params.lead_persistence * (min(state.ratio, 1) - peer_ratio)
    return float(retained * np.exp(np.clip(growth, -params.max_latent_growth, params.max_latent_growth) + lead))
