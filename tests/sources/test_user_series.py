"""Every layout is generated from `EXPECTED`, which parsing must reproduce."""

import csv
import io
import itertools
from datetime import date, datetime, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import OBSERVATIONS
from tourcast_dagster.sources.user_series import DEMAND, read_demand_frame
from tourcast_dagster.tabular.options import ReadOptions

MONTHS = [date(year, month, 1) for year in (2019, 2020, 2021) for month in range(1, 13)]
YEARS = (2019, 2020, 2021)
MONTH_NAMES = [f"{day:%b}" for day in MONTHS[:12]]
MARKETS = ("Japan", "China", "Côte d'Ivoire")
_RNG = np.random.default_rng(0)
EXPECTED = {(market, day): int(_RNG.integers(300, 90_000)) for market in MARKETS for day in MONTHS}
JAPAN = {day: EXPECTED["Japan", day] for day in MONTHS}


def write_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return File("demand.csv", text.getvalue().encode())


def write_workbook(rows=None, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, sheet_rows in (sheets or {"Sheet1": rows}).items():
        sheet = workbook.create_sheet(name)
        for row in sheet_rows:
            sheet.append([None if cell == "" else cell for cell in row])
    workbook.save(content := io.BytesIO())
    return File("demand.xlsx", content.getvalue())


def parse_demand(file, **options):
    if not isinstance(file, File):
        file = File("demand.csv", file.encode()) if isinstance(file, str) else write_csv(file)
    return DEMAND.parse(file, ReadOptions(**options))


def read_values(file, **options):
    rows = parse_demand(file, **options).rows
    return {(market, period): value for market, period, value in rows.select("market", "period", "value").rows()}


def read_series(file, **options):
    rows = parse_demand(file, **options).rows
    assert rows["market"].n_unique() == 1
    return dict(rows.select("period", "value").rows())


def build_long(build_row=lambda market, day, value: [market, day, value], header=("market", "date", "arrivals")):
    return [list(header), *(build_row(market, day, value) for (market, day), value in EXPECTED.items())]


def build_wide(corner="Month"):
    return [[corner, *MARKETS], *([day, *(EXPECTED[market, day] for market in MARKETS)] for day in MONTHS)]


def build_across(format_period=lambda day: f"{day:%b %Y}"):
    return [
        ["Country", *map(format_period, MONTHS)],
        *([market, *(EXPECTED[market, day] for day in MONTHS)] for market in MARKETS),
    ]


def get_year(market, year):
    return [EXPECTED[market, date(year, month, 1)] for month in range(1, 13)]


def build_grid(market, names=MONTH_NAMES):
    return [["Year", *names], *([year, *get_year(market, year)] for year in YEARS)]


def build_year_table(year, format_period=lambda day: f"{day:%b}"):
    days = [day for day in MONTHS if day.year == year]
    return [["Market", *map(format_period, days)], *([market, *get_year(market, year)] for market in MARKETS)]


def transpose_rows(rows):
    return [list(column) for column in zip(*rows, strict=True)]


def merge_cells(rows, *columns):
    """Blank each cell in `columns` that repeats the cell above it."""
    return [rows[0]] + [
        ["" if index in columns and cell == above[index] else cell for index, cell in enumerate(row)]
        for above, row in itertools.pairwise(rows)
    ]


def sort_by_date(rows):
    return [rows[0], *sorted(rows[1:], key=lambda row: row[1])]


def add_yearly_rows(rows, label):
    result = [rows[0]]
    for index, year in enumerate(YEARS):
        months = rows[1 + 12 * index : 13 + 12 * index]
        result += [*months, [label(year), *(sum(row[column] for row in months) for column in (1, 2, 3))]]
    return result


TITLE = [["Visitor arrivals 2019 to 2021"], ["Exported", "2022-03-14"], []]
FOOTNOTES = [[], ["Source: Border agency, 2022"], ["(p) provisional", "see the notes"]]
YEAR_ROW = ["", *(day.year if day.month == 1 else "" for day in MONTHS)]
CODES = dict(zip(MARKETS, ("JP", "CN", "CI"), strict=True))
REGIONS = dict(zip(MARKETS, ("Asia", "Asia", "Africa"), strict=True))

LAYOUTS = {
    "long": build_long(),
    "long, any headings and order": build_long(lambda m, d, v: [v, d, m], ("foo", "bar", "baz")),
    "long, no header": build_long()[1:],
    "long, statsforecast's names": build_long(header=("unique_id", "ds", "y")),
    "long, title and footnotes": [*TITLE, *build_long(), *FOOTNOTES],
    "long, units under the header": [build_long()[0], ["name", "YYYY-MM", "persons"], *build_long()[1:]],
    "long, newest first": [build_long()[0], *build_long()[:0:-1]],
    "long, a total below": [*build_long(), ["Total", "", sum(EXPECTED.values())]],
    "long, a bare sum below": [*build_long(), ["", "", sum(EXPECTED.values())]],
    "long, the header again": [*build_long()[:37], build_long()[0], *build_long()[37:]],
    "long, every row twice": [*build_long(), *build_long()[1:]],
    "long, unnamed index": [["", *build_long()[0]], *([index, *row] for index, row in enumerate(build_long()[1:]))],
    "long, index": [
        ["Unnamed: 0", "id", "m", "d", "n"],
        *([index, index + 7, *row] for index, row in enumerate(build_long()[1:])),
    ],
    "long, merged markets": merge_cells(build_long(), 0),
    "long, merged dates": merge_cells(sort_by_date(build_long()), 1),
    "long, code and name": build_long(
        lambda m, d, v: [CODES[m], m, d, v], ("Country code", "Country", "Date", "Value")
    ),
    "long, number and name": build_long(lambda m, d, v: [len(m) + ord(m[0]), m, d, v], ("geo_id", "geo", "time", "n")),
    "long, region and country": build_long(
        lambda m, d, v: [REGIONS[m], m, d, v], ("Region", "Country", "Date", "Value")
    ),
    "long, origin and destination": build_long(
        lambda m, d, v: ["Fiji", m, d, v], ("Destination", "Origin", "Date", "Value")
    ),
    "long, remarks and update date": build_long(
        lambda m, d, v: [m, d, v, "ok" if v % 2 else "", "2022-03-14", "persons"],
        ("market", "date", "arrivals", "Remarks", "Last updated", "unit"),
    ),
    "long, change and share": build_long(
        lambda m, d, v: [m, d, v, -1.5, "12%"], ("m", "d", "Total", "YoY change", "Share")
    ),
    "long, start and end": build_long(
        lambda m, d, v: [m, d + timedelta(27), d, v], ("m", "period end", "period start", "v")
    ),
    "long, year and month": build_long(
        lambda m, d, v: [d.year, d.month, m, v], ("Year", "Month", "Market", "Arrivals")
    ),
    "long, year and month name": build_long(lambda m, d, v: [m, f"{d:%B}", d.year, v], ("a", "b", "c", "d")),
    "long, year and month unnamed": build_long(lambda m, d, v: [m, d.year, d.month, v], ("a", "b", "c", "d")),
    "long, year, quarter and month": build_long(
        lambda m, d, v: [m, d.year, f"Q{(d.month + 2) // 3}", d.month, v], ("Land", "Jahr", "Quartal", "Monat", "Gäste")
    ),
    "long, year, month and day": build_long(
        lambda m, d, v: [m, d.year, d.month, 1, v], ("m", "year", "month", "day", "v")
    ),
    "long, date beside its parts": build_long(
        lambda m, d, v: [m, d, d.year, d.month, v], ("m", "d", "year", "month", "v")
    ),
    "long, year and month, update date": build_long(
        lambda m, d, v: [m, d.year, d.month, v, "2022-03-14"], ("m", "year", "month", "v", "as at")
    ),
    "long, a title for each market": [
        ["Date", "Arrivals"],
        *(row for market in MARKETS for row in [[market], *([day, EXPECTED[market, day]] for day in MONTHS)]),
    ],
    "long, a table for each market": [
        row for m in MARKETS for row in [[m], ["Date", "Arrivals"], *([day, EXPECTED[m, day]] for day in MONTHS), []]
    ],
    "down": build_wide(),
    "down, empty corner": build_wide(""),
    "down, away from the corner": [[], [], *(["", "", *row] for row in build_wide())],
    "down, title and footnotes": [*TITLE, *build_wide(), *FOOTNOTES],
    "down, group above": [["", "Arrivals from", "", ""], *build_wide()],
    "down, regions above": [["", "Asia", "", "Africa"], *build_wide()],
    "down, units below": [build_wide()[0], ["", "persons", "persons", "persons"], *build_wide()[1:]],
    "down, as pandas writes it": [["market", *MARKETS], ["date", "", "", ""], *build_wide()[1:]],
    "down, dates last": [row[::-1] for row in build_wide()],
    "down, empty future": [*build_wide(), ["2022-01-01", "", "", ""], ["2022-02-01", ":", "-", "n/a"]],
    "down, yearly totals": add_yearly_rows(build_wide(), lambda year: f"Total {year}"),
    "down, years among months": add_yearly_rows(build_wide(), lambda year: year),
    "down, quarters among months": [*build_wide(), ["2019 Q1", 1, 2, 3], ["2019 Q2", 1, 2, 3]],
    "down, total first": [build_wide()[0], ["Total", 1, 2, 3], *build_wide()[1:]],
    "down, year once": [
        ["Year", *build_wide()[0]],
        *([y, f"{row[0]:%b}", *row[1:]] for y, row in zip(YEAR_ROW[1:], build_wide()[1:], strict=True)),
    ],
    "down, year with January": [
        build_wide()[0],
        *([f"{d:%Y %b}" if d.month == 1 else f"{d:%b}", *r] for d, *r in build_wide()[1:]),
    ],
    "down, year as a title": [
        build_wide()[0],
        *(row for d, *r in build_wide()[1:] for row in [*([[d.year]] if d.month == 1 else []), [f"{d:%B}", *r]]),
    ],
    "down, change beside each": [
        ["Month", *(text for market in MARKETS for text in (market, "% change"))],
        *([day, *(cell for value in row for cell in (value, -2.5))] for day, *row in build_wide()[1:]),
    ],
    "down, markets over measures": [
        ["", *(text for market in MARKETS for text in (market, ""))],
        ["Month", *["Arrivals", "YoY %"] * 3],
        *([day, *(cell for value in row for cell in (value, -2.5))] for day, *row in build_wide()[1:]),
    ],
    "down, other markets below": [*(row[:3] for row in build_wide()), [], *([row[0], row[3]] for row in build_wide())],
    "down, columns change places": [
        *build_wide()[:13],
        *([row[0], *row[:0:-1]] for row in [build_wide()[0], *build_wide()[13:]]),
    ],
    "across": build_across(),
    "across, the latest preliminary": build_across(lambda day: f"{day:%Y-%m}" + "\nPreliminary" * (day > MONTHS[-3])),
    "across, dates": build_across(lambda day: day),
    "across, numbers": build_across(lambda day: int(f"{day:%Y%m}")),
    "across, serial numbers": build_across(lambda day: (day - date(1899, 12, 30)).days),
    "across, title and footnotes": [*TITLE, *build_across(), *FOOTNOTES],
    "across, from and to above": [["From", "2019-01", "to", "2021-12"], *build_across()],
    "across, labels last": [row[::-1] for row in build_across()],
    "across, yearly totals": transpose_rows(add_yearly_rows(build_wide("Country"), lambda year: year)),
    "across, YTD and change": [
        build_across()[0] + ["YTD 2021", "% change"],
        *([*row, 5, -0.5] for row in build_across()[1:]),
    ],
    "across, index, code and name": [
        ["#", "Code", *build_across()[0]],
        *([index, CODES[row[0]], *row] for index, row in enumerate(build_across()[1:], 1)),
    ],
    "across, merged regions": merge_cells(
        [["Region", *build_across()[0]], *([REGIONS[row[0]], *row] for row in build_across()[1:])], 0
    ),
    "across, regions as titles": [build_across()[0], ["Asia"], *build_across()[1:3], ["Africa"], build_across()[3]],
    "across, rows of change": [
        build_across()[0],
        *(r for row in build_across()[1:] for r in (row, ["% change", *[-1.5] * 36])),
    ],
    "across, a bare sum below": [*build_across(), ["", *[1] * 36]],
    "across, years over months": [YEAR_ROW, *build_across(lambda day: f"{day:%b}")],
    "across, years over numbers": [["Year", *(day.year for day in MONTHS)], *build_across(lambda day: day.month)],
    "across, years under months": [build_across(lambda day: f"{day:%b}")[0], YEAR_ROW, *build_across()[1:]],
    "across, measures under months": [
        ["", *(text for day in MONTHS for text in (f"{day:%Y-%m}", ""))],
        ["Market", *["Visitors", "% chg"] * 36],
        *([row[0], *(cell for value in row[1:] for cell in (value, -2.5))] for row in build_across()[1:]),
    ],
    "across, a table for each year": [
        row for y in YEARS for row in [*build_year_table(y, lambda day: f"{day:%b-%y}"), []]
    ],
    "across, a titled table for each year": [
        row for y in YEARS for row in [[f"Arrivals in {y}"], *build_year_table(y), []]
    ],
    "across, a year over each table": [row for y in YEARS for row in [[y], *build_year_table(y), []]],
    "grid with markets": [["Market", "Year", *MONTH_NAMES], *([m, y, *get_year(m, y)] for m in MARKETS for y in YEARS)],
    "grid with merged markets": merge_cells(
        [["Market", "Year", *MONTH_NAMES, "Total"], *([m, y, *get_year(m, y), 9] for m in MARKETS for y in YEARS)], 0
    ),
    "grid with merged years": merge_cells(
        [["Year", "Market", *MONTH_NAMES], *([y, m, *get_year(m, y)] for y in YEARS for m in MARKETS)], 0
    ),
    "grid for each market": [row for market in MARKETS for row in [[market], *build_grid(market), []]],
    "transposed grid with markets": [
        ["Market", "Month", *YEARS],
        *([m, *r] for m in MARKETS for r in transpose_rows(build_grid(m))[1:]),
    ],
    "transposed grid for each market": [
        row for market in MARKETS for row in [[market], *transpose_rows(build_grid(market)), []]
    ],
    "transposed grids side by side": [
        ["", *(text for market in MARKETS for text in (market, "", ""))],
        ["Month", *YEARS * 3],
        *([name, *(get_year(m, y)[index] for m in MARKETS for y in YEARS)] for index, name in enumerate(MONTH_NAMES)),
    ],
    "years over markets": [
        ["", *(text for year in YEARS for text in (year, "", ""))],
        ["Month", *MARKETS * 3],
        *([name, *(get_year(m, y)[index] for y in YEARS for m in MARKETS)] for index, name in enumerate(MONTH_NAMES)),
    ],
}
GERMAN = "Jan Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov Dez".split()  # noqa: SIM905
SINGLE_SERIES_LAYOUTS = {
    "two columns": [["date", "visitors"], *JAPAN.items()],
    "no header": list(JAPAN.items()),
    "extra figures": [["date", "temperature", "Visitors", "rain"], *([d, -2.5, v, 3] for d, v in JAPAN.items())],
    "extra text": [["date", "season", "n"], *([d, "low" if d.month < 6 else "high", v] for d, v in JAPAN.items())],
    "one row": build_across()[:2],
    "one row without a label": [row[1:] for row in build_across()[:2]],
    "grid": build_grid("Japan"),
    "grid in German": build_grid("Japan", GERMAN),
    "grid of month numbers": build_grid("Japan", range(1, 13)),
    "grid with an empty corner": [["", *MONTH_NAMES], *build_grid("Japan")[1:]],
    "grid with totals": [
        *TITLE,
        ["Year", *MONTH_NAMES, "Total", "% change"],
        *([*row, sum(row[1:]), -3.5] for row in build_grid("Japan")[1:]),
        ["Average", *[1.5] * 14],
        ["% change 2021/20", *[-1.5] * 14],
    ],
    "grid with quarters": [
        [*build_grid("Japan")[0], "Q1", "Q2", "Q3", "Q4"],
        *([*r, 1, 2, 3, 4] for r in build_grid("Japan")[1:]),
    ],
    "grid with a year to come": [*build_grid("Japan"), [2022]],
    "transposed grid": transpose_rows(build_grid("Japan")),
    "transposed grid with worded years": [
        ["Month", *(f"Arrivals {y}" for y in YEARS)],
        *transpose_rows(build_grid("Japan"))[1:],
    ],
    "numbered month names": [["yy", "Month", "n"], *([f"{d:%y}", f"{d:%m - %b}", v] for d, v in JAPAN.items())],
    "numbers in the footnotes": [["date", "n"], *JAPAN.items(), ["Source: Border agency", 2022], [], ["Rows", 36]],
    "transposed grid of month numbers": [["Month", *YEARS], *transpose_rows(build_grid("Japan", range(1, 13)))[1:]],
    "transposed grid with totals": [
        ["", 2019, 2020, "2021 (p)", "% change 21/20"],
        *([*row, -3.5] for row in transpose_rows(build_grid("Japan"))[1:]),
        ["Total", 1, 2, 3, 4],
        ["Jan-Jun", 1, 2, 3, 4],
        ["YTD", 1, 2, 3, 4],
    ],
}


@pytest.mark.parametrize("save", [write_csv, write_workbook])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_table(layout, save):
    rows = parse_demand(save(LAYOUTS[layout])).rows
    assert rows.drop("layout").schema == OBSERVATIONS
    assert dict(zip(rows.select("market", "period").rows(), rows["value"], strict=True)) == EXPECTED
    assert rows.select("variable", "frequency", "kind").unique().rows() == [("demand", "month", "market")]


@pytest.mark.parametrize("save", [write_csv, write_workbook])
@pytest.mark.parametrize("layout", SINGLE_SERIES_LAYOUTS)
def test_every_layout_of_one_series_gives_that_series(layout, save):
    assert read_series(save(SINGLE_SERIES_LAYOUTS[layout])) == JAPAN


@given(st.randoms(), st.sampled_from(",;\t|"))
def test_the_order_of_rows_and_columns_changes_nothing(random, separator):
    header, *rows = LAYOUTS["long, remarks and update date"]
    order = random.sample(range(len(header)), len(header))
    shuffled = [[row[index] for index in order] for row in [header, *random.sample(rows, len(rows))]]
    actual, expected = (
        parse_demand(file).rows.drop("layout") for file in (write_csv(shuffled, separator), build_long())
    )
    assert actual.equals(expected)


def test_single_series_is_named_by_header_or_option():
    assert set(parse_demand(SINGLE_SERIES_LAYOUTS["two columns"]).rows["market"]) == {"visitors"}
    rows = parse_demand(SINGLE_SERIES_LAYOUTS["two columns"], market="Fiji", dataset="nights", lag_days=45).rows
    assert rows.select("market", "variable", "lag_days").unique().rows() == [("Fiji", "nights", 45)]


@pytest.mark.parametrize(
    "name",
    [
        "NA",
        "=1+1",
        "<script>",
        "日本",
        "'; DROP TABLE forecasts; --",
        "../x",
        "007",
        "MAR",
        "None",
        "Korea, Rep.",
        "All other",
    ],
)
@pytest.mark.parametrize("layout", [build_long, build_wide, build_across])
def test_market_name_is_preserved_verbatim(name, layout):
    rows = [[name if cell == "Japan" else cell for cell in row] for row in layout()]
    assert read_values(rows) == {
        (name if market == "Japan" else market, day): v for (market, day), v in EXPECTED.items()
    }


@pytest.mark.parametrize(
    "layout", [build_long, build_wide, build_across, lambda: build_long(header="abc"), lambda: build_wide("")]
)
def test_markets_may_be_numeric_codes(layout):
    codes = dict(zip(MARKETS, ("392", "156", "384"), strict=True))
    rows = [[codes.get(cell, cell) for cell in row] for row in layout()]
    assert read_values(rows) == {(codes[market], day): value for (market, day), value in EXPECTED.items()}


def test_names_that_differ_in_case_or_spaces_are_one_market():
    rows = build_long()
    rows[3][0], rows[5][0], rows[-1][0] = "JAPAN", " japan\u00a0", "Co\u0302te  d'Ivoire"
    assert read_values(rows) == EXPECTED
    assert any("'JAPAN'" in note for note in parse_demand(rows).notes)


def test_a_name_that_repeats_in_each_region_takes_the_regions_name():
    rows = [["Region", "Country", "2019-01"], ["Asia", "Japan", 1], ["Asia", "Other", 2], ["Europe", "Other", 4]]
    assert {market: v for (market, _), v in read_values(rows).items()} == {
        "Japan": 1,
        "Asia / Other": 2,
        "Europe / Other": 4,
    }


def test_second_dimension_splits_series_unless_duplicates_are_summed():
    rows = [["market", "purpose", "month", "n"]]
    rows += [
        [m, purpose, d, v * k] for (m, d), v in EXPECTED.items() for purpose, k in (("Business", 1), ("Holiday", 4))
    ]
    assert read_values(rows)["Japan / Holiday", MONTHS[0]] == 4 * JAPAN[MONTHS[0]]
    assert read_values(rows, market_column="market", duplicates="sum") == {
        key: 5 * value for key, value in EXPECTED.items()
    }


def test_sheets_of_one_year_or_one_market_each_are_one_table():
    assert read_values(write_workbook(**{str(year): build_year_table(year) for year in YEARS})) == EXPECTED
    assert (
        read_values(write_workbook(Notes=FOOTNOTES, **{market: build_grid(market) for market in MARKETS})) == EXPECTED
    )
    single_series = {market: [["Date", "Arrivals"], *([d, EXPECTED[market, d]] for d in MONTHS)] for market in MARKETS}
    assert read_values(write_workbook(**single_series)) == EXPECTED


def test_sheets_with_different_tables_require_option():
    workbook = write_workbook(Nights=build_long(lambda m, d, v: [m, d, 3 * v]), Arrivals=build_long())
    with pytest.raises(TourcastError, match=r"'Nights', 'Arrivals'.*--sheet"):
        parse_demand(workbook)
    with pytest.raises(TourcastError, match="Did you mean 'Arrivals'"):
        parse_demand(workbook, sheet="Arivals")
    assert read_values(workbook, sheet="arrivals") == EXPECTED


TWO_MEASURES = {
    "long": build_long(lambda m, d, v: [m, d, 3 * v, v], ("market", "date", "nights", "guests")),
    "in rows": [
        ["market", "indicator", "date", "value"],
        *([m, name, d, v * k] for (m, d), v in EXPECTED.items() for name, k in (("nights", 3), ("guests", 1))),
    ],
    "across": merge_cells(
        [
            ["market", "", *build_across()[0][1:]],
            *(
                [m, name, *(v * k for v in row)]
                for m, *row in build_across()[1:]
                for name, k in (("nights", 3), ("guests", 1))
            ),
        ],
        0,
    ),
    "under markets": [
        ["", *(text for market in MARKETS for text in (market, ""))],
        ["Month", *["nights", "guests"] * 3],
        *([day, *(cell for value in row for cell in (3 * value, value))] for day, *row in build_wide()[1:]),
    ],
    "as titles": [
        build_across()[0],
        ["Nights"],
        *([m, *(3 * v for v in r)] for m, *r in build_across()[1:]),
        ["Guests"],
        *build_across()[1:],
    ],
}


@pytest.mark.parametrize("layout", TWO_MEASURES)
def test_two_measures_require_option(layout):
    with pytest.raises(TourcastError, match=r"(?i)cell \w+.*'nights', 'guests'.*--value-column"):
        parse_demand(TWO_MEASURES[layout])
    assert read_values(TWO_MEASURES[layout], value_column="Guests") == EXPECTED


def test_two_columns_of_dates_require_option():
    rows = build_long(lambda m, d, v: [m, d - timedelta(v % 90), d, v], ("market", "booked", "arrived", "guests"))
    with pytest.raises(TourcastError, match="--date-column"):
        parse_demand(rows)
    assert read_values(rows, date_column="arrived") == read_values(rows, date_column="C") == EXPECTED


@pytest.mark.parametrize(("rule", "value"), [("first", 4), ("last", 1), ("sum", 12), ("mean", 4), ("max", 7)])
def test_conflicting_duplicates_require_option(rule, value):
    text = "date,n\n2019-01,4\n2019-02,5\n2019-01,7\n2019-01,1\n2019-02,\n"
    with pytest.raises(TourcastError, match=r"cell B4.*2019-01.*cell B2.*--duplicates"):
        parse_demand(text)
    assert read_series(text, duplicates=rule) == {date(2019, 1, 1): value, date(2019, 2, 1): 5}


def test_stale_options_from_another_file_are_ignored():
    options = dict(date_order="mdy", decimal="comma", sheet="Old", encoding="cp1250", duplicates="sum", market="Fiji")  # noqa: C408
    options |= {"date_column": "Zeit", "market_column": "Herkunft", "value_column": "Gäste", "frequency": "day"}
    for rows in build_long(lambda m, d, v: [m, f"{d:%d/%m/%Y}", f"{v}.0"]), build_wide(), build_across():
        assert read_values(write_csv(rows), **options) == read_values(write_workbook(rows), **options) == EXPECTED


def test_a_mistyped_column_option_names_the_column():
    with pytest.raises(TourcastError, match="Did you mean 'China'"):
        parse_demand(build_wide(), value_column="Chinna")


def test_inner_gaps_are_null_and_empty_ends_are_dropped():
    text = "date,A,B\n2019-01,,1\n2019-02,5,:\n2019-03,na,3\n2019-04,0,-\n2019-05,,\n"
    expected = {("A", 2): 5, ("A", 3): None, ("A", 4): 0, ("B", 1): 1, ("B", 2): None, ("B", 3): 3}
    assert {(market, day.month): value for (market, day), value in read_values(text).items()} == expected


def test_fiscal_years_become_calendar_months():
    names = MONTH_NAMES[3:] + MONTH_NAMES[:3]
    values = list(JAPAN.values())
    rows = [["Year", *names], ["2019/20", *values[3:15]], ["2020/21", *values[15:27]]]
    assert read_series(rows) == read_series(transpose_rows(rows)) == {day: JAPAN[day] for day in MONTHS[3:27]}
    rows[1][0], rows[2][0] = 2020, 2021
    with pytest.raises(TourcastError, match=r"cell A2.*fiscal year"):
        parse_demand(rows)


def replace_cell(rows, row, column, text):
    rows = [list(cells) for cells in rows]
    rows[row][column] = text
    return rows


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        *(
            (replace_cell(build_long(), 5, 1, text), f"cell B6.*{text}")
            for text in ("20190-05-01", "0219-05-01", "2091-05-01", "2019-02-30", "20190", "soon")
        ),
        (replace_cell(build_long(), 1, 1, "20190-01"), "cell B2.*20190"),
        (replace_cell(build_wide(), 1, 0, "0219-01-01"), "cell A2.*0219"),
        (replace_cell(build_wide(), 36, 0, "Dec 20211"), "cell A37.*20211"),
        (replace_cell(build_across(), 0, 5, "May 20190"), "cell F1.*20190"),
        (replace_cell(build_across(), 0, 36, "Dex 2021"), "cell AK1.*Dex"),
        (replace_cell(build_grid("Japan"), 2, 0, 20200), "cell A3.*20200"),
        (replace_cell(build_grid("Japan"), 0, 12, "Dex"), "cell M1.*Dex"),
        (replace_cell(transpose_rows(build_grid("Japan")), 0, 2, "0220"), "cell C1.*0220"),
        (replace_cell(LAYOUTS["long, year and month"], 5, 0, "0219"), "cell A6.*0219"),
        (replace_cell(LAYOUTS["long, year and month"], 5, 1, 13), "cell B6.*13"),
        (replace_cell(build_across(), 0, 36, "Dec 2021 draft"), "cell AK1.*draft"),
        (build_grid("Japan", MONTHS[:12]), "cell B1.*months as text"),
        (transpose_rows(build_grid("Japan", MONTHS[:12])), "cell A2.*months as text"),
        (replace_cell(build_long(), 108, 1, "not a date"), "cell B109.*not a date"),
        ([*build_wide()[:3], *([*row[:3], "<5"] for row in build_wide()[3:])], "cell D4.*<5"),
        ([["date", "arrivals", "Hotel nights"], *(row[:3] for row in build_wide()[1:])], "--value-column"),
        ([*build_long(lambda m, d, v: [m, d, v, "Ann"], "mdvx"), ["Japan", MONTHS[0], 5, "Bob"]], "--duplicates"),
        (build_long(lambda m, d, v: [m, d, v, "Actual" if d.year < 2021 else "Budget"], "mdvx"), "'Actual', 'Budget'"),
        (replace_cell(build_long(), 5, 1, ""), "cell B6.*date is missing"),
        (replace_cell(build_wide(), 5, 0, ""), "cell A6.*date is missing"),
        (replace_cell(build_long(), 5, 0, ""), "cell A6.*empty"),
        (replace_cell(build_long(), 5, 2, -7), "cell C6.*negative"),
        *(
            (replace_cell(build_long(), 5, 2, text), "cell C6.*not a number")
            for text in ("about 12", "12k", "inf", "1O0")
        ),
        (replace_cell(build_wide(), 5, 2, "closed"), "cell C6.*not a number"),
        (build_long(lambda m, d, v: [m, d, f"{v} people"]), "cell C2.*not a number"),
        (build_long()[:1], "no rows with values"),
        (build_long(lambda m, d, v: [m, d, ""]), "no rows with values"),
        (build_long(lambda m, d, v: [m, v], "ab"), "no column or row of dates"),
        ([["year", "n"], *([year, 5] for year in YEARS)], "years but no months"),
        ([["date", "n"], *([f"{year}-12-31", 5] for year in YEARS)], "yearly"),
        (build_year_table(2019), "'Jan' has no year"),
        ("market,date,n\nJapan,2019-01,987\nJapan,2019-02,1,234\n", "cell D3.*more cells"),
        ("market,date,n,note\nJapan,2019-01,987,ok\nJapan,2019-02,1,234,ok\n", "row 3.*more cells"),
        ("market,date,n,note\nJapan,2019-01,987,\nJapan,2019-02,1,234,\nJapan,2019-03,9,\n", "row 3.*more cells"),
        ([*build_long()[:37], *(["Peru", d, 5] for d in MONTHS[::3])], "'Peru' has one value a quarter"),
    ],
)
def test_error_names_cell_and_cause(rows, message):
    with pytest.raises(TourcastError, match=message):
        parse_demand(rows)


