from datetime import date

import polars as pl
import pytest

from tests import workbooks
from tests.loopback import StubResponse, StubServer
from tests.publishers import download_files, get_series, read_rows, sum_year
from tests.workbooks import REGIONS
from tourcast_dagster.domain.errors import TourcastError

ARRIVALS = {"Japan": [10, " -   ", 0, 13], "Canada": [20, 21], "Mexico": [29.9999999999, 31]}
INBOUND = workbooks.build_ntto_inbound(ARRIVALS, date(2016, 11, 1))
OUTBOUND = workbooks.build_ntto_outbound({name: [index + 10] * 50 for index, name in enumerate(REGIONS)}, 2017)
PAGE = b"""<html><a href="/files/Preliminary_SummaryAnalysis_COR_July_2026.xlsx">a</a>
<a href="/files/2026-09/Monthly%20Arrivals%202000%20to%20Present%20%28COC%29.xlsx">b</a>
<a href='/files/2023-01/Monthly Arrivals (COR).xlsx'>c</a>
<a class="x" href="files/2026-08/Monthly%20Arrivals%20%E2%80%93%20%28COR%29.xlsx?a=1&amp;b=2">d</a></html>"""


@pytest.fixture(scope="module")
def latest_arrivals(data):
    return read_rows("ntto_inbound", data / "us/ntto_i94_cor_monthly_2026-06.xlsx")


def test_mixed_month_headers_dashes_zeros_and_floats_are_read():
    rows = read_rows("ntto_inbound", INBOUND)
    assert get_series(rows, "Japan") == {"2016-11-01": 10, "2016-12-01": None, "2017-01-01": 0, "2017-02-01": 13}
    assert list(get_series(rows, "Mexico").values()) == [30, 31, None, None]
    assert rows.filter(market="Japan")["flag"].to_list() == [None, None, None, "p"]


def test_aggregates_have_own_kind_and_canada_and_mexico_have_longer_lag():
    rows = read_rows("ntto_inbound", INBOUND)
    assert set(rows.select("market", "kind", "lag_days").iter_rows()) == {
        ("Japan", "market", 18),
        ("Canada", "market", 77),
        ("Mexico", "market", 77),
        ("OVERSEAS", "subtotal", 18),
        ("TOTAL ALL COUNTRIES", "total", 77),
    }


@pytest.mark.parametrize(
    ("title", "months", "cell", "message"),
    [
        ("Residence", ["2020-01", "2020-03"], 1, "cell E1.*consecutive months.*2020-03"),
        ("Residence", ["20200-01", "2020-02"], 1, "cell D1"),
        ("Residence", ["2020-01", "2020-02"], "many", "cell E3.*'many' is not a number"),
        ("Country of Citizenship", ["2020-01", "2020-02"], 1, "citizenship"),
    ],
)
def test_a_changed_arrivals_sheet_is_rejected_with_the_cause(title, months, cell, message):
    rows = [[1, title, "Region", *months], [2, "TOTAL ALL COUNTRIES", None, 1, 1], [3, "Japan", "Asia", 1, cell]]
    with pytest.raises(TourcastError, match=message):
        read_rows("ntto_inbound", workbooks.build_workbook({"Monthly": rows}))


def test_each_workbook_is_rejected_by_the_other_source():
    with pytest.raises(TourcastError, match="not NTTO's I-94 workbook"):
        read_rows("ntto_inbound", OUTBOUND)
    with pytest.raises(TourcastError, match="a sheet for each year"):
        read_rows("ntto_outbound", INBOUND)


def test_the_newest_link_by_residence_is_downloaded():
    with StubServer() as server:
        server.add_route("i-94-arrivals-program", PAGE)
        server.add_route("/files/2026-08/Monthly Arrivals", INBOUND)
        (file,) = download_files("ntto_inbound", server.build_options())
    assert (file.name, file.content) == ("Monthly Arrivals \u2013 (COR).xlsx", INBOUND)
    assert server.requests[-1].query == {"a": "1", "b": "2"}


@pytest.mark.parametrize("page", [StubResponse(status=403), b"<html>No link</html>", PAGE])
def test_default_url_is_used_when_page_or_link_fails(page):
    with StubServer() as server:
        server.add_route("i-94-arrivals-program", page)
        server.add_route("2024-06/Monthly Arrivals 2000 to Present \u2013 Country of Residence (COR)_1.xlsx", INBOUND)
        assert [file.content for file in download_files("ntto_inbound", server.build_options())] == [INBOUND]


