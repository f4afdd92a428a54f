import json

import pytest

from tests.loopback import StubResponse, StubServer
from tests.publishers import TODAY, download_files, get_series, parse_source_file, read_rows
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.interface import CachedResponse
from tourcast_dagster.sources.publishers.parsing import Header
from tourcast_dagster.sources.publishers.sdmx import read_coded_records, read_sdmx_grid

FLOWS = {
    "ER": ("INDICATOR", "XDC_USD,PA_RT,M"),
    "CPI": ("INDEX_TYPE,COICOP_1999", "CPI,_T,IX,M"),
    "PI": ("PRODUCTION_INDEX", "IND,SA_IX,M"),
    "QNEA": ("INDICATOR,PRICE_TYPE,S_ADJUSTMENT", "B1GQ,Q,SA,XDC,Q"),
}


def build_csv(flow, *rows):
    dimensions, codes = FLOWS[flow]
    lines = [f"STRUCTURE[;],COUNTRY,{dimensions},TYPE_OF_TRANSFORMATION,FREQUENCY,TIME_PERIOD,OBS_VALUE,SCALE"]
    lines += [f'dataflow,{country},{codes},"{period}",{value},6' for country, period, value in rows]
    return "\r\n".join(lines).encode()


@pytest.fixture
def server():
    with StubServer() as stub:
        stub.add_route("ER/", build_csv("ER", ("MEX", "2024-M01", 17), ("G163", "2024-M01", 0.9)))
        stub.add_route("CPI/", build_csv("CPI", ("MEX", "2024-M01", 130), ("DEU", "2024-M01", 120)))
        stub.add_route("PI/", build_csv("PI", ("MEX", "2024-M01", 101)))
        stub.add_route("QNEA/", build_csv("QNEA", ("MEX", "2024-Q1", 5)))
        yield stub


def test_a_skipped_or_empty_month_is_missing_and_scale_is_not_applied():
    rows = read_rows(
        "imf", build_csv("CPI", ("USA", "2025-M09", 148), ("USA", "2025-M11", 149), ("USA", "2025-M12", ""))
    )
    assert get_series(rows, "USA", "cpi") == {
        "2025-09-01": 148,
        "2025-10-01": None,
        "2025-11-01": 149,
        "2025-12-01": None,
    }


def test_legacy_currencies_are_converted_until_euro_adoption():
    rates = [("HRV", "2022-M12", 7.5345 * 0.95), ("HRV", "2023-M01", 7), ("CZE", "2023-M01", 22)]
    rows = read_rows("imf", build_csv("ER", *rates, ("G163", "2022-M12", 0.94), ("G163", "2023-M01", 0.93)))
    assert get_series(rows, "HRV") == pytest.approx({"2022-12-01": 0.95, "2023-01-01": 0.93})
    assert get_series(rows, "DEU") == {"2022-12-01": 0.94, "2023-01-01": 0.93}
    assert get_series(rows, "CZE") == {"2023-01-01": 22}
    assert "G163" not in rows["market"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_csv("ER", ("MEX", "2024-M01", 17)).replace(b"XDC_USD", b"USD_XDC"), "none of the series.*USD_XDC"),
        (build_csv("CPI", ("MEX", "2024-M01", 4)).replace(b",IX,", b",YOY_PCH_PA_PT,"), "percentage changes"),
        (build_csv("CPI", ("MEX", "20240-M01", 4)), "cell G2.*20240"),
    ],
)
def test_unsupported_series_or_invalid_period_is_rejected(content, message):
    with pytest.raises(TourcastError, match=message):
        read_rows("imf", content)


def test_json_and_xml_responses_match_csv():
    codes = {"COUNTRY": "MEX", "INDICATOR": "XDC_USD", "TYPE_OF_TRANSFORMATION": "PA_RT", "FREQUENCY": "M"}
    dimensions = {
        "series": [{"id": name, "values": [{"id": code}]} for name, code in codes.items()],
        "observation": [{"id": "TIME_PERIOD", "values": [{"value": "2024-M02"}, {"value": "2024-M01"}]}],
    }
    data_sets = [{"series": {"0:0:0:0": {"observations": {"0": [None], "1": ["17.5", 0]}}}}]
    attributes = " ".join(f'{name}="{code}"' for name, code in codes.items())
    expected = read_rows("imf", build_csv("ER", ("MEX", "2024-M01", 17.5), ("MEX", "2024-M02", "")))
    for text in (
        json.dumps({"data": {"dataSets": data_sets, "structures": [{"dimensions": dimensions}]}}),
        f'<?xml version="1.0"?><m:StructureSpecificData xmlns:m="m"><Series {attributes}><Obs TIME_PERIOD="2024-M02"/>'
        '<Obs TIME_PERIOD="2024-M01" OBS_VALUE="17.5"/></Series></m:StructureSpecificData>',
    ):
        assert read_rows("imf", text).equals(expected)


