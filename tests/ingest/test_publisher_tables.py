"""Totals of tables in the forms that statistics offices and hotels publish."""

import io

import numpy as np
import pytest
import xlsxwriter

from tests.ingest.test_structure import AS_OF, MONTHS, A, B, C, D, E, parse_rows, read_panel, sum_markets
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.ingest.dataset_archive import infer_file_structure
from tourcast_dagster.ingest.parsing import parse_file
from tourcast_dagster.tabular.options import ReadOptions

ISLANDS = dict(zip(("Oahu", "Maui", "Kauai"), np.random.default_rng(1).uniform(40, 90, (3, 36)).round(1), strict=True))
STATE = (np.array([0.7, 0.2, 0.1]) @ np.array(list(ISLANDS.values()))).round(1)


def test_a_residual_row_above_its_countries_contains_them():
    series = {"Total": A + B + C + D + 9 * E, "Japan": A, "Other Asia": B + C + D, "China": B, "Korea": C}
    panel = read_panel(series)
    assert panel.demand["Other markets"].values.tolist() == (9 * E).tolist()
    assert panel.demand["Other Asia (other)"].values.tolist() == D.tolist()


def test_a_residual_row_below_its_countries_is_a_market():
    panel = read_panel({"Total": 2 * (B + C) + D + E, "China": B, "Korea": C, "Other Asia": B + C + D})
    assert panel.demand["Other markets"].values.tolist() == E.tolist()


@pytest.mark.parametrize("name", ["State average", "Average", "All areas"])
def test_the_files_own_average_is_the_total_of_a_rate(name):
    panel = read_panel({**ISLANDS, name: STATE})
    assert not panel.measure.is_additive
    assert panel.hierarchy.groups["All markets"] == (name,)


def test_an_average_of_counts_is_no_market():
    panel = read_panel({"North": A, "South": B, "East": C, "Average": ((A + B + C) / 3).round()})
    assert panel.measure.is_additive
    assert sum_markets(panel) == (A + B + C).tolist()


def test_unlabelled_percentages_with_an_unnamed_average_are_not_summed():
    with pytest.raises(TourcastError, match="'Hawaii' is a weighted average"):
        read_panel({**ISLANDS, "Hawaii": STATE})


def test_a_long_file_without_market_names_is_not_offered_a_sum():
    rows = [[month, "", value] for values in (A, B, A + B) for month, value in zip(MONTHS, values, strict=True)]
    with pytest.raises(TourcastError, match="Most periods have 3 rows") as error:
        parse_rows([["month", "market", "arrivals"], *rows])
    assert "sum" not in str(error.value)


def test_rounded_sums_are_found_through_a_collapse():
    rng = np.random.default_rng(0)
    members = rng.poisson(rng.uniform(2000, 9000, (3, 6, 36)) * np.where(np.arange(36) // 12 == 1, 0.002, 1))
    series = {}
    for group, values in zip("PQR", members, strict=True):
        series |= {f"{group}{index}": row for index, row in enumerate(values)} | {f"Zone {group}": values.sum(axis=0)}
    series["Movements"] = members.sum(axis=(0, 1))
    panel = read_panel({name: values.round(-1) for name, values in series.items()})
    assert (panel.hierarchy.total, len(panel.hierarchy.subtotal_members)) == ("Movements", 3)
    assert sum(sum_markets(panel)) == pytest.approx(members.sum(), rel=0.001)


def test_excels_indent_format_marks_members():
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet, indented = book.add_worksheet(), book.add_format({"indent": 1})
        sheet.write_row(1, 1, ["Market", *MONTHS])
        for row, (name, values) in enumerate({"Coast": A + B + C, "Bay": A, "Cape": B, "Hills": D}.items(), 2):
            sheet.write(row, 1, name, indented if name in ("Bay", "Cape") else None)
            sheet.write_row(row, 2, values.tolist())
    rows = parse_file("demand", File("demand.xlsx", content.getvalue()), ReadOptions(), AS_OF).rows
    assert list(infer_file_structure(rows, Dataset()).group_remainders) == ["Coast (other)"]


@pytest.mark.parametrize(
    "series",
    [
        {"Canada": A + B + C + D, "Ontario": A, "Quebec": B},
        {"Domestic": A, "International": B + C + D, "Germany": B, "France": C},
        {"All countries of residence": A + B + C + D, "Germany": B, "France": C},
        {"Total": A + B + C + D, "Zone 1 total": A + B, "Bay": A, "Zone 2 total": C + D, "Cape": C},
    ],
)
def test_a_group_with_some_members_is_counted_once(series):
    assert sum_markets(read_panel(series)) == (A + B + C + D).tolist()


def test_a_country_with_some_provinces_by_residence_has_the_countrys_total():
    series = {}
    for area, (near, far) in {"Canada": (A + B + E, C + D + E // 2), "Ontario": (A, C), "Quebec": (B, D)}.items():
        series[area, "Non-resident visitors entering Canada"] = near + far
        series |= {(area, "United States"): near, (area, "Other countries"): far}
    panel = read_panel(series, ("GEO", "Country of residence"))
    assert sum_markets(panel) == (A + B + C + D + E + E // 2).tolist()


def test_a_flat_list_of_countries_with_one_state_is_not_questioned():
    panel = read_panel({"USA": 5 * A + B, "Hawaii": C // 4, "Japan": D, "Thailand": E})
    assert sorted(panel.demand) == ["Hawaii", "Japan", "Thailand", "USA"]


def test_a_series_that_may_contain_all_countries_is_a_question():
    with pytest.raises(TourcastError, match='total_market = "Iceland arrivals"'):
        read_panel({"Iceland arrivals": A + B + C, "Germany": A, "France": B})


def test_an_inbound_total_contains_small_unknown_countries_but_no_large_unknown_series():
    series = {"Total international arrivals": 3 * (A + B + C), "Germany": A, "France": B}
    assert read_panel({**series, "Former Zaire": D // 100}).hierarchy.total == "Total international arrivals"
    with pytest.raises(TourcastError, match="ambiguous"):
        read_panel({**series, "Islanders": C})


def test_omitted_zeros_of_small_markets_do_not_remove_the_remainder():
    is_even = np.arange(36) % 2 == 0
    small = {"Andorra": np.where(is_even, 1 + C % 5, np.nan), "Monaco": np.where(is_even, np.nan, 1 + D % 5)}
    total = A + 9 * B + np.nansum(list(small.values()), axis=0)
    assert read_panel({"Total": total, "Japan": A, **small}).demand["Other markets"].values.tolist() == (9 * B).tolist()
