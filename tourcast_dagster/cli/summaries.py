"""Terminal summaries of a parsed file and of a completed run."""

from typing import TYPE_CHECKING

import polars as pl

from tourcast_dagster.cli.terminal import print_table, print_text
from tourcast_dagster.domain.errors import format_names
from tourcast_dagster.domain.observations import SERIES_KEY, Kind
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.sources.interface import ParseResult

if TYPE_CHECKING:
    from tourcast_dagster.config.dataset import Dataset
    from tourcast_dagster.pipeline.flow import StepExecutor
    from tourcast_dagster.pipeline.problems import Problem

_FREQUENCY_LABELS = {
    Frequency.DAY: "daily",
    Frequency.WEEK: "weekly",
    Frequency.MONTH: "monthly",
    Frequency.QUARTER: "quarterly",
}
_UNUSED_TABLES = (
    "backtests",
    "level_backtests",
    "model_forecasts",
    "driver_paths",
    "features",
    "mixed_frequency",
    "components",
)


def describe_file(source: str, name: str, parsed: ParseResult, dataset: "Dataset", with_question: bool = False) -> str:
    """Summarize `parsed`. The user's demand is shown with the structure that it has under the `dataset`'s settings."""
    rows, notes = parsed.rows, list(parsed.notes)
    if "layout" in rows.columns and rows["value"].count():
        from tourcast_dagster.ingest.dataset_archive import infer_file_structure
        from tourcast_dagster.ingest.structure import describe_structure

        structure = infer_file_structure(rows, dataset)
        notes += describe_structure(structure)
        if structure.question and with_question:
            notes.append(f"The total of this file is ambiguous. {structure.question}".replace("\n", "\n  "))
        rows = rows.filter(pl.col("market").is_in([key.market for key in structure.markets.values()]))
    if "period" not in rows.columns:
        lines = [f"{name}: {_format_count(len(rows), 'row')}. This file is now the whole list."]
    else:
        present = rows.drop_nulls("value")
        by_frequency = present.partition_by("frequency", maintain_order=True)
        lines = [f"{name}: {_describe_series(part, source != 'demand')}" for part in by_frequency] or [
            f"{name}: no values."
        ]
    return "\n".join([*lines, *(f"  {note}" for note in notes)])


def _describe_series(rows: pl.DataFrame, with_variables: bool) -> str:
    frequency = Frequency(rows["frequency"][0])
    spans = rows.group_by(*SERIES_KEY, "kind", maintain_order=True).agg(
        first=pl.col("period").min(), last=pl.col("period").max(), count=pl.col("period").n_unique()
    )
    spans = spans if (markets := spans.filter(kind=Kind.MARKET.value)).is_empty() else markets
    names, variables = (
        [name for name in spans[key].unique(maintain_order=True) if name] for key in ("market", "variable")
    )
    first, last = spans.select(pl.min("first"), pl.max("last")).row(0)
    gaps = sum(
        frequency.count_steps(start, end) + 1 - count
        for start, end, count in spans.select("first", "last", "count").rows()
    )
    early = spans.filter(pl.col("last") < last)
    parts = [
        *([f"{_format_count(len(names), 'market')} ({format_names(names)})"] if names else []),
        *([format_names(variables)] if with_variables else []),
        _FREQUENCY_LABELS[frequency],
        f"{frequency.format_period(first)} to {frequency.format_period(last)}",
        _format_count(gaps, "gap") if gaps else "no gaps",
    ]
    ending = [market or variable for market, variable in early.select("market", "variable").rows()]
    return "; ".join(parts) + (f". Ending earlier: {format_names(list(dict.fromkeys(ending)))}." if ending else ".")


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_run_summary(executor: "StepExecutor", problems: list["Problem"]) -> None:
    from tourcast_dagster.pipeline.problems import format_configured_failures
    from tourcast_dagster.publish.report.brief import build_brief
    from tourcast_dagster.publish.report.headlines import HEADLINE_COLUMNS, build_headline_rows
    from tourcast_dagster.publish.report.views import build_views
    from tourcast_dagster.store.dictionary import load_table_definitions
    from tourcast_dagster.store.releases import REPORT, find_release
    from tourcast_dagster.store.tables import cast_to_schema, read_parquet

    context, fit_count = executor.results["context"], executor.results["model_fits"].computed_count
    release = find_release(context.workspace, executor.results["release"].id)
    tables = {
        name: cast_to_schema(name) if name in _UNUSED_TABLES else read_parquet(release.directory / f"{name}.parquet")
        for name in load_table_definitions()
    }
    simulated = " (simulated data)" if context.settings.simulated else ""
    print_text(f"{context.settings.title}{simulated}, as of {release.manifest.as_of}\n")
    for view in build_views(tables):
        brief = build_brief(view)
        print_text((f"{view.name}: " if len(context.settings.datasets) > 1 else "") + brief.lead + "\n")
        if rows := build_headline_rows(view["outlook"], view["markets"]):
            print_table(HEADLINE_COLUMNS[1:], [row[1:] for row in rows])
            print_text()
        for heading, lines in brief.sections.items():
            print_text("\n  ".join([f"{heading}:", *lines]))
        print_text()
    failed = tables["model_fits"].filter(status="failed").select("dataset", "model", "market", "reason")
    failures = format_configured_failures(failed.rows(), release.manifest.settings)
    for line in (*(problem.text for problem in problems), *failures):
        print_text(f"! {line}")
    for name, message in tables["release_checks"].filter(severity="warning", result="failed")["name", "message"].rows():
        print_text(f"! {name}: {message}")
    prefix = "Nothing is new, so no release was made. " if executor.results["inputs"].unchanged_release else ""
    state = {
        "live": "is live",
        "draft": f"is a draft. Make it live with: tourcast publish {release.id}",
        "as_of": "shows a past date, and does not go live",
        "earlier": "is the latest, but an earlier one has been put live",
    }[release.status]
    outcome = release.hold_message if release.is_held else f"Release {release.id} {state}"
    print_text(f"{prefix}{_format_count(fit_count, 'fit')} computed. {outcome}")
    directory = context.workspace.current_directory if release.is_live else release.directory
    print_text(f"Tables: {directory}\nReport: {directory / REPORT}")
