"""The default model on simulated daily and weekly demand."""

from datetime import date, timedelta

import holidays
import numpy as np
import polars as pl
import pytest
from dateutil.easter import easter
from hypothesis import given, settings
from hypothesis import strategies as st

import tourcast_dagster
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.default_model.baseline import prepare_panel
from tourcast_dagster.domain.panel import Event, Panel
from tourcast_dagster.domain.series import Frequency, Series

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
WEEKDAY_FACTORS = np.array([0.8, 0.75, 0.75, 0.8, 1.0, 1.6, 1.4])


def list_days(first, last):
    return [first + timedelta(days=number) for number in range((last - first).days + 1)]


def compute_mean_demand(days, season=0.3):
    return np.array(
        [
            1000 * WEEKDAY_FACTORS[day.weekday()] * np.exp(-season * np.cos(day.timetuple().tm_yday / 58.1))
            for day in days
        ]
    )


def add_noise(truth, sd=0.05, seed=0):
    return np.round(truth * np.exp(sd * np.random.default_rng(seed).standard_normal(len(truth))))


def prepare_market(days, values, horizon, name="Gate", events=(), frequency=Frequency.DAY, **settings):
    """The last `horizon` values are held out."""
    series = Series(frequency, days[0], np.asarray(values, dtype=float)[:-horizon]).slice_periods()
    panel = Panel(series.last, frequency, {name: series}, events=tuple(events))
    return prepare_panel(panel, Dataset(**settings), {name: horizon})[name]


def compute_forecast(*arguments, **options):
    return prepare_market(*arguments, **options).distribution.center


def compute_forecast_rows(days, values, horizon):
    frame = pl.DataFrame({"date": days, "visitors": np.asarray(values, dtype=float)}).drop_nans()
    return tourcast_dagster.forecast(frame.filter(pl.col("date") <= days[-horizon - 1]), horizon, workers=1)


def apply_days_off(days, country, **options):
    """Any day off is modeled as a Saturday, and a working weekend day as a Tuesday."""
    calendar = holidays.country_holidays(country, years={day.year for day in days}, **options)
    weekdays = [5 if day in calendar else 1 if day in calendar.weekend_workdays else day.weekday() for day in days]
    return compute_mean_demand(days) * WEEKDAY_FACTORS[weekdays] / WEEKDAY_FACTORS[[day.weekday() for day in days]]


def test_weekday_profile_and_annual_season_are_forecast():
    days = list_days(date(2021, 1, 1), date(2023, 6, 30))
    market = prepare_market(days, add_noise(compute_mean_demand(days)), 91)
    assert np.abs(market.distribution.center / compute_mean_demand(days)[-91:] - 1).mean() < 0.03
    assert "holidays" not in market.structural.summary.specification


@pytest.mark.parametrize(
    ("country", "options", "last"),
    [("CN", {}, date(2024, 10, 14)), ("JP", {}, date(2024, 10, 15)), ("DE", {"subdiv": "NW"}, date(2024, 6, 2))],
)
def test_relevant_calendar_is_selected_from_demand_alone(country, options, last):
    days = list_days(date(2022, 10, 1), last)
    truth = apply_days_off(days, country, **options)
    market = prepare_market(days, add_noise(truth), 35)
    holiday_mask = (truth != compute_mean_demand(days))[-35:]
    assert f"{country} holidays" in market.structural.summary.specification
    assert holiday_mask.sum() >= 3
    assert np.abs(market.distribution.center / truth[-35:] - 1)[holiday_mask].mean() < 0.12


def test_working_saturday_in_china_is_forecast_as_a_weekday():
    days = list_days(date(2022, 10, 1), date(2024, 10, 19))
    *_, working_saturday, _, _, _, _, _, _, free_saturday = compute_forecast(
        days, add_noise(apply_days_off(days, "CN")), 28
    )
    assert working_saturday < 0.65 * free_saturday


