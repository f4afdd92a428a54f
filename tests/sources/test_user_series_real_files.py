"""Files that researchers published, compared with reference values recorded when they were collected."""

from datetime import date

import pytest

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.user_series import DEMAND, DRIVERS
from tourcast_dagster.tabular.options import ReadOptions


@pytest.fixture
def reader(data):
    def read_rows(source, path, **options):
        path = data / "search" / path
        return source.parse(File(path.name, path.read_bytes()), ReadOptions(**options)).rows

    return read_rows


@pytest.mark.parametrize(
    ("path", "row_count", "total", "first_period"),
    [
        ("daily/hawaii_daily_passengers.csv", 4662, 112_214_518, date(2009, 7, 1)),
        ("daily/siguniang_visitors_baidu.xlsx", 669, 4_547_971, date(2022, 12, 9)),
        ("daily/hong_kong/crossings_airport.xlsx", 829, 43_572_219, date(2023, 1, 8)),
        ("daily/hong_kong/crossings_hzm_bridge.xlsx", 829, 27_813_260, date(2023, 1, 8)),
        ("daily/hong_kong/crossings_lo_wu.xlsx", 800, 63_757_689, date(2023, 2, 6)),
        ("daily/hong_kong/crossings_lok_ma_chau_spur_line.xlsx", 829, 55_166_913, date(2023, 1, 8)),
        ("daily/hong_kong/crossings_shenzhen_bay.xlsx", 829, 34_930_125, date(2023, 1, 8)),
        ("baidu/tulip/HK-MO2018/HK-2018.csv", 92, 422_071_508, date(2011, 1, 1)),
        ("baidu/tulip/HK-MO2018/MO-2018.csv", 92, 234_462_485, date(2011, 1, 1)),
    ],
)
def test_single_series_match_reference_values(reader, path, row_count, total, first_period):
    rows = reader(DEMAND, path)
    assert (len(rows), rows["value"].sum(), rows["period"][0], set(rows["kind"])) == (
        row_count,
        total,
        first_period,
        {"market"},
    )


def test_jiuzhaigous_repeated_dates_require_option(reader):
    with pytest.raises(TourcastError, match=r"2016-12-20.*--duplicates"):
        reader(DEMAND, "daily/jiuzhaigou_daily_visitors.csv")
    rows = reader(DEMAND, "daily/jiuzhaigou_daily_visitors.csv", duplicates="sum")
    assert (len(rows), rows["value"].sum(), rows["frequency"][0]) == (2849, 25_476_817, "day")


def test_macaus_two_arrival_columns_require_option(reader):
    with pytest.raises(TourcastError, match="--value-column"):
        reader(DEMAND, "baidu/tulip/Macau2018/Macau2018.csv")
    assert (
        reader(DEMAND, "baidu/tulip/Macau2018/Macau2018.csv", value_column="arrival global")["value"].sum()
        == 234_462_485
    )


def test_competition_file_has_twenty_destinations(reader):
    rows = reader(DEMAND, "baidu/competition2/arrivals.xlsx")
    assert (rows["market"].n_unique(), rows["value"].count(), rows["value"].null_count()) == (20, 5254, 14)
    assert rows.filter(market="Japan", period=date(2019, 1, 1))["value"].item() == 754_421


def test_daily_searches_match_reference_values(reader):
    rows = reader(DRIVERS, "daily/hong_kong/baidu_daily.csv")
    assert (len(rows), rows.filter(variable="hk_sum")["value"].sum()) == (836 * 36, 5_462_349)
    rows = reader(DRIVERS, "daily/hong_kong/baidu_raw_hk.xlsx")
    assert (set(rows["market"]), rows["value"].sum()) == ({""}, 2 * 5_462_349)
    assert (
        reader(DRIVERS, "daily/siguniang_visitors_baidu.xlsx").filter(variable="四姑娘山")["value"].sum() == 1_545_603
    )


def test_weekly_searches_match_reference_values(reader, data):
    frames = [reader(DRIVERS, path) for path in (data / "search/baidu/competition2/baidu_weekly").glob("*.xlsx")]
    assert sum(rows["variable"].n_unique() for rows in frames) == 117
    assert sum(rows["value"].count() for rows in frames) == 117 * 649 - 558
    assert {day.weekday() for rows in frames for day in rows["period"].unique()} == {0}
    assert sum(rows.filter(variable="香港旅游")["value"].sum() for rows in frames) == 821_104


def test_monthly_searches_are_parsed_as_monthly_drivers(reader, data):
    for path in (data / "search/baidu/tulip").glob("*/*.csv"):
        rows = reader(DRIVERS, path)
        assert set(rows["frequency"]) == {"month"} and rows["variable"].n_unique() > 90
    assert "香港购物" in reader(DRIVERS, "baidu/tulip/Macau2018/Macau2018.csv")["variable"]
