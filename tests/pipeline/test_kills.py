"""`kill -9` and Ctrl-C at random moments of every step. TOURCAST_KILLS=50 makes it a longer soak."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time

import polars as pl
import psutil
import pytest

from tests.workspaces import create_test_workspace, query_release, read_forecast_tables, run_pipeline, write_demand_file

STEPS = ["Collecting", "Checking", "Reading", "Fitting", "Drawing", "Scoring", "Writing the release", "Publishing"]
# The real command, patched to print each step's activity and to use workers for a job of any size.
INSTRUMENTED_CLI = """
from tourcast_dagster.cli.main import main
from tourcast_dagster.forecasting import workers
from tourcast_dagster.pipeline.flow import StepExecutor

call = StepExecutor.call_function
StepExecutor.call_function = lambda self, activity, *rest: print(activity, flush=True) or call(self, activity, *rest)
workers._should_use_workers = lambda *_: True
main()
"""
# Each step's approximate duration, so that the signal can arrive at any point in it.
STEP_SECONDS = {"Checking": 1.5, "Fitting": 3, "Writing the release": 0.6, "Publishing": 0.2}

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")


def has_error_output(stderr):
    """Python reports, and then ignores, a KeyboardInterrupt raised in a finalizer. Only that report is allowed."""
    remainder = re.sub(r"(?m)^Exception ignored .*\nTraceback .*\n(?: .*\n)*KeyboardInterrupt.*", "", stderr)
    return any(word in remainder for word in ("Traceback", "Error", "Exception"))


def test_only_an_interrupt_in_a_finalizer_is_exempt_from_the_error_check():
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 1, in __del__\n'
    ignored_interrupt = f"Exception ignored in: <function A.__del__>\n{traceback}KeyboardInterrupt: \n"
    assert not has_error_output(ignored_interrupt)
    assert has_error_output(f"{ignored_interrupt}{traceback}KeyboardInterrupt\n")
    assert has_error_output(ignored_interrupt.replace("KeyboardInterrupt", "ValueError"))


@pytest.fixture(scope="module")
def pending_workspace(tmp_path_factory):
    """A workspace with a live release and a new month in its inbox; its tables; and those of the next release."""
    root = create_test_workspace(
        tmp_path_factory.mktemp("pending_workspace"), "workers = 2\n[datasets.visits]\nbacktests = 2\n"
    )
    run_pipeline(root)
    write_demand_file(root / "inbox" / "demand", 68)
    uninterrupted = shutil.copytree(root, root.parent / "uninterrupted")
    run_pipeline(uninterrupted)
    return root, read_forecast_tables(root), read_forecast_tables(uninterrupted)


@pytest.mark.parametrize("trial", range(int(os.environ.get("TOURCAST_KILLS", len(STEPS)))))
def test_a_killed_run_leaves_a_complete_release_no_workers_and_nothing_to_clean_up(pending_workspace, tmp_path, trial):
    original, before, after = pending_workspace
    root = shutil.copytree(original, tmp_path / "workspace")
    step = STEPS[trial % len(STEPS)]
    signal_number = (signal.SIGINT, signal.SIGKILL)[(trial + trial // len(STEPS)) % 2]
    command = [sys.executable, "-c", INSTRUMENTED_CLI, "run", "--offline", "-w", root]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        next(line for line in process.stdout if line.startswith(step))
        time.sleep(random.Random(trial).uniform(0, STEP_SECONDS.get(step, 0.05)))
        workers = psutil.Process(process.pid).children(recursive=True)
        # A terminal sends Ctrl-C to the workers too. `kill -9` reaches the parent alone.
        (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
        # The workers hold the pipes too, so this also waits for them.
        try:
            _, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert [worker for worker in psutil.wait_procs(workers, timeout=5)[1] if worker.status() != "zombie"] == []
    assert not has_error_output(errors), errors

    assert read_forecast_tables(root) in (before, after)
    live = json.loads((root / "published/latest.json").read_bytes())["release"]
    assert query_release(root, "SELECT count(*) > 0 FROM forecasts", live) == [(True,)]
    assert len(pl.read_parquet(root / "published/current/forecasts.parquet")) == len(before["forecasts"])
    run_pipeline(root)
    assert read_forecast_tables(root) == after
    assert query_release(root, "SELECT status FROM releases") == [("earlier",), ("live",)]
