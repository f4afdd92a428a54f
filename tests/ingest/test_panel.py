from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.hierarchy import Hierarchy
from tourcast_dagster.domain.observations import Kind
from tourcast_dagster.domain.panel import Event, SeriesKey
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.panel import build_panel, compute_total_excess, list_as_of_dates
from tourcast_dagster.ingest.vintages import Vintage, extend_series, merge_vintages

NAN = np.nan


def build_series(values, start=date(2020, 1, 1)):
    return Series(Frequency.MONTH, start, np.array(values, dtype=float))


def build_vintage(known_on, values, kind=Kind.MARKET):
    return Vintage(known_on, (build_series(values),), lag_days=18, kind=kind)


MARKETS = {"A": (build_vintage(date(2020, 4, 25), [1, 2, 3]), build_vintage(date(2020, 8, 1), [10, 20, 30, 40, 50]))}
TWO_VINTAGES = Archive.from_markets(Dataset(), MARKETS)


@pytest.mark.parametrize(
    ("as_of", "values", "revised"),
    [
        (date(2020, 3, 18), [1], True),
        (date(2020, 3, 19), [1, 2], True),
        (date(2020, 4, 25), [1, 2, 3], False),
        (date(2020, 7, 31), [1, 2, 3], False),
        (date(2020, 8, 1), [10, 20, 30, 40, 50], False),
    ],
)
def test_a_series_comes_whole_from_one_snapshot_and_only_the_first_is_backdated(as_of, values, revised):
    panel = build_panel(TWO_VINTAGES, as_of)
    assert (panel.demand["A"].values.tolist(), panel.is_revised) == (values, revised)


def test_as_of_dates_are_the_days_on_which_a_later_period_was_published():
    assert list_as_of_dates(TWO_VINTAGES) == {
        date(2020, 2, 19): date(2020, 1, 1),
        date(2020, 3, 19): date(2020, 2, 1),
        date(2020, 4, 19): date(2020, 3, 1),
        date(2020, 8, 1): date(2020, 5, 1),
    }


def test_an_event_is_unknown_before_its_own_date():
    event = Event(None, date(2020, 1, 1), None, "ongoing", known_on=date(2020, 5, 1))
    archive = Archive.from_markets(Dataset(), MARKETS, events=(event,))
    assert [build_panel(archive, date(2020, *day)).events for day in ((4, 30), (5, 1))] == [(), (event,)]


def test_a_markets_start_excludes_earlier_periods():
    archive = Archive.from_markets(Dataset(market={"A": {"start": date(2020, 3, 1)}}), MARKETS)
    series = build_panel(archive, date(2021, 1, 1)).demand["A"]
    assert (series.start, series.values.tolist()) == (date(2020, 3, 1), [30, 40, 50])


@pytest.mark.parametrize(
    ("new", "start", "values"),
    [
        (build_series([9, 4], date(2020, 3, 1)), date(2020, 1, 1), [1, 2, 9, 4]),
        (build_series([5], date(2020, 5, 1)), date(2020, 1, 1), [1, 2, 3, NAN, 5]),
        (build_series([7, 8], date(2019, 12, 1)), date(2019, 12, 1), [7, 8, 2, 3]),
        (build_series([8, NAN, 9], date(2020, 2, 1)), date(2020, 1, 1), [1, 8, 3, 9]),
        (build_series([5, 6]), date(2020, 1, 1), [5, 6, 3]),
    ],
)
def test_a_users_file_overwrites_its_own_span(new, start, values):
    result = extend_series(build_series([1, 2, 3]), new)
    assert result.start == start
    assert_array_equal(result.values, values)


def test_a_corrected_history_keeps_the_months_added_since_but_a_shortened_one_does_not():
    day = date(2021, 1, 1)
    files = [
        build_series([1, 2, 3]),
        build_series([4], date(2020, 4, 1)),
        build_series([1, 9, 3]),
        build_series([1, 9]),
    ]
    history = merge_vintages([Vintage(day, (series,)) for series in files], "extend")
    assert [step.windows[0].values.tolist() for step in history[2:]] == [[1, 9, 3, 4], [1, 9]]


