"""The workbook's data: the grid of markets by period, and the published tables as Excel tables."""

from collections.abc import Sequence

import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.publish.report.cells import (
    AMBER,
    BLUE,
    HEADER,
    MUTED_COLOR,
    PERIOD_FORMATS,
    SHADE_COLOR,
    WorkbookWriter,
    add_unit_format,
    choose_number_format,
)
from tourcast_dagster.publish.report.outlooks import format_truncation_note
from tourcast_dagster.publish.report.views import DatasetView
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.tables import Tables

# A cell costs about 10 microseconds and 150 bytes until the file is closed. These stay far below Excel's own limits.
GRID_CELLS = 150_000
FORECAST_ROWS = 15_000
OTHER_ROWS = 4_000
COMPLETE_ROWS = 250_000
_SHEET_TABLES = (
    *("forecasts", "group_forecasts", "outlook", "timeline", "forecast_changes", "scenario_outlook", "adjustments"),
    *("accuracy", "model_comparison", "markets", "data_status"),
)
_PAST_PERIODS = {Frequency.DAY: 28, Frequency.WEEK: 13, Frequency.MONTH: 12, Frequency.QUARTER: 4}
_FRACTION_COLUMNS = {"growth", "baseline_share", "target_probability", "coverage_80", "coverage_95"}
_DECIMAL_COLUMNS = {"percent", "nrmse", "mape", "mase", "mean_rank", "relative_error", "dm_statistic", "dm_p_value"}
_FILTER_NOTES = {
    "outlook": "From three years before the latest actuals.",
    "timeline": "From the year before the latest actuals.",
    "accuracy": "All horizons together.",
    "model_comparison": "All horizons together.",
}


