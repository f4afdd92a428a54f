"""Files as statistics offices, booking systems and spreadsheets export them."""

import io
import re
import shlex
import zipfile
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest
from babel.dates import format_date

from tests.sources.test_user_series import (
    EXPECTED,
    JAPAN,
    MARKETS,
    MONTHS,
    YEARS,
    build_across,
    build_grid,
    build_long,
    get_year,
    parse_demand,
    read_series,
    read_values,
    replace_cell,
    write_workbook,
)
from tourcast_dagster import forecast
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.user_lists import ADJUSTMENTS, EVENTS, TARGETS


def get_suggested_options(file):
    """Return the options with quoted values that the refusal of `file` suggests."""
    with pytest.raises(TourcastError) as error:
        parse_demand(file)
    arguments = shlex.split(re.search(r"as with (.*)\.$", str(error.value))[1])
    return {name[2:].replace("-", "_"): value for name, value in zip(arguments[::2], arguments[1::2], strict=True)}


def build_series(format_period):
    return [["period", "visitors"], *([format_period(day), value] for day, value in JAPAN.items())]


def build_ods(rows):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "calcext")
    )
    table = f'<office:spreadsheet><table:table table:name="S">{rows}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        body = f"<office:document-content {namespaces}><office:body>{table}</office:body></office:document-content>"
        archive.writestr("content.xml", body)
    return File("table.ods", content.getvalue())


def format_ods_row(*texts):
    error = ' office:string-value="" calcext:value-type="error"'
    cells = (
        f'<table:table-cell office:value-type="string"{error * (text[0] == "#")}><text:p>{text}</text:p>'
        "</table:table-cell>"
        for text in texts
    )
    return f"<table:table-row>{''.join(cells)}</table:table-row>"


