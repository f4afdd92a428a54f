from datetime import date

import polars as pl
import pytest

from tests.loopback import StubResponse, StubServer
from tests.publishers import download_files, get_series, read_rows
from tests.workbooks import build_workbook
from tourcast_dagster.domain.errors import TourcastError

DAILY = b"day,month,year,daily_infect_emv_index\n1,3,2020,0.00\n2,3,2020,1.50\n3,3,2020,2.25\n5,3,2020,4.00\n"
FRED = b"DATE,INFECTDISEMVTRACKD\n2020-03-01,0\n2020-03-02,1.5\n2020-03-03,2.25\n2020-03-04,.\n2020-03-05,4\n"
MONTHLY = build_workbook(
    {
        "EMV Index": [
            ["Year", "Month", "Overall EMV Tracker", "Infectious Disease EMV Tracker"],
            [2020, 2, 20.5, 7.25],
            [2020, 3, 60.5, 58.5],
            ["Source: the authors"],
        ]
    }
)


@pytest.mark.parametrize(
    "content",
    [
        DAILY,
        FRED,
        FRED.replace(b"DATE", b"observation_date").replace(b",.", b","),
        DAILY.replace(b",", b";").replace(b".", b","),
        FRED.replace(b"2020-03-0", b"3/").replace(b",", b"/2020,").replace(b"DATE/2020", b"DATE"),
    ],
)
def test_zeros_are_values_and_a_skipped_day_is_missing(content):
    rows = read_rows("emv", content)
    assert rows["period"].to_list() == [date(2020, 3, day) for day in range(1, 6)]
    assert rows["value"].to_list() == [0, 1.5, 2.25, None, 4]
    assert set(rows.select("market", "variable", "frequency").iter_rows()) == {("", "emv", "day")}


def test_monthly_tracker_is_selected_by_name_and_footnote_is_dropped():
    rows = read_rows("emv", MONTHLY)
    assert get_series(rows.filter(frequency="month"), "") == {"2020-02-01": 7.25, "2020-03-01": 58.5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DAILY + b"6,3,20", "truncated"),
        (DAILY + b"6,3,2020,1", "truncated"),
        (DAILY + b"6,3,20200,1.00\n", "cell C6.*20200"),
        (DAILY + b"31,4,2020,1.00\n", "cell A6.*not a day of its month"),
        (FRED.replace(b"INFECTDISEMVTRACKD", b"EXUSEU"), "not the infectious-disease"),
        (b"DATE,INFECTDISEMVTRACKD\n2020-03-01,1\n2020-04-01,2\n", "does not have frequency 'day'"),
    ],
)
def test_corrupt_or_unrelated_file_is_rejected_with_cause(content, message):
    with pytest.raises(TourcastError, match=message):
        read_rows("emv", content)


@pytest.mark.parametrize(
    ("primary_response", "daily"), [(DAILY, DAILY), (StubResponse(status=403), FRED), (b"<html></html>", FRED)]
)
def test_daily_download_falls_back_to_fred(primary_response, daily):
    with StubServer() as server:
        server.add_route("All_Infectious_EMV_Data.csv", primary_response)
        server.add_route("fredgraph.csv", FRED)
        server.add_route("/EMV_Data.xlsx", MONTHLY)
        assert [file.content for file in download_files("emv", server.build_options())] == [daily, MONTHLY]


def test_monthly_file_is_downloaded_when_both_daily_urls_fail():
    with StubServer() as server:
        server.add_route("/EMV_Data.xlsx", MONTHLY)
        files = []
        with pytest.raises(TourcastError, match=r"Infectious.*404.*\n.*fredgraph.*404"):
            files.extend(download_files("emv", server.build_options()))
    assert [file.content for file in files] == [MONTHLY]


def test_published_files_match_reference_values(data):
    names = "emv_infectious_daily_2022-10", "emv_infectious_daily_2025-04", "fred_INFECTDISEMVTRACKD_2026-06"
    old, new, fred = (read_rows("emv", data / f"us/{name}.csv") for name in names)
    assert [rows["value"].count() for rows in (old, new, fred)] == [13_815, 14_706, 15_155]
    assert [get_series(rows, "")["2022-10-03"] for rows in (old, new, fred)] == [24.27, None, 17.79]
    assert [get_series(rows, "")["2025-04-07"] for rows in (new, fred)] == [78.00, 45.09]
    assert get_series(new, "")["2020-03-15"] == 112.93
    assert (new["value"] == 0).sum() == 8240
    march = new.filter(pl.col.period.is_between(date(2020, 3, 1), date(2020, 3, 31)))
    assert march["value"].mean() == pytest.approx(50.2155, abs=5e-5)
    monthly = get_series(read_rows("emv", data / "us/emv_monthly_2024-08.xlsx"), "")
    assert [monthly["2020-03-01"], monthly["2024-07-01"]] == pytest.approx([58.1244, 6.4630], abs=5e-5)
