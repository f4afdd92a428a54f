"""Detects the periods in which monthly or quarterly demand was far below normal, pooling evidence across markets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tourcast_dagster.domain.series import Bools, Floats, Series
from tourcast_dagster.features.events import EventMasks
from tourcast_dagster.models.structural.parameters import InnovationParameters
from tourcast_dagster.preprocessing.disruption_filter import DisruptionFilter, Episode
from tourcast_dagster.preprocessing.parameters import DisruptionParameters
from tourcast_dagster.preprocessing.series_statistics import estimate_dispersion, sum_peer_evidence


@dataclass(frozen=True, eq=False)
class DetectedDisruptions:
    episodes: tuple[Episode, ...]
    # By period, in logs: the deviation from normal demand, and the level including any disruption.
    gap: Floats
    level: Floats
    # By period: the lower bound that replaces smaller demand during a disruption.
    floor: Floats
    innovation_sd: float

    def flag_periods(self, max_length: int | None = None) -> Bools:
        """Flag the periods of every episode, or only the first `max_length` of each."""
        flags = np.zeros(len(self.gap), dtype=bool)
        for episode in self.episodes:
            flags[episode.start : episode.end][:max_length] = True
        return flags


def detect_disruptions(
    demand: Mapping[str, Series],
    events: Mapping[str, EventMasks],
    params: DisruptionParameters,
    innovation: InnovationParameters,
) -> dict[str, DetectedDisruptions]:
    """Filter each market alone, then again with the lower `shared_drop` threshold where many others are disrupted."""
    detected = {
        name: _filter_market(series, events[name], np.zeros(len(series)), params, innovation)
        for name, series in demand.items()
    }
    earliest = min(demand.values(), key=lambda series: series.start)
    spans = {name: earliest.get_index(series.start) + np.arange(len(series)) for name, series in demand.items()}
    quarter = earliest.frequency.season // 4
    # Market x (disrupted, at an onset, present) x period.
    flags = np.zeros((len(demand), 3, max(span[-1] for span in spans.values()) + 1))
    for rows, (name, span) in zip(flags, spans.items(), strict=True):
        rows[:, span] = detected[name].flag_periods(), detected[name].flag_periods(quarter), np.ones(len(span))
    sizes = np.array([np.nanmean(series.values) for series in demand.values()])
    evidence = sum_peer_evidence(sizes, flags.reshape(len(demand), -1), params.peer_size_ratio).reshape(flags.shape)
    for counts, (name, span) in zip(evidence, spans.items(), strict=True):
        fractions, onset_fractions = counts[:2, span] / np.maximum(counts[2, span], 1)
        if onset_fractions.max() >= params.min_shared_fraction:
            pooled = _filter_market(demand[name], events[name], onset_fractions, params, innovation)
            episodes = (
                _set_shared_fraction(e, fractions, quarter, params.min_shared_fraction) for e in pooled.episodes
            )
            detected[name] = replace(pooled, episodes=tuple(episodes))
    return detected


def _set_shared_fraction(episode: Episode, fractions: Floats, quarter: int, minimum: float) -> Episode:
    """A fraction below `minimum` counts as zero: among many markets, a few are always disrupted independently."""
    during = fractions[episode.start : max(episode.end, episode.start + 1)]
    fraction = float(max(during[:quarter].max(), during.mean()))
    return replace(episode, shared_fraction=fraction if fraction >= minimum else 0.0)


def _filter_market(
    series: Series,
    events: EventMasks,
    onset_fractions: Floats,
    params: DisruptionParameters,
    innovation: InnovationParameters,
) -> DetectedDisruptions:
    count, year = len(series), series.frequency.season
    values = np.where(events.excluded[:count], np.nan, series.values)
    if count - np.argmax(~np.isnan(values)) <= year or not (values > 0).any():
        return DetectedDisruptions((), np.zeros(count), np.zeros(count), np.zeros(count), 0.0)
    dispersion = estimate_dispersion(values, year)
    offset = (params.offset_fraction + dispersion) * np.nanmean(values)
    # Noise with a high dispersion is skewed, and makes the filter's season noisy too, so a drop needs more evidence.
    sd_multiple = params.isolated_drop.sd_multiple * (1 + dispersion) ** 2
    params = replace(params, isolated_drop=replace(params.isolated_drop, sd_multiple=sd_multiple))
    # Runs of chance zeros make the estimated standard deviation far smaller than that of intermittent demand's noise.
    noise_sd = min(dispersion, 1) ** 2 * dispersion**0.5 / (1 + dispersion)
    innovation = replace(innovation, min_sd=max(innovation.min_sd, noise_sd))
    tracker = DisruptionFilter(np.log(values + offset), year, float(np.log(2 * offset)), params, innovation)
    ongoing, fractions = events.ongoing.tolist(), onset_fractions.tolist()
    for index in range(tracker.first_normal + year, count):
        tracker.process_period(index, ongoing[index], fractions[index])
    tracker.close_episode(count)
    normal, gap = np.maximum(np.exp(tracker.expected) - offset, 0), np.array(tracker.gaps)
    floor = params.closed_fraction * normal
    detected = DetectedDisruptions(tuple(tracker.episodes), gap, np.array(tracker.levels), floor, tracker.sd)
    # The offset understates the depth of a closure, so its gap is recomputed without the offset.
    disrupted = detected.flag_periods()
    closed = disrupted & (gap < -params.deep_gap) & (normal > offset) & ~np.isnan(values)
    gap[closed] = np.log(np.maximum(values[closed] / normal[closed], params.closed_fraction))
    return replace(detected, level=detected.level + gap * disrupted)
