"""The presets on the publishers' real files."""

import re
from datetime import date

import pytest

from tests import workbooks
from tests.loopback import StubResponse, StubServer
from tests.workspaces import (
    FIRST_PERIOD,
    list_release_ids,
    query_release,
    read_forecast_tables,
    read_stored_files,
    run_cli,
    run_pipeline,
    simulate_visits,
)

LATEST, EARLIER = "ntto_i94_cor_monthly_2026-06.xlsx", "ntto_i94_cor_monthly_2024-10.xlsx"


def create_preset_workspace(directory, name, models="[]", backtests=1, extra_settings=""):
    """A preset with fewer models and backtests, to be quick."""
    run_cli("init", directory, "--preset", name)
    text = (directory / "tourcast.toml").read_text("utf-8")
    text = re.sub(r"(?ms)^models = \[.*?\]", f"models = {models}", text)
    (directory / "tourcast.toml").write_text(
        re.sub(r"backtests = \d+", f"backtests = {backtests}", text) + extra_settings, "utf-8"
    )
    return directory


def add_drivers(root, data):
    run_cli("add", "worldbank", *(data / "macro/gem/2025-09").glob("*.xlsx"), "-w", root)
    run_cli("add", "emv", data / "us/fred_INFECTDISEMVTRACKD_2026-06.csv", "-w", root)


@pytest.fixture(scope="module")
def inbound(tmp_path_factory, data):
    root = create_preset_workspace(tmp_path_factory.mktemp("inbound"), "us-inbound", '["rmidas"]')
    run_cli("add", "ntto_inbound", data / "us" / LATEST, "-w", root)
    run_cli("add", "ntto_inbound", data / "us" / EARLIER, "--known-on", "2024-10-21", "-w", root)
    add_drivers(root, data)
    run_pipeline(root)
    return root


def test_every_market_is_forecast_to_one_last_period(inbound):
    ends = query_release(
        inbound, "SELECT origin, max(period), count(DISTINCT market) FROM forecasts GROUP BY 1 ORDER BY 1"
    )
    assert ends == [(date(2026, 3, 1), date(2027, 12, 1), 2), (date(2026, 5, 1), date(2027, 12, 1), 19)]


def test_all_markets_is_the_publishers_total(inbound):
    rows = query_release(inbound, "SELECT forecast FROM outlook WHERE market = 'All markets' AND span_label = '2019'")
    assert rows == [(79_441_595,)]


def test_revisions_show_mexicos_19_months(inbound):
    sql = "SELECT market, count(*), min(period), max(period) FROM data_revisions GROUP BY 1"
    assert query_release(inbound, sql) == [("Mexico", 19, date(2023, 1, 1), date(2024, 7, 1))]


def test_a_markets_name_is_enough_to_get_its_drivers(inbound):
    drivers = {name for (name,) in query_release(inbound, "SELECT driver FROM driver_paths WHERE market = 'Japan'")}
    assert {"gdp", "gdp_monthly", "own_price", "substitute_price", "emv"} <= drivers
    assert query_release(inbound, "SELECT status FROM model_fits WHERE market = 'Japan' AND model = 'rmidas'") == [
        ("ok",)
    ]


def test_japan_has_monthly_and_quarterly_features(inbound):
    frequencies = dict(
        query_release(inbound, "SELECT DISTINCT feature, frequency FROM features WHERE market = 'Japan'")
    )
    expected = {"demand": "month", "cleaned_demand": "month", "own_price": "month", "gdp": "quarter"}
    assert expected.items() <= frequencies.items()


def test_a_run_as_of_a_past_date_uses_nothing_later_and_does_not_go_live(inbound, data, tmp_path):
    run_pipeline(inbound, "--as-of", "2024-11-01")
    assert query_release(inbound, "SELECT max(origin) FROM forecasts") == [(date(2026, 5, 1),)]
    assert "cannot go live" in run_cli("publish", list_release_ids(inbound)[-1], "-w", inbound, status=1).err
    then = create_preset_workspace(tmp_path, "us-inbound")
    run_cli("add", "ntto_inbound", data / "us" / EARLIER, "--known-on", "2024-10-21", "-w", then)
    add_drivers(then, data)
    run_pipeline(then, "--as-of", "2024-11-01")
    for sql in (
        "FROM model_forecasts WHERE model = 'snaive'",
        "SELECT market, period, value FROM timeline WHERE NOT is_forecast",
    ):
        assert query_release(inbound, sql, list_release_ids(inbound)[-1]) == query_release(
            then, sql, list_release_ids(then)[-1]
        )
    mexico = "SELECT value FROM timeline WHERE market = 'Mexico' AND period = '2024-07-01'"
    assert query_release(inbound, mexico, list_release_ids(inbound)[-1]) == [(1_496_702,)]


