import gzip
from datetime import date

import pytest

from tests.loopback import StubResponse, StubServer
from tests.publishers import download_files, get_series, read_rows
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File

TSV = b"""freq,c_resid,unit,nace_r2,geo\\TIME_PERIOD\t2020-01 \t2020-02 \t2020-03 \t2020-04 \r
M,FOR,NR,I551-I553,EL\t10 be\t: @C\t: u\t0 \r
M,FOR,NR,I551-I553,UK\t: \t21 \t22 \t: c\r
M,FOR,NR,I551-I553,EU27_2020\t90 \t91 \t92 \t93 e\r
M,DOM,NR,I551,EL\t1 \t2 \t3 \t4 \r
M,FOR,PCH_SM,I551-I553,EL\t-1.5 \t2 \t3 \t-100 \r
"""
CSV = b"""DATAFLOW,LAST UPDATE,freq,c_resid,unit,nace_r2,geo,TIME_PERIOD,OBS_VALUE,OBS_FLAG,CONF_STATUS
ESTAT:TOUR_OCC_ARM(1.0),01/05/26 23:00:00,M,FOR,NR,I551-I553,EL,2020-01,10,be,
ESTAT:TOUR_OCC_ARM(1.0),01/05/26 23:00:00,M,FOR,NR,I551-I553,EL,2020-02,,,C
ESTAT:TOUR_OCC_ARM(1.0),01/05/26 23:00:00,M,FOR,NR,I551-I553,EL,2020-04,0,,
"""
GREECE = {"2020-01-01": 10, "2020-02-01": None, "2020-03-01": None, "2020-04-01": 0}


def build_soap_message(body):
    return f'<?xml version="1.0"?><e:E xmlns:e="http://schemas.xmlsoap.org/soap/envelope/">{body}</e:E>'.encode()


def build_job_status(job_status):
    return build_soap_message(
        f"<n:asyncResponse><n:status><n:key>job-1</n:key><n:status>{job_status}</n:status></n:status></n:asyncResponse>"
    )


def build_fault(text):
    return build_soap_message(f"<faultcode>150</faultcode><faultstring>{text}</faultstring>")


QUEUED_JOB = build_soap_message(
    "<n:syncResponse><queued><id>job-1</id><status>SUBMITTED</status></queued></n:syncResponse>"
)


@pytest.fixture
def server():
    with StubServer() as stub:
        yield stub


@pytest.mark.parametrize("content", [TSV, gzip.compress(TSV), b"\xef\xbb\xbf" + TSV.replace(b"\r", b"")])
def test_tsv_is_parsed_with_flags_and_zero_counts(content):
    rows = read_rows("eurostat", File("estat_tour_occ_arm.tsv", content))
    assert get_series(rows, "Greece", "arrivals") == GREECE
    assert rows.filter(market="Greece", variable="arrivals")["flag"].to_list() == ["be", "c", "u", None]
    assert set(rows.select("market", "variable", "kind", "lag_days").iter_rows()) == {
        ("Greece", "arrivals", "market", 61),
        ("Greece", "arrivals:DOM:I551", "market", 61),
        ("United Kingdom", "arrivals", "market", 89),
        ("EU27_2020", "arrivals", "subtotal", 61),
    }


@pytest.mark.parametrize(
    "codes",
    [
        "M,FOR,NR,I551-I553,EL",
        "M:Monthly,FOR:Foreign country,NR:Number,I551-I553:Hotels and so on,EL:Greece",
        'Monthly,Foreign country,Number,"Hotels; holiday and other short-stay accommodation; '
        'camping grounds, recreational vehicle parks and trailer parks",Greece',
    ],
)
def test_sdmx_csv_is_read_with_codes_or_labels(codes):
    rows = read_rows("eurostat", CSV.replace(b"M,FOR,NR,I551-I553,EL", codes.encode()))
    assert get_series(rows, "Greece", "arrivals") == GREECE
    assert rows["flag"].to_list() == ["be", "c", None, None]


def test_file_resaved_by_spreadsheet_gives_same_counts():
    text = "DATAFLOW;c_resid;unit;nace_r2;geo;TIME_PERIOD;OBS_VALUE\n"
    text += "TOUR_OCC_ARM;FOR;NR;I551-I553;MT;Jan-20;987\nTOUR_OCC_ARM;FOR;NR;I551-I553;MT;Feb-20;1.234\n"
    assert get_series(read_rows("eurostat", text), "Malta") == {"2020-01-01": 987, "2020-02-01": 1234}


def test_measure_of_tsv_is_detected_from_file_name():
    assert "nights" in read_rows("eurostat", File("estat_tour_occ_nim (2).tsv", TSV))["variable"]
    with pytest.raises(TourcastError, match="whether it counts arrivals or nights"):
        read_rows("eurostat", File("data.tsv", TSV))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TSV[:130], "truncated"),
        (gzip.compress(TSV)[:-9], "truncated"),
        (TSV.replace(b"21 ", b"2x1"), "cell C3.*not a number"),
        (TSV.replace(b"M,DOM,", b""), "cell A5.*not 5 codes"),
        (TSV.replace(b",NR,", b",PCH_SM,"), "only percentage changes"),
        (CSV.replace(b"TOUR_OCC_ARM", b"TOUR_CAP_NAT"), "from ESTAT:TOUR_CAP_NAT"),
        (CSV.replace(b",EL,", b",EL30,"), "cell G2.*not a country"),
        (QUEUED_JOB, "status of a queued Eurostat job"),
    ],
)
def test_invalid_file_is_rejected_with_cause(content, message):
    with pytest.raises(TourcastError, match=message):
        read_rows("eurostat", File("arrivals.tsv", content))


