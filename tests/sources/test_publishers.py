"""Behaviour common to all publishers."""

import pytest

from tests import workbooks
from tests.loopback import StubResponse, StubServer
from tests.publishers import download_files, get_series, read_rows
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.interface import SearchTarget

PUBLISHERS = ["ntto_inbound", "ntto_outbound", "eurostat", "oecd", "imf", "worldbank", "weo", "emv", "trends"]
OTHER_WORKBOOK = workbooks.build_workbook({"Budget": [["Item", "Cost"], ["Paper", 5]]})
PAGE = b"<!DOCTYPE html><html><body>Please wait</body></html>"


@pytest.mark.parametrize("source", PUBLISHERS)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (PAGE, "is a web page"),
        (OTHER_WORKBOOK[:900], "cut short|truncated"),
        (OTHER_WORKBOOK, "not|neither|no "),
    ],
    ids=["empty", "page", "truncated", "other"],
)
def test_invalid_file_error_is_one_line_with_name_and_cause(source, content, cause):
    name = workbooks.GEM_NAMES["cpi"]
    with pytest.raises(TourcastError, match=cause) as error:
        read_rows(source, File(name, content))
    assert str(error.value).startswith(name)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("source", PUBLISHERS)
@pytest.mark.parametrize("content", [b"sep=;\n", b",,\n", b"a"])
def test_a_file_without_a_table_is_rejected(source, content):
    with pytest.raises(TourcastError):
        read_rows(source, content)


@pytest.mark.parametrize("source", PUBLISHERS)
@pytest.mark.parametrize(
    "response",
    [StubResponse(status=503), PAGE, b"", StubResponse(b"a,b\n1,", headers={"Content-Length": "99"})],
    ids=["down", "page", "empty", "truncated"],
)
def test_server_error_or_invalid_body_raises_only_tourcast_error(source, response):
    request_fields = {"countries": ("DEU",), "searches": (SearchTarget("Germany", "DEU", "USA"),)}
    with StubServer() as server:
        server.add_route("/", response)
        with pytest.raises(TourcastError):
            for file in download_files(source, server.build_options(retries=1), **request_fields):
                read_rows(source, file)
    assert 1 <= len(server.requests) <= 10


@pytest.mark.parametrize(
    ("name", "market", "variable", "month", "value"),
    [
        ("fred/datasets_exchange_rates_monthly_2026-07.csv", "Euro", None, "2024-01", 0.9175),
        ("fred/datasets_exchange_rates_monthly_2026-07.csv", "Japan", None, "2020-01", 109.2667),
        ("world_ip/OECD_plus6_industrial_production.xlsx", "", None, "1958-01", 17.15866),
        ("oecd/gdp_volume_deflator_2024-11.csv", "Germany", "chain_linked_valume_index", "2020-04", 95.876589539),
        ("eurostat/italy_two_vintages.csv", "", "later_vintage", "2025-08", 11529796),
    ],
)
def test_public_files_in_other_layouts_load_as_user_drivers(data, name, market, variable, month, value):
    assert get_series(read_rows("drivers", data / "macro" / name), market, variable)[f"{month}-01"] == value
