"""Two assets for each source: its raw snapshots, and its checked series in the warehouse."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from tourcast_dagster.defs.resources import PREVIEW_ROW_COUNT, Run, build_table_metadata, translate_failures
from tourcast_dagster.ingest.loading import load_source
from tourcast_dagster.ingest.validation import CHECKS
from tourcast_dagster.pipeline.input_steps import SourceUpdate, update_source
from tourcast_dagster.registry import SOURCES
from tourcast_dagster.store.raw import Snapshot


def get_raw_key(source: str) -> dg.AssetKey:
    return dg.AssetKey(["raw", source])


def get_warehouse_key(source: str) -> dg.AssetKey:
    return dg.AssetKey(["warehouse", source])


def build_raw_asset(source: str, upstream_keys: Sequence[dg.AssetKey]) -> dg.AssetsDefinition:
    entry = SOURCES[source]

    @dg.asset(
        key=get_raw_key(source),
        deps=upstream_keys,
        group_name="sources",
        description=f"{entry.summary}: the exact bytes, as downloaded or dropped in `inbox/{source}/`.",
        metadata={"credit": entry.credit},
    )
    def materialize_raw(run: Run) -> dg.MaterializeResult:
        # An outage is reported, not raised: the release uses the last accepted data.
        context = run.results["context"]
        has_new_demand = any(
            isinstance(result, SourceUpdate) and result.has_new_demand for result in run.results.values()
        )
        with translate_failures():
            update = run.call_function(f"Collecting {source}", update_source, context, source, has_new_demand)
        run.results[f"raw/{source}"] = update
        receipts = [receipt for receipt in context.log.receipts if receipt.source == source]
        return dg.MaterializeResult(
            metadata={
                "new snapshots": len(update.collection.new),
                "last received": str(max((receipt.known_on for receipt in receipts), default="never")),
                "errors": "\n".join(update.collection.errors) or "none",
            }
        )

    return materialize_raw


def build_warehouse_asset(source: str) -> dg.AssetsDefinition:
    key, entry = get_warehouse_key(source), SOURCES[source]
    checks = {} if entry.holds == "list" else CHECKS

    @dg.asset(
        key=key,
        deps=[get_raw_key(source)],
        group_name="warehouse",
        kinds={"duckdb"} if checks else None,
        description=f"{entry.summary}: every accepted snapshot.",
        check_specs=[dg.AssetCheckSpec(name, asset=key, description=text) for name, text in checks.items()],
    )
    def materialize_warehouse(run: Run) -> dg.MaterializeResult:
        context = run.results["context"]
        with translate_failures():
            count = run.call_function(f"Checking {source}", load_source, context.log, context.warehouse, source)
        snapshots, rejected = context.log.list_snapshots(source), context.log.list_open_rejections(source)
        metadata: dict[str, Any] = {
            "new observations": count,
            "accepted snapshots": sum(snapshot.is_accepted for snapshot in snapshots),
            "rejected snapshots": sum(snapshot.is_rejected for snapshot in snapshots),
        }
        if checks:
            metadata |= build_table_metadata(*context.warehouse.preview_observations(source, PREVIEW_ROW_COUNT))
        results = [_build_check_result(name, rejected, bool(snapshots)) for name in checks]
        return dg.MaterializeResult(metadata=metadata, check_results=results)

    return materialize_warehouse


def _build_check_result(name: str, rejected: Sequence[Snapshot], has_data: bool) -> dg.AssetCheckResult:
    failing = [s.rejection_message for s in rejected if any(c.name == name and not c.passed for c in s.checks or ())]
    description = "\n".join(failing) or (None if has_data else "There is no snapshot to check yet.")
    rows = [
        {"file": s.receipt.name, **row} for s in rejected for c in s.checks or () if c.name == name for row in c.rows
    ]
    metadata = {"failing rows": dg.MetadataValue.json(rows)} if rows else {}
    return dg.AssetCheckResult(check_name=name, passed=not failing, description=description, metadata=metadata)
