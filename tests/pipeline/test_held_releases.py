"""A release that fails a check stays a draft until it is published with a reason."""

import json
import shutil

import pytest

from tests.loopback import StubServer
from tests.workspaces import (
    add_list,
    create_test_workspace,
    list_release_ids,
    query_release,
    run_cli,
    run_pipeline,
    write_demand_file,
)
from tourcast_dagster.defs.graph import build_definitions
from tourcast_dagster.ingest.workspace_settings import load_settings
from tourcast_dagster.store.workspace import Workspace

SETTINGS = "[datasets.visits]\nbacktests = 0\n"
LIVE_RELEASE = "SELECT release FROM releases WHERE status = 'live'"


@pytest.fixture(scope="module")
def june(tmp_path_factory):
    root = create_test_workspace(tmp_path_factory.mktemp("june"), SETTINGS)
    run_pipeline(root)
    return root


@pytest.fixture
def root(june, tmp_path):
    return shutil.copytree(june, tmp_path / "workspace")


def test_a_held_release_is_reported_everywhere_and_only_a_reason_publishes_it(root, monkeypatch):
    assert query_release(root, "SELECT DISTINCT result FROM release_checks") == [("passed",)]
    (root / "tourcast.toml").write_text(SETTINGS.replace("visits", "arrivals"), "utf-8")
    with StubServer() as site:
        site.add_route("hook", b"ok")
        monkeypatch.setenv("TOURCAST_WEBHOOK_URL", f"{site.url}/hook")
        outputs = [run_pipeline(root, *options, status=3).out for options in ((), ("--if-new",))]
        events = [json.loads(request.body) for request in site.requests]
    monkeypatch.delenv("TOURCAST_WEBHOOK_URL")
    first, held = list_release_ids(root)
    [event] = [event for event in events if event["event"] == "release_held"]
    job = build_definitions(Workspace(root), load_settings(Workspace(root))).resolve_job_def("pipeline")
    evaluations = job.execute_in_process({"resources": {"run": {"config": {"offline": True}}}})
    [failed] = [
        e
        for e in evaluations.get_asset_check_evaluations()
        if not e.passed and e.severity.value == "ERROR" and e.asset_key.path == ["release"]
    ]
    assert failed.metadata["preview"].records[0].data["dataset"] == "visits"
    outputs += [
        event["text"],
        f"{failed.check_name} {failed.description}",
        run_cli("status", "-w", root).out,
        run_cli("publish", "latest", "--label", "Budget", "-w", root, status=1).err,
        (root / "published/releases" / held / "report.html").read_text("utf-8"),
    ]
    for output in outputs:
        for expected in ("datasets_present", "The dataset visits", "restore its name", f"publish {held} --reason"):
            assert expected in " ".join(output.split())
    assert "--reason is empty" in run_cli("publish", held, "--reason", " ", "-w", root, status=1).err
    assert query_release(root, LIVE_RELEASE) == [(first,)]

    run_cli("publish", held, "--reason", "Renamed <deliberately>", "-w", root)
    assert query_release(root, "SELECT release, reason, is_held FROM releases WHERE is_this") == [
        (held, "Renamed <deliberately>", False)
    ]
    assert query_release(root, "SELECT name FROM release_checks WHERE result = 'accepted'") == [("datasets_present",)]
    assert "Renamed <deliberately>" in run_cli("status", "-w", root).out
    report = (root / "published/current/report.html").read_text("utf-8")
    assert "Renamed &lt;deliberately&gt;" in report and "held as a draft" not in report
    for release in (first, held):
        run_cli("publish", release, "-w", root)
    assert "is live" in run_pipeline(root).out


def test_a_first_release_is_held_and_an_accepted_finding_does_not_hold_the_next_ones(tmp_path):
    root = create_test_workspace(tmp_path, SETTINGS)
    add_list(root, "adjustments", "market,from,to,percent,reason\nNroth,2019-10,2019-10,10,New route\n")
    assert "adjustments_applied" in run_pipeline(root, status=3).out
    assert not (root / "published/current").exists()
    run_cli("publish", "latest", "--reason", "That route is cancelled", "-w", root)
    for month_count in (67, 68):
        run_cli("add", "demand", write_demand_file(tmp_path, month_count), "-w", root)
        # The list is still reported as unusable.
        run_pipeline(root, status=3)
    assert query_release(root, LIVE_RELEASE) == [(list_release_ids(root)[2],)]


def test_removing_an_unreadable_list_of_adjustments_ends_the_hold(root):
    (path := root / "inbox/adjustments/plan.csv").write_bytes(b"")
    write_demand_file(root / "inbox/demand", 67)
    assert "is held" in run_pipeline(root, status=3).out
    path.unlink()
    assert "is live" in run_pipeline(root).out
