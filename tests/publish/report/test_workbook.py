from datetime import datetime
from zipfile import ZipFile

import polars as pl
import pytest
from openpyxl import load_workbook

from tests.table_fixtures import SPECIAL_NAMES, build_test_tables, list_market_names
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.publish.report import sheets
from tourcast_dagster.publish.report.workbook import write_workbook
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.tables import cast_to_schema, read_parquet


@pytest.fixture
def round_trip(tmp_path):
    def write_and_load(tables, **options):
        write_workbook(tables, tmp_path / ".book.partial", **options)
        return load_workbook((tmp_path / ".book.partial").replace(tmp_path / "book.xlsx"))

    return write_and_load


def list_strings(sheet):
    return [value for row in sheet.values for value in row if isinstance(value, str)]


def test_the_grid_has_real_dates_and_tells_forecasts_from_actuals(round_trip):
    sheet = round_trip(build_test_tables())["By month"]
    dates, total, japan, peru = sheet[4:7]
    assert (dates[12].value, dates[12].number_format) == (datetime(2026, 6, 1), "mmm yyyy")
    assert dates[-1].value == datetime(2027, 12, 1)
    assert [row[0].value for row in (total, japan, peru)] == ["All markets", "Japan", "Peru"]
    assert [row[13].value for row in (total, japan, peru)] == pytest.approx([165_000, 110_000, 55_000])
    assert (japan[12].value, japan[12].number_format) == (100_000, "#,##0")
    assert japan[12].fill != japan[13].fill


def test_the_brief_keeps_exact_numbers_under_rounding_formats(round_trip):
    sheet = round_trip(build_test_tables(level=100_001.0))["Brief"]
    [year] = [row for row in sheet.rows if row[0].value == "2025 actual"]
    assert (year[1].value, year[1].number_format) == (1_800_018, '#,##0.00,,"m"')


def test_an_averaged_measure_shows_its_decimals(round_trip):
    workbook = round_trip(build_test_tables(aggregate="mean", level=0.8))
    assert workbook["By month"]["B5"].number_format == workbook["forecasts"]["H2"].number_format == "#,##0.000"


def test_the_charts_bands_stack_up_to_the_intervals(round_trip):
    workbook = round_trip(build_test_tables())
    period, actual, forecast, *layers = [
        cell.value for cell in workbook["Chart data"][workbook["Chart data"].max_row][:7]
    ]
    assert (period, actual, forecast) == (datetime(2027, 12, 1), None, pytest.approx(165_000))
    assert [sum(layers[:n]) / 165_000 for n in (1, 2, 3, 4)] == pytest.approx([0.8, 0.9, 1.1, 1.2])
    assert (len(workbook["Brief"]._charts), len(workbook["Charts"]._charts)) == (1, 2)


def test_names_stay_text(round_trip, tmp_path):
    workbook = round_trip(build_test_tables(SPECIAL_NAMES))
    for name in ("By month", "Detail", "forecasts", "Chart data"):
        assert set(SPECIAL_NAMES) <= set(list_strings(workbook[name]))
    assert not [
        cell for sheet in workbook for row in sheet.rows for cell in row if cell.data_type == "f" or cell.hyperlink
    ]
    with ZipFile(tmp_path / "book.xlsx") as parts:
        charts = b"".join(parts.read(name) for name in parts.namelist() if name.startswith("xl/charts/"))
    assert charts.count(b"<c:f>") == charts.count(b"<c:f>'Chart data'!") > 0


def test_datasets_get_sheets_of_their_own_however_long_their_names(round_trip):
    names = [f"nights_in_hotels_and_similar_accommodation_{n}" for n in (1, 2)]
    tables = {
        key: pl.concat(rows.with_columns(dataset=pl.lit(name)) for name in names) if "dataset" in rows else rows
        for key, rows in build_test_tables().items()
    }
    briefs = [sheet for sheet in round_trip(tables) if sheet.title.startswith("Brief")]
    assert [sheet["A1"].value for sheet in briefs] == [f"Visits: {name}" for name in names]


@pytest.mark.parametrize(("frequency", "past"), [("day", 60), ("week", 3), ("quarter", 1)])
def test_forecasts_timeline_and_markets_are_enough_at_any_frequency(round_trip, frequency, past):
    tables = build_test_tables(frequency=frequency, past=past, horizon=2)
    minimal = tables | {
        name: cast_to_schema(name) for name in load_table_definitions().keys() - {"forecasts", "timeline", "markets"}
    }
    assert [cell.value for cell in round_trip(minimal)[f"By {frequency}"][5][-3:]] == pytest.approx(
        [100_000, 110_000, 110_000]
    )


def test_a_long_table_keeps_whole_markets_from_the_largest_down_and_says_so(round_trip, monkeypatch):
    monkeypatch.setattr(sheets, "FORECAST_ROWS", 40)
    tables = {name: rows.reverse() for name, rows in build_test_tables(list_market_names(5)).items()}
    sheet = round_trip(tables)["forecasts"]
    assert sheet["A1"].value.startswith("Only 36 of 90 rows")
    assert [cell.value for cell in sheet["B"][3:]] == ["Market 1"] * 18 + ["Market 2"] * 18
    assert round_trip(tables, complete=True)["forecasts"].tables["forecasts"].ref == "A1:N91"


def test_a_complete_workbook_that_is_too_long_is_refused(round_trip, monkeypatch):
    monkeypatch.setattr(sheets, "COMPLETE_ROWS", 35)
    with pytest.raises(TourcastError, match=r"36 rows.*\.parquet"):
        round_trip(build_test_tables(), complete=True)


def test_the_same_tables_give_the_same_bytes(tmp_path):
    for name in "ab":
        write_workbook(build_test_tables(), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_the_demos_workbook_holds_its_forecasts_and_says_that_they_are_simulated(demo):
    workbook = load_workbook(demo.current_directory / "tourcast.xlsx")
    header, *rows = workbook["forecasts"].values
    published = read_parquet(demo.current_directory / "forecasts.parquet")
    assert list(header) == published.columns
    assert [row[header.index("forecast")] for row in rows] == pytest.approx(published["forecast"].to_list())
    assert any("Simulated" in text for text in list_strings(workbook.worksheets[0]))
    assert all("Simulated" in sheet.oddFooter.left.text for sheet in workbook)
