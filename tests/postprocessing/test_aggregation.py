from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.forecasting.engine import Engine
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.vintages import Vintage
from tourcast_dagster.postprocessing.adjustments import Adjustment, apply_assumptions
from tourcast_dagster.postprocessing.aggregation import aggregate_forecasts
from tourcast_dagster.postprocessing.forecast_paths import build_base_paths


def forecast_naive(demand, frequency=Frequency.MONTH, start=date(2022, 1, 1), **settings):
    """The naive forecast repeats the last value, so every total can be worked out by hand."""
    dataset = Dataset(**settings)
    markets = {
        name: (Vintage(date(2030, 1, 1), (Series(frequency, start, np.array(values, dtype=float)),)),)
        for name, values in demand.items()
    }
    [live] = Engine(Archive.from_markets(dataset, markets), {"naive": {}}).compute_forecasts(
        [date(2030, 1, 1)], ["naive"]
    )
    return live, build_base_paths(live, "naive").points, dataset


def build_tables(demand, targets=None, **settings):
    live, forecasts, dataset = forecast_naive(demand, **settings)
    return aggregate_forecasts(build_base_paths(live, "naive"), forecasts, dataset, targets or {})


def get_yearly_values(outlook, market, column="forecast"):
    return dict(outlook.filter(market=market, span="year").select("year", column).rows())


RAGGED = {"A": [10] * 12 + [20] * 6, "B": [1] * 12 + [3] * 4}


def test_a_year_is_its_actuals_and_the_forecast_of_the_rest():
    _, outlook = build_tables(RAGGED, baseline_year=2022)
    assert get_yearly_values(outlook, "All markets") == {2022: 132, 2023: 276, 2024: 276}
    assert get_yearly_values(outlook, "All markets", "actual_to_date") == {2022: 132, 2023: 132, 2024: 0}
    assert get_yearly_values(outlook, "A", "growth") == {2022: None, 2023: 1, 2024: 0}
    assert get_yearly_values(outlook, "B", "baseline_share") == {2022: 1, 2023: 3, 2024: 3}


def test_a_group_starts_at_the_earliest_origin_and_includes_later_actuals():
    by_group, _ = build_tables(RAGGED)
    assert by_group.select("period", "forecast", "actual_to_date").head(3).rows() == [
        (date(2023, 5, 1), 23, 20),
        (date(2023, 6, 1), 23, 20),
        (date(2023, 7, 1), 23, 0),
    ]


def test_an_averaged_measure_is_never_summed():
    by_group, outlook = build_tables({"A": [80] * 18, "B": [60] * 16}, aggregate="mean")
    assert set(by_group["forecast"]) == set(outlook.filter(market="All markets")["forecast"]) == {70}
    assert set(outlook.filter(market="A")["forecast"]) == {80}


def test_only_whole_fiscal_years_appear_named_after_their_end():
    _, outlook = build_tables({"A": [10] * 18}, fiscal_year_start=4)
    assert outlook.filter(market="A", span="year").select("span_label", "first_day", "last_day", "forecast").rows() == [
        ("FY2023", date(2022, 4, 1), date(2023, 3, 31), 120),
        ("FY2024", date(2023, 4, 1), date(2024, 3, 31), 120),
        ("FY2025", date(2024, 4, 1), date(2025, 3, 31), 120),
    ]


def test_a_past_year_with_a_gap_is_left_out_and_this_years_gap_is_estimated():
    # A gap that ended with the first year would be a closed season.
    _, outlook = build_tables({"A": [10] * 5 + [np.nan] * 3 + [10] * 4 + [20, np.nan, 20, 20]})
    assert outlook.filter(market="A", span="year").select("year", "estimated", "forecast").rows()[0] == (2023, 10, 230)


