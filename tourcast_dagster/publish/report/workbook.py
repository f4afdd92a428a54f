"""`tourcast.xlsx`: the brief, a grid of markets by period, charts and tidy sheets."""

from datetime import datetime, time
from io import BytesIO
from pathlib import Path

from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from tourcast_dagster.publish.report.brief import INTERVAL_NOTE, build_brief, format_credits, list_demand_warnings
from tourcast_dagster.publish.report.cells import AMBER, MUTED_COLOR, TEXT_COLOR, WorkbookWriter
from tourcast_dagster.publish.report.outlooks import (
    BRIEF_MARKETS,
    build_detail_exhibits,
    build_market_exhibit,
    build_span_exhibit,
    format_truncation_note,
)
from tourcast_dagster.publish.report.sheet_charts import FanCharts
from tourcast_dagster.publish.report.sheets import write_grid, write_table_sheets
from tourcast_dagster.publish.report.views import SIMULATED_NOTICE, DatasetView, Heading, build_heading, build_views
from tourcast_dagster.store.tables import Tables

CHARTED_MARKETS = 12
LISTED_MARKETS = 1000
# The brief's columns, and the characters of ordinary text that fit across them.
_WIDTHS = (30, 14, 14, 14, 14, 14)
_LINE_LENGTH = 108
_CHART_ROWS = 15
_ROW_PIXELS = 20


def write_workbook(tables: Tables, path: Path, *, complete: bool = False) -> None:
    """With `complete`, for a workbook that is the only output, the sheet `forecasts` is never truncated."""
    heading, views = build_heading(tables), build_views(tables)
    subtitle = f"{heading.dateline}. {SIMULATED_NOTICE if heading.is_simulated else ''}".strip()
    content = BytesIO()
    workbook = Workbook(content, {"in_memory": True})
    created = heading.built_at or datetime.combine(heading.as_of, time())
    workbook.set_properties({"title": heading.title, "comments": subtitle, "created": created})
    writer = WorkbookWriter(workbook, subtitle)
    charts = FanCharts(writer)
    for number, view in enumerate(views, 1):
        # The number keeps sheet names unique when they are truncated to Excel's limit.
        suffix = f" {number} {view.name}" if len(views) > 1 else ""
        title = f"{heading.title}: {view.label or view.name}" if suffix or view.label else heading.title
        _write_brief(
            writer, writer.add_sheet(f"Brief{suffix}", is_presentation=True), charts, tables, view, title, heading
        )
        _write_detail(writer, f"Detail{suffix}", view, subtitle)
        write_grid(writer, f"By {view.frequency.value}{suffix}", view, subtitle)
        _write_charts(writer, f"Charts{suffix}", charts, view, subtitle)
    write_table_sheets(writer, tables, views, complete=complete)
    charts.write_data()
    workbook.close()
    path.write_bytes(content.getvalue())


def _write_brief(
    writer: WorkbookWriter,
    sheet: Worksheet,
    charts: FanCharts,
    tables: Tables,
    view: DatasetView,
    title: str,
    heading: Heading,
) -> None:
    brief = build_brief(view)
    row = 0

    def write_paragraph(text: str, size: int = 11, **style: object) -> None:
        nonlocal row
        # Excel does not fit a row's height to a merged cell.
        lines = len(text) * size // (11 * _LINE_LENGTH) + 1
        wrapped = writer.get_format(font_size=size, text_wrap=True, valign="top", **{"font_color": TEXT_COLOR, **style})
        sheet.merge_range(row, 0, row, len(_WIDTHS) - 1, "", wrapped)
        writer.write(sheet, row, 0, text, wrapped)
        sheet.set_row(row, lines * size * 1.4)
        row += 1

    write_paragraph(title, 20, bold=True)
    write_paragraph(heading.dateline, font_color=MUTED_COLOR)
    for warning in [SIMULATED_NOTICE] * heading.is_simulated + list_demand_warnings(tables):
        write_paragraph(warning, bold=True, font_color=AMBER)
    row += 1
    write_paragraph(brief.lead, 14)
    spans = [
        s | {"span_label": f"{s['span_label']} {'forecast' if s['is_forecast'] else 'actual'}"} for s in view.spans
    ]
    for exhibit in build_span_exhibit(view, view.subject[0], spans):
        row = writer.write_exhibit(sheet, row + 1, exhibit, view.notation)
    size = (7 * sum(_WIDTHS) + 25, _CHART_ROWS * _ROW_PIXELS)
    timeline = view.build_subject_timeline(view.chart_start)
    sheet.insert_chart(
        row + 1, 0, charts.create_chart(view, f"{view.subject[0]}, by {view.frequency.value}", timeline, size)
    )
    row += _CHART_ROWS + 1
    for name, lines in brief.sections.items():
        row += 1
        write_paragraph(name, 12, bold=True)
        for text in lines:
            write_paragraph(text)
    for exhibit in build_market_exhibit(view, BRIEF_MARKETS, short=True):
        row = writer.write_exhibit(sheet, row + 1, exhibit, view.notation)
    row += 1
    write_paragraph(f"{INTERVAL_NOTE} {format_credits(tables)}", 9, font_color=MUTED_COLOR)
    for index, width in enumerate(_WIDTHS):
        sheet.set_column(index, index, width)
    sheet.fit_to_pages(1, 1)


def _write_detail(writer: WorkbookWriter, name: str, view: DatasetView, subtitle: str) -> None:
    if not (exhibits := build_detail_exhibits(view, LISTED_MARKETS)):
        return
    sheet = writer.add_sheet(name, is_presentation=True)
    writer.write(sheet, 0, 0, subtitle, writer.get_format(font_color=MUTED_COLOR))
    row = 1
    for exhibit in exhibits:
        row = writer.write_exhibit(sheet, row + 1, exhibit, view.notation)
    sheet.set_column(0, 0, 30)
    sheet.set_column(1, 1, 24 if len(view["adjustments"]) else 14)
    sheet.set_column(2, 12, 14)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)


def _write_charts(writer: WorkbookWriter, name: str, charts: FanCharts, view: DatasetView, subtitle: str) -> None:
    if len(view.markets) == 1:
        return
    sheet = writer.add_sheet(name, is_presentation=True)
    lines = view.split_timelines(view.markets[:CHARTED_MARKETS], view.chart_start)
    writer.write(
        sheet,
        0,
        0,
        f"{format_truncation_note(len(lines), view)} {subtitle}".strip(),
        writer.get_format(font_color=MUTED_COLOR),
    )
    for number, (market, timeline) in enumerate(lines.items()):
        chart = charts.create_chart(view, market, timeline, (630, _CHART_ROWS * _ROW_PIXELS))
        sheet.insert_chart(2 + number // 2 * (_CHART_ROWS + 1), number % 2 * 10, chart)
    sheet.fit_to_pages(1, 1)