def test_the_portals_export_is_read_by_its_series_codes():
    text = """"SERIES_CODE","COUNTRY","2024","2024-M01","2024-M02"
"EGY.XDC_USD.PA_RT.A","Egypt, Arab Republic of","45","",""
"EGY.XDC_USD.PA_RT.M","Egypt, Arab Republic of","","30.5","31"\n"""
    assert get_series(read_rows("imf", text), "EGY", "exchange_rate") == {"2024-01-01": 30.5, "2024-02-01": 31}


def test_four_flows_are_requested_and_rates_include_euro_area(server):
    files = list(download_files("imf", server.build_options(), countries=("MEX", "DEU", "WLD")))
    assert [read_rows("imf", file)["variable"][0] for file in files] == ["exchange_rate", "cpi", "production", "gdp"]
    assert server.requests[0].target == (
        "/external/sdmx/3.0/data/dataflow/IMF.STA/ER/+/DEU+MEX+G163.XDC_USD.PA_RT.M?c%5BTIME_PERIOD%5D=ge%3A1995-01"
    )
    assert server.requests[0].headers["Accept"] == "text/csv"
    assert parse_source_file("imf", files[2]).notes[0].startswith("The IMF sent no production for DEU.")


def test_api_option_selects_sdmx_21(server):
    next(download_files("imf", server.build_options(api="2.1"), countries=("MEX",)))
    assert server.requests[0].path == "/external/sdmx/2.1/data/IMF.STA,ER/MEX.XDC_USD.PA_RT.M"
    assert server.requests[0].headers["Accept"] == "application/vnd.sdmx.data+csv;version=1.0.0"


@pytest.mark.parametrize(
    ("flow", "response", "file_count", "message"),
    [
        ("CPI/", build_csv("CPI", ("MEX", "2024-M01", 130)), 4, "no cpi for DEU"),
        (
            "ER/",
            build_csv("ER", ("MEX", "2024-M01", 17), ("DEU", "1998-M12", 1.7)),
            4,
            "no exchange_rate for the euro area",
        ),
        ("PI/", build_csv("PI", ("", "", "")), 3, "imf_production.csv contains no observations"),
        ("ER/", b"<html>Busy</html>", 3, "web page"),
        ("QNEA/", StubResponse(status=204), 3, "HTTP 204"),
    ],
)
def test_missing_country_or_empty_response_raises_after_other_files(server, flow, response, file_count, message):
    server.add_route(flow, response)
    files = []
    with pytest.raises(TourcastError, match=message):
        files.extend(download_files("imf", server.build_options(), countries=("MEX", "DEU")))
    assert len(files) == file_count


def test_only_new_gaps_are_reported(server):
    cache = {}

    def download_and_cache():
        for file in download_files(
            "imf", server.build_options(), countries=("MEX", "TWN"), cached_responses=dict(cache)
        ):
            cache[file.request] = CachedResponse(TODAY, lambda file=file: file.content)

    with pytest.raises(TourcastError, match="no exchange_rate for TWN"):
        download_and_cache()
    download_and_cache()
    server.add_route("PI/", build_csv("PI", ("TWN", "2024-M01", 101)))
    with pytest.raises(TourcastError, match=r"^The IMF sent no production for MEX[^\n]*$"):
        download_and_cache()


def test_recorded_responses_match_reference_values(data):
    recordings = data / "macro/wire"
    assert (
        get_series(read_rows("imf", recordings / "imf_sdmx30_er_2024q1.csv"), "FRA")["2024-01-01"] == 0.9169990788327741
    )
    assert get_series(read_rows("imf", recordings / "imf_sdmx30_cpi_2024q1.csv"), "GBR")["2024-02-01"] == 130.8
    assert get_series(read_rows("imf", recordings / "imf_sdmx21_er_head_2026-09.csv"), "ARG")["1962-06-01"] == 1.35e-11
    assert (
        get_series(read_rows("imf", data / "macro/imf/portal_export_ER_EGY_2025-12-09.csv"), "EGY")["2021-01-01"]
        == 15.6529
    )
    with pytest.raises(TourcastError, match="no observations"):
        read_rows("imf", recordings / "imf_sdmx30_empty_200.json")


@pytest.mark.parametrize(
    ("name", "first_row"),
    [
        ("imf_sdmx30_data.json", ("GX1213", "1976", "-7.436")),
        ("imf_sdmx21_weo_data_2026-04.xml", ("SVK", "2018", "94669000000")),
    ],
)
def test_recordings_of_other_flows_are_decoded_but_rejected_as_drivers(data, name, first_row):
    file = File(name, (data / "macro/wire" / name).read_bytes())
    assert (
        read_coded_records(Header(read_sdmx_grid(file), 0)).select("COUNTRY", "TIME_PERIOD", "OBS_VALUE").row(0)
        == first_row
    )
    with pytest.raises(TourcastError, match="none of the series"):
        read_rows("imf", file)