def test_target_probability_agrees_with_the_interval():
    demand = {"A": np.random.default_rng(0).normal(100, 5, 42)}
    lower, upper = (
        build_tables(demand)[1].filter(market="A", span="year", year=2026).select("lower_80", "upper_80").row(0)
    )
    targets = {("A", False): {(2026, None): lower, (2022, None): 1e6}, ("All markets", True): {(2026, None): upper}}
    _, outlook = build_tables(demand, targets)
    assert get_yearly_values(outlook, "A", "target_probability")[2026] == pytest.approx(0.9, abs=0.01)
    assert get_yearly_values(outlook, "All markets", "target_probability")[2026] == pytest.approx(0.1, abs=0.01)
    assert get_yearly_values(outlook, "A", "target_probability")[2022] == 0


def test_a_week_is_shared_between_years_by_its_days():
    _, outlook = build_tables({"A": [7] * 60}, frequency=Frequency.WEEK, start=date(2022, 12, 26))
    assert get_yearly_values(outlook, "A") == pytest.approx({2023: 365, 2024: 366, 2025: 365})


@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(0, 10**6), min_size=25, max_size=30), min_size=1, max_size=3), st.integers(1, 12))
def test_totals_add_up_and_lie_within_their_intervals(series, fiscal_start):
    _, outlook = build_tables(dict(zip("ABC", series, strict=False)), fiscal_year_start=fiscal_start)
    market_sums = outlook.filter(~pl.col("is_group")).group_by("span_label").agg(summed=pl.sum("forecast"))
    quarter_sums = outlook.filter(span="quarter").group_by("market", "year").agg(summed=pl.sum("forecast"))
    for joined in (
        outlook.filter("is_group").join(market_sums, on="span_label"),
        outlook.filter(span="year").join(quarter_sums, on=["market", "year"]),
    ):
        assert len(joined) and np.allclose(joined["forecast"], joined["summed"])
    ordered = outlook.filter("is_forecast").select("lower_95", "lower_80", "forecast", "upper_80", "upper_95")
    assert (np.diff(ordered.to_numpy(), prepend=0) >= 0).all()


def apply_adjustments(*adjustments):
    live, forecasts, _ = forecast_naive(RAGGED, horizon=3)
    result, effects = apply_assumptions(forecasts, live.panel, adjustments)
    return {market: values.round(9).tolist() for market, values in result.items()}, effects


def test_adjustments_apply_in_order_and_only_to_forecasts():
    halved = Adjustment(("A", "B"), date(2023, 1, 1), date(2023, 7, 31), -50, None)
    fixed = Adjustment(("A",), date(2023, 9, 1), None, None, 7)
    past = Adjustment(("A",), date(2023, 1, 1), date(2023, 6, 30), 10, None)
    assert apply_adjustments(halved, fixed, past) == (
        {"A": [10, 20, 7], "B": [1.5, 1.5, 1.5, 3, 3]},
        [-14.5, -13, None],
    )


def test_an_adjustment_of_some_days_moves_its_share_of_the_period():
    result, _ = apply_adjustments(Adjustment(("A",), date(2023, 9, 1), date(2023, 9, 6), -50, None))
    assert result["A"] == [20, 20, 18]


def test_a_market_with_an_end_is_zero_from_then_on():
    ends = {"A": {"end": date(2023, 8, 15)}, "B": {"end": date(2023, 4, 30)}}
    _, outlook = build_tables(RAGGED, market=ends)
    assert get_yearly_values(outlook, "All markets") == {2022: 132, 2023: 172, 2024: 0}


def test_a_groups_value_is_shared_among_the_markets_that_are_still_forecast():
    result, _ = apply_adjustments(Adjustment(("A", "B"), date(2023, 6, 1), date(2023, 7, 31), None, 46))
    assert result == {"A": [40, 20, 20], "B": [3, 26, 6, 3, 3]}


def test_a_filled_gap_widens_the_interval_of_its_open_year():
    def compute_width(march):
        _, outlook = build_tables({"A": [100] * 12 + [200] * 12 + [300, 300, march] + [300] * 8})
        return get_yearly_values(outlook, "A", "upper_80")[2024] - get_yearly_values(outlook, "A", "lower_80")[2024]

    # Every year-on-year change is 100, and a normal 80% interval is 2.56 standard deviations wide.
    assert compute_width(np.nan) > 240 > compute_width(300)
