"""The tuned constants of the daily model. docs/method/daily.md gives the reason for each value."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DailyStructuralParameters:
    # The prior standard deviation of a medium component, in innovation standard deviations; and that of its log.
    component_scale: float = 0.5
    log_scale_sd: float = 0.5
    # One pseudo-observation of the innovation standard deviation, which also keeps a constant series' positive.
    prior_innovation_sd: float = 0.1
    # The correlation lengths of the components.
    short_days: float = 2
    medium_days: float = 12
    long_days: float = 50
    pattern_years: float = 10
    # The ratio between the spacings of a holiday's successive bases.
    basis_ratio: int = 3
    # The prior weight, in effects, of all holidays having equal variance.
    pooling_count: float = 3
    max_calendars: int = 3
    # Calendars are tested for effects of this fraction of the prior scale by day, and of the full scale by week.
    calendar_test_fraction: float = 0.35
    # In standard deviations, for one period and for a run.
    outlier_threshold: float = 2.2
    # The fitted periods: the latest ones, and from `older_years` those within `long_days` of the origin's date.
    recent_periods: int = 770
    older_years: int = 4
