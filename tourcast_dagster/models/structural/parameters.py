"""The tuned constants of the structural models. `default_model.parameters` composes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tourcast_dagster.domain.series import Frequency

# How many of the latest periods a monthly or quarterly fit reads. Other frequencies use the daily model.
FIT_WINDOWS = {Frequency.MONTH: 156, Frequency.QUARTER: 64}
# The prior log ratio of each component's standard deviation to the series' innovation standard deviation.
_LOG_SCALES = {"noise": -1.0, "swing": -1.2, "level": -1.6, "growth": -1.6, "season": -1.4, "season_shape": -1.7}


@dataclass(frozen=True)
class ScoringParameters:
    """Average-information scoring of the component variances."""

    log_scale_sd: float  # prior standard deviation of a component's log scale
    damping: float = 0.5  # added to the diagonal of the information matrix
    max_step: float = 1.5  # in log variance


@dataclass(frozen=True)
class KernelParameters:
    swing_autocorrelation: float = 0.7  # per month
    growth_decay_months: float = 18.0
    drift_sd: float = 0.03  # of the long-run annual growth
    level_variance: float = 4.0  # diffuse, once the mean is subtracted
    smooth_widths_per_season: float = 6  # the smooth seasonal kernel is `season` divided by this wide


@dataclass(frozen=True)
class InnovationParameters:
    """The robust estimate of the one-step standard deviation of log demand."""

    prior_sd: float = 0.06
    prior_count: float = 5  # the prior has half the weight at this many differences
    min_sd: float = 0.002  # keeps the covariance of a constant series invertible
    winsor_multiple: float = 2.5  # of the mean absolute difference
    mean_factor: float = 0.85


@dataclass(frozen=True)
class ShockParameters:
    """Thresholds are t-statistics. A kind with more candidates has a lower prior for each, so a higher threshold."""

    outlier_threshold: float = 3.2
    break_threshold: float = 3.5
    span_threshold: float = 4.5
    young_years: int = 5  # only a shorter history is tested for growth beyond the prior's
    growth_decay_years: float = 0.5  # the time constant of growth beyond the prior's


@dataclass(frozen=True)
class StructuralParameters:
    fit_windows: Mapping[Frequency, int] = field(default_factory=FIT_WINDOWS.copy)
    log_scales: Mapping[str, float] = field(default_factory=_LOG_SCALES.copy)
    kernel: KernelParameters = KernelParameters()
    innovation: InnovationParameters = InnovationParameters()
    scoring: ScoringParameters = ScoringParameters(log_scale_sd=0.7)
    iterations: int = 2  # fixed, so that the forecast is continuous in the data
    shocks: ShockParameters = ShockParameters()
    break_seasonal_fraction: float = 0.1  # of a break's variance, also added to the seasonal pattern
    min_pattern_variance: float = 0.03
    prior_annual_growth: float = 0.01
    undamped_growth_years: float = 1.0  # growth then decays with the same time constant
    max_undisturbed_variance: float = 0.003  # a period with more extra variance counts as disturbed
    error_history_years: int = 8