def test_bridge_day_is_learned_from_earlier_ones():
    days = list_days(date(2021, 1, 1), date(2024, 5, 10))
    off = holidays.country_holidays("FR", years=range(2020, 2026))
    neighbor_offsets = {0: timedelta(days=1), 4: timedelta(days=-1)}
    bridge = np.array(
        [day.weekday() in neighbor_offsets and day + neighbor_offsets[day.weekday()] in off for day in days]
    )
    truth = apply_days_off(days, "FR") * np.where(bridge, 1.7, 1)
    assert bridge[-1]
    assert compute_forecast(days, add_noise(truth), 14)[-1] == pytest.approx(truth[-1], rel=0.15)


@pytest.mark.parametrize("country_options", [{"country": "United States"}, {"name": "United States"}])
def test_named_country_holiday_applies_before_it_is_observed(country_options):
    days = list_days(date(2024, 7, 10), date(2024, 9, 2))
    values = add_noise(compute_mean_demand(days))
    assert compute_forecast(days, values, 7, **country_options)[-1] > 1.15 * compute_forecast(days, values, 7)[-1]


def test_easter_effect_is_estimated_where_it_is_a_working_day():
    days = list_days(date(2020, 1, 1), date(2024, 4, 30))
    truth = compute_mean_demand(days) * [1.5 if -7 <= (day - easter(day.year)).days <= 6 else 1 for day in days]
    assert np.abs(compute_forecast(days, add_noise(truth), 49) / truth[-49:] - 1).mean() < 0.06


def test_outlier_is_not_repeated_a_year_later():
    days = list_days(date(2023, 1, 1), date(2024, 9, 15))
    storm = [0.15 if date(2023, 9, 1) <= day <= date(2023, 9, 3) else 1 for day in days]
    assert compute_forecast(days, add_noise(compute_mean_demand(days) * storm), 28) == pytest.approx(
        compute_mean_demand(days)[-28:], rel=0.12
    )


def test_level_drop_is_tracked_within_two_weeks():
    days = list_days(date(2022, 1, 1), date(2024, 5, 31))
    truth = compute_mean_demand(days) * np.where(np.arange(len(days)) >= len(days) - 42, 0.2, 1)
    market = prepare_market(days, add_noise(truth), 28)
    assert market.distribution.center.sum() == pytest.approx(truth[-28:].sum(), rel=0.2)
    assert market.raw.disrupted[-7:].all()
    assert not market.raw.disrupted[:-21].any()


def simulate_collapse(days):
    """Demand drops to 5% within two weeks of March 2020, and mostly recovers during 2021."""
    elapsed_days = np.array([(day - date(2020, 3, 10)).days for day in days])
    return compute_mean_demand(days) * (0.05 + 0.95 / (1 + np.exp((380 - elapsed_days) / 60))) ** np.clip(
        elapsed_days / 14, 0, 1
    )


@pytest.mark.parametrize("last", [date(2021, 3, 31), date(2022, 3, 31)])
def test_collapse_is_not_repeated_a_year_later(last):
    days = list_days(date(2018, 1, 1), last)
    truth = simulate_collapse(days)
    ratio = compute_forecast(days, add_noise(truth), 28) / compute_mean_demand(days)[-28:]
    assert ratio[-7:].mean() == pytest.approx((truth / compute_mean_demand(days))[-29], rel=0.1)


def test_ongoing_recovery_is_extrapolated():
    days = list_days(date(2018, 1, 1), date(2021, 4, 30))
    truth = simulate_collapse(days)
    ratio = compute_forecast(days, add_noise(truth), 91) / compute_mean_demand(days)[-91:]
    assert 1.3 * (truth / compute_mean_demand(days))[-92] < ratio[-7:].mean() < 1


