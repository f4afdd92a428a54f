import re
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.publishers import get_series, parse_source_file, read_rows
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File

WEEKS = "2024-01-07,40\n2024-01-14,<1\n2024-01-21,100\n"
VALUES = {"2024-01-07": 40, "2024-01-14": 0.5, "2024-01-21": 100}


@pytest.mark.parametrize(
    ("text", "market", "query"),
    [
        (f"Category: Travel\n\nWeek,New York: (Japan)\n{WEEKS}", "JPN", "new york"),
        (f"Week,usa: (Worldwide)\n{WEEKS}", "", "usa"),
        (f'Categoria: Viaggi\n\nSettimana,"""a, b"": (Italia)"\n{WEEKS}', "ITA", '"a, b"'),
        ("Catégorie\u00a0: Hôtels\n\nSemaine,Geo: Suisse\n" + WEEKS.replace("<", "<\u00a0"), "CHE", "hôtels"),
        (f"類別\uff1a旅遊\n\n週,美國: (台灣)\n{WEEKS}", "TWN", "美國"),
        ("Category: Travel,\n,\nWeek,usa: (Chile)\n1/7/2024,40\n1/14/2024,<1\n1/21/2024,100", "CHL", "usa"),
    ],
)
def test_the_classic_layout_is_read_in_any_language(text, market, query):
    rows = read_rows("trends", text)
    assert get_series(rows.filter(frequency="week"), market, query) == VALUES
    assert rows["flag"].to_list() == [None, None, "p"]


def test_the_market_setting_overrides_the_region_and_its_absence_is_noted():
    text = f"Week,usa: (Bavaria)\n{WEEKS}"
    assert set(read_rows("trends", text, market="Germany")["market"]) == {"Germany"}
    assert "apply to every market" in parse_source_file("trends", text).notes[0]


def test_2026_layout_takes_region_from_file_name_and_drops_comparisons():
    text = b'"Time","rio Past year","rio Preceding year"\n"2024-01-01",1,7\n"2024-02-01",2,8'
    rows = read_rows("trends", File("time_series_PT_20231231-1600_20240306-1519.csv", text))
    assert rows.select("market", "variable", "frequency", "value").rows() == [
        ("PRT", "rio", "month", v) for v in (1, 2)
    ]


def test_column_order_remarks_and_unit_row_are_ignored():
    text = "rio,Time,Remark\n-,-,-\n40,2024-01-07,checked\n<1,2024-01-14,\n100,2024-01-21,\n"
    result = parse_source_file("trends", text)
    assert (result.rows.height, get_series(result.rows, "", "rio")) == (3, VALUES)
    assert "'Remark' is not a query" in result.notes[0]


def test_hours_are_averaged_to_days():
    text = (
        "Time,usa: (Peru)\n2024-01-01T22:00:00-05:00,10\n2024-01-01T23:00:00-05:00,20\n2024-01-02T00:00:00-05:00,60\n"
    )
    assert get_series(read_rows("trends", text), "PER") == {"2024-01-01": 15, "2024-01-02": 60}


@given(
    st.dates(date(2004, 1, 1), date(2030, 1, 1)),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%Y/%m/%d", "%d-%b-%y"]),
    st.integers(4, 30),
)
def test_regular_spacing_disambiguates_day_and_month_order(first, date_format, count):
    weeks = [first + timedelta(weeks=step) for step in range(count)]
    text = "Week,usa: (Peru)\n" + "".join(f"{week:{date_format}},1\n" for week in weeks)
    assert read_rows("trends", text)["period"].to_list() == weeks


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Category: All\n\nRegion,usa: (2020 - 2024)\nBahia,100\n", "not a time series: it lists regions"),
        ("Category: All\nusa: (Peru)\n\nTOP\nusa map,100\n", "not a time series: it lists related queries"),
        (WEEKS, "no header"),
        (f"Week,usa: (Peru)\n{WEEKS}20240-01-28,1\n", "cell A5.*20240"),
        (f"Week,usa: (Peru)\n{WEEKS}2024-01-28,4051\n", "cell B5.*0 to 100"),
        (f"Week,usa: (Peru)\n{WEEKS}2024-01-", "truncated"),
        ("Day,usa: (Peru)\n1/1/2024,1\n1/2/2024,1\n1/3/2024,1\n", "cell A3.*can be 2024-02-01 or 2024-01-02"),
        (')]}\',\n{"default":{"timelineData":[]}}', "raw Google Trends response"),
    ],
)
def test_invalid_export_is_rejected_with_cause(text, message):
    with pytest.raises(TourcastError, match=message):
        read_rows("trends", text)


