"""A workspace that is driven through intake and validation only, without forecasting."""

from dataclasses import dataclass
from pathlib import Path

from tests.workspaces import FIRST_PERIOD, run_cli, write_demand
from tourcast_dagster.ingest.collection import collect_source
from tourcast_dagster.ingest.loading import load_source, read_accepted_series
from tourcast_dagster.ingest.workspace_settings import load_settings
from tourcast_dagster.store.raw import RawLog
from tourcast_dagster.store.warehouse import open_warehouse
from tourcast_dagster.store.workspace import Workspace, get_today


@dataclass
class IntakeResult:
    # The latest values of each series, by variable and market.
    values: dict
    errors: list
    rejections: list

    @property
    def messages(self):
        return " ".join([*self.errors, *(snapshot.rejection_message for snapshot in self.rejections)])


def write_settings(root: Path, text="[datasets.visits]\nbacktests = 0\n"):
    (root / "inbox/demand").mkdir(parents=True, exist_ok=True)
    (root / "tourcast.toml").write_text(text, "utf-8")
    return root


def run_intake(root):
    workspace = Workspace(root)
    log = RawLog(workspace)
    errors = collect_source(workspace, log, "demand", load_settings(workspace), None).errors
    values = {}
    with open_warehouse(workspace.warehouse_file, get_today(), print) as warehouse:
        load_source(log, warehouse, "demand")
        for key, history in read_accepted_series(log, warehouse, "demand").items():
            values.setdefault(key.variable, {})[key.market] = history[-1].windows[0].values.tolist()
    return IntakeResult(values, errors, log.list_open_rejections("demand"))


def add_demand(root, series, *options, first=FIRST_PERIOD, name="export.csv"):
    run_cli("add", "demand", write_demand(root / name, series, first), "-w", root, *options)
    return run_intake(root)