def write_grid(writer: WorkbookWriter, name: str, view: DatasetView, subtitle: str) -> None:
    """Write a row for each group and market, and a column for each recent or forecast period."""
    frequency = view.frequency
    first = frequency.shift_period(view.origin, 1 - _PAST_PERIODS[frequency])
    periods = frequency.list_periods(first, _PAST_PERIODS[frequency] + view.horizon).tolist()
    max_count = GRID_CELLS // len(periods)
    groups, markets = view.groups[: max_count // 10 + 1], view.markets[:max_count]
    sheet = writer.add_sheet(name, is_presentation=True)
    title = f"{view.notation.format_heading(view.label or view.name)} by {frequency.value}"
    writer.write(sheet, 0, 0, title, writer.get_format(bold=True, font_size=14))
    truncation = format_truncation_note(len(markets), view)
    note = f"Forecasts are blue on a shaded ground; the rest are actuals. {truncation} {subtitle}"
    writer.write(sheet, 1, 0, " ".join(note.split()), writer.get_format(font_color=MUTED_COLOR))
    writer.write(sheet, 3, 0, "Market", writer.get_format(**HEADER))
    for index, period in enumerate(periods, 1):
        writer.write(
            sheet, 3, index, period, writer.get_format(**HEADER, num_format=PERIOD_FORMATS[frequency], align="right")
        )
    columns = ("period", "value", "is_forecast")
    timelines = [view.build_group_timeline(group, first).select(*columns, row=n) for n, group in enumerate(groups)]
    rows = pl.DataFrame({"market": markets}).with_columns(row=pl.int_range(pl.len()) + len(groups))
    timelines.append(view["timeline"].filter(pl.col("period") >= first).join(rows, on="market").select(*columns, "row"))
    cells = pl.concat(timelines, how="vertical_relaxed").filter(pl.col("period") >= first).drop_nulls("value")
    cells = cells.with_columns(pl.col("value") * view.notation.scale)
    number_format = add_unit_format(choose_number_format(cells["value"]), view.notation)
    indices = {period: index for index, period in enumerate(periods, 1)}
    styles = {
        (is_group, is_forecast): writer.get_format(
            num_format=number_format,
            bold=is_group,
            **({"font_color": BLUE, "bg_color": SHADE_COLOR} if is_forecast else {}),
        )
        for is_group in (True, False)
        for is_forecast in (True, False)
    }
    for row, market in enumerate([*groups, *markets]):
        writer.write(sheet, 4 + row, 0, market, writer.get_format(bold=row < len(groups)))
    for period, value, is_forecast, row in cells.sort("row", "period").iter_rows():
        sheet.write_number(4 + row, indices[period], value, styles[row < len(groups), is_forecast])
    sheet.set_column(0, 0, _compute_text_width([*groups, *markets], 14))
    sheet.set_column(1, len(periods), _compute_number_width(cells["value"], 12))
    sheet.freeze_panes(4, 1)
    sheet.set_landscape()
    sheet.repeat_rows(3)
    sheet.repeat_columns(0)
    sheet.set_print_scale(50)


def write_table_sheets(writer: WorkbookWriter, tables: Tables, views: Sequence[DatasetView], *, complete: bool) -> None:
    """Write a sheet for each of `_SHEET_TABLES` that has rows, and then the dictionary sheet."""
    if complete and len(tables["forecasts"]) > COMPLETE_ROWS:
        raise TourcastError(
            f"The forecast has {len(tables['forecasts']):,} rows, and a workbook takes {COMPLETE_ROWS:,}. "
            "Write a .csv or .parquet file instead."
        )
    ranks = pl.concat(
        view.future_totals.select("market", dataset=pl.lit(view.name), size_rank=pl.int_range(pl.len()))
        for view in views
    )
    notes = {}
    for name in _SHEET_TABLES:
        if len(rows := _filter_rows(name, tables[name], views)):
            max_count = (COMPLETE_ROWS if complete else FORECAST_ROWS) if name == "forecasts" else OTHER_ROWS
            kept = _truncate_by_market(rows, ranks, max_count)
            warning = f"Only {len(kept):,} of {len(rows):,} rows, largest markets first: {name}.csv has them all."
            notes[name] = " ".join(filter(None, [_FILTER_NOTES.get(name), warning if len(kept) < len(rows) else None]))
            _write_table(writer, name, kept, warning if len(kept) < len(rows) else None)
    _write_dictionary(writer, notes)


def _filter_rows(name: str, rows: pl.DataFrame, views: Sequence[DatasetView]) -> pl.DataFrame:
    year = pl.col("dataset").replace_strict({view.name: view.origin.year for view in views}, default=0)
    if name == "outlook":
        return rows.filter(pl.col("year") >= year - 3)
    if name == "timeline":
        return rows.filter(pl.col("period").dt.year() >= year - 1)
    return rows.filter(pl.col("horizon").is_null()) if name in _FILTER_NOTES else rows


def _truncate_by_market(rows: pl.DataFrame, ranks: pl.DataFrame, max_count: int) -> pl.DataFrame:
    """Return at most `max_count` rows: those of groups, and then of whole markets in descending order of size."""
    if len(rows) <= max_count or not {"dataset", "market"} <= set(rows.columns):
        return rows.head(max_count)
    ranked = rows.join(ranks, on=["dataset", "market"], how="left", maintain_order="left")
    ranked = ranked.with_columns(pl.col("size_rank").fill_null(-1)).sort("size_rank", maintain_order=True)
    whole_markets = ranked.filter(pl.col("size_rank") < ranked["size_rank"][max_count])
    return (whole_markets if len(whole_markets) else ranked.head(max_count)).drop("size_rank")


def _write_table(writer: WorkbookWriter, name: str, rows: pl.DataFrame, warning: str | None) -> None:
    sheet = writer.add_sheet(name)
    top = 0
    if warning:
        writer.write(sheet, 0, 0, warning, writer.get_format(bold=True, font_color=AMBER))
        top = 2
    demand_format = choose_number_format(
        next((rows[c] for c in ("forecast", "value", "mae", "effect") if c in rows and rows[c].count()), [])
    )
    columns = [{"header": column, "header_format": writer.get_format(**HEADER)} for column in rows.columns]
    options = {"name": name, "columns": columns, "style": "Table Style Light 1"}
    sheet.add_table(top, 0, top + len(rows), rows.width - 1, options)
    for index, column in enumerate(rows.iter_columns()):
        style, width = None, len(column.name) + 4
        if column.dtype == pl.String:
            width = _compute_text_width(column.drop_nulls().unique().to_list(), width)
        elif column.dtype == pl.Date:
            style, width = writer.get_format(num_format="yyyy-mm-dd"), max(width, 12)
        elif column.dtype == pl.Float64:
            number_format = (
                "0.0%"
                if column.name in _FRACTION_COLUMNS
                else "0.000"
                if column.name in _DECIMAL_COLUMNS
                else demand_format
            )
            style, width = writer.get_format(num_format=number_format), _compute_number_width(column, width)
        sheet.set_column(index, index, width)
        for row, value in enumerate(column, top + 1):
            if value is not None:
                writer.write(sheet, row, index, value, style)
    sheet.freeze_panes(top + 1, 0)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.repeat_rows(top)


def _write_dictionary(writer: WorkbookWriter, notes: dict[str, str]) -> None:
    sheet = writer.add_sheet("Dictionary", is_presentation=True)
    rows = [(("Sheet", "Column", "Meaning"), writer.get_format(**HEADER))]
    for name, note in notes.items():
        table = load_table_definitions()[name]
        rows.append(
            ((name, "", f"{table.description} {note}".strip()), writer.get_format(bold=True, bg_color=SHADE_COLOR))
        )
        rows += [(("", column.name, column.comment), writer.get_format()) for column in table.columns]
    for row, (texts, style) in enumerate(rows):
        for index, text in enumerate(texts):
            writer.write(sheet, row, index, text.replace("`", "") or None, style)
    sheet.set_column(0, 1, 20)
    sheet.set_column(2, 2, 150)
    sheet.freeze_panes(1, 0)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)


def _compute_text_width(texts: Sequence[str], min_width: int) -> int:
    return min(max([min_width, *(len(text) + 2 for text in texts)]), 50)


def _compute_number_width(values: pl.Series, min_width: int) -> int:
    """Excel shows ### for a number that does not fit."""
    largest = values.abs().max()
    return max(min_width, len(f"{largest:,.2f}") + 1) if isinstance(largest, float) else min_width
