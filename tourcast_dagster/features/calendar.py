"""Movable feasts, weekday counts and leap days, as regressors for monthly and quarterly demand."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache, partial

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.countries import find_country_code, get_alpha2_code
from tourcast_dagster.domain.measure import Measure
from tourcast_dagster.domain.series import Floats, Frequency, Series
from tourcast_dagster.models.structural.calendar_effects import RegressorGroup

# The years for which the `holidays` library has every feast.
_YEARS = range(1926, 2099)
_EPOCH = np.datetime64(date(_YEARS[0], 1, 1))
# A country observes a feast if it was a public holiday in most of these years.
_SAMPLE_YEARS = (2014, 2016, 2018)
_DAYS_PER_MONTH = 365.25 / 12


@dataclass(frozen=True)
class CalendarParameters:
    """A prior is an inclusion probability, and a standard deviation as a fraction of a month's demand."""

    enabled: bool = True
    observed_feast_prior: tuple[float, float] = (0.8, 0.07)
    other_feast_prior: tuple[float, float] = (0.05, 0.05)
    easter_prior: tuple[float, float] = (0.4, 0.04)  # where it is no public holiday: school holidays still move travel
    weekdays_prior: tuple[float, float] = (0.7, 0.015)
    leap_day_prior: tuple[float, float] = (0.5, 0.7)  # as a fraction of a day's demand
    # Feasts may cause a market's volatility, so priors widen with its innovation standard deviation above this.
    reference_sd: float = 0.06
    max_prior_scale: float = 2.0


def _list_easter_dates(year: int) -> Iterable[date]:
    from dateutil.easter import easter

    return [easter(year)]


def _list_lunar_dates(feast: str, year: int) -> Iterable[date]:
    from holidays.calendars import _ChineseLunisolar

    return [getattr(_ChineseLunisolar(), f"{feast}_date")(year)[0]]


def _list_islamic_dates(feast: str, year: int) -> Iterable[date]:
    from holidays.calendars import _IslamicLunar

    return [day for day, _ in getattr(_IslamicLunar(), f"{feast}_dates")(year)]


@dataclass(frozen=True)
class Feast:
    list_dates: Callable[[int], Iterable[date]]
    # As day offsets from those dates: the spans in which travel differs, and the days that may be public holidays.
    spans: tuple[tuple[int, int], ...]
    days_off: tuple[int, ...] = (0, 1)


FEASTS = {
    "easter": Feast(_list_easter_dates, ((-9, -3), (-3, 1), (1, 8)), (-2, 0, 1)),
    "whitsun": Feast(_list_easter_dates, ((38, 42), (48, 56)), (39, 50, 60)),
    "carnival": Feast(_list_easter_dates, ((-51, -45),), (-48, -47)),
    "lunar_new_year": Feast(partial(_list_lunar_dates, "lunar_new_year"), ((-14, -2), (-1, 6), (7, 20))),
    "mid_autumn": Feast(partial(_list_lunar_dates, "mid_autumn"), ((-3, 2),)),
    "ramadan_and_eid": Feast(partial(_list_islamic_dates, "eid_al_fitr"), ((-30, -2), (-1, 8))),
    "eid_al_adha": Feast(partial(_list_islamic_dates, "eid_al_adha"), ((-5, 4),)),
}


def list_trip_countries(dataset: Dataset, market: str) -> tuple[str, ...]:
    """Return the ISO codes of the market's country and the dataset's country, where known."""
    names = (dataset.get_market_settings(market).country or market, dataset.country)
    return tuple(code for name in names if name and (code := find_country_code(name)))


def build_calendar_regressors(
    demand: Series,
    horizon: int,
    countries: Iterable[str],
    measure: Measure,
    innovation_sd: float,
    params: CalendarParameters,
) -> list[RegressorGroup]:
    """Return all candidate regressors over history and horizon. The fit estimates their inclusion probabilities."""
    if not params.enabled:
        return []
    columns = _build_columns(demand.frequency, demand.start, len(demand) + horizon)
    priors = dict.fromkeys(FEASTS, params.other_feast_prior)
    priors |= {"easter": params.easter_prior, "weekdays": params.weekdays_prior}
    priors |= {name: params.observed_feast_prior for code in countries for name in _find_observed_feasts(code)}
    scale = float(np.clip(innovation_sd / params.reference_sd, 1, params.max_prior_scale))
    groups = [
        RegressorGroup(name, columns[name], probability, sd * scale) for name, (probability, sd) in priors.items()
    ]
    # A leap day adds a day's demand, unless the measure is an average or the series is constant.
    if measure.is_additive and np.nanmin(demand.values) < np.nanmax(demand.values):
        groups.append(RegressorGroup("leap_day", columns["leap_day"], *params.leap_day_prior, prior_mean=1.0))
    return groups


@cache
def _find_observed_feasts(country: str) -> frozenset[str]:
    import holidays

    try:
        days_off = holidays.country_holidays(get_alpha2_code(country), years=_SAMPLE_YEARS, expand=False)
    except NotImplementedError:
        return frozenset()
    ordinals = {day.toordinal() for day in days_off}

    def is_observed(feast: Feast, year: int) -> bool:
        return any(day.toordinal() + offset in ordinals for day in feast.list_dates(year) for offset in feast.days_off)

    return frozenset(name for name, feast in FEASTS.items() if sum(is_observed(feast, y) for y in _SAMPLE_YEARS) > 1)


@lru_cache(maxsize=64)
def _build_columns(frequency: Frequency, first: date, count: int) -> dict[str, Floats]:
    edges = frequency.list_periods(first, count + 1)
    days, edge_indices = np.diff(edges).astype(float), (edges - _EPOCH).astype(int)
    months = days[:, None] / _DAYS_PER_MONTH
    columns = {
        name: np.diff(_accumulate_spans(name).take(edge_indices, axis=0, mode="clip"), axis=0) / months
        for name in FEASTS
    }
    angles = 2 * np.pi / 7 * np.arange(edges[0], edges[-1]).astype(int)
    fourier = np.add.reduceat(np.column_stack([np.cos(angles), np.sin(angles)]), (edges[:-1] - edges[0]).astype(int))
    # Only the period that contains February has two lengths: 28 or 29 days, or 90 or 91.
    month = edges[:-1].astype("datetime64[M]").astype(int) % 12
    february, mean_days = (month == 1, 28.25) if frequency is Frequency.MONTH else (month <= 1, 90.25)
    return columns | {"weekdays": fourier / months / 2, "leap_day": (february * np.log(days / mean_days))[:, None]}


@cache
def _accumulate_spans(name: str) -> Floats:
    """Day x span: the cumulative count of the feast's spans, centered on its mean for each day of the year."""
    feast, days = FEASTS[name], np.arange(_EPOCH, np.datetime64(date(_YEARS[-1] + 1, 1, 1)))
    day_of_year = (days - days.astype("datetime64[Y]")).astype(int)
    dates = np.array([day for year in _YEARS for day in feast.list_dates(year)], "datetime64[D]")
    anchors, columns = (dates - _EPOCH).astype(int), []
    for first, last in feast.spans:
        fraction = np.isin(np.arange(len(days)), anchors[:, None] + np.arange(first, last + 1)) / (last - first + 1)
        columns.append(fraction - (np.bincount(day_of_year, fraction) / np.bincount(day_of_year))[day_of_year])
    return np.vstack([np.zeros(len(columns)), np.cumsum(np.column_stack(columns), axis=0)])
