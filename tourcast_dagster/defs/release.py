"""The assets that build a release and make it live."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg
import polars as pl

from tourcast_dagster.defs.forecasts import list_upstream_assets
from tourcast_dagster.defs.resources import Run, describe_table, translate_failures
from tourcast_dagster.ingest.workspace_settings import POSTGRES_VARIABLE
from tourcast_dagster.pipeline.run import seed_previous_release
from tourcast_dagster.publish.checks import RELEASE_CHECKS
from tourcast_dagster.publish.checks.accuracy_drift import AccuracyDrift, compute_drift
from tourcast_dagster.publish.checks.results import accept_failed_checks
from tourcast_dagster.publish.report.headlines import HEADLINE_COLUMNS, build_headline_rows
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.releases import FINDINGS, REPORT, Release
from tourcast_dagster.store.table_store import TableStore
from tourcast_dagster.store.tables import read_parquet, scan_parquet


@dg.asset(
    deps=list_upstream_assets("release"),
    group_name="release",
    kinds={"duckdb", "parquet", "excel"},
    description="One complete, immutable set of published tables, with its report and workbook.",
    check_specs=[
        dg.AssetCheckSpec(
            "accuracy_holds", asset="release", description="Recent short-range errors are under 1.5 times earlier ones."
        ),
        dg.AssetCheckSpec(
            "coverage_holds", asset="release", description="Recent 80% intervals hold at least 60% of the actuals."
        ),
        *(dg.AssetCheckSpec(check.name, asset="release", description=check.description) for check in RELEASE_CHECKS),
    ],
)
def release(run: Run) -> dg.MaterializeResult:
    with translate_failures():
        run.call_function("Seeding releases", seed_previous_release, run.results["context"])
        built = run.execute_step("release")
    scan_table = TableStore(built.directory).scan_table
    drifts = compute_drift(scan_table("backtests"))
    counts = {name: scan_table(name).select(pl.len()) for name in load_table_definitions()}
    outlook = build_headline_rows(scan_table("outlook").collect(), scan_table("markets").collect())
    records = [dg.TableRecord(dict(zip(HEADLINE_COLUMNS, row, strict=True))) for row in outlook]
    columns = dg.TableSchema([dg.TableColumn(name) for name in HEADLINE_COLUMNS])
    metadata: dict[str, Any] = {
        **describe_table(scan_table("outlook")),
        "release": built.id,
        "outlook": dg.MetadataValue.table(records, schema=columns),
        "report": dg.MetadataValue.path(built.directory / REPORT),
        "rows": dg.MetadataValue.json({name: count.collect().item() for name, count in counts.items()}),
    }
    # Dagster plots each number over time.
    for name, dataset_drift in drifts.items():
        metadata[f"{name}: recent error, %"] = round(dataset_drift.recent_error, 2)
        metadata[f"{name}: recent 80% coverage"] = round(dataset_drift.recent_coverage, 3)
    checks = [_build_check_result(name, drifts) for name in ("accuracy_holds", "coverage_holds")]
    return dg.MaterializeResult(metadata=metadata, check_results=[*checks, *_build_release_check_results(built)])


def _build_release_check_results(built: Release) -> Iterator[dg.AssetCheckResult]:
    """The checks do not block, since `live_release` must still deliver the live release while a new one is held."""
    checks, findings = (read_parquet(built.directory / name) for name in ("release_checks.parquet", FINDINGS))
    for row in (accept_failed_checks(checks, built.reason) if built.reason else checks).iter_rows(named=True):
        is_error, has_failed = row["severity"] == "error", row["result"] == "failed"
        failing_rows = findings.filter(check=row["name"]).drop("check", "magnitude")
        description = " ".join(filter(None, (row["message"], row["remedy"])))
        if is_error and has_failed and built.is_held:
            description += f' If the release is right as it is, run: tourcast publish {built.id} --reason "..."'
        yield dg.AssetCheckResult(
            check_name=row["name"],
            passed=not has_failed,
            description=description,
            severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
            metadata=describe_table(failing_rows.lazy()) if len(failing_rows) else {},
        )


def _build_check_result(name: str, drifts: Mapping[str, AccuracyDrift]) -> dg.AssetCheckResult:
    failing = [
        f"{dataset}: {dataset_drift}" for dataset, dataset_drift in drifts.items() if not getattr(dataset_drift, name)
    ]
    description = "\n".join(failing) or (None if drifts else "There are no backtests to evaluate.")
    return dg.AssetCheckResult(
        check_name=name, passed=not failing, description=description, severity=dg.AssetCheckSeverity.WARN
    )


@dg.asset(
    deps=list_upstream_assets("live_release"),
    group_name="release",
    kinds={"postgres"},
    description=(
        "The live release under fixed names in `published/current/`; also in `publish_to` and, in one transaction, in "
        f"PostgreSQL, if that setting and `{POSTGRES_VARIABLE}` are there."
    ),
)
def live_release(run: Run) -> dg.MaterializeResult:
    with translate_failures():
        destinations = run.execute_step("live_release")
    metadata = {"delivered to": "\n".join(destinations) or "Every destination was up to date."}
    if (path := run.results["context"].workspace.current_directory / "releases.parquet").exists():
        metadata |= describe_table(scan_parquet(path))
    return dg.MaterializeResult(metadata=metadata)