def test_the_datasets_countries_and_variables_filter_the_requests(server):
    server.add_route("/data/", gzip.compress(CSV))
    request_fields = {"countries": ("GRC", "GBR", "ESP"), "variables": ("arrivals", "nights:DOM:I551")}
    files = list(download_files("eurostat", server.build_options(), **request_fields))
    assert [
        request.target.removeprefix("/eurostat/api/dissemination/sdmx/2.1/data/") for request in server.requests
    ] == [
        "tour_occ_arm/M.FOR.NR.I551-I553.EL+ES+UK?format=SDMX-CSV",
        "tour_occ_nim/M.DOM.NR.I551.EL+ES+UK?format=SDMX-CSV",
    ]
    assert get_series(read_rows("eurostat", files[0]), "Greece") == GREECE


@pytest.mark.parametrize("variable", ["guests", "arrivals:DOM", "arrivals:FOR:I551-I553", "nights:../x:I551"])
def test_an_unknown_variable_is_rejected_before_any_request(server, variable):
    with pytest.raises(TourcastError, match="Eurostat has no variable"):
        list(download_files("eurostat", server.build_options(), variables=(variable,)))
    assert server.requests == []


def test_unknown_geo_code_falls_back_to_unfiltered_request(server):
    server.add_route(
        "/data/", StubResponse(build_fault("The following values for dimension are not allowed: GEO=US."), 400), CSV
    )
    (file,) = download_files("eurostat", server.build_options(), countries=("GRC", "USA"))
    assert file.request.endswith("M.FOR.NR.I551-I553.?format=SDMX-CSV")


def test_queued_job_is_polled_until_data_is_available(server):
    server.add_route("/2.1/data/", QUEUED_JOB)
    server.add_route(
        "/1.0/async/status/job-1",
        build_job_status("SUBMITTED"),
        build_job_status("PROCESSING"),
        build_job_status("AVAILABLE"),
    )
    server.add_route("/1.0/async/data/job-1", build_fault("DATA_NOT_YET_AVAILABLE"), CSV)
    (file,) = download_files("eurostat", server.build_options())
    assert file.content == CSV
    assert "job-1" not in file.request


@pytest.mark.parametrize(
    ("job_status", "message"), [("EXPIRED", "ended as EXPIRED"), ("PROCESSING", "still in its queue")]
)
def test_expired_or_unfinished_job_raises(server, job_status, message):
    server.add_route("/2.1/data/", QUEUED_JOB)
    server.add_route("/status/", build_job_status(job_status))
    with pytest.raises(TourcastError, match=message):
        list(download_files("eurostat", server.build_options()))


def test_recorded_job_statuses_and_faults_are_parsed(data, server):
    def read_recording(name):
        return (data / f"macro/wire/eurostat_{name}.xml").read_bytes()

    server.add_route(
        "/2.1/data/",
        read_recording("async_queued"),
        StubResponse(read_recording("fault_invalid_value"), 400),
        read_recording("fault_not_found"),
    )
    server.add_route(
        "/status/91430d7b", read_recording("async_status_submitted"), read_recording("async_status_available")
    )
    server.add_route("/async/data/91430d7b", read_recording("async_data_not_ready"), CSV)
    assert [file.content for file in download_files("eurostat", server.build_options())] == [CSV]
    with pytest.raises(TourcastError, match="ERR_NOT_FOUND_4"):
        list(download_files("eurostat", server.build_options(), countries=("GRC",)))
    with pytest.raises(TourcastError, match="another table"):
        read_rows("eurostat", data / "macro/wire/eurostat_sdmx21_data_nama_10_gdp.csv")


def test_published_arrivals_match_reference_values(data):
    rows = read_rows("eurostat", data / "macro/eurostat/estat_tour_occ_arm_2026-05.tsv").filter(variable="arrivals")
    for market, year, month, value, flag in [
        ("Spain", 2019, 8, 8428201, None),
        ("Spain", 2020, 4, 0, None),
        ("Spain", 2026, 2, 4077317, None),
        ("France", 2005, 1, None, None),
        ("France", 2020, 12, None, "c"),
        ("France", 2026, 2, 2638327, "e"),
        ("Croatia", 2011, 8, 1736935, None),
        ("Croatia", 2012, 8, 2777554, None),
        ("Netherlands", 2013, 1, 654016, "b"),
        ("Portugal", 2026, 1, 821549, None),
        ("Portugal", 2026, 2, None, None),
        ("Italy", 2025, 8, 9832290, None),
    ]:
        assert rows.filter(market=market, period=date(year, month, 1)).select("value", "flag").rows() == [(value, flag)]


def test_published_nights_agree_between_codes_and_labels(data):
    codes = read_rows("eurostat", data / "macro/eurostat/tour_occ_nim_codes_2022-09_linear.csv")
    labels = read_rows("eurostat", data / "macro/eurostat/tour_occ_nim_labels_2025-12_linear.csv")
    for rows in codes, labels:
        assert get_series(rows, "Spain", "nights:TOTAL:I551-I553")["2019-08-01"] == 72418691
    assert set(labels.filter(kind="subtotal")["market"]) == {"EU27_2020"}
