"""Small workspaces, and the `tourcast` command in this process or in a subprocess."""

import csv
import io
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from unittest.mock import patch

import duckdb
import numpy as np

from tourcast_dagster.cli.main import main
from tourcast_dagster.domain.series import Frequency

COMMAND = [sys.executable, "-m", "tourcast_dagster"]
SMALL_SETTINGS = '[datasets.visits]\nbacktests = 2\nmodels = ["naive"]\n'
FIRST_PERIOD = date(2014, 1, 1)


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


def run_cli(*arguments, status=0):
    """Run the command in this process, and assert that its exit status is `status`."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8") for _ in range(2))
    code = 0
    with redirect_stdout(out), redirect_stderr(err), patch("sys.argv", ["tourcast", *map(str, arguments)]):
        try:
            main()
        except SystemExit as exit_error:
            code = 1 if isinstance(exit_error.code, str) else exit_error.code or 0
            if isinstance(exit_error.code, str):
                print(exit_error.code, file=err)
    for stream in (out, err):
        stream.seek(0)
    result = CommandResult(code, out.read(), err.read())
    assert result.status == status, result.text
    return result


def run_cli_in_subprocess(*arguments, **options):
    process = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)
    return CommandResult(process.returncode, process.stdout, process.stderr)


def simulate_visits(market, months):
    """Seasonal demand with a little noise. A longer series begins with the shorter one."""
    seed = sum(market.encode())
    month = np.arange(months)
    noise = np.random.default_rng(seed).normal(0, 0.02, months)
    return np.round((seed * 20) * np.exp(0.003 * month + 0.3 * np.sin(month * np.pi / 6 + seed) + noise))


def write_demand(path, series, first=FIRST_PERIOD):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["market", "month", "visitors"])
        for market, values in series.items():
            periods = Frequency.MONTH.list_periods(first, len(values))
            writer.writerows([market, period, value] for period, value in zip(periods, values, strict=True))
    return path


def write_demand_file(directory, months=66, markets=("North", "South")):
    """With the default `months`, the last period is 2019-06."""
    return write_demand(
        directory / f"visits_{months}.csv", {market: simulate_visits(market, months) for market in markets}
    )


def create_test_workspace(directory, settings=SMALL_SETTINGS, **demand):
    root = directory / "workspace"
    root.mkdir()
    (root / "tourcast.toml").write_text(settings, encoding="utf-8")
    run_cli("add", "demand", write_demand_file(directory, **demand), "-w", root)
    return root


def add_list(root, source, text, *options):
    path = root.parent / f"{source}.csv"
    path.write_text(text, encoding="utf-8")
    return run_cli("add", source, path, "-w", root, *options)


def run_pipeline(root, *options, status=0):
    return run_cli("run", "--offline", "-w", root, *options, status=status)


def query_release(root, sql, release=None):
    directory = root / "published" / (f"releases/{release}" if release else "current")
    with duckdb.connect(directory / "tourcast.duckdb", read_only=True) as connection:
        return connection.execute(sql).fetchall()


def list_release_ids(root):
    directories = (root / "published" / "releases").iterdir()
    return sorted((directory.name for directory in directories), key=lambda name: int(name.rpartition("-")[2]))


def read_forecast_tables(root):
    """Return the rows of the live release that do not depend on its build time."""
    tables = ("forecasts", "group_forecasts", "model_forecasts")
    rows = {table: query_release(root, f"SELECT * EXCLUDE (as_of) FROM {table}") for table in tables}
    return rows | {
        table: query_release(root, f"FROM {table}") for table in ("outlook", "backtests", "model_comparison")
    }


def read_stored_files(root):
    """Return the content of each permanent file in the workspace, by relative path."""
    paths = (path for name in ("raw", "published/releases") for path in (root / name).rglob("*") if path.is_file())
    return {path.relative_to(root): path.read_bytes() for path in paths}


def run_markdown_commands(page):
    """Write each `csv NAME` block to a file, run each `tourcast` command, and return the commands' outputs."""
    outputs = []
    for language, name, body in re.findall(r"(?ms)^```(sh|csv) ?(\S*)\n(.*?)^```", page.read_text("utf-8")):
        if language == "csv":
            Path(name).write_text(body, "utf-8")
        for line in body.splitlines():
            if line.startswith("tourcast "):
                command, _, output_path = line.partition(" > ")
                outputs.append(run_cli(*shlex.split(command, comments=True)[1:]).out)
                if output_path:
                    Path(output_path).write_text(outputs[-1], "utf-8")
    return outputs
