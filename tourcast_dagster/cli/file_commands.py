"""`forecast` and `backtest`: a file of demand in, a table out, with no workspace."""

import sys
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tourcast_dagster.cli.options import add_read_options
from tourcast_dagster.cli.terminal import display_progress, log_message, print_table, print_text
from tourcast_dagster.domain.errors import TourcastError

if TYPE_CHECKING:
    import polars as pl

    from tourcast_dagster.pipeline.forecast_steps import ForecastRequest
    from tourcast_dagster.publish.report.notation import Notation

DemandArgument = Annotated[Path, typer.Argument(metavar="FILE", help="Demand, as CSV, Excel or Parquet; long or wide.")]
HorizonOption = Annotated[
    int | None, typer.Option(metavar="N", help="Periods to forecast. For months, 18 to 24 by default.")
]
ModelsOption = Annotated[
    list[str] | None, typer.Option("--model", metavar="NAME", help="See `tourcast models`. Repeatable.")
]
DriversOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Explanatory series.")]
EventsOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Disruptions and breaks that you know of.")]
LevelsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--level", metavar="COLUMNS", help="Also write the groups of these label columns (state,purpose). Repeatable."
    ),
]
IntervalLevelsOption = Annotated[
    list[int] | None,
    typer.Option("--interval-level", metavar="PERCENT", help="Also write this interval to the table. Repeatable."),
]
OverridesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="A dataset's setting (aggregate=mean) or a model's (sarima.log=true)."
    ),
]
WorkersOption = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Processes for a large job. One a core by default.")
]

_MAX_TERMINAL_ROWS = 200
_INTERVAL_OUTPUT_ERROR = "--interval-level adds columns to a table. Give --output FILE.csv or FILE.parquet."


@add_read_options
def forecast_file(
    file: DemandArgument,
    horizon: HorizonOption = None,
    models: ModelsOption = None,
    drivers: DriversOption = None,
    events: EventsOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .csv, .parquet, .xlsx or .html file.")
    ] = None,
    levels: LevelsOption = None,
    interval_levels: IntervalLevelsOption = None,
    overrides: OverridesOption = None,
    workers: WorkersOption = None,
    *,
    read_options: dict[str, Any],
) -> None:
    """Forecast a file of demand, with no workspace.

    Piped, it writes CSV.
    """
    from tourcast_dagster.config.settings import DEFAULT_MODEL
    from tourcast_dagster.ingest.parsing import read_file
    from tourcast_dagster.pipeline.file_forecast import (
        DATASET,
        check_file_last_period,
        compute_all_tables,
        compute_forecasts,
    )
    from tourcast_dagster.pipeline.file_settings import validate_file_settings
    from tourcast_dagster.publish.output_files import (
        DOCUMENT_SUFFIXES,
        TABLE_SUFFIXES,
        prepare_output_path,
        write_document,
        write_table,
    )

    prepare_output_path(output, (*TABLE_SUFFIXES, *DOCUMENT_SUFFIXES), [file, drivers, events])
    names = _split_names(models) or [DEFAULT_MODEL]
    settings = _parse_settings(overrides, horizon) | ({"levels": levels} if levels else {})
    with display_progress() as report_progress:
        request = _build_request(file, drivers, events, read_options, settings, names, workers, report_progress)
        is_confirmed = (request.settings.datasets[DATASET].read | read_options).get("keep_last_period")
        last_period_warning = None if is_confirmed else check_file_last_period(request, read_file(file).content)
        is_document = output is not None and output.suffix.lower() in DOCUMENT_SUFFIXES
        is_terminal = output is None and sys.stdout.isatty()
        validate_file_settings(request, "document" if is_document else "terminal" if is_terminal else "table")
        if interval_levels and (is_document or is_terminal):
            raise TourcastError(_INTERVAL_OUTPUT_ERROR)
        result = compute_all_tables(request) if is_document else compute_forecasts(request, interval_levels or ())
        if output and is_document:
            write_document(result.tables, output, complete=True)
        elif output:
            write_table(result.tables["forecasts"], output)
    _log_outcome(result.warnings, output)
    if not output:
        _print_forecasts(result.tables["forecasts"], request)
    if last_period_warning:
        log_message(f"! {last_period_warning}")


