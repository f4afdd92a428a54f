"""The priors and constants of driver effects. docs/method/drivers.md gives the reason for each."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class RolePrior:
    """The prior of an effect on log demand, and the role's dynamics."""

    # Of the panel's mean effect.
    mean: float
    sd: float
    # The scale of the half-normal prior on the standard deviation of effects between markets.
    between_sd: float
    # The prior mean of the fraction of markets in which the driver has any effect.
    inclusion: float = 1.0
    # If not 0, effects are restricted to this sign.
    sign: int = 0
    # Lag weights decline linearly to zero over this many months.
    lag_months: float = 0.0
    # The longest horizon of the past errors from which the effect is estimated.
    horizon_months: float = 3.0
    # Whether the driver falls and recovers with demand, so that the baseline's recovery is no surprise.
    tracks_demand: bool = False
    # Whether demand is a bounded fraction of the driver, so that its effect is larger in a disruption.
    is_count: bool = False


_PRIORS = {
    "income": RolePrior(1.0, 0.4, 0.25, sign=1, horizon_months=12),
    "price": RolePrior(-0.8, 0.15, 0.1, sign=-1, lag_months=18, horizon_months=12),
    "substitute_price": RolePrior(0.1, 0.15, 0.1, sign=1, lag_months=18, horizon_months=12),
    "flag": RolePrior(0.0, 0.25, 0.1, inclusion=0.7, horizon_months=0),
    # In standard deviations of demand's errors per standard deviation of the driver's.
    "other": RolePrior(0.0, 0.5, 0.2, inclusion=0.2),
    "capacity": RolePrior(0.6, 0.3, 0.25, inclusion=0.8, sign=1, horizon_months=12, tracks_demand=True, is_count=True),
    "search": RolePrior(0.3, 0.2, 0.15, inclusion=0.7, sign=1, lag_months=2, tracks_demand=True),
    "proxy": RolePrior(1.0, 0.1, 0.1, inclusion=0.9, sign=1, tracks_demand=True, is_count=True),
}


@dataclass(frozen=True)
class FilterParameters:
    """The linear filter that stands in for the baseline model."""

    level_gains: tuple[float, ...] = (0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)  # per period; each market selects one
    year_decay: float = 0.75  # the weight of a year in the annual pattern, relative to the next
    year_count: int = 8
    week_decay: float = 0.93  # the same for the weekday pattern
    week_count: int = 26
    smoothing_days: int = 21  # the width of the window that smooths the annual pattern of daily and weekly data


@dataclass(frozen=True)
class DriverParameters:
    # By role, in causal order: a driver is credited only with what the earlier ones do not explain.
    priors: Mapping[str, RolePrior] = field(default_factory=_PRIORS.copy)
    filter: FilterParameters = FilterParameters()
    offset_fraction: float = 0.005  # of a series' mean, added before taking logs
    history_years: float = 15
    half_life_years: float = 6.0  # of the weight of past errors
    degrees_of_freedom: float = 4.0  # of the Student-t errors
    min_error_sd: float = 0.005
    variance_factor: float = 3.0  # on the sampling variance, for errors that markets share and for drifting effects
    inclusion_concentration: float = 1.0  # of the beta prior on the fraction of markets with an effect
    # The factor on the odds effect / (1 - effect) of a count in a disruption; and the surprise of a proxy,
    # in mean absolute past errors, at which half of that increase applies.
    disruption_odds_factor: float = 3.0
    large_surprise: float = 5.0
    # The leads, in periods, that may replace a role's lag weights; and the log-likelihood gain that this requires.
    leads: tuple[int, ...] = (0, 1, 2, 3, 4, 7, 14)
    max_lead_months: float = 3.0
    min_lead_evidence: float = 5.0
    screened_weight: float = 0.5  # of `search_index`, against the mean of all queries
    loading_z_score: float = 2.0  # a driver's loading on an earlier one is 0 below this z-score
    max_range_effect: float = 2.0  # bounds the prior scale of `other`: the log effect of the driver's whole range
    max_variance_reduction: float = 0.9
