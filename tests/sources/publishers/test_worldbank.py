from datetime import date

import polars as pl
import pytest

from tests.loopback import StubServer
from tests.publishers import download_files, get_series, parse_source_file, read_rows
from tests.workbooks import GEM_NAMES, build_gem_workbook, build_zip_archive
from tourcast_dagster.domain.countries import find_country_code
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.sources.publishers.euro import MEMBERS
from tourcast_dagster.tabular.formats.loading import read_grid

VALUES = {"Korea, Rep.": [None, 2e8, 3e8], "Germany": [1, 2, 3], "World (WBG members)": [7, 8, 9], "EMDEs": [4, 5, 6]}
WORKBOOKS = {
    name: build_gem_workbook(VALUES, quarterly=variable.startswith("gdp")) for variable, name in GEM_NAMES.items()
}
COUNTRIES = "USA MEX CAN GBR JPN KOR BRA AUT HRV CZE FRA DEU GRC ITA NLD PRT ESP"


def get_workbook(variable):
    return File(GEM_NAMES[variable], WORKBOOKS[GEM_NAMES[variable]])


def test_countries_and_world_get_codes_and_other_groups_are_dropped():
    rows = read_rows("worldbank", get_workbook("gdp"))
    assert set(rows["market"]) == {"KOR", "DEU", "WLD"}
    assert get_series(rows, "KOR", "gdp") == {"2015-01-01": None, "2015-04-01": 2e8, "2015-07-01": 3e8}


def test_partial_month_of_exchange_rate_is_dropped():
    result = parse_source_file("worldbank", get_workbook("exchange_rate"))
    assert get_series(result.rows, "DEU") == {"2015-01-01": 1, "2015-02-01": 2}
    assert "part of a month" in result.notes[0]
    assert len(get_series(read_rows("worldbank", get_workbook("cpi")), "DEU")) == 3


def test_legacy_currencies_and_rounded_gdp_are_dropped():
    assert "DEU" not in read_rows("worldbank", get_workbook("exchange_rate:official"))["market"]
    assert set(read_rows("worldbank", get_workbook("gdp:lcu"))["market"]) == {"DEU", "WLD"}


@pytest.mark.parametrize(
    "name",
    ["CPI Price, % y-o-y, nominal, seas. adj..xlsx", "GDP at market prices, current US$, millions.xlsx", "a.xlsx"],
)
def test_a_workbook_of_another_indicator_is_rejected_by_name(name):
    with pytest.raises(TourcastError, match="only the name identifies the indicator"):
        read_rows("worldbank", File(name, get_workbook("cpi").content))


def test_file_name_changed_by_browser_is_recognized():
    rows = read_rows("worldbank", File("CPI_Price_nominal_not_seas_adj (1).xlsx", get_workbook("cpi").content))
    assert set(rows["variable"]) == {"cpi"}


def test_the_archive_gives_the_same_rows_downloaded_or_added_whole():
    extras = {"Total Reserves.xlsx": b"other", f"__MACOSX/._{GEM_NAMES['cpi']}": b"shadow"}
    archive = build_zip_archive({f"GemDataEXTR/{name}": content for name, content in WORKBOOKS.items()} | extras)
    with StubServer() as server:
        server.add_route("GemDataEXTR.zip", archive)
        files = list(download_files("worldbank", server.build_options()))
    assert len({file.request for file in files}) == 6
    rows = pl.concat(read_rows("worldbank", file) for file in files)
    assert set(rows["variable"]) == set(GEM_NAMES)
    assert rows.equals(read_rows("worldbank", File("GemDataEXTR.zip", archive)))


def test_workbooks_that_the_archive_lacks_are_reported_after_the_others():
    with StubServer() as server:
        server.add_route(".zip", build_zip_archive({name: WORKBOOKS[name] for name in WORKBOOKS if "CPI" not in name}))
        files = []
        with pytest.raises(TourcastError, match="no workbook for cpi"):
            files.extend(download_files("worldbank", server.build_options()))
    assert len(files) == 5


def test_published_workbooks_match_reference_values(data):
    rows = pl.concat(read_rows("worldbank", path) for path in (data / "macro/gem/2025-09").iterdir())
    for market, variable, period, value in [
        ("MEX", "cpi", "2020-01", 146.7182),
        ("USA", "cpi", "2020-01", 119.0524),
        ("MEX", "exchange_rate", "2020-01", 18.81759),
        ("JPN", "exchange_rate", "2020-01", 109.2672),
        ("DEU", "exchange_rate", "2020-01", 0.899877),
        ("USA", "gdp", "2024-10", 5240352),
        ("WLD", "production", "2020-04", 1470000000000),
    ]:
        assert get_series(rows, market, variable)[f"{period}-01"] == value
    for variable in "cpi", "exchange_rate", "gdp", "production":
        assert set(COUNTRIES.split()) <= set(rows.filter(variable=variable)["market"])
    assert rows.filter(variable="exchange_rate")["period"].max() == date(2025, 8, 1)
    assert not {"JPN", "KOR"} & set(rows.filter(variable="gdp:lcu")["market"])
    earlier = read_rows("worldbank", data / "macro/gem/2025-03" / GEM_NAMES["gdp"])
    assert get_series(earlier, "USA")["2024-10-01"] == 5239016


def test_the_fixed_euro_rates_are_those_in_the_published_official_rates(data):
    path = data / "macro/gem/2025-09" / GEM_NAMES["exchange_rate:official"]
    grid = read_grid(File(path.name, path.read_bytes()), "monthly")
    month = grid.get_row(grid.get_column(0).index_of("2025M07"))
    official = {find_country_code(name): rate for name, rate in zip(grid.get_row(0), month, strict=True) if name}
    for code, (_, fixed) in MEMBERS.items():
        assert float(official[code]) / fixed == pytest.approx(0.856025, rel=1e-3), code