@pytest.mark.parametrize("closed_day", [0.0, np.nan])
@pytest.mark.parametrize("weeks", [4, 70])
def test_weekly_closing_day_is_forecast_as_zero(closed_day, weeks):
    days = list_days(date(2024, 7, 5) - timedelta(weeks=weeks), date(2024, 7, 19))
    monday = np.array([day.weekday() == 0 for day in days])
    rows = compute_forecast_rows(days, np.where(monday, closed_day, add_noise(compute_mean_demand(days))), 14)
    assert not rows.filter(monday[-14:]).select("forecast", "upper_95").to_numpy().any()
    assert rows.filter(~monday[-14:])["forecast"].to_numpy() == pytest.approx(
        compute_mean_demand(days)[-14:][~monday[-14:]], rel=0.15
    )


def test_long_gap_is_not_a_closure():
    days = list_days(date(2022, 1, 1), date(2023, 3, 14))
    values = np.where(
        [date(2022, 9, 1) <= day < date(2023, 2, 28) for day in days], np.nan, add_noise(compute_mean_demand(days))
    )
    assert compute_forecast(days, values, 14) == pytest.approx(compute_mean_demand(days)[-14:], rel=0.25)


def test_recurring_closures_are_forecast_but_a_single_one_is_not():
    days = list_days(date(2021, 6, 1), date(2024, 4, 30))
    closed = [(day.month, day.day) == (12, 25) or day in (easter(day.year), date(2023, 3, 7)) for day in days]
    predicted = compute_forecast(days, np.where(closed, 0, add_noise(compute_mean_demand(days))), 140)
    assert [day for day, value in zip(days[-140:], predicted, strict=True) if not value] == [
        date(2023, 12, 25),
        easter(2024),
    ]


def test_closing_day_opens_on_a_holiday_if_earlier_ones_did():
    days = list_days(date(2023, 1, 1), date(2024, 7, 22))
    off = holidays.country_holidays("JP", years=(2023, 2024))
    closed = np.array([day.weekday() == 0 and day not in off for day in days])
    predicted = compute_forecast(days, np.where(closed, 0, add_noise(compute_mean_demand(days))), 21, country="Japan")
    assert date(2024, 7, 15) in off
    assert list(predicted == 0) == list(closed[-21:])


@pytest.mark.parametrize("last", [date(2023, 12, 15), date(2024, 2, 15), date(2024, 5, 15)])
def test_seasonal_closure_is_forecast(last):
    days = list_days(date(2021, 4, 1), last)
    truth = compute_mean_demand(days) * [4 <= day.month <= 10 for day in days]
    market = prepare_market(days, add_noise(truth), 75)
    assert np.count_nonzero((market.distribution.center == 0) != (truth[-75:] == 0)) <= 1
    assert market.distribution.center.sum() == pytest.approx(truth[-75:].sum(), rel=0.1)
    assert not market.raw.disrupted.any()


def test_nonrecurring_closure_is_a_disruption():
    days = list_days(date(2018, 6, 1), date(2021, 4, 30))
    closed = np.array([date(2020, 3, 15) <= day < date(2020, 6, 1) for day in days])
    market = prepare_market(days, np.where(closed, 0, add_noise(compute_mean_demand(days))), 60)
    assert market.distribution.center == pytest.approx(compute_mean_demand(days)[-60:], rel=0.15)
    assert list(market.raw.disrupted) == list(closed[:-60])


def test_forecast_and_intervals_respect_the_capacity():
    days = list_days(date(2022, 5, 1), date(2023, 7, 31))
    uncensored = compute_mean_demand(days, season=0.6)
    rows = compute_forecast_rows(days, np.minimum(add_noise(uncensored), 2000), 28)
    assert rows["upper_95"].max() == pytest.approx(2000)
    assert rows["forecast"].to_numpy() == pytest.approx(np.minimum(uncensored, 2000)[-28:], rel=0.1)


@pytest.mark.parametrize("values", [add_noise(np.full(400, 500.0)), np.random.default_rng(1).poisson(0.7, 400)])
def test_uncensored_demand_has_no_upper_bound(values):
    market = prepare_market(list_days(date(2023, 1, 1), date(2024, 2, 4)), values, 7)
    assert np.isinf(market.distribution.upper_bound).all()


