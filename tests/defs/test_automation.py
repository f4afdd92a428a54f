import os
from pathlib import Path

import dagster as dg
import pytest
import yaml

from tests import workbooks
from tests.loopback import StubResponse, StubServer
from tests.workspaces import (
    FIRST_PERIOD,
    SMALL_SETTINGS,
    create_test_workspace,
    list_release_ids,
    query_release,
    simulate_visits,
    write_demand_file,
)
from tourcast_dagster.defs.graph import build_definitions
from tourcast_dagster.defs.instance import INSTANCE_SETTINGS
from tourcast_dagster.ingest.workspace_settings import load_settings
from tourcast_dagster.store.workspace import Workspace


def load_definitions(root):
    return build_definitions(Workspace(root), load_settings(Workspace(root)))


@pytest.fixture
def context():
    with dg.build_sensor_context() as built:
        yield built


def evaluate_sensor(defs, context):
    return defs.resolve_sensor_def("inbox").evaluate_tick(context).run_requests


def test_the_repositorys_instance_settings_are_those_of_a_workspace():
    assert yaml.safe_load((Path(__file__).parents[2] / "dagster.yaml").read_bytes()) == INSTANCE_SETTINGS
    assert INSTANCE_SETTINGS["telemetry"] == {"enabled": False}


def test_the_sensor_fires_once_for_a_file_that_is_no_longer_being_written(tmp_path, context):
    root = create_test_workspace(tmp_path)
    defs = load_definitions(root)
    assert evaluate_sensor(defs, context) == []
    (root / "inbox" / "demand").mkdir(parents=True)
    file = write_demand_file(root / "inbox" / "demand", 67)
    assert evaluate_sensor(defs, context) == []
    os.utime(file, (0, file.stat().st_mtime - 60))
    assert (len(evaluate_sensor(defs, context)), len(evaluate_sensor(defs, context))) == (1, 0)


def test_the_schedule_is_on_and_with_review_it_leaves_a_draft(tmp_path):
    defs = load_definitions(root := create_test_workspace(tmp_path, "review = true\n" + SMALL_SETTINGS))
    schedule = defs.resolve_schedule_def("monthly")
    assert (schedule.default_status, schedule.cron_schedule) == (dg.DefaultScheduleStatus.RUNNING, "0 6 20 * *")
    [request] = schedule.evaluate_tick(dg.build_schedule_context()).run_requests
    assert defs.resolve_job_def("pipeline").execute_in_process(request.run_config).success
    assert query_release(root, "SELECT status FROM releases", list_release_ids(root)[0]) == [("draft",)]


def test_the_daily_schedule_forecasts_late_arrivals_and_only_then_downloads_drivers(tmp_path):
    def build_workbook(months):
        return workbooks.build_ntto_inbound(
            {name: simulate_visits(name, months) for name in ("Canada", "Japan", "Mexico")}, FIRST_PERIOD
        )

    with StubServer() as site:
        site.add_route("Monthly Arrivals", build_workbook(66), build_workbook(66), build_workbook(60))
        site.add_route("EMV", StubResponse(status=404))
        sources = "".join(f'[sources.{name}]\nbase_url = "{site.url}"\n' for name in ("ntto_inbound", "emv"))
        (tmp_path / "tourcast.toml").write_text(
            f'{SMALL_SETTINGS}source = "ntto_inbound"\ndrivers = ["emv"]\n{sources}', "utf-8"
        )
        defs = load_definitions(tmp_path)
        [request] = defs.resolve_schedule_def("late_arrivals").evaluate_tick(dg.build_schedule_context()).run_requests
        requested_drivers = []
        for _ in range(3):
            site.requests.clear()
            result = defs.resolve_job_def("pipeline").execute_in_process(request.run_config)
            requested_drivers.append(any("EMV" in request.path for request in site.requests))
    assert (requested_drivers, len(list_release_ids(tmp_path))) == ([True, False, True], 1)
    # The last workbook is rejected. That fails a check, but not the run.
    failed = {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}
    assert result.success and {"history_not_shrunk", "demand_is_fresh"} <= failed and "unique_keys" not in failed
