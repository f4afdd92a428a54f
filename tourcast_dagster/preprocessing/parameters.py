"""The tuned constants of disruption detection. `default_model.parameters` composes them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Threshold:
    """A change in log demand: the larger of `minimum` and `sd_multiple` innovation standard deviations."""

    minimum: float
    sd_multiple: float

    def compute_limit(self, innovation_sd: float) -> float:
        return max(self.minimum, self.sd_multiple * innovation_sd)


@dataclass(frozen=True)
class DisruptionParameters:
    """Gaps and drops are in logs."""

    # The drop that starts a disruption: in one market, and when at least `min_shared_fraction` of the others drop.
    isolated_drop: Threshold = Threshold(0.3, 4.0)
    shared_drop: Threshold = Threshold(0.15, 2.5)
    min_shared_fraction: float = 0.3
    confirmation_fraction: float = 0.6  # of the minimum drop, by which demand must be below the last two years
    collapse_drop: float = 1.6  # needs no such confirmation
    recovered_gap: Threshold = Threshold(0.1, 1.0)  # three months within this end a disruption
    # A constant gap beyond `collapse_drop` is a closure, not a new level. After this long it must be twice as deep.
    closure_years: int = 5
    closed_fraction: float = 0.0003  # of normal demand, imputed in a closure to preserve the seasonal pattern
    deep_gap: float = 0.7  # half of normal demand
    max_annual_change: float = 0.15  # a level that changes less in a year has stabilized
    # Initialization of the filter.
    offset_fraction: float = 0.01  # of mean demand, added before taking logs
    growth_allowance: float = 0.2  # per year, when comparing with other years
    sd_inflation: float = 1.15
    # Smoothing.
    max_innovation_sds: float = 2.5
    monthly_level_gain: float = 0.3
    seasonal_gain: float = 0.7  # times the larger of `min_seasonal_weight` and 1 / years observed
    min_seasonal_weight: float = 0.25
    sd_decay: float = 0.95
    min_sd_fraction: float = 0.5  # of the initial innovation standard deviation
    peer_size_ratio: float = 10  # a market this many times smaller is still full evidence; a smaller one is less