def test_typed_frames_are_read_like_files():
    frame = pl.DataFrame(build_long()[1:], schema=["market", "date", "arrivals"], orient="row")
    expected = parse_demand(build_long()).rows
    zoned = frame.with_columns(pl.col("date").cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo"))
    for typed in (
        frame,
        zoned.cast({"market": pl.Categorical, "arrivals": pl.Float32}),
        frame.pivot("market", index="date"),
        frame.pivot("date", index="market"),
    ):
        assert read_demand_frame(typed, ReadOptions()).rows.drop("layout").equals(expected.drop("layout"))
        typed.write_parquet(content := io.BytesIO())
        assert (
            parse_demand(File("demand.parquet", content.getvalue())).rows.drop("layout").equals(expected.drop("layout"))
        )


def test_a_frames_floats_stay_exact():
    values = [1.234, float("nan"), 1e-12, 2 / 3]
    frame = pl.DataFrame({"ds": [datetime(2019, month, 1) for month in range(1, 5)], "y": values})
    assert read_demand_frame(frame, ReadOptions(decimal="comma")).rows["value"].to_list() == [1.234, None, 1e-12, 2 / 3]


def build_columns(**values):
    return [["Month", *values], *zip(MONTHS, *values.values(), strict=True)]


A, B = _RNG.integers(1000, 50_000, (2, 36))


def test_a_totals_zeros_for_empty_future_periods_are_dropped():
    assert (
        parse_demand([*build_columns(a=A, b=B, Total=A + B), ["2022-01-01", "", "", 0]]).rows["period"].max()
        == MONTHS[-1]
    )


@pytest.mark.parametrize(
    "names", [("M1", "M2", "M3"), ("Q1", "Q2", "Q3"), ("MO", "AR", "NO"), ("Data", "Day", "Hotel")]
)
@pytest.mark.parametrize("layout", [build_long, build_wide, build_across, lambda: build_long(header="abc")])
def test_markets_may_be_named_like_periods_or_headings(names, layout):
    renamed = dict(zip(MARKETS, names, strict=True))
    rows = [[renamed.get(cell, cell) for cell in row] for row in layout()]
    assert read_values(rows) == {(renamed[market], day): value for (market, day), value in EXPECTED.items()}