@add_read_options
def backtest_file(
    file: DemandArgument,
    origins: Annotated[
        list[str] | None,
        typer.Option(metavar="PERIODS", help="2023-06,2023-12 or 2018-01..2019-12. By default the last 24."),
    ] = None,
    window_size: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Fit on only the last N periods before each origin.")
    ] = None,
    horizon: HorizonOption = None,
    models: ModelsOption = None,
    drivers: DriversOption = None,
    events: EventsOption = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A .csv, .parquet or .xlsx file.")] = None,
    levels: LevelsOption = None,
    interval_levels: IntervalLevelsOption = None,
    overrides: OverridesOption = None,
    workers: WorkersOption = None,
    *,
    read_options: dict[str, Any],
) -> None:
    """Forecast from past origins, and print the accuracy.

    Each origin hides all later periods.
    """
    from tourcast_dagster.config.settings import DEFAULT_MODEL
    from tourcast_dagster.pipeline.file_forecast import compute_backtests
    from tourcast_dagster.pipeline.file_settings import validate_file_settings
    from tourcast_dagster.publish.output_files import TABLE_SUFFIXES, prepare_output_path, write_table

    prepare_output_path(output, (*TABLE_SUFFIXES, ".xlsx"), [file, drivers, events])
    names = _split_names(models) or [DEFAULT_MODEL, "snaive"]
    settings = _parse_settings(overrides, horizon) | ({"levels": levels} if levels else {})
    with display_progress() as report_progress:
        request = _build_request(file, drivers, events, read_options, settings, names, workers, report_progress)
        validate_file_settings(request, "terminal", _split_names(origins))
        if interval_levels and not output:
            raise TourcastError(_INTERVAL_OUTPUT_ERROR)
        result = compute_backtests(request, _split_names(origins), window_size, interval_levels or ())
        if output:
            write_table(result.tables["forecasts"], output)
    for note in result.notes:
        log_message(note)
    _log_outcome(result.warnings, output)
    _print_accuracy(result.tables["backtests"], _build_notation(request).compact)
    if "level_backtests" in result.tables:
        _print_level_accuracy(result.tables["level_backtests"])


def _split_names(arguments: Sequence[str] | None) -> list[str]:
    return list(dict.fromkeys(name.strip() for text in arguments or () for name in text.split(",") if name.strip()))


def _parse_settings(overrides: Sequence[str] | None, horizon: int | None) -> dict[str, Any]:
    lines = [] if horizon is None else [f"horizon = {horizon}"]
    for override in overrides or ():
        key, _, value = override.partition("=")
        try:
            tomllib.loads(f"value = {value}")
        except tomllib.TOMLDecodeError:
            # The shell has removed the quotes from a string.
            value = f"'''{value}'''"
        lines.append(f"{key} = {value}")
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        raise TourcastError(f"--set takes KEY=VALUE, each key once ({error}).") from None


def _build_request(
    file: Path,
    drivers: Path | None,
    events: Path | None,
    read_options: dict[str, Any],
    settings: dict[str, Any],
    models: Sequence[str],
    workers: int | None,
    report_progress: Callable[[str, float | None], None],
) -> "ForecastRequest":
    from tourcast_dagster.cli.summaries import describe_file
    from tourcast_dagster.config.dataset import Dataset
    from tourcast_dagster.config.section import validate_section
    from tourcast_dagster.forecasting.model_selection import is_model_name
    from tourcast_dagster.pipeline.file_forecast import build_file_request, build_file_settings
    from tourcast_dagster.pipeline.file_inputs import read_input, resolve_demand_options, select_shared_options

    def read_rows(source: str, path: Path) -> "pl.DataFrame":
        options = demand_options if source == dataset.source else select_shared_options(demand_options, source)
        parsed, _ = read_input(source, path, options)
        log_message(describe_file(source, path.name, parsed, dataset))
        return parsed.rows

    dataset = validate_section(Dataset, {key: value for key, value in settings.items() if not is_model_name(key)})
    demand_options = resolve_demand_options(dataset, read_options)
    model_options = {key: value for key, value in settings.items() if is_model_name(key)}
    return build_file_request(
        build_file_settings(dataset, model_options, workers),
        models,
        read_rows(dataset.source, file),
        read_rows("drivers", drivers) if drivers else None,
        read_rows("events", events) if events else None,
        report_progress,
    )


