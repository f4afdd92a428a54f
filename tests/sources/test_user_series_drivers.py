from datetime import date, timedelta

import polars as pl
import pytest

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.user_series import DRIVERS, read_drivers_frame
from tourcast_dagster.tabular.options import ReadOptions

MONTHS = [date(2030, month, 1) for month in range(1, 13)]
MARKETS, NAMES = ("Japan", "China"), ("seats", "GDP growth %")
EXPECTED = {
    (market, name, day): 100.5 * m - 300 * n + day.month
    for m, market in enumerate(MARKETS)
    for n, name in enumerate(NAMES)
    for day in MONTHS
}
LONG = [[*key, value] for key, value in EXPECTED.items()]
PAIRS = [(market, name) for market in MARKETS for name in NAMES]


def parse_rows(rows, name="drivers.csv", **options):
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    return DRIVERS.parse(File(name, text.encode()), ReadOptions(**options)).rows


def read_values(rows, **options):
    return {
        row[:3]: row[3] for row in parse_rows(rows, **options).select("market", "variable", "period", "value").rows()
    }


LAYOUTS = {
    "long": [["market", "driver", "period", "value"], *LONG],
    "long, unknown headings": [["a", "b", "c", "d"], *(row[::-1] for row in LONG)],
    "long, unit and source": [
        ["Country", "Indicator", "Date", "Value", "Unit", "Source"],
        *([*r, r[1][0], "x"] for r in LONG),
    ],
    "long, merged": [
        ["market", "driver", "period", "value"],
        *([m * (d.month == 1 and n == "seats"), n * (d.month == 1), d, v] for m, n, d, v in LONG),
    ],
    "a column a driver": [
        ["date", "market", *NAMES],
        *([d, m, *(EXPECTED[m, n, d] for n in NAMES)] for m in MARKETS for d in MONTHS),
    ],
    "a column a market": [
        ["date", "driver", *MARKETS],
        *([d, n, *(EXPECTED[m, n, d] for m in MARKETS)] for n in NAMES for d in MONTHS),
    ],
    "markets over drivers": [
        ["", "Japan", "", "China", ""],
        ["date", *NAMES * 2],
        *([day, *(EXPECTED[m, n, day] for m, n in PAIRS)] for day in MONTHS),
    ],
    "across": [["Country", "Series", *MONTHS], *([m, n, *(EXPECTED[m, n, day] for day in MONTHS)] for m, n in PAIRS)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_drivers(layout):
    assert read_values(LAYOUTS[layout]) == EXPECTED


def test_a_frame_is_read_like_a_file():
    frame = pl.DataFrame(LONG, schema=LAYOUTS["long"][0], orient="row")
    for reshaped in frame, frame.pivot("driver", index=["market", "period"]):
        assert read_drivers_frame(reshaped, ReadOptions()).rows.equals(parse_rows(LAYOUTS["long"]))


@pytest.mark.parametrize("global_name", ["", "All", "All markets"])
@pytest.mark.parametrize("by_date", [False, True])
def test_driver_without_market_applies_to_all_markets(global_name, by_date):
    rows = [*LONG[:12], *([global_name, "oil", day, 70] for day in MONTHS)]
    rows = sorted(rows, key=lambda row: row[2]) if by_date else rows
    assert {key[:2] for key in read_values([LAYOUTS["long"][0], *rows])} == {("Japan", "seats"), ("", "oil")}


def test_columns_without_market_apply_to_all_or_to_market_option():
    rows = [["", "date", "oil", "index"], *([index, day, 70, 100 + 2 * index] for index, day in enumerate(MONTHS))]
    assert {key[:2] for key in read_values(rows)} == {("", "oil"), ("", "index")}
    assert {key[:2] for key in read_values(rows, market="Japan", value_column="oil")} == {("Japan", "oil")}


def test_one_driver_by_country_is_named_after_its_file():
    rows = [["date", *MARKETS], *([day, 1, 2] for day in MONTHS)]
    assert {key[:2] for key in read_values(rows, name="seats_2030-01.csv")} == {("Japan", "seats"), ("China", "seats")}
    assert set(parse_rows(rows, dataset="flights")["variable"]) == {"flights"}


def read_frequencies(rows):
    return {
        name: (unit, count) for name, unit, count in parse_rows(rows).group_by("variable", "frequency").len().rows()
    }


def test_each_driver_has_its_own_frequency():
    sundays = [date(2030, 1, 6) + timedelta(7 * week) for week in range(9)]
    rows = [
        ["driver", "period", "value"],
        *(["gdp", f"2030-Q{q}", 1] for q in (1, 2)),
        *(["cpi", f"{d:%Y-%m}", 1] for d in MONTHS),
    ]
    rows += [*(["search", day, 1] for day in sundays), *(["people", f"{year}-01-01", 1] for year in (2028, 2029, 2030))]
    assert read_frequencies(rows) == {"gdp": ("quarter", 2), "cpi": ("month", 12), "search": ("week", 9)}


def test_a_quarterly_column_in_a_monthly_sheet_is_quarterly():
    rows = [
        ["date", "cpi", "gdp", "fair"],
        *([d, 1, "" if d.month % 3 else 2, 1 if d.month == 5 else ""] for d in MONTHS),
    ]
    assert read_frequencies(rows) == {"cpi": ("month", 12), "gdp": ("quarter", 4), "fair": ("month", 1)}


def test_columns_with_duplicate_headers_stay_separate():
    rows = [["date", "beach", "Beach", "beach", "beach"], *([day, 1, 2, 3, 1] for day in MONTHS)]
    assert dict(parse_rows(rows).select("variable", "value").unique().rows()) == {
        "beach": 1,
        "Beach": 2,
        "beach (2)": 3,
    }


def test_tables_side_by_side_are_rejected():
    rows = [["month", "cpi", "quarter", "gdp"], *([day, 1, f"{2020 + day.month}-Q1", 2] for day in MONTHS)]
    with pytest.raises(TourcastError, match="separate tables"):
        parse_rows(rows)


def test_stale_value_column_option_is_ignored():
    rows = [["date", "oil", "visitors"], *([day, 70, day.month] for day in MONTHS)]
    assert set(parse_rows(rows, value_column="capacity")["variable"]) == {"oil", "visitors"}