@pytest.mark.parametrize("kind", ["temporary", "ongoing"])
def test_declared_closure_stops_at_its_end_date(kind):
    days = list_days(date(2023, 1, 1), date(2024, 6, 30))
    event = Event(None, date(2024, 5, 20), date(2024, 6, 10), kind, date(2024, 5, 20))
    truth = compute_mean_demand(days) * [not event.first <= day <= event.last for day in days]
    assert compute_forecast(days, add_noise(truth), 28, events=[event]) == pytest.approx(truth[-28:], rel=0.15)


def test_demand_recovers_gradually_after_an_ongoing_event():
    days = list_days(date(2022, 1, 1), date(2024, 8, 31))
    event = Event(None, date(2024, 3, 1), date(2024, 5, 31), "ongoing", date(2024, 3, 1))
    values = add_noise(compute_mean_demand(days) * [0.4 if day >= event.first else 1 for day in days])
    ratio = compute_forecast(days, values, 123, events=[event]) / compute_mean_demand(days)[-123:]
    assert ratio[:31].mean() == pytest.approx(0.4, abs=0.05)
    assert 0.55 < ratio[-7:].mean() < 0.9


def test_weekly_forecast_follows_the_season_and_the_lunar_new_year():
    days = list_days(date(2019, 1, 7), date(2024, 3, 31))
    truth = apply_days_off(days, "CN").reshape(-1, 7).sum(axis=1)
    predicted = compute_forecast(days, add_noise(truth, 0.02), 13, frequency=Frequency.WEEK)
    assert predicted == pytest.approx(truth[-13:], rel=0.1)
    assert predicted.argmax() == truth[-13:].argmax()


def test_intervals_are_calibrated_for_a_random_walk_level():
    days = list_days(date(2023, 1, 1), date(2023, 10, 31))
    generator = np.random.default_rng(2)
    columns = {
        f"Gate {n}": add_noise(
            compute_mean_demand(days) * np.exp(generator.normal(0, 0.01, len(days)).cumsum()), 0.1, n
        )
        for n in range(20)
    }
    rows = tourcast_dagster.backtest(pl.DataFrame({"date": days} | columns), days[-29], 28, "tourcast", workers=1)
    coverage = [rows.select(pl.col("actual").is_between(f"lower_{n}", f"upper_{n}").mean()).item() for n in (80, 95)]
    assert 0.74 < coverage[0] < 0.9
    assert 0.92 < coverage[1] < 0.995


def test_holidays_and_closures_are_removed_for_other_models_and_restored():
    days = list_days(date(2023, 1, 1), date(2024, 10, 8))
    truth = apply_days_off(days, "CN") * [day.weekday() != 2 for day in days]
    market = prepare_market(days, add_noise(truth, 0.02), 14)
    open_days = truth[:-14] > 0
    assert np.abs(market.cleaned.demand.values / compute_mean_demand(days)[:-14] - 1)[open_days].mean() < 0.025
    assert market.restore_effects(compute_mean_demand(days)[-14:]) == pytest.approx(truth[-14:], rel=0.2)


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([0.0, 0.0, np.nan, 1.0, 3.0, 250.0, 261.0, 1e6]), max_size=70),
    st.sampled_from([0.0, 40.0]),
    st.sampled_from([Frequency.DAY, Frequency.WEEK]),
    st.sampled_from([0.001, 7.0]),
)
def test_short_series_has_a_finite_scale_equivariant_forecast(values, last, frequency, scale):
    values, days = np.array([*values, last, *[np.nan] * 10]), [date(2024, 1, 1)]
    unscaled, scaled = (prepare_market(days, values * factor, 10, frequency=frequency) for factor in (1, scale))
    assert all(np.isfinite(array).all() for name, array in vars(unscaled.distribution).items() if name != "upper_bound")
    assert (unscaled.distribution.center >= 0).all()
    assert unscaled.distribution.center.max() <= 5 * np.nanmax(values)
    assert scaled.distribution.center == pytest.approx(scale * unscaled.distribution.center, rel=1e-4, abs=1e-6)
