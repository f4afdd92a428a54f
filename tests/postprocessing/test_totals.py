"""Known totals, ended markets, averages and like-for-like comparisons, on panels that can be summed by hand."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.observations import Kind
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.forecasting.engine import Engine
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.vintages import Vintage
from tourcast_dagster.postprocessing.adjustments import Adjustment, apply_assumptions
from tourcast_dagster.postprocessing.aggregation import aggregate_forecasts
from tourcast_dagster.postprocessing.constraints import constrain_result
from tourcast_dagster.postprocessing.forecast_paths import build_base_paths
from tourcast_dagster.postprocessing.frames import build_forecast_frame
from tourcast_dagster.postprocessing.weights import attach_weights

AS_OF = date(2030, 1, 1)
NAN = np.nan


def build_series(values):
    return Series(Frequency.MONTH, date(2022, 1, 1), np.array(values, dtype=float)).slice_periods()


def forecast_naive(demand, **dataset_settings):
    """The series start in January 2022, and the one named `Total` is the source's total."""
    histories = {
        name: (Vintage(AS_OF, (build_series(values),), kind=Kind.TOTAL if name == "Total" else Kind.MARKET),)
        for name, values in demand.items()
    }
    archive = Archive.from_markets(Dataset(**dataset_settings), histories)
    [result] = Engine(archive, {"naive": {}}).compute_forecasts([AS_OF], ["naive"])
    return result


def get_points(result):
    return build_base_paths(result, "naive").points


def build_tables(result, **dataset_settings):
    result = constrain_result(result)
    return aggregate_forecasts(build_base_paths(result, "naive"), get_points(result), Dataset(**dataset_settings), {})


def get_years(outlook, column="forecast", market="All markets"):
    return dict(outlook.filter(market=market, span="year").select("year", column).rows())


TOTAL_AHEAD = {"Total": [100] * 22 + [130, 70], "A": [60] * 24, "B": [30] * 22, "C": [10] * 22}


def test_a_known_total_is_the_actual_and_late_markets_share_the_difference():
    result = forecast_naive(TOTAL_AHEAD)
    by_group, outlook = build_tables(result)
    assert by_group.select("forecast", "actual_to_date", "lower_95", "upper_95").head(2).rows() == [
        (130,) * 4,
        (70,) * 4,
    ]
    assert get_years(outlook, "is_forecast") == {2022: False, 2023: False, 2024: True, 2025: True}
    assert get_years(outlook, "actual_to_date")[2023] == 1200
    points = get_points(constrain_result(result))
    assert (points["B"][:3].tolist(), points["C"][:3].tolist()) == ([52.5, 7.5, 30], [17.5, 2.5, 10])


def test_the_only_late_market_is_determined_by_the_total():
    result = constrain_result(forecast_naive({"Total": [100] * 23 + [130], "A": [60] * 24, "B": [40] * 23}))
    rows = build_forecast_frame([build_base_paths(result, "naive")]).filter(market="B")
    assert rows.select("forecast", "lower_95", "upper_95").row(0) == pytest.approx((70, 70, 70))
    assert rows["upper_95"][1] > rows["forecast"][1]


def test_a_known_subtotal_constrains_its_members_before_the_total():
    result = forecast_naive({**TOTAL_AHEAD, "Total": [120] * 22 + [150, 150], "D": [20] * 22})
    hierarchy = replace(result.panel.hierarchy, subtotal_members={"Region": ("B", "C")})
    panel = replace(result.panel, hierarchy=hierarchy, subtotals={"Region": build_series([40] * 22 + [80])})
    points = get_points(constrain_result(replace(result, panel=panel)))
    assert [points[market][:2].tolist() for market in "BCD"] == [[60, 45], [20, 15], [10, 30]]


def test_an_adjustment_does_not_change_a_known_total():
    result = constrain_result(forecast_naive(TOTAL_AHEAD, horizon=1))
    halved = Adjustment(("A", "B", "C"), date(2023, 1, 1), None, -50, None)
    points, effects = apply_assumptions(get_points(result), result.panel, [halved])
    assert points["B"].tolist() == [52.5, 7.5, 15] and effects == [-50]


def test_a_total_that_omits_a_late_market_is_not_an_actual():
    _, outlook = build_tables(forecast_naive({"Total": [100] * 22 + [60, 60], "A": [60] * 24, "B": [40] * 22}))
    assert (get_years(outlook)[2023], get_years(outlook, "is_forecast")[2023]) == (1200, True)


def test_a_known_total_fills_a_gap_in_a_market():
    _, outlook = build_tables(forecast_naive({"Total": [100] * 36, "A": [60] * 36, "B": [40, NAN, NAN] + [40] * 33}))
    assert (get_years(outlook)[2022], get_years(outlook, "estimated")[2022]) == (1200, 0)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=2, max_size=4), st.integers(0, 1000))
