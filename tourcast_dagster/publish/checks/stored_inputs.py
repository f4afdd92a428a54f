"""The inputs of `check_release` that come from the workspace: the live release, and the user's declared changes."""

import json
from collections.abc import Mapping, Sequence

import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.postprocessing.frames import build_series_frame
from tourcast_dagster.store.raw import RawLog, Snapshot
from tourcast_dagster.store.releases import FINDINGS, Manifest, Release
from tourcast_dagster.store.tables import Tables, read_parquet

_COMPARED_TABLES = ("markets", "timeline", "forecasts", "group_forecasts", "outlook", "data_status")
# The settings of a dataset that select or scale its actuals.
_DEMAND_SETTINGS = (
    *("source", "variable", "read", "markets", "market", "remainder"),
    *("aggregate", "total_market", "additive", "weight_dataset"),
)


def read_previous_tables(live: Release) -> Tables:
    tables = {name: read_parquet(live.directory / f"{name}.parquet") for name in _COMPARED_TABLES}
    if (live.directory / FINDINGS).exists():
        reason = pl.col("accepted_reason").fill_null(pl.lit(live.reason, pl.String))
        tables["findings"] = read_parquet(live.directory / FINDINGS).with_columns(reason)
    return tables


def build_panel_tables(panels: Mapping[str, Panel]) -> Tables:
    """Return `source_totals`, with each source's own total, and `events`, with each declared event's first day."""
    totals = {name: panel.total for name, panel in panels.items() if panel.total is not None}
    events = [(name, event.market, event.first) for name, panel in panels.items() for event in panel.events]
    schema = {"dataset": pl.String, "market": pl.String, "first": pl.Date}
    return {
        "source_totals": build_series_frame(totals, "dataset"),
        "events": pl.DataFrame(events, schema=schema, orient="row"),
    }


def list_demand_snapshots(log: RawLog, datasets: Mapping[str, Dataset]) -> tuple[str, ...]:
    sources = {dataset.source for dataset in datasets.values()}
    return tuple(s.id for s in log.list_snapshots() if s.is_accepted and s.receipt.source in sources)


def build_declared_changes(
    log: RawLog, datasets: Mapping[str, Dataset], manifest: Manifest, live: Release | None
) -> pl.DataFrame:
    """Return the datasets whose demand the user has changed deliberately since `live` was built, with the reason."""
    rows = []
    for name, dataset in datasets.items():
        snapshots = [s for s in log.list_snapshots(dataset.source) if _is_for_dataset(s, name, datasets)]
        reasons = _list_snapshot_decisions(snapshots, live)
        if live and (keys := _list_changed_settings(name, manifest, live.manifest)):
            reasons.append(f"you changed datasets.{name}.{keys[0]}.")
        rows += [(name, reason) for reason in reasons]
    return pl.DataFrame(rows, schema={"dataset": pl.String, "reason": pl.String}, orient="row")


def _is_for_dataset(snapshot: Snapshot, name: str, datasets: Mapping[str, Dataset]) -> bool:
    """False if the snapshot holds only the variables of other datasets."""
    variables, own_variable = set(snapshot.receipt.variables), datasets[name].variable or name
    known_variables = {dataset.variable or other for other, dataset in datasets.items()}
    return not variables or own_variable in variables or not variables <= known_variables


def _list_snapshot_decisions(snapshots: Sequence[Snapshot], live: Release | None) -> list[str]:
    used = live.manifest.demand_snapshots if live else ()
    if live and used is None:
        # Version 0.1.0 did not record them.
        used = tuple(s.id for s in snapshots if s.receipt.received_on.isoformat() < live.manifest.as_of)
    used_ids, reasons = set(used or ()), []
    for snapshot in snapshots:
        # Accepting new market names does not accept that they are counted beside the old ones.
        was_rejected = any(not check.passed and check.name != "same_series" for check in snapshot.checks or ())
        is_override = snapshot.is_accepted and was_rejected and snapshot.id not in used_ids
        if is_override or (snapshot.is_withdrawn and snapshot.id in used_ids):
            reasons.append(f"snapshot {snapshot.id} ({snapshot.receipt.name}) was {snapshot.state} with a reason.")
        elif snapshot.is_accepted and snapshot.receipt.is_replacement and snapshot.id not in used_ids:
            reasons.append(f"{snapshot.receipt.name} was added with --replace.")
    return reasons


def _list_changed_settings(name: str, manifest: Manifest, previous: Manifest) -> list[str]:
    current, earlier = (json.loads(m.settings).get("datasets", {}).get(name, {}) for m in (manifest, previous))
    return [key for key in _DEMAND_SETTINGS if current.get(key) != earlier.get(key)]
