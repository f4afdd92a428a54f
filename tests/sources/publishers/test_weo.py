from datetime import date

import polars as pl
import pytest

from tests import workbooks
from tests.loopback import StubResponse, StubServer
from tests.publishers import download_files, read_rows
from tourcast_dagster.domain.errors import TourcastError

DATA = (
    b"STRUCTURE,COUNTRY,INDICATOR,FREQUENCY,TIME_PERIOD,OBS_VALUE\r\n"
    b"dataflow,KOS,NGDP_RPCH,A,2027,3.9\r\ndataflow,KOS,PCPIPCH,A,2027,-0.5\r\n"
    b"dataflow,G001,NGDP_RPCH,A,2027,3.2\r\ndataflow,G163,NGDP_RPCH,A,2027,1.1\r\n"
)
EDITION = b"STRUCTURE,COUNTRY,TIME_PERIOD,OBS_VALUE,PUBLICATION_DATE\r\ndataflow,ABW,2031,1,2026-10-13T13:00:00Z\r\n"


def list_yearly_rows(rows):
    years = rows.group_by("market", "variable", pl.col.period.dt.year(), "value", "known_on").len()
    assert set(years["len"]) == {4}
    return set(years.drop("len").rows())


def test_a_download_is_dated_by_its_publication_date():
    with StubServer() as server:
        server.add_route("/2.1/", DATA)
        server.add_route("/3.0/", EDITION)
        [file] = download_files("weo", server.build_options(), countries=("MEX", "XKX"))
    data, edition = server.requests
    assert data.target == "/external/sdmx/2.1/data/IMF.RES,WEO/G001+KOS+MEX.NGDP_RPCH+PCPIPCH.A?detail=dataonly"
    assert data.headers["Accept"] == "application/vnd.sdmx.data+csv;version=2.0.0"
    assert edition.query == {"attributes": "dataset", "lastNObservations": "1"}
    assert file.content == DATA
    assert list_yearly_rows(read_rows("weo", file)) == {
        ("XKX", "gdp_growth", 2027, 3.9, date(2026, 10, 13)),
        ("XKX", "inflation", 2027, -0.5, date(2026, 10, 13)),
        ("WLD", "gdp_growth", 2027, 3.2, date(2026, 10, 13)),
    }


@pytest.mark.parametrize("response", [StubResponse(status=404), DATA], ids=["missing", "undated"])
def test_the_data_is_kept_undated_if_the_publication_date_is_unavailable(response):
    files = []
    with StubServer() as server:
        server.add_route("/2.1/", DATA)
        server.add_route("/3.0/", response)
        with pytest.raises(TourcastError, match="PUBLICATION_DATE"):
            files.extend(download_files("weo", server.build_options()))
    assert {row[-1] for row in list_yearly_rows(read_rows("weo", files[0]))} == {None}


def test_the_historical_workbook_and_the_long_table_give_the_same_editions():
    def build_sheet(name, *rows):
        editions = [f"{edition}{name}" for edition in ("S1999", "F2019", "S2020")]
        return [["country", "WEO_Country_Code", "ISOAlpha_3Code", "year", *editions], *rows]

    workbook = workbooks.build_workbook(
        {
            "Info": [["Historical WEO Forecasts Database"]],
            "ngdp_rpch": build_sheet(
                "ngdp_rpch", ["Japan", 158, "JPN", 2000, 0.3, ".", "."], ["Japan", 158, "JPN", 2020, ".", 0.5, -5.25]
            ),
            "pcpi_pch": build_sheet("pcpi_pch", ["World", 1, "G001", 2020, ".", 3.5, "."]),
        }
    )
    table = (
        "release,iso3,country,variable,year,value\n1999-04,JPN,Japan,gdp_growth,2000,0.3\n"
        "2019-10,JPN,Japan,gdp_growth,2020,0.5\n2020-04,JPN,Japan,gdp_growth,2020,-5.25\n"
        "2019-10,G001,World,inflation,2020,3.5\n"
    )
    expected = {
        ("JPN", "gdp_growth", 2000, 0.3, date(1999, 5, 31)),
        ("JPN", "gdp_growth", 2020, 0.5, date(2019, 10, 31)),
        ("JPN", "gdp_growth", 2020, -5.25, date(2020, 4, 30)),
        ("WLD", "inflation", 2020, 3.5, date(2019, 10, 31)),
    }
    assert list_yearly_rows(read_rows("weo", workbook)) == list_yearly_rows(read_rows("weo", table)) == expected


def test_the_recorded_xml_response_is_dated_by_its_data_set(data):
    content = (data / "macro/wire/imf_sdmx21_weo_data_2026-04.xml").read_bytes()
    with pytest.raises(TourcastError, match="NGDP_RPCH"):
        read_rows("weo", content)
    rows = read_rows("weo", content.replace(b'"NGDP_R"', b'"NGDP_RPCH"').replace(b"94669000000", b"4.1"))
    assert list_yearly_rows(rows) == {("SVK", "gdp_growth", 2018, 4.1, date(2025, 10, 14))}


def test_the_public_editions_have_the_published_values(data):
    rows = read_rows("weo", data / "macro/weo_vintages.csv.gz")
    growth = dict(rows.filter(market="USA", variable="gdp_growth", period=date(2020, 1, 1))["known_on", "value"].rows())
    assert (growth[date(2019, 10, 31)], growth[date(2020, 4, 30)]) == (2.089, -5.907)
    assert rows["known_on"].n_unique() == 71