INDICATORS = [
    ["Indicator", "Area", "Units", *build_across()[0][1:]],
    *(
        [indicator, market, unit, *(value * factor for value in values)]
        for indicator, unit, factor in (("Occupancy", "percent", 1), ("Avg daily rate", "$", 2), ("RevPAR", "$", 3))
        for market, *values in build_across()[1:]
    ),
]
BOOKINGS = [
    ["id", "adults", "week_nights", "weekend_nights", "arrival_year", "arrival_month", "arrival_date", "cancelled"],
    *([f"B{n}", 2, n % 4, n % 3, 2024, 1 + n % 12, 1 + n // 30, int(n < 12)] for n in range(60)),
]


def test_where_selects_rows_and_rename_maps_their_names():
    options = {"where": ["indicator=avg daily rate", "Area=Japan", "Area=China"], "rename": {"china": "PRC"}}
    names = {"Japan": "Japan", "China": "PRC"}
    assert read_values(INDICATORS, **options) == {(names[m], d): 2 * v for (m, d), v in EXPECTED.items() if m in names}


@pytest.mark.parametrize(
    ("where", "message"), [({"Aria": "Japan"}, "'Area'"), ({"Area": ["Japan", "Chinna"]}, "Did you mean 'China'")]
)
def test_mistyped_where_is_rejected(where, message):
    with pytest.raises(TourcastError, match=message):
        parse_demand(INDICATORS, where=where)


def test_suggested_option_selects_one_of_the_measures_in_rows():
    assert read_values(INDICATORS, **get_suggested_options(INDICATORS)) == EXPECTED
    names = ("Total Visitors", "Total Occupancy", "Room Revenue")
    dashboard = [["", *MONTHS], *([name, *row[1:]] for name, row in zip(names, build_across()[1:], strict=True))]
    assert read_series(dashboard, **get_suggested_options(dashboard)) == JAPAN


def test_text_column_under_a_measure_heading_lists_measures():
    rows = [["Zona", "Viajeros y pernoctaciones", "Periodo", "Total"]]
    rows += [
        [m, n, f"{d:%YM%m}", v * k]
        for (m, d), v in EXPECTED.items()
        for n, k in (("Viajero", 1), ("Pernoctaciones", 3))
    ]
    assert read_values(rows, **get_suggested_options(rows)) == EXPECTED


def test_count_rows_counts_bookings_by_day():
    with pytest.raises(TourcastError, match="--count-rows"):
        parse_demand(BOOKINGS)
    counts = read_series(BOOKINGS, count_rows=True)
    assert (sum(counts.values()), counts[date(2024, 2, 2)], counts[date(2024, 2, 3)]) == (60, 2, 0)
    assert sum(read_series(BOOKINGS, count_rows=True, where={"cancelled": 0}).values()) == 48


def test_equal_rows_that_may_be_bookings_require_option():
    rows = [["date", "guests"], *[["2024-05-01", 2]] * 50, ["2024-05-02", 3]]
    with pytest.raises(TourcastError, match=r"--duplicates sum.*--duplicates first"):
        parse_demand(rows)
    assert read_series(rows, duplicates="sum")[date(2024, 5, 1)] == 100


def test_separator_is_detected_despite_notes_or_given():
    notes = "month,visitors,note\n" + "".join(f"{day},{value},ok; a; b\n" for day, value in JAPAN.items())
    assert read_series(notes) == JAPAN
    assert read_series("".join(f"{day}~{value}\n" for day, value in JAPAN.items()), separator="~") == JAPAN


def test_percentages_beside_a_grid_drop_no_year():
    header, *rows = build_grid("Japan")
    assert read_series([[*header, "Field7"], rows[0], *([*row, "4.1%"] for row in rows[1:])]) == JAPAN


@pytest.mark.parametrize("locale", ["id", "hr", "uk", "vi", "ar", "hi", "sw", "lt"])
def test_month_names_of_any_locale_are_read(locale):
    names = [format_date(day, "LLLL", locale) for day in MONTHS[:12]]
    assert read_series(build_grid("Japan", names)) == JAPAN
    assert read_series(build_series(lambda day: f"{names[day.month - 1]} {day.year}")) == JAPAN


@pytest.mark.parametrize(
    "format_period",
    [
        lambda day: f"{day.year - 1911}年 {day.month}月",
        lambda day: f"{day.year - 1911}/{day:%m}",
        lambda day: f"{'平成31' if day < date(2019, 5, 1) else f'令和{day.year - 2018}'}年{day.month}月",
        lambda day: f"{format_date(day, 'LLL', 'th')} {day.year + 543}",
    ],
)
def test_years_of_other_eras_are_converted(format_period):
    assert read_series(build_series(format_period)) == JAPAN


def test_dutch_period_codes_are_months_quarters_and_years():
    assert read_series([*build_series(lambda day: f"{day:%YMM%m}"), ["2019KW01", 7], ["2019JJ00", 9]]) == JAPAN
    quarters = [["Perioden", "Gasten"], *([f"{d.year}KW0{d.month // 3 + 1}", JAPAN[d]] for d in MONTHS[::3])]
    assert read_series(quarters) == {day: JAPAN[day] for day in MONTHS[::3]}


def test_week_53_of_a_short_year_is_named_as_the_cause():
    with pytest.raises(TourcastError, match=r"cell B54.*52 ISO weeks"):
        parse_demand([["year", "week", "n"], *([2021, week, 900 + week] for week in range(1, 54))])


@pytest.mark.parametrize("zone", ["Europe/Paris", "Europe/London", "Asia/Kolkata", "Pacific/Auckland", "America/Lima"])
@pytest.mark.parametrize("days", [MONTHS, [date(2024, 3, 1) + timedelta(offset) for offset in range(60)]])
def test_local_midnights_in_utc_keep_their_dates(zone, days):
    times = [datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(zone)).astimezone(UTC) for day in days]
    frame = pl.DataFrame({"date": times, "visitors": range(100, 100 + len(days))})
    frame.write_parquet(content := io.BytesIO())
    assert list(read_series(frame.write_csv())) == list(read_series(File("a.parquet", content.getvalue()))) == days


def test_fiscal_pandas_quarters_keep_their_dates():
    series = pd.Series(range(100, 112), pd.period_range("2021Q1", periods=12, freq="Q-MAR"))
    assert str(forecast(series, 1, "snaive", workers=1)["period"][0])[:10] == "2023-04-01"
    with pytest.raises(TourcastError, match="starts on 2020-12-01"):
        forecast(series.set_axis(pd.period_range("2021Q1", periods=12, freq="Q-NOV")))


def test_any_letter_marks_a_withheld_value():
    rows = replace_cell(replace_cell(build_series(str), 3, 1, "s"), 4, 1, "F")
    assert read_series(rows) == JAPAN | {MONTHS[2]: None, MONTHS[3]: None}


@pytest.mark.parametrize(
    ("source", "rows", "cell"),
    [
        (ADJUSTMENTS, [["market", "from", "to", "percent"], ["#N/A", "2027-01", "2027-02", -40]], "A2"),
        (ADJUSTMENTS, [["market", "from", "to", "percent"], ["Japan", "2027-01", "#REF!", -40]], "C2"),
        (EVENTS, [["market", "from", "to", "kind"], ["#NAME?", "2027-01", "2027-02", "planned"]], "A2"),
        (TARGETS, [["market", "year", "target"], ["Japan", 2027, "#DIV/0!"]], "C2"),
    ],
)
def test_error_value_in_a_list_is_rejected(source, rows, cell):
    for file in write_workbook(rows), build_ods("".join(format_ods_row(*map(str, row)) for row in rows)):
        with pytest.raises(TourcastError, match=f"cell {cell}.*error value"):
            source.parse(file, source.options())


def test_error_value_is_rejected_as_a_name_and_missing_as_a_value():
    with pytest.raises(TourcastError, match=r"cell A38.*#REF!"):
        parse_demand(write_workbook(replace_cell(build_long(), 37, 0, "#REF!")))
    assert read_series(write_workbook(replace_cell(build_series(str), 3, 1, "#N/A")))[MONTHS[2]] is None


def test_stray_cell_is_rejected_before_the_sheet_is_loaded():
    gap = '<table:table-row table:number-rows-repeated="99998"><table:table-cell/></table:table-row>'
    far_ods = build_ods(format_ods_row("a") + gap + format_ods_row(*"x" * 45))
    for file in far_ods, write_workbook([["a"], *[[]] * 99998, [""] * 44 + ["x"]]):
        with pytest.raises(TourcastError, match=r"stray cell.*AS100000"):
            parse_demand(file)


def test_sheet_per_year_with_growth_columns_in_japanese():
    names = dict(zip(MARKETS, ("韓国", "中国", "英国"), strict=True))

    def build_sheet(year):
        korea, china, britain = (pl.Series(get_year(market, year)) for market in MARKETS)
        series = {
            "総数": korea + china + britain,
            "アジア計": korea + china,
            "韓国": korea,
            "中国": china,
            "英国": britain,
        }
        return [
            [f"{year}年 訪日外客数"],
            ["", "", "単位:人数(人)、伸率(%)"],
            ["", *(text for month in range(1, 13) for text in (f"{month}月", "伸率")), "累計", "伸率"],
            *([name, *(c for value in (*row, row.sum()) for c in (value, -3.5))] for name, row in series.items()),
            ["注1: 斜体の数値は推計値である。"],
        ]

    values = read_values(write_workbook(**{str(year): build_sheet(year) for year in YEARS[::-1]}))
    assert {(market, day): values[names[market], day] for market, day in EXPECTED} == EXPECTED
    assert {market for market, _ in values} == {"総数", "アジア計", *names.values()}


def build_time_series_workbook(kinds):
    columns = [(market, *kind) for kind in kinds for market in MARKETS]
    titles = [f"Number of movements ;  {market} ;  Short-term Visitors arriving ;" for market, *_ in columns]
    constants = {"Data Type": "FLOW", "Frequency": "Month", "Collection Month": 1, "Series Start": MONTHS[0]}
    data = [
        ["", *titles],
        ["Unit", *(column[1] for column in columns)],
        ["Series Type", *(column[2] for column in columns)],
        *(
            [name, *[value] * len(columns)]
            for name, value in (constants | {"Series End": MONTHS[-1], "No. Obs": 36}).items()
        ),
        ["Series ID", *(f"A8537{index}X" for index in range(len(columns)))],
        *([day, *(EXPECTED[market, day] * factor for market, _, _, factor in columns)] for day in MONTHS),
    ]
    index = [["Data Item Description", "Series ID", "Series Start", "Series End", "No. Obs."]]
    index += [[title, "A1X", MONTHS[0], MONTHS[-1], 36] for title in titles]
    return write_workbook(Index=[["Time Series Workbook"], *index], Data1=data, Enquiries=[["Call 1300 000 000"]])


def test_time_series_workbook_names_markets_by_their_titles():
    workbook = build_time_series_workbook([("Number", "Trend", 2), ("Number", "Original", 1)])
    assert read_values(workbook) == EXPECTED
    assert read_values(workbook, where={"Series Type": "Trend"}) == {key: 2 * v for key, v in EXPECTED.items()}
    mixed = build_time_series_workbook([("Number", "Original", 1), ("Percent", "Original", 2)])
    assert read_values(mixed, **get_suggested_options(mixed)) == EXPECTED
