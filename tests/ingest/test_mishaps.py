"""A month's mishaps lose nothing, and real collapses pass."""

import os
from datetime import date, timedelta

import numpy as np
import pytest

from tests.intake import add_demand, run_intake, write_settings
from tests.workspaces import run_cli, simulate_visits, write_demand
from tourcast_dagster.ingest import parsing
from tourcast_dagster.ingest.collection import collect_source, list_ignored_files
from tourcast_dagster.ingest.loading import read_lists
from tourcast_dagster.ingest.workspace_settings import load_settings
from tourcast_dagster.pipeline.presets import initialize_workspace
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.workspace import Workspace, get_today

A, B, C = (simulate_visits(name, 38) * 10 for name in ("Alpha", "Beta", "Gamma"))
STORED = {"A": A[:36].tolist(), "B": B[:36].tolist(), "C": C[:36].tolist()}
JANUARY = date(2017, 1, 1)


@pytest.fixture
def root(tmp_path):
    add_demand(write_settings(tmp_path), STORED)
    return tmp_path


def add_january(root, factors=(1, 1, 1)):
    series = {name: [values[36] * f] for name, values, f in zip("ABC", (A, B, C), factors, strict=True)}
    return add_demand(root, series, first=JANUARY)


@pytest.mark.parametrize(
    ("factors", "cause"), [([1e-3] * 3, "units of 1,000"), ([1, 1, 1e-3], "units of 1,000"), ([0] * 3, "placeholder")]
)
def test_a_month_in_thousands_or_of_zeros_is_rejected_with_its_rows(root, factors, cause):
    result = add_january(root, factors)
    assert result.values["visits"] == STORED and cause in result.messages and "tourcast accept" in result.messages
    assert {row["period"] for check in result.rejections[0].checks for row in check.rows} == {"2017-01-01"}


def test_a_collapse_and_a_reopening_pass(root):
    assert add_january(root, (0.05, 0.001, 0)).messages == ""
    assert add_demand(root, {"A": A[37:], "B": B[37:], "C": C[37:]}, first=date(2017, 2, 1)).messages == ""


def test_a_rejection_stays_open_until_its_month_is_in(root):
    add_january(root, [1e-3] * 3)
    assert add_demand(root, {"A": [A[30] + 5]}, first=date(2016, 7, 1)).rejections
    assert add_demand(root, {"A": A[36:37]}, first=JANUARY).rejections
    assert not add_january(root).rejections


def test_a_file_that_ends_inside_a_number_is_rejected(root):
    path = write_demand(root / "inbox/demand/a.csv", {"A": A[:37].astype(int), "C": C[:37].astype(int)})
    path.write_bytes(path.read_bytes().rstrip()[:-1])
    assert "cut off" in run_intake(root).messages


@pytest.mark.parametrize(("last_values", "count"), [([0], 30), ([0] * 6, 30), ([0, 0], 32), ([900, 0], 32)])
def test_placeholder_zeros_are_dropped_but_a_closure_is_kept(tmp_path, last_values, count):
    assert len(add_demand(write_settings(tmp_path), {"A": [*A[:30], *last_values]}).values["visits"]["A"]) == count


def test_a_month_that_was_not_over_on_known_on_is_dropped(tmp_path):
    result = add_demand(write_settings(tmp_path), {"A": [*A[:36], A[36] / 2]}, "--known-on", "2017-01-15")
    assert result.values["visits"] == {"A": STORED["A"]}


@pytest.mark.parametrize("command", [("add", "demand"), ("forecast",)])
def test_a_future_month_is_refused(root, command, monkeypatch):
    monkeypatch.chdir(root)
    path = write_demand(root / "a.csv", {"A": A[:2]}, date(get_today().year + 1, 1, 1))
    assert "has not happened" in run_cli(*command, path, status=1).err


def test_a_corrections_own_sum_moves_the_total_by_the_correction(tmp_path):
    total = (A + B + C)[:36]
    add_demand(write_settings(tmp_path), STORED | {"Total": total})
    correction = {"A": A[33:36] + 7, "B": B[33:36], "Total": (A + B)[33:36] + 7}
    result = add_demand(tmp_path, correction, first=date(2016, 10, 1))
    assert result.values["visits"]["Total"] == [*total[:33], *(total[33:] + 7)] and not result.messages


@pytest.mark.parametrize(("name", "start"), [("B", 0), ("B and C", 0), ("B", 24)])
def test_merged_markets_are_held_and_then_counted_once(root, name, start):
    result = add_demand(root, {"A": A[start:], name: (B + C)[start:]}, first=date(2014 + start // 12, 1, 1))
    assert result.values["visits"] == STORED and f"{name} now includes" in result.messages
    run_cli("accept", result.rejections[0].id, "--reason", "Merged", "-w", root)
    assert run_intake(root).values["visits"] == {"A": A.tolist(), name: (B + C).tolist()}


def test_replace_drops_the_markets_that_the_file_lacks(root):
    result = add_demand(root, {"A": A, "D": C[::-1]}, "--replace")
    assert (list(result.values["visits"]), result.messages) == (["A", "D"], "")


@pytest.mark.parametrize("was_added", [True, False])
def test_an_older_export_does_not_undo_a_correction(root, was_added):
    older = {"A": np.append(A[25:36], A[36] * 0.8)}
    if was_added:
        add_demand(root, older, first=date(2016, 2, 1))
    add_demand(root, {"A": A[26:]}, first=date(2016, 3, 1))
    result = add_demand(root, older, first=date(2016, 2, 1), name="again.csv")
    assert result.values["visits"]["A"] == A.tolist() and "older export" in result.messages


def test_a_file_added_while_the_clock_was_ahead_does_not_outrank_later_ones(root, monkeypatch):
    ahead = get_today() + timedelta(days=400)
    with monkeypatch.context() as patch:
        for module in (
            parsing.__name__,
            "tourcast_dagster.cli.workspace_commands",
            "tourcast_dagster.ingest.add_files",
        ):
            patch.setattr(f"{module}.get_today", lambda: ahead)
        add_january(root)
    assert add_january(root, (1.1, 1, 1)).values["visits"]["A"][-1] == pytest.approx(A[36] * 1.1)
    assert max(receipt.known_on for receipt in RawLog(Workspace(root)).receipts) == get_today()


@pytest.mark.parametrize("suffix", [" (conflicted copy 2020-01-02)", "-DESKTOP-4F2K", ".sync-conflict-2020", " old"])
def test_an_older_copy_of_a_list_never_wins(tmp_path, suffix):
    workspace = Workspace(write_settings(tmp_path))
    (inbox := tmp_path / "inbox/adjustments").mkdir()
    for name, percent in (("list", 5), (f"list{suffix}", 9)):
        (path := inbox / f"{name}.csv").write_text(
            f"market,from,to,percent,reason\nA,2017-01,2017-02,{percent},x\n", "utf-8"
        )
        os.utime(path, (1e9 - percent,) * 2)
        collect_source(workspace, RawLog(workspace), "adjustments", load_settings(workspace), None)
    assert next(read_lists(RawLog(workspace), "adjustments", date.max))["percent"].to_list() == [5]
    assert path.name in list_ignored_files(workspace, "adjustments")[0]


def test_simulated_adds_no_demo_files_to_the_users_workspace(tmp_path):
    workspace = Workspace(write_settings(tmp_path, "simulated = true\n[datasets.visits]\n"))
    initialize_workspace(workspace, RawLog(workspace))
    assert RawLog(workspace).receipts == []