def _log_outcome(warnings: Sequence[str], output: Path | None) -> None:
    for warning in warnings:
        log_message(f"! {warning}")
    if output:
        log_message(f"Wrote {output}")


def _build_notation(request: "ForecastRequest") -> "Notation":
    from tourcast_dagster.publish.report.notation import Notation

    [item] = request.datasets.values()
    return Notation(item.panel.measure.unit, item.panel.measure.scale)


def _print_forecasts(frame: "pl.DataFrame", request: "ForecastRequest") -> None:
    from tourcast_dagster.store.tables import write_csv

    if not sys.stdout.isatty():
        write_csv(frame, sys.stdout.buffer)
        return
    keys = [name for name in ("level", "market", "model", "period") if name in frame.columns]
    columns = (*keys, "forecast", "lower_80", "upper_80", "lower_95", "upper_95")
    rows = frame.select(columns).head(_MAX_TERMINAL_ROWS).rows()
    notation, [item] = _build_notation(request), request.datasets.values()
    if item.panel.measure.label or notation.word:
        print_text(notation.format_heading(item.panel.measure.label or "Demand"))
    print_table(columns, ([*row[:-5], *map(notation.compact.format_number, row[-5:])] for row in rows))
    if len(frame) > len(rows):
        print_text(f"These are the first {len(rows)} of {len(frame):,} rows. --output FILE gives them all.")


def _print_accuracy(backtests: "pl.DataFrame", notation: "Notation") -> None:
    import polars as pl

    from tourcast_dagster.evaluation.accuracy import compute_accuracy
    from tourcast_dagster.publish.report.numbers import MISSING, format_percent

    scored = compute_accuracy(backtests, {}).filter(pl.col("horizon").is_null())
    if scored.is_empty():
        print_text("No forecast has an actual to be scored against.")
        return
    measures = pl.col("mape", "mase", "rmse", "mae", "bias", "coverage_80", "coverage_95")
    by_market = scored.select("market", "model", "mode", "count", measures)
    overall = scored.group_by("model", "mode", maintain_order=True).agg(pl.sum("count"), measures.mean())
    means = overall.select(pl.lit("Mean of markets").alias("market"), pl.all())
    parts = [by_market] if len(means) == len(by_market) else [by_market, means]
    table = pl.concat(parts[-1:] if len(by_market) > _MAX_TERMINAL_ROWS else parts, how="vertical_relaxed")
    header = ("market", "model", "mode", "count", "MAPE", "MASE", "RMSE", "MAE", "bias", "in 80%", "in 95%")
    rows = (
        [
            *row[:4],
            *(MISSING if value is None else f"{value:.2f}" for value in row[4:6]),
            *(notation.format_number(value, is_difference=True) for value in row[6:9]),
            *map(format_percent, row[9:]),
        ]
        for row in table.rows()
    )
    print_table(header, rows)


def _print_level_accuracy(level_backtests: "pl.DataFrame") -> None:
    """Print each level's mean over its groups."""
    import polars as pl

    from tourcast_dagster.evaluation.accuracy import compute_level_accuracy
    from tourcast_dagster.publish.report.numbers import MISSING, format_percent

    if not level_backtests["actual"].count():
        return
    scored = compute_level_accuracy(level_backtests, {}).filter(pl.col("horizon").is_null(), "is_group")
    means = scored.group_by("level", "span", "model", maintain_order=True).agg(
        pl.sum("count"), pl.mean("mape", "coverage_80", "coverage_95")
    )
    rows = (
        [*row[:4], MISSING if row[4] is None else f"{row[4]:.2f}", *map(format_percent, row[5:])]
        for row in means.rows()
    )
    print_text()
    print_table(("level", "span", "model", "count", "MAPE", "in 80%", "in 95%"), rows)
