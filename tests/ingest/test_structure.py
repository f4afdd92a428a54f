"""The totals, subtotals and markets that are found in a user's file."""

import csv
import io
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tourcast_dagster.cli.summaries import describe_file
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.ingest import structure
from tourcast_dagster.ingest.dataset_archive import build_archive, infer_file_structure
from tourcast_dagster.ingest.histories import build_snapshot_histories
from tourcast_dagster.ingest.panel import build_panel
from tourcast_dagster.ingest.parsing import parse_file
from tourcast_dagster.tabular.options import ReadOptions

START, AS_OF = date(2020, 1, 1), date(2023, 1, 1)
MONTHS = [str(month)[:7] for month in Frequency.MONTH.list_periods(START, 36)]
A, B, C, D, E = np.random.default_rng(3).integers(1000, 50_000, (5, 36))


def parse_rows(rows):
    text = io.StringIO()
    csv.writer(text).writerows([["" if cell != cell else cell for cell in row] for row in rows])
    return parse_file("demand", File("demand.csv", text.getvalue().encode()), ReadOptions(), AS_OF)


def build_rows(series, headings=("Market",)):
    """Return a row for each series. A tuple has a label for each of `headings`."""
    labels = [name if isinstance(name, tuple) else (name,) for name in series]
    return [[*headings, *MONTHS], *([*key, *values] for key, values in zip(labels, series.values(), strict=True))]


def read_archive(rows, **dataset_settings):
    demand = build_snapshot_histories("demand", parse_rows(rows).rows, AS_OF)
    return build_archive("visits", Dataset(**dataset_settings), demand)


def read_panel(series, headings=("Market",), **dataset_settings):
    return build_panel(read_archive(build_rows(series, headings), **dataset_settings), AS_OF)


def sum_markets(panel):
    return np.nansum(
        [series.get_window(START, 36) for series in {**panel.demand, **panel.ended}.values()], axis=0
    ).tolist()


def mask_periods(values, begin, end=None):
    masked = values.astype(float)
    masked[begin:end] = np.nan
    return masked


def read_kinds(**series):
    rows = parse_rows([["Month", *series], *zip(MONTHS, *series.values(), strict=True)]).rows
    found = infer_file_structure(rows, Dataset())
    assert found.question is None
    return dict.fromkeys(found.subtotals, "subtotal") | ({found.total.market: "total"} if found.total else {})


@pytest.mark.parametrize(
    "name", ["Total", "GRAND TOTAL", "All markets", "World", "Total arrivals", "TOTAL (2)", "Insgesamt", "合计"]
)
def test_a_named_total_is_the_total_even_if_markets_are_missing(name):
    assert read_kinds(a=A, b=B, **{name: A + B + C}) == {name: "total"}


def test_an_unnamed_total_is_found_by_its_sum_despite_rounding():
    assert read_kinds(a=A, Fiji=A + B + C, b=B, c=C) == {"Fiji": "total"}
    assert read_kinds(**{n: x.round(-2) for n, x in {"a": A, "b": B, "c": C, "Fiji": A + B + C}.items()}) == {
        "Fiji": "total"
    }
    assert read_kinds(a=A, b=B, c=C, Visitors=A + B + C) == {"Visitors": "total"}


@settings(max_examples=20, deadline=None)
@given(st.randoms())
def test_subtotals_are_found_in_any_order(random):
    values = {"a": A, "b": B, "c": C, "d": D, "e": E, "West": A + B, "Europe": A + B + C, "Asia": D + E}
    values["Fiji"] = A + B + C + D + E
    actual = read_kinds(**dict(random.sample(list(values.items()), len(values))))
    assert actual == {"West": "subtotal", "Europe": "subtotal", "Asia": "subtotal", "Fiji": "total"}