@pytest.mark.parametrize(
    ("name", "market", "query", "count", "span", "integer_sum", "below_one_count"),
    [
        ("en_daily_3terms", "USA", "texas", 133, "2017-07-01 2017-11-10", 4001, 0),
        ("en_weekly_3terms_lt1", "USA", "ozempic", 262, "2020-11-22 2025-11-23", 10801, 147),
        ("en_weekly_resaved_in_excel", "", "bit coin price", 260, "2015-04-12 2020-03-29", 2844, 5),
        ("es_weekly", "CHL", "comprar online", 261, "2016-04-17 2021-04-11", 9453, 0),
        ("fr_weekly_lt1", "FRA", "le covid", 262, "2020-01-26 2025-01-26", 5082, 4),
        ("fr_monthly_category_only", "CHE", "hôtels et hébergements", 204, "2004-01-01 2020-12-01", 8675, 0),
        ("it_monthly_quoted_terms", "ITA", '"allianz"', 66, "2020-01-01 2025-06-01", 5330, 0),
        ("ja_monthly", "", "カップケーキ", 223, "2004-01-01 2022-07-01", 10845, 0),
        ("ko_monthly_lt1", "", "bitcoin", 225, "2007-01-01 2025-09-01", 2705, 23),
        ("pt_weekly", "BRA", "seguro para viagem", 262, "2019-09-08 2024-09-08", 15070, 0),
        ("ru_weekly_3terms", "", "chatgpt for studying", 262, "2020-10-25 2025-10-26", 440, 0),
        ("zh_tw_weekly", "TWN", "感冒", 261, "2014-07-06 2019-06-30", 13948, 0),
        ("time_series_Worldwide_*", "", '"bitcoin dead"', 269, "2004-01-01 2026-05-01", 1552, 0),
        ("new2026_weekly", "", "menopausa", 53, "2025-09-14 2026-09-13", 4072, 0),
        ("new2026_daily_with_previous_year", "", "menopausa", 30, "2026-08-20 2026-09-18", 1663, 0),
    ],
)
def test_real_exports_match_reference_values(data, name, market, query, count, span, integer_sum, below_one_count):
    (path,) = (data / "search/trends/exports").glob(f"{name}.csv")
    rows = read_rows("trends", path)
    values = get_series(rows, market, query)
    assert (len(values), f"{min(values)} {max(values)}") == (count, span)
    assert sum(value for value in values.values() if value != 0.5) == integer_sum
    assert (rows["value"] == 0.5).sum() == below_one_count


def test_the_real_export_by_minutes_keeps_its_sum(data):
    path = data / "search/trends/exports/id_minutes.csv"
    days = get_series(read_rows("trends", path), "IDN", "mitsubishi pajero sport")
    point_counts = {day: path.read_text(encoding="utf-8").count(f"{day}T") for day in days}
    assert sum(point_counts.values()) == 181
    assert sum(days[day] * point_counts[day] for day in days) == pytest.approx(1094)


@pytest.mark.parametrize("name", ["not_series_geoMap.csv", "not_series_relatedQueries.csv"])
def test_real_files_that_are_not_series_are_rejected_by_name(data, name):
    with pytest.raises(TourcastError, match=re.escape(f"{name} is not a time series")):
        read_rows("trends", data / "search/trends/exports" / name)


def test_real_windows_are_one_query_and_overlap_as_published(data):
    windows = {
        path.stem.split("_")[1]: read_rows("trends", path) for path in data.glob("search/trends/windows/bitcoin*")
    }
    assert set(pl.concat(windows.values())["variable"]) == {"bitcoin"}
    assert (windows["monthly"].height, (windows["monthly"]["value"] == 0.5).sum()) == (242, 24)
    for first, second, expected in [
        ("2011-10-23", "2015-12-27", (43, 876, 118)),
        ("2015-12-27", "2020-07-12", (24, 361, 464)),
        ("2020-07-12", "2020-12-27", (158, 5219, 5318)),
    ]:
        overlap = windows[first].join(windows[second], on="period")
        assert (overlap.height, overlap["value"].sum(), overlap["value_right"].sum()) == expected