def test_search_windows_accumulate():
    history = merge_vintages(
        [build_vintage(date(2020, 6, 1), [1, 2]), build_vintage(date(2020, 7, 1), [3, 4])], "windows"
    )
    assert [len(step.windows) for step in history] == [1, 2]


def build_demand(**histories):
    keys = {name: SeriesKey("demand", name, "visits", Frequency.MONTH) for name in histories}
    return {keys[name]: history for name, history in histories.items()}


def get_remainder(total, listed, unlisted=()):
    day = date(2021, 1, 1)
    others = {f"Unlisted {index}": (build_vintage(day, values),) for index, values in enumerate(unlisted)}
    demand = build_demand(A=(build_vintage(day, listed),), Total=(build_vintage(day, total, Kind.TOTAL),), **others)
    remainder = build_panel(Archive(Dataset(markets=("A",)), demand), day).demand.get("Other markets")
    return remainder and remainder.values.tolist()


def test_the_remainder_is_the_total_less_the_listed_markets():
    assert get_remainder([100, 200], [60, 150, 90]) == [40, 50]


def test_markets_that_add_up_leave_no_remainder():
    assert get_remainder([100_000, 200_001], [100_000, 200_000]) is None


def test_unlisted_markets_extend_the_remainder_past_a_late_total_as_far_as_they_have_reported():
    assert get_remainder([100, 200], [60, 150], [[30, 35, 33, 31], [10, 15, 12]]) == [40, 50, 45]


def test_the_hierarchy_keeps_subtotals_out_of_every_group():
    day = date(2021, 1, 1)
    kinds = {"A": Kind.MARKET, "B": Kind.MARKET, "Coast": Kind.SUBTOTAL, "Total": Kind.TOTAL}
    values = {"A": [1], "B": [2], "Coast": [3], "Total": [10]}
    demand = build_demand(**{name: (build_vintage(day, values[name], kind),) for name, kind in kinds.items()})
    panel = build_panel(Archive(Dataset(groups={"West": ("b", "Coast")}), demand, with_subtotals=True), day)
    markets = ("A", "B", "Other markets")
    assert panel.hierarchy == Hierarchy(markets, {"All markets": markets, "West": ("B",)}, ("Coast",), "Total")


def test_a_later_breakdown_of_a_market_is_not_backdated_beside_it():
    first, later = date(2020, 4, 25), date(2020, 8, 1)
    part = (build_vintage(later, [1, 1, 1, 1]),)
    coast = (build_vintage(first, [2, 2, 2]), build_vintage(later, [2, 2, 2, 2], Kind.SUBTOTAL))
    archive = Archive(Dataset(), build_demand(Coast=coast, North=part, South=part))
    assert [build_panel(archive, day).hierarchy.markets for day in (first, later)] == [("Coast",), ("North", "South")]


def test_a_market_that_is_added_later_is_backdated_and_marks_the_panel_as_revised():
    demand = build_demand(
        A=(build_vintage(date(2020, 4, 25), [1, 2, 3]),), B=(build_vintage(date(2020, 8, 1), [4, 5, 6, 7]),)
    )
    panel = build_panel(Archive(Dataset(), demand), date(2020, 4, 25))
    assert (panel.demand["B"].values.tolist(), panel.is_revised) == ([4, 5, 6], True)


def test_the_total_check_uses_the_vintages_of_its_date():
    first, later = date(2020, 4, 25), date(2020, 8, 1)
    total = (build_vintage(first, [10, 10], Kind.TOTAL), build_vintage(later, [8, 8], Kind.TOTAL))
    archive = Archive(Dataset(), build_demand(A=(build_vintage(first, [10, 10]),), Total=total))
    assert [compute_total_excess(archive, day) for day in (first, later)] == [None, 0.25]
