"""Replay the real panels month by month, and count the releases that are held and the injected faults that are caught.

python -m benchmarks.release_replay                        the release checks of actuals, on tables built in memory
python -m benchmarks.release_replay --pipeline [PANEL...]  a real workspace: snapshot checks, default model, all checks
"""

import sys
from collections import Counter
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import DATA
from tourcast_dagster.publish.checks.newest_actuals import find_implausible_actuals
from tourcast_dagster.publish.checks.totals import find_revised_years

PANELS = ("us_inbound", "us_outbound", "europe")
FIRST_MONTH, LAST_MONTH = date(2019, 1, 1), date(2025, 12, 1)
FAULT_INTERVAL_MONTHS = 5


def read_panel(name: str) -> tuple[pl.DataFrame, list[date]]:
    panel = pl.read_csv(DATA / "panels" / f"{name}.csv", try_parse_dates=True)
    panel = panel.select("market", period="month", value=pl.col("arrivals").cast(pl.Float64))
    return panel, [month for month in panel["period"].unique().sort() if FIRST_MONTH <= month <= LAST_MONTH]


def build_tables(actuals: pl.DataFrame) -> dict[str, pl.DataFrame]:
    timeline = actuals.with_columns(dataset=pl.lit("arrivals"), is_forecast=False)
    markets = timeline.select("dataset", "market").unique(maintain_order=True)
    return {"timeline": timeline, "markets": markets.with_columns(frequency=pl.lit("month"), aggregate=pl.lit("sum"))}


def inject_faults(actuals: pl.DataFrame, month: date, seed: int) -> dict[str, pl.DataFrame]:
    market = actuals["market"].unique().sort().sample(1, seed=seed).item()
    value, is_newest = pl.col("value"), pl.col("period") == month
    is_cell = is_newest & (pl.col("market") == market)
    edits = {
        "a month in thousands": (is_newest, value / 1000),
        "half a month": (is_newest, value // 2),
        "a month counted twice": (is_newest, value * 2),
        "a figure without its last digit": (is_cell, value // 10),
        "a figure without its last 3 digits": (is_cell, value // 1000),
    }
    faults = {
        name: actuals.with_columns(value=pl.when(condition).then(replacement).otherwise(value))
        for name, (condition, replacement) in edits.items()
    }
    duplicate = actuals.filter(market=market).with_columns(market=pl.lit("Duplicate"))
    return faults | {"a market counted twice": pl.concat([actuals, duplicate])}


def replay_actuals() -> None:
    caught, injected = Counter(), Counter()
    for name in PANELS:
        (panel, months), held_count = read_panel(name), 0
        for index, month in enumerate(months):
            actuals, previous = panel.filter(pl.col("period") <= month), panel.filter(pl.col("period") < month)
            faults = inject_faults(actuals, month, index) if index % FAULT_INTERVAL_MONTHS == 0 else {}
            for fault, frame in {"": actuals, **faults}.items():
                arguments = build_tables(frame), build_tables(previous)
                findings = find_implausible_actuals(*arguments) or find_revised_years(*arguments)
                if fault:
                    injected[fault] += 1
                    caught[fault] += bool(findings)
                elif findings:
                    held_count += 1
                    print(f"  {findings[0].message}")
        print(f"{name}: {held_count} of {len(months)} held", flush=True)
    for fault, count in injected.items():
        print(f"{fault}: {caught[fault]} of {count} caught")


def replay_pipeline(name: str, directory: Path) -> None:
    from tourcast_dagster.ingest.add_files import add_files
    from tourcast_dagster.ingest.loading import load_source
    from tourcast_dagster.pipeline.context import Reporter, RunOptions
    from tourcast_dagster.pipeline.run import open_run
    from tourcast_dagster.store.releases import set_live_release
    from tourcast_dagster.store.workspace import Workspace, get_today

    (panel, months), workspace, held_count = read_panel(name), Workspace(directory), 0
    workspace.settings_file.write_text("workers = 1\n[datasets.arrivals]\nbacktests = 0\n", "utf-8")
    for month in months:
        panel.filter(pl.col("period") <= month).write_csv(path := directory / "arrivals.csv")
        add_files(workspace, "demand", [path], get_today(), {}, print)
        with open_run(workspace, RunOptions(offline=True), Reporter()) as executor:
            context = executor.results["context"]
            load_source(context.log, context.warehouse, "demand")
            rejected = [snapshot for snapshot in context.log.list_snapshots("demand") if snapshot.is_rejected]
            for snapshot in rejected:
                context.log.record_decision(snapshot.id, "accepted", "Real data")
            release = executor.execute_step("release")
            messages = [*(snapshot.rejection_message for snapshot in rejected), *release.manifest.failed_checks]
            set_live_release(workspace, release, reason="Real data" if release.is_held else None)
        held_count += bool(messages)
        print(f"  {month:%Y-%m}: {' '.join(messages) or 'live'}", flush=True)
    print(f"{name}: {held_count} of {len(months)} held")


if __name__ == "__main__":
    if "--pipeline" not in sys.argv:
        replay_actuals()
    else:
        for panel_name in sys.argv[2:] or PANELS:
            with TemporaryDirectory() as temporary_directory:
                replay_pipeline(panel_name, Path(temporary_directory))