def test_custom_url_skips_page_request():
    with StubServer() as server:
        server.add_route("moved.xlsx", OUTBOUND)
        (file,) = download_files("ntto_outbound", server.build_options(url=f"{server.url}/moved.xlsx"))
    assert [request.path for request in server.requests] == ["/moved.xlsx"]
    assert file.content == OUTBOUND


def test_departures_use_first_block_of_each_sheet_and_published_months():
    with StubServer() as server:
        server.add_route("i-92-data", b'<a href="https://www.trade.gov/new/US-Outbound-to-World-Regions_2.xlsx">')
        server.add_route("/new/", OUTBOUND)
        (file,) = download_files("ntto_outbound", server.build_options())
    rows = read_rows("ntto_outbound", file)
    assert list(get_series(rows, "Central America").values()) == [14] * 50
    assert list(get_series(rows.filter(kind="total"), "Total Overseas").values()) == [108] * 50
    assert rows["period"].max() == date(2021, 2, 1)


def test_long_table_is_parsed_and_errors_name_the_cell():
    text = "Date,Region,Passengers\n2024-01-01,Asia,5\n2024-02-01,Asia,6\n"
    assert get_series(read_rows("ntto_outbound", text), "Asia") == {"2024-01-01": 5, "2024-02-01": 6}
    for line, message in (
        ("20240-03-01,Asia,1", "cell A4"),
        ("2024-03-01,Asi,1", "cell B4"),
        ("2024-02,Asia,7", "differ"),
    ):
        with pytest.raises(TourcastError, match=message):
            read_rows("ntto_outbound", text + line)


def test_published_arrivals_match_reference_values(latest_arrivals):
    sums = {
        "Canada": 20_720_068,
        "Mexico": 18_328_181,
        "United Kingdom": 4_779_997,
        "Japan": 3_752_980,
        "South Korea": 2_298_279,
        "Brazil": 2_104_617,
        "OVERSEAS": 40_393_346,
        "TOTAL ALL COUNTRIES": 79_441_595,
    }
    assert {market: sum_year(latest_arrivals, 2019, market) for market in sums} == sums
    assert latest_arrivals["period"].n_unique() == 317
    for market, month, value in [
        ("United Kingdom", "2000-01", 242_422),
        ("United Kingdom", "2026-05", 340_648),
        ("Brazil", "2022-01", 70_214),
        ("Japan", "2020-04", 451),
        ("Canada", "2026-03", 1_533_003),
        ("Canada", "2026-04", None),
        ("Mexico", "2004-12", 528_000),
        ("Mexico", "2005-01", 1_052_393),
        ("Mexico", "2009-01", 1_032_244),
        ("Mexico", "2024-07", 1_476_322),
    ]:
        assert get_series(latest_arrivals, market)[f"{month}-01"] == value
    assert latest_arrivals.filter(market="Mexico", flag="b")["period"].to_list() == [date(2005, 1, 1)]


def test_published_countries_add_up_to_the_total(latest_arrivals):
    countries = latest_arrivals.filter(kind="market")["market"].unique()
    assert len(countries) == 233  # two of the 235 rows are empty throughout
    assert sum_year(latest_arrivals, 2023, *countries) == pytest.approx(
        sum_year(latest_arrivals, 2023, "TOTAL ALL COUNTRIES"), abs=12
    )


def test_only_mexico_was_revised_between_the_published_vintages(data, latest_arrivals):
    earlier = read_rows("ntto_inbound", data / "us/ntto_i94_cor_monthly_2024-10.xlsx")
    assert earlier["period"].n_unique() == 297
    assert get_series(earlier, "Mexico")["2024-07-01"] == 1_496_702
    changed = earlier.join(latest_arrivals, on=["market", "period"]).filter(
        pl.col.value != pl.col.value_right, kind="market"
    )
    assert changed["market"].to_list() == ["Mexico"] * 19


def test_published_departures_match_reference_values(data):
    rows = read_rows("ntto_outbound", data / "us/ntto_outbound_regions_2023-01.xlsx")
    europe = get_series(rows, "Europe")
    assert [europe[f"{month}-01"] for month in ("2011-01", "2020-04", "2022-10")] == [568_471, 6_099, 1_409_774]
    for markets in REGIONS, ["Total Overseas"]:
        assert [sum_year(rows, year, *markets) for year in (2017, 2019, 2020)] == [38_327_458, 44_808_427, 9_841_422]
    assert rows.filter(kind="market").height == 1136
    built = read_rows("ntto_outbound", data / "us/ntto_outbound_8regions_long_2011_2026-06_built.csv")
    assert (built.height, get_series(built, "Europe")["2026-06-01"]) == (1488, 2_982_766)
