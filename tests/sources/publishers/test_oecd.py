from datetime import timedelta

import pytest

from tests.loopback import StubResponse, StubServer
from tests.publishers import TODAY, download_files, get_series, read_rows
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.sources.interface import CachedResponse

CPI_HEADER = (
    "DATAFLOW,REF_AREA,FREQ,METHODOLOGY,MEASURE,UNIT_MEASURE,EXPENDITURE,ADJUSTMENT,TRANSFORMATION,"
    "TIME_PERIOD,OBS_VALUE\n"
)
COICOP_1999, COICOP_2018 = "DSD_PRICES@DF_PRICES_ALL", "DSD_PRICES_COICOP2018@DF_PRICES_C2018_ALL"
GDP = """\
DATAFLOW,FREQ,ADJUSTMENT,REF_AREA,SECTOR,TRANSACTION,UNIT_MEASURE,PRICE_BASE,TRANSFORMATION,TIME_PERIOD,OBS_VALUE
F,Q,Y,JPN,S1,B1GQ,IX,LR,N,2024-Q2,102
F,Q,Y,JPN,S1,B1GQ,IX,DR,N,2024-Q2,555
F,Q,Y,G20,S1,B1GQ,IX,LR,N,2024-Q2,555
F,Q,Y,JPN,S1,B1GQ,IX,LR,N,2024-Q1,101
"""
PRODUCTION = """DATAFLOW,REF_AREA,FREQ,MEASURE,UNIT_MEASURE,ACTIVITY,ADJUSTMENT,TIME_PERIOD,OBS_VALUE
F,JPN,M,PRVM,IX,BTE,Y,2024-01,98.5
"""
NO_RESULTS = StubResponse(b"NoResultsFound", 404)


def build_cpi_csv(flow, *cells):
    return CPI_HEADER + "".join(f"OECD.SDD.TPS:{flow}(1.0),JPN,M,N,CPI,IX,_T,N,_Z,{cell}\n" for cell in cells)


@pytest.fixture
def server():
    with StubServer() as stub:
        stub.add_route("/public/rest/data/", NO_RESULTS)
        yield stub


def test_unsorted_rows_are_parsed_and_deflators_and_groups_dropped():
    rows = read_rows("oecd", GDP)
    assert (rows.height, get_series(rows, "JPN", "gdp")) == (2, {"2024-01-01": 101, "2024-04-01": 102})


def test_coicop_2018_flow_has_unsuffixed_variable_name():
    assert [
        read_rows("oecd", build_cpi_csv(flow, "2024-01,1"))["variable"][0] for flow in (COICOP_2018, COICOP_1999)
    ] == ["cpi", "cpi:coicop1999"]


def test_a_download_with_labels_is_read_by_its_codes():
    text = """\
STRUCTURE,REF_AREA,Reference area,FREQ,MEASURE,Measure,UNIT_MEASURE,ACTIVITY,ADJUSTMENT,TIME_PERIOD,OBS_VALUE
DATAFLOW,KOR,Korea,M,PRVM,Production volume,IX,BTE,Y: Seasonally adjusted,2024-01,98.5"""
    assert get_series(read_rows("oecd", text), "KOR", "production") == {"2024-01-01": 98.5}


def test_euro_members_get_the_areas_exchange_rate():
    text = "REF_AREA,FREQ,MEASURE,UNIT_MEASURE,TIME_PERIOD,OBS_VALUE\n"
    text += "".join(
        f"{area},M,CC,XDC_USD,2020-01,{rate}\n" for area, rate in [("EA20", 0.9), ("HRV", 6.7), ("JPN", 109)]
    )
    rows = read_rows("oecd", text)
    assert [get_series(rows, market)["2020-01-01"] for market in ("DEU", "HRV", "JPN")] == [0.9, 0.9, 109]


def test_each_flow_is_requested_once_a_day_for_all_countries(server):
    server.add_route("EXPENDITURE_INDICES", GDP.encode())
    server.add_route(f"OECD.SDD.TPS,{COICOP_1999}", build_cpi_csv(COICOP_1999, "2024-01,1").encode())
    server.add_route(COICOP_2018, build_cpi_csv(COICOP_2018, "2024-01,2").encode())
    server.add_route("OECD.SDD.STES,DSD_STES@DF_INDSERV", PRODUCTION.encode())
    files = list(download_files("oecd", server.build_options(), countries=("USA", "WLD", "JPN")))
    assert [read_rows("oecd", file)["variable"][0] for file in files] == ["gdp", "cpi", "cpi:coicop1999", "production"]
    assert len(server.requests) == 5
    assert server.requests[0].target == (
        "/public/rest/data/OECD.SDD.NAD,DSD_NAMAIN1@DF_QNA_EXPENDITURE_INDICES,1.1/"
        "Q.Y.JPN+USA.S1.S1.B1GQ._Z._Z._Z.IX.LR.N.T0102?startPeriod=1995-Q1&format=csvfile"
    )
    cache = {file.request: CachedResponse(TODAY, bytes) for file in files}
    request_fields = {"countries": ("JPN", "USA"), "cached_responses": cache}
    assert list(download_files("oecd", server.build_options(), **request_fields)) == []
    assert len(list(download_files("oecd", server.build_options(), TODAY + timedelta(days=1), **request_fields))) == 4


def test_rate_limit_stops_all_requests(server):
    server.add_route("/public/rest/data/", StubResponse(status=429, headers={"Retry-After": "1"}))
    with pytest.raises(TourcastError, match="limits requests"):
        list(download_files("oecd", server.build_options(), countries=("JPN",)))
    assert len(server.requests) == 1


def test_one_failing_flow_is_reported_and_does_not_stop_the_others(server):
    server.add_route("EXPENDITURE_INDICES", StubResponse(status=500))
    server.add_route("DSD_STES@DF_INDSERV,4.3", PRODUCTION.encode())
    files = []
    with pytest.raises(TourcastError, match="asked for gdp, answered HTTP 500"):
        files.extend(download_files("oecd", server.build_options(retries=0), countries=("JPN",)))
    assert [file.name for file in files] == ["oecd_production.csv"]


def test_countries_missing_from_all_flows_are_reported(server):
    with pytest.raises(TourcastError, match="no data for FJI"):
        list(download_files("oecd", server.build_options(), countries=("FJI",)))


def test_recorded_responses_match_reference_values(data):
    rows = read_rows("oecd", data / "macro/wire/oecd_qna_gdp_csvfile_2024-07.csv")
    assert get_series(rows, "USA", "gdp:ppp")["2023-01-01"] == 21518809.2
    legacy = read_rows("oecd", data / "macro/oecd/dp_live_qgdp_2023-08.csv")
    assert get_series(legacy, "USA", "gdp")["2020-04-01"] == pytest.approx(99.93, abs=0.005)
    with pytest.raises(TourcastError, match="percentage changes, not an index"):
        read_rows("oecd", data / "macro/wire/oecd_cpi_yoy_csvfile_2026.csv")