def test_one_step_seasonal_naive_mape_equals_the_papers(data):
    origins = ",".join(f"{month // 12}-{month % 12 + 1}" for month in range(2017 * 12 + 11, 2019 * 12 + 11))
    markets = 'markets=["United Kingdom", "Japan", "South Korea", "Brazil"]'
    options = ("--origins", origins, "--horizon", 1, "--model", "snaive", "--set", markets)
    table = run_cli("backtest", data / "panels/us_inbound.csv", *options).out
    mapes = dict(re.findall(r"(?m)^(\w[\w ]*?) +snaive +ex_ante +24 +([\d.]+)", table))
    assert mapes == {"United Kingdom": "6.04", "Japan": "5.37", "South Korea": "8.13", "Brazil": "10.41"}


def test_europe_builds_its_features_from_the_real_files(data, tmp_path):
    root = create_preset_workspace(tmp_path, "europe", '["bayesian_adl"]')
    run_cli("add", "eurostat", data / "macro/eurostat/estat_tour_occ_arm_2026-05.tsv", "-w", root)
    run_cli("add", "worldbank", *(data / "macro/gem/2025-09").glob("*.xlsx"), "-w", root)
    run_pipeline(root)
    priced = "SELECT count(DISTINCT market) FROM driver_paths WHERE driver = 'relative_price'"
    assert query_release(root, priced) == query_release(root, "SELECT count(DISTINCT market) FROM forecasts") == [(10,)]


def test_us_outbound_runs_by_download(data, tmp_path):
    with StubServer() as site:
        site.add_route("US-Outbound", (data / "us/ntto_outbound_regions_2023-01.xlsx").read_bytes())
        root = create_preset_workspace(
            tmp_path, "us-outbound", extra_settings=f'[sources.ntto_outbound]\nbase_url = "{site.url}"\n'
        )
        run_cli("run", "-w", root)
    assert query_release(root, "SELECT forecast FROM outlook WHERE market = 'All markets' AND span_label = '2019'") == [
        (44_808_427,)
    ]


DRIVERS = ("oecd", "imf", "worldbank", "weo", "emv", "trends")


def test_bad_downloads_change_nothing_and_leave_the_last_release_live(tmp_path):
    workbook_bytes = workbooks.build_ntto_inbound(
        {name: simulate_visits(name, 66) for name in ("Canada", "Japan", "France", "Mexico")}, FIRST_PERIOD
    )
    with StubServer() as site:
        secret = site.url.replace("//", "//user:hunter2@")
        sources = "".join(
            f'[sources.{name}]\nbase_url = "{secret}"\npause_seconds = 0\n' for name in ("ntto_inbound", *DRIVERS)
        )
        dataset = f'source = "ntto_inbound"\ncountry = "USA"\nbacktests = 1\ndrivers = {list(DRIVERS)}\n'
        (tmp_path / "tourcast.toml").write_text(f"[datasets.us]\n{dataset}{sources}", "utf-8")
        invalid_responses = [
            workbook_bytes[: len(workbook_bytes) // 2],
            b"<html>Error</html>",
            workbooks.build_workbook({"Sheet": [[1]]}),
            b"",
            StubResponse(b"", 503),
        ]
        site.add_route("Monthly Arrivals", workbook_bytes, *invalid_responses)
        output = run_cli("run", "-w", tmp_path).out
        assert all(f"! {name}: " in output for name in DRIVERS)
        before = read_stored_files(tmp_path), read_forecast_tables(tmp_path)
        for _ in invalid_responses:
            output += run_cli("run", "-w", tmp_path, status=3).text
            assert (read_stored_files(tmp_path), read_forecast_tables(tmp_path)) == before
            assert query_release(tmp_path, "SELECT DISTINCT status FROM data_status WHERE holds = 'demand'") == [
                ("failed",)
            ]
    written = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "tourcast.toml"]
    assert "hunter2" not in output and not any(b"hunter2" in path.read_bytes() for path in written)