def test_markets_add_up_to_the_known_total_whatever_their_lags(lags, seed):
    values = np.random.default_rng(seed).integers(50, 100, (len(lags), 36))
    demand = {f"M{index}": values[index, : 36 - lag] for index, lag in enumerate(lags)}
    _, outlook = build_tables(forecast_naive({"Total": values.sum(axis=0), **demand}))
    assert get_years(outlook, "actual_to_date")[2024] == values[:, 24:].sum()
    assert outlook.filter(is_group=False, span_label="2024")["forecast"].sum() == pytest.approx(values[:, 24:].sum())


def test_a_market_that_ended_long_ago_counts_in_the_past_only():
    result = forecast_naive({"A": [10] * 48, "Old": [5] * 18}, groups={"Closed": ["Old"]})
    _, outlook = build_tables(result)
    assert list(get_points(result)) == ["A"]
    assert get_years(outlook) == {2022: 180, 2023: 150, 2024: 120, 2025: 120, 2026: 120, 2027: 120}
    assert get_years(outlook, market="Old") == get_years(outlook, market="Closed") == {2022: 60, 2023: 30}
    assert set(get_years(outlook, "growth").values()) == {None, 0}


def test_a_market_with_a_future_end_is_still_forecast():
    result = forecast_naive({"A": [10] * 48, "Late": [5] * 18}, market={"Late": {"end": date(2099, 1, 1)}})
    assert list(get_points(result)) == ["A", "Late"]


def test_a_share_of_the_baseline_year_excludes_a_market_that_was_reported_later():
    result = forecast_naive({"A": [10] * 12 + [11] * 24, "B": [NAN] * 12 + [10] * 24})
    _, outlook = build_tables(result, baseline_year=2022)
    assert get_years(outlook, "baseline_share")[2025] == pytest.approx(1.1)


def test_growth_excludes_a_market_that_starts_in_mid_year():
    _, outlook = build_tables(forecast_naive({"A": [10] * 30, "B": [NAN] * 18 + [10] * 12}))
    assert get_years(outlook, "growth") == {2022: None, 2023: 0, 2024: 0, 2025: 0}
    assert get_years(outlook, "prior_year") == {2022: None, 2023: None, 2024: None, 2025: 240}


def test_growth_of_the_sources_own_total_includes_a_new_market():
    demand = {"Total": [10] * 12 + [20] * 18, "A": [10] * 30, "B": [NAN] * 12 + [10] * 18}
    assert get_years(build_tables(forecast_naive(demand))[1], "growth")[2023] == 1


def test_an_average_over_time_is_weighted_by_days_in_actual_to_date_too():
    _, outlook = build_tables(forecast_naive({"A": [70] * 24 + [90, 60]}, unit="%"))
    assert get_years(outlook, "actual_to_date")[2024] == pytest.approx((31 * 90 + 29 * 60) / 60)
    assert get_years(outlook)[2024] == pytest.approx((31 * 90 + 335 * 60) / 366)
    assert get_years(outlook, "actual_to_date")[2025] is None


def test_an_average_over_markets_is_weighted_by_the_weight_dataset():
    result = forecast_naive({"Big": [80] * 24, "Small": [40] * 24}, weight_dataset="rooms")
    rooms = forecast_naive({"big": [300] * 24, "small": [100] * 12 + [300] * 12})
    result = replace(result, panel=attach_weights("occupancy", result.panel, rooms.panel, get_points(rooms)))
    assert get_years(build_tables(result)[1]) == {2022: 70, 2023: 60, 2024: 60, 2025: 60}
    with pytest.raises(TourcastError, match="rooms has no market 'Small'"):
        attach_weights("occupancy", result.panel, forecast_naive({"Big": [1] * 24}).panel, {})


@pytest.mark.parametrize("declaration", [{"aggregate": "mean"}, {"additive": False}])
def test_a_total_that_is_no_sum_is_forecast_as_a_series(declaration):
    by_group, _ = build_tables(forecast_naive({"Total": [75] * 24, "A": [80] * 24, "B": [40] * 24}, **declaration))
    assert set(by_group["forecast"]) == {75}


def test_overlapping_markets_without_a_total_have_no_groups():
    result = forecast_naive({"A": [80] * 24, "B": [40] * 24}, additive=False, groups={"Both": ["A", "B"]})
    by_group, outlook = build_tables(result)
    assert by_group.is_empty() and set(outlook["market"]) == {"A", "B"}


def test_no_forecast_interval_or_adjustment_exceeds_a_declared_ceiling():
    noisy = np.random.default_rng(0).uniform(70, 99, 36)
    result = forecast_naive({"A": [*noisy, 99], "B": [*noisy, 95]}, unit="%", market={"B": {"upper_bound": 90}})
    result = constrain_result(result)
    doubled = Adjustment(("A", "B"), date(2026, 1, 1), None, 100, None)
    points, _ = apply_assumptions(get_points(result), result.panel, [doubled])
    paths = replace(build_base_paths(result, "naive"), points=points)
    rows = build_forecast_frame([paths])
    assert dict(rows.group_by("market").agg(pl.max("upper_95")).rows()) == {"A": 100, "B": 90}
    _, outlook = aggregate_forecasts(paths, points, Dataset(), {})
    assert outlook.filter("is_group", year=2026)["upper_95"].max() == pytest.approx(95)
