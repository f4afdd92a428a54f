"""Hawaii's published files feed their datasets with the settings in the guide, and give the files' own totals."""

import csv
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.workspaces import add_list, list_release_ids, query_release, run_cli, run_pipeline

GUIDE = Path(__file__).parents[2] / "docs" / "guide" / "measures.md"
DAYS_IN_2025 = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
TOTAL_ROWS = {
    "arrivals": ("visitor_trends", "Visitor arrivals", "Total", "Statewide"),
    "days": ("visitor_trends", "Visitor days", "Total", "Statewide"),
    "spend": ("visitor_trends", "Expenditure", "Total", "Statewide"),
    "islands": ("visitor_trends", "Visitor arrivals", "US Total", "Statewide"),
    "seats": ("air_seats", "Airseat", "All, Scheduled & Charters", "All airports in Hawaii"),
    "occupancy": ("hotel_performance", "Occupancy", "Statewide- All"),
    "room_rate": ("hotel_performance", "Avg daily rate", "Statewide- All"),
}


def read_months(data, year, file_name, *labels):
    with (data / "hawaii" / f"{file_name}.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    row = next(row for row in rows if tuple(row[: len(labels)]) == labels)
    cells = (cell for heading, cell in zip(header, row, strict=True) if heading.startswith(str(year)) and cell)
    return [float(cell.replace(",", "")) for cell in cells]


@pytest.fixture(scope="module")
def hawaii(data, tmp_path_factory):
    """Return the run's output, and a function that queries its release."""
    root = tmp_path_factory.mktemp("hawaii") / "workspace"
    root.mkdir()
    settings = re.findall(r"(?s)```toml\n(.*?)```", GUIDE.read_text("utf-8"))[-1]
    (root / "tourcast.toml").write_text(
        "workers = 1\n" + settings.replace("\nlabel", "\nbacktests = 0\nlabel"), "utf-8"
    )
    for file_name in ("visitor_trends", "air_seats", "hotel_performance"):
        run_cli("add", "demand", data / "hawaii" / f"{file_name}.csv", "-w", root, "--known-on", "2026-06-01")
    adjustments = "market,from,to,percent,reason,dataset\nJapan,2027-01,2027-12,-20,Fewer flights,arrivals\n"
    add_list(root, "adjustments", adjustments, "--known-on", "2026-06-01")
    # A fixed as-of date keeps the files from being overdue.
    output = run_pipeline(root, "--as-of", "2026-06-01").out
    return output, partial(query_release, root, release=list_release_ids(root)[0])


def read_year(query, year, column):
    rows = query(f"SELECT dataset, market, {column} FROM outlook WHERE span_label = '{year}'")
    return {(dataset, market): value for dataset, market, value in rows}


def test_a_cut_in_one_markets_arrivals_reaches_its_days_and_spend_and_the_islands_and_hotels(hawaii):
    factors = read_year(hawaii[1], 2027, "forecast / unadjusted")
    for dataset in ("arrivals", "days", "spend"):
        assert (factors[dataset, "Japan"], factors[dataset, "Canada"]) == pytest.approx((0.8, 1))
    assert factors["stay", "Japan"] == pytest.approx(1)
    # Japan has 8% of the arrivals, and 5% of the days.
    followers = [factor for (dataset, _), factor in factors.items() if dataset in ("islands", "occupancy")]
    assert len(followers) > 25 and 0.98 < min(followers) <= max(followers) < 0.995


def test_derived_measures_equal_the_publishers_own(data, hawaii):
    query = (
        "SELECT value FROM timeline WHERE dataset = '{}' AND market = 'Japan' AND year(period) = 2025 ORDER BY period"
    )
    for dataset, indicator, scale in (("stay", "Length of stay", 1), ("daily_spend", "PPPD", 1e6)):
        expected = read_months(data, 2025, "visitor_trends", indicator, "Japan", "Statewide")
        assert [value * scale for (value,) in hawaii[1](query.format(dataset))] == pytest.approx(expected, rel=0.002)
    totals = read_year(hawaii[1], 2025, "forecast")
    assert totals["stay", "All markets"] == pytest.approx(83_745_210 / 9_642_990)
    assert totals["daily_spend", "All markets"] == pytest.approx(21_753.1 / 83_745_210, rel=1e-4)


def test_oahus_room_rate_grows_with_its_deflator(hawaii):
    nominal, real = (read_year(hawaii[1], 2027, name)["room_rate", "Oahu- All"] for name in ("growth", "real_forecast"))
    assert 0.01 < nominal < 0.04
    assert real < read_year(hawaii[1], 2027, "forecast")["room_rate", "Oahu- All"] / 1.02


def test_the_release_checks_pass(hawaii):
    assert {result for (result,) in hawaii[1]("SELECT result FROM release_checks")} == {"passed"}


def test_the_yearly_totals_are_the_files_own(data, hawaii):
    output, query = hawaii
    rows = query(
        "SELECT dataset, year, actual_to_date, is_forecast FROM outlook WHERE market = 'All markets' AND span = 'year'"
    )
    totals = {(dataset, year): (actual, is_forecast) for dataset, year, actual, is_forecast in rows}
    for dataset, source_row in TOTAL_ROWS.items():
        for year in (2019, 2025, 2026):
            months = read_months(data, year, *source_row)
            is_averaged = source_row[0] == "hotel_performance"
            expected = np.average(months, weights=DAYS_IN_2025[: len(months)]) if is_averaged else sum(months)
            assert totals[dataset, year] == (pytest.approx(expected), year == 2026), (dataset, year)
    assert totals["arrivals", 2025][0] == 9_642_990
    # January to April, weighted by their days.
    assert round(totals["occupancy", 2026][0], 2) == 75.64
    assert re.search(r"Visitor spending: the total is forecast at \$2\d\.\dbn in 2026", output)
