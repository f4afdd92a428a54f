"""The tuned constants of the default model, as one object.

An ablation is `replace(DEFAULT_PARAMETERS, calendar=CalendarParameters(enabled=False))`, passed to `forecast_baseline`.
Groups that lower layers use are defined in those layers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tourcast_dagster.default_model.driver_effects.parameters import DriverParameters
from tourcast_dagster.domain.closed_seasons import ClosedSeasonParameters
from tourcast_dagster.features.calendar import CalendarParameters
from tourcast_dagster.models.structural.daily_parameters import DailyStructuralParameters
from tourcast_dagster.models.structural.parameters import StructuralParameters
from tourcast_dagster.preprocessing.capacity import CapacityParameters
from tourcast_dagster.preprocessing.daily_closures import ClosureParameters
from tourcast_dagster.preprocessing.parameters import DisruptionParameters

_MEMBER_WEIGHTS = {"structural": 0.5, "airline": 0.15, "smoothing": 0.1, "pooled": 0.25}
MEMBER_NAMES = tuple(_MEMBER_WEIGHTS)


@dataclass(frozen=True)
class DecompositionParameters:
    """Gaps, steps and variances are in logs."""

    offset_fraction: float = 0.06  # of the level, added before taking logs so that a near-zero season does not dominate
    # Volatility: an exponential average of a disruption's squared steps.
    volatility_decay: float = 0.7  # per month
    max_volatility_step: float = 0.7
    level_volatility: float = 0.55  # multiples of the volatility, as standard deviations of the level and of noise
    noise_volatility: float = 0.5
    closure_volatility: float = 0.3  # the minimum for a closed market, phased in over one unit of gap
    closure_gap: float = 1
    min_jump_step: float = 0.15  # a larger step also adds its square to the jump variance
    # An episode that ends within this many months, with a gap above -`transient_gap`, leaves the level unchanged.
    transient_months: int = 6
    transient_gap: float = 0.3
    resumption_variance: float = 0.3  # of a break when reporting resumes, often with a new methodology
    season_change_variance: float = 0.03  # of a break at a permanent event or a long disruption
    explained_dip: float = 0.05  # a one-period episode with a smaller residual was a calendar effect
    min_break_size: float = 0.1  # smaller jumps are not reported
    break_report_years: int = 5  # older breaks are still removed, but not reported
    further_drop_factor: float = 1.3  # the standard deviation of a new shared drop's continuation, per unit of depth
    mean_half_life_years: float = 2  # of the residuals that turn an intermittent market's median into its mean


@dataclass(frozen=True)
class ShiftParameters:
    """The prior of a shift that has not ended at the origin."""

    lasting_odds: float = 0.3  # of a small shift
    lasting_size: float = 0.3  # the log size at which those odds are halved
    duration_exponent: float = 2.5  # a temporary shift outlasts m months with probability m to minus this power


@dataclass(frozen=True)
class RecoveryParameters:
    """A ratio is demand relative to its level before the disruption."""

    enabled: bool = True
    pool_markets: bool = True  # whether markets with a shared disruption inform each other
    growth_years: int = 3  # the window of the pre-disruption growth
    max_rate: float = 0.13  # the fraction of the gap that closes in a month
    declared_rate_factor: float = 2  # once an ongoing event reaches its declared end
    half_rate_ratio: float = 0.32  # the ratio, including peer support, at which the rate is halved
    peer_weight: float = 0.3  # of the peers' mean ratio, as support
    half_support_ratio: float = 0.02  # at this ratio support is halved: the closure may be the market's own
    full_momentum_gain: float = 0.7  # the fraction of current demand, gained within a year, that gives the full rate
    relapse_exponent: float = 0.5  # on the ratio to the year's maximum
    # The target: a permanent loss that phases in, plus latent growth, plus part of the lead over the peers.
    permanent_loss: float = 0.14
    growth_factor: float = 1.5  # a growing market returns stronger than its trend implies
    max_latent_growth: float = 0.2
    lead_persistence: float = 0.3
    settling_months: float = 6.0  # the time constant of the permanent loss, and of the rate after the disruption's end
    stall_decay_months: float = 4.0  # the time constant of the rate without a turning point


@dataclass(frozen=True)
class CalibrationParameters:
    """The correction of variances, and the correlation between markets, from standardized past errors."""

    max_error: float = 4
    long_horizon_fraction: tuple[int, int] = (2, 3)  # of the longest horizon with past errors
    half_life_years: float = 1.5
    prior_periods: float = 12.0  # the weight of the model's own variance
    prior_correlation: float = 0.15
    correlation_prior_factors: tuple[float, float] = (0.5, 2)  # long-horizon errors overlap, so their prior is stronger
    max_correlation: float = 0.98


@dataclass(frozen=True)
class ErrorParameters:
    """Standard deviations are in logs."""

    # Last quarter's errors that sum to over `run_threshold` standard deviations may be a partly observed break.
    run_threshold: float = 1.5
    run_variance_fraction: float = 0.3
    min_sd: float = 0.015  # even a constant series may change
    min_annual_sd: float = 0.025  # its square is added per year of horizon
    short_history_seasons: float = 3.0  # one season of history doubles the variance; the excess decays over this many
    # The monthly standard deviation of the level per unit of volatility, and the volatility's time constant.
    volatility_lower: float = 0.4
    volatility_upper: float = 0.12
    volatility_months: float = 4.0
    setback_fraction: float = 0.4  # of the expected log recovery, as a standard deviation
    headroom_months: float = 8.0  # the time constant with which a full recovery becomes possible
    closure_sd: float = 2.5  # of a closed market's demand after a year
    disruption_persistence: float = 0.9
    disruption_correlation: float = 0.7
    event_sd: float = 0.3  # of an event of which only the dates are known


@dataclass(frozen=True)
class SupplyParameters:
    closed_seasons: ClosedSeasonParameters = field(default_factory=ClosedSeasonParameters)
    capacity: CapacityParameters = field(default_factory=CapacityParameters)
    min_closure_probability: float = 0.2  # a less probable closure, or opening, is left out of the intervals


@dataclass(frozen=True)
class MemberParameters:
    weights: Mapping[str, float] = field(default_factory=_MEMBER_WEIGHTS.copy)
    half_weight_dispersion: float = 0.1  # at which the members other than `structural` have half their weight
    offset_fraction: float = 0.06  # of the mean of the last `min_seasons`, added before taking logs
    min_seasons: int = 3  # of history, for `airline` and `smoothing`
    max_seasons: int = 15
    # `pooled`: the weights of the market's own growth and of the median growth, and their annual decay.
    own_growth_weight: float = 0.2
    common_growth_weight: float = 0.4
    growth_decay: float = 0.3
    growth_window_years: float = 0.25  # the time constant of the weights within the last year
    max_growth: float = 0.3
    pattern_decay: float = 0.5  # the weight of a year in the seasonal pattern, relative to the next


@dataclass(frozen=True)
class DailyParameters:
    """docs/method/daily.md gives the reason for each value."""

    history_years: int = 8
    offset_fraction: float = 0.1  # of the last quarter's mean, added before taking logs
    calendar_log_odds: float = -2.0  # the prior of a feast or the first country; others subtract the log of their rank
    intermittent_scale: float = 0.15  # replaces `component_scale` where most of the variation is noise
    unsettled_ratio: float = 0.7  # of earlier years' demand, below which the level follows weekly changes
    in_sample_factor: float = 1.1  # past errors are in-sample, so future ones are larger by this factor
    closures: ClosureParameters = field(default_factory=ClosureParameters)
    structural: DailyStructuralParameters = field(default_factory=DailyStructuralParameters)


@dataclass(frozen=True)
class Parameters:
    disruptions: DisruptionParameters = field(default_factory=DisruptionParameters)
    calendar: CalendarParameters = field(default_factory=CalendarParameters)
    structural: StructuralParameters = field(default_factory=StructuralParameters)
    decomposition: DecompositionParameters = DecompositionParameters()
    shifts: ShiftParameters = ShiftParameters()
    recovery: RecoveryParameters = RecoveryParameters()
    calibration: CalibrationParameters = CalibrationParameters()
    errors: ErrorParameters = ErrorParameters()
    supply: SupplyParameters = SupplyParameters()
    members: MemberParameters = MemberParameters()
    daily: DailyParameters = DailyParameters()
    drivers: DriverParameters = field(default_factory=DriverParameters)


DEFAULT_PARAMETERS = Parameters()
