"""Each market's horizon, and the as-of dates of backtests."""

from collections.abc import Mapping
from datetime import date, timedelta

from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.domain.series import Frequency

_DEFAULT_HORIZONS = {Frequency.DAY: 91, Frequency.WEEK: 52, Frequency.MONTH: 18, Frequency.QUARTER: 6}
# 15 is coprime to 7, so daily backtests cycle through the weekdays.
_BACKTEST_SPACING_DAYS = {Frequency.DAY: 15, Frequency.WEEK: 28}


def compute_horizons(panel: Panel, horizon: int | None, fiscal_year_start: int = 1) -> dict[str, int]:
    """Return the number of periods from each market's origin to the last period, which all markets share."""
    frequency, latest = panel.frequency, panel.latest
    last = frequency.shift_period(latest, horizon or _DEFAULT_HORIZONS[frequency])
    if horizon is None and frequency is not Frequency.DAY:
        first = frequency.shift_period(latest, 1)
        after_next_year = date(first.year + 1 + (first.month >= fiscal_year_start), fiscal_year_start, 1)
        last = max(last, after_next_year - timedelta(days=1))
    last = panel.last_forecast_period or last
    return {name: frequency.count_steps(series.last, last) for name, series in panel.demand.items()}


def select_backtest_dates(latest_periods: Mapping[date, date], panel: Panel, count: int) -> list[date]:
    """Return the last `count` as-of dates with an actual in `panel`, on a fixed grid so that later runs reuse fits."""
    spacing, latest = _BACKTEST_SPACING_DAYS.get(panel.frequency, 1), panel.latest
    grid: dict[int, date] = {}
    for as_of, period in latest_periods.items():
        if as_of < panel.as_of and period < latest:
            grid.setdefault(as_of.toordinal() // spacing, as_of)
    return list(grid.values())[-count:] if count else []