def test_a_subtotal_is_found_without_a_total():
    assert read_kinds(Europe=A + B + C, a=A, b=B, c=C, d=D // 9) == {"Europe": "subtotal"}
    assert read_kinds(a_sum=A + B, a=A, b=B, c_sum=C + D, c=C, d=D) == {
        "a_sum": "subtotal",
        "c_sum": "subtotal",
    }


@pytest.mark.parametrize(
    "values",
    [
        {"Total": A},
        {"a": A, "copy": A},
        {"a": A, "b": 2 * A, "c": 3 * A},
        {"a": A * 0 + 100, "b": A * 0 + 200, "c": A * 0 + 300},
        {"a": A * 1000, "b": A * 1000 + 5, "tiny": B // 10_000},
        {"Total Europe": A, "Total Asia": B},
        {"Sea World": A + B + C, "Zoo": A, "All other": B},
    ],
)
def test_markets_are_not_classified_as_totals(values):
    assert read_kinds(**values) == {}


def test_a_region_is_a_subtotal_although_a_member_starts_late():
    late = mask_periods(C, 0, 20)
    region = A + B + np.nan_to_num(late)
    panel = read_panel({"Arrivals in all": region + D, "Coast": region, "a": A, "b": B, "late": late, "d": D})
    assert (panel.hierarchy.total, panel.hierarchy.subtotal_members) == (
        "Arrivals in all",
        {"Coast": ("a", "b", "late")},
    )
    assert sum_markets(panel) == panel.total.values.tolist() == (region + D).tolist()


@pytest.mark.parametrize(
    "names",
    [
        ("Europe", "Spain", "Italy", "Chile"),
        ("Total Asia", "China", "Korea", "Peru"),
        ("欧州計", "イタリア", "ドイツ", "タイ"),
    ],
)
def test_a_known_region_contains_its_listed_countries(names):
    panel = read_panel(dict(zip(names, (A + B + C, A, B, D), strict=True)))
    assert panel.demand[f"{names[0]} (other)"].values.tolist() == C.tolist()
    assert sum_markets(panel) == (A + B + C + D).tolist()


def test_a_region_that_is_smaller_than_its_countries_is_a_market():
    assert read_kinds(Europe=C // 3, Spain=A, Italy=B) == {}


def test_members_that_ended_become_a_part_of_their_continuing_region():
    panel = read_panel({"North": A + B + C, "a": mask_periods(A, 14), "b": mask_periods(B, 14), "c": C, "d": D})
    assert {name: series.values.tolist() for name, series in panel.demand.items()} == {
        "North (other)": (A + B).tolist(),
        "c": C.tolist(),
        "d": D.tolist(),
    }


def test_an_ended_market_does_not_end_the_remainder():
    ended = mask_periods(B, 12)
    panel = read_panel({"Total": A + np.nan_to_num(ended) + C, "a": A, "b": ended})
    assert panel.demand["Other markets"].values.tolist() == C.tolist()


@pytest.mark.parametrize("with_total", [True, False])
def test_a_market_may_have_total_in_its_name(with_total):
    series = {"UK Total": 9 * A + B + C, "Chile": B, "Peru": C}
    panel = read_panel(({"Total": sum(series.values()) + D} if with_total else {}) | series)
    assert set(panel.hierarchy.markets) - {"Other markets"} == set(series)


def test_an_unnamed_total_is_found_among_more_series_than_periods():
    random = np.random.default_rng(1)
    small = (random.lognormal(5, 1.3, (90, 1)) * random.lognormal(0, 0.05, (90, 36))).round()
    series = {f"Area {index}": values for index, values in enumerate(small)}
    series |= {"Near": 20 * A, "Entries": 20 * A + small.sum(axis=0), "Far": small.sum(axis=0)}
    panel = read_panel({name: series[name] for name in random.permutation(list(series))})
    assert (panel.hierarchy.total, len(panel.hierarchy.subtotal_members["Far"])) == ("Entries", 90)


def build_border_table(total_name):
    """Return a table whose regions list some countries, and do not sum to their parent."""
    abroad = A + B + C + D + E
    series = {total_name: 9 * abroad + 5 * A, "United States residents": 8 * abroad + 5 * A}
    series["Residents of countries other than the United States"] = abroad
    return series | {"Americas, other than the United States": A + B, "Peru": A, "Europe": C + D, "Spain": C}


@pytest.mark.parametrize("name", ["Non-resident visitors entering Freedonia", "Total (country of residence)"])
def test_a_statistics_office_table_gives_its_own_total(name):
    series = build_border_table(name)
    panel = read_panel(series)
    assert {"Peru", "Spain", "United States residents"} <= set(panel.hierarchy.markets)
    assert sum_markets(panel) == series[name].tolist()


def test_an_unnamed_sum_beside_places_that_it_may_contain_is_a_question():
    with pytest.raises(TourcastError, match='total_market = "Entries"'):
        read_panel({"Entries": 9 * A + B + C + D, "Near": 9 * A, "Far": B + C + D, "Spain": B, "Peru": C})


def test_a_region_does_not_contain_the_country_that_it_excludes():
    assert read_kinds(**{"Europe (excl. UK)": A + B, "UK": A}) == {}


def test_a_daily_subtotal_is_not_added_in():
    days = Frequency.DAY.list_periods(START, 900).astype(str)
    adults, children, members = np.random.default_rng(2).poisson([[300], [200], [90]], (3, 900))
    rows = [
        ["date", "Adults", "Children", "Tickets", "Members"],
        *zip(days, adults, children, adults + children, members, strict=True),
    ]
    hierarchy = build_panel(read_archive(rows), AS_OF).hierarchy
    assert (hierarchy.markets, hierarchy.total) == (("Adults", "Children", "Members"), None)


@pytest.mark.parametrize(
    ("old", "new", "is_merged"),
    [
        ("Málaga", "MALAGA", True),
        ("St. Anne's", "St Annes", True),
        ("Turkey", "Türkiye", True),
        ("Port Ellen", "Port Ellen Airport", True),
        ("Lindenberg", "Lindenburg", True),
        ("Terminal A", "Terminal B", False),
        ("Slovakia", "Slovenia", False),
        ("North Harbour", "South Harbour", False),
    ],
)
def test_a_series_that_continues_under_another_spelling_is_one_market(old, new, is_merged):
    panel = read_panel({old: mask_periods(A, 20), new: mask_periods(A, 0, 20), "Inland": B})
    assert len({**panel.demand, **panel.ended}[old]) == (36 if is_merged else 20)
    assert sum_markets(panel) == (A + B).tolist()


def test_similar_names_with_different_values_are_two_markets():
    assert read_panel({"Mále": A, "Male": B}).hierarchy.markets == ("Male", "Mále")


def test_prices_and_flags_beside_a_total_are_no_markets():
    panel = read_panel({"total_visitors": A, "entry_price": A * 0 + 9.5, "is_closed": B % 2, "rain_mm": C % 90})
    assert panel.hierarchy.markets == ("total_visitors",)


def build_crossed_series(margin):
    cells = {("x", "Work"): A, ("x", "Leisure"): B, ("y", "Work"): C, ("y", "Leisure"): D}
    margins = {("x", margin): A + B, ("y", margin): C + D, (margin, "Work"): A + C, (margin, "Leisure"): B + D}
    return {(margin, margin): A + B + C + D} | margins | cells


@pytest.mark.parametrize("margin", ["Total", "All", "Whole"])
def test_the_margins_of_crossed_breakdowns_are_not_markets(margin):
    panel = read_panel(build_crossed_series(margin), ("Market", "Purpose"))
    assert panel.hierarchy.markets == ("x / Leisure", "x / Work", "y / Leisure", "y / Work")
    assert panel.hierarchy.labels["y / Work"] == {"Market": "y", "Purpose": "Work"}
    assert panel.total.values.tolist() == (A + B + C + D).tolist()


def test_a_market_without_a_breakdown_stays_beside_those_with_one():
    series = {("x", "Total"): A + B + C, ("x", "Work"): A, ("x", "Leisure"): B, ("y", "Total"): D}
    assert sum_markets(read_panel(series, ("Market", "Purpose"))) == (A + B + C + D).tolist()


@pytest.mark.parametrize("is_long", [True, False])
def test_a_blank_level_is_the_total_of_that_level(is_long):
    series = {("", ""): A + B + C + D, ("East", ""): A + B, ("East", "Ash"): A, ("East", "Elm"): B}
    series |= {("West", ""): C + D, ("West", "Fir"): C, ("West", "Oak"): D}
    long_rows = [[*key, *cell] for key, values in series.items() for cell in zip(MONTHS, values, strict=True)]
    rows = (
        [["Region", "Province", "Month", "Value"], *long_rows]
        if is_long
        else build_rows(series, ("Region", "Province"))
    )
    panel = build_panel(read_archive(rows), AS_OF)
    assert panel.hierarchy.markets == ("Ash", "Elm", "Fir", "Oak")
    assert panel.hierarchy.labels["Fir"] == {"Region": "West", "Province": "Fir"}
    assert panel.total.values.tolist() == (A + B + C + D).tolist()


@pytest.mark.parametrize("prefix", ["   ", "of which ", "\u3000", "..", "> "])
def test_indented_series_are_parts_of_the_one_above(prefix):
    panel = read_panel({"Coast": A + B + C, f"{prefix}a": A, f"{prefix}b": B, "Inland": D})
    assert sum_markets(panel) == (A + B + C + D).tolist()


@pytest.mark.parametrize("name", [">65", "../x"])
def test_punctuation_that_precedes_no_word_is_no_indentation(name):
    assert set(read_panel({"Young": D, "Adult": A + B, name: A}).hierarchy.markets) == {"Young", "Adult", name}


def test_a_stray_leading_space_is_no_level():
    assert read_panel({"Coast": A + B, " a": A, "Inland": D}).hierarchy.markets == ("Coast", "Inland", "a")


@pytest.mark.parametrize(
    ("series", "option", "dataset_settings", "markets"),
    [
        ({"Total": A + B, "a": A + B // 2, "b": B}, "additive = false", {"additive": False}, ("a", "b")),
        ({"Total": A + B, "a": A + B // 2, "b": B}, 'total_market = ""', {"total_market": ""}, ("Total", "a", "b")),
        ({"Asia": A + B, "Japan": A}, 'markets = ["Asia", "Japan"]', {"markets": ("Asia", "Japan")}, ("Asia", "Japan")),
        ({"Total": 99 * A, "x1": B % 9}, 'markets = ["Total"]', {"markets": ("Total",)}, ("Total",)),
        (
            {"a": A, "b": B, "Total Coast": A + B + C},
            'total_market = "Total Coast"',
            {"total_market": "Total Coast"},
            ("Other markets", "a", "b"),
        ),
    ],
)
def test_a_question_names_an_option_that_resolves_it(series, option, dataset_settings, markets):
    with pytest.raises(TourcastError, match="ambiguous") as error:
        read_panel(series)
    assert option in str(error.value)
    assert read_panel(series, **dataset_settings).hierarchy.markets == markets


def test_the_total_of_averages_is_found_by_its_name():
    panel = read_panel({"Statewide": (A + B) / 2, "a": A, "b": B + 9000}, aggregate="mean")
    assert (panel.hierarchy.total, panel.hierarchy.markets) == ("Statewide", ("a", "b"))


def test_the_total_is_not_that_of_a_listed_subtotal_without_a_remainder():
    series = {"Total": A + B + C, "Coast": A + B, "a": A, "b": B, "c": C}
    assert read_panel(series, markets=("Coast",), remainder="").total is None


def test_an_unknown_total_market_is_refused():
    with pytest.raises(TourcastError, match=r"total_market: the data has no 'Stat'"):
        read_panel({"State": A + B, "a": A}, total_market="Stat")


def test_backtests_of_one_snapshot_share_one_search(monkeypatch):
    calls, assign_roles = [], structure.assign_roles
    monkeypatch.setattr(structure, "assign_roles", lambda *arguments: calls.append(1) or assign_roles(*arguments))
    archive = read_archive(build_rows({"Coast": A + B, "a": A, "b": B, "c": C}))
    markets = {build_panel(archive, date(2022, month, 1)).hierarchy.markets for month in range(1, 13)}
    assert (markets, len(calls)) == ({("a", "b", "c")}, 1)


def test_the_file_summary_shows_the_structure():
    parsed = parse_rows(build_rows({"Total": A + B + C, "Coast": A + B, "a": A, "b": B, "c": C}))
    summary = describe_file("demand", "demand.csv", parsed, Dataset())
    assert all(text in summary for text in ("3 markets (a, b, c)", "as a market: 'Total'", "'Coast' (2 series)"))
