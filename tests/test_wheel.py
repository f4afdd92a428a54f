"""The built wheel, outside the checkout and with none of the extras."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.workspaces import query_release, write_demand_file

ROOT = Path(__file__).parents[1]
SOURCES = ("tourcast_dagster", "sql", "warehouse")
# The core dependencies come from this environment. The extras, and the checkout itself, are hidden.
WITHOUT_EXTRAS = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
from importlib.machinery import PathFinder
extras, find = {"pymc", "torch", "chronos", "dask", "distributed", "adbc_driver_postgresql"}, PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in extras else find(name, *rest)
from tourcast_dagster.cli.main import main
main()
"""


def test_the_wheel_has_every_source_file_and_no_run_output_and_runs_with_no_extras(tmp_path):
    source, site, working_directory = (tmp_path / name for name in ("source", "site", "working_directory"))
    ignored = shutil.ignore_patterns("__pycache__", ".tourcast", "raw", "inbox", "published", "*.duckdb*")
    for name in SOURCES:
        shutil.copytree(ROOT / name, source / name, ignore=ignored)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected_count = sum(path.is_file() for name in SOURCES for path in (source / name).rglob("*"))
    # What `make run` leaves in a preset's directory.
    for name in ("warehouse.duckdb", "raw/receipts.jsonl", "published/current/a.csv", ".tourcast/tables/a.parquet"):
        (path := source / "warehouse" / "demo" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert sum(name.startswith("tourcast_dagster/") for name in wheel.namelist()) == expected_count
        wheel.extractall(site)

    working_directory.mkdir()
    for arguments in (
        ["init", "demo", "--preset", "demo"],
        ["init", "mine"],
        ["add", "demand", write_demand_file(tmp_path), "-w", "mine"],
        ["run", "--offline", "-w", "mine"],
    ):
        command = [sys.executable, "-c", WITHOUT_EXTRAS, *arguments]
        subprocess.run(command, cwd=working_directory, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert query_release(working_directory / "mine", "SELECT count(*) FROM model_fits WHERE status <> 'ok'") == [(0,)]
    assert (working_directory / "demo" / "raw" / "receipts.jsonl").exists()
