"""Typed cell writes, number formats and exhibits for the workbook."""

import math
from collections.abc import Sequence
from datetime import date
from typing import Any

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.publish.report.exhibits import CellFormat, Exhibit
from tourcast_dagster.publish.report.notation import Notation

TEXT_COLOR, MUTED_COLOR, BORDER_COLOR, BLUE, SHADE_COLOR, AMBER = (
    "#1B2733",
    "#5A6875",
    "#DDE3E8",
    "#1565A8",
    "#EEF4FA",
    "#8A4B00",
)
HEADER = {"bold": True, "font_color": "#FFFFFF", "bg_color": TEXT_COLOR, "valign": "vcenter"}
PERIOD_FORMATS = {
    Frequency.DAY: "d mmm yyyy",
    Frequency.WEEK: "d mmm yyyy",
    Frequency.MONTH: "mmm yyyy",
    Frequency.QUARTER: "mmm yyyy",
}
_FORMATS: dict[CellFormat, str] = {
    "growth": "+0.0%;-0.0%;0%",
    "share": "0.0%",
    "chance": '[<0.05]"under 5%";[>0.95]"over 95%";0%',
    "count": "#,##0",
    "ratio": "0.00",
    "p": "0.000",
    "date": "d mmm yyyy",
}
_MEASURE_FORMATS = ("number", "change", "range")
_MAX_SHEET_NAME_LENGTH = 31


class WorkbookWriter:
    def __init__(self, workbook: Workbook, footer: str) -> None:
        self.workbook, self._footer = workbook, footer
        self._styles: dict[tuple[tuple[str, Any], ...], Format] = {}

    def get_format(self, **properties: Any) -> Format:
        key = tuple(sorted(properties.items()))
        if key not in self._styles:
            self._styles[key] = self.workbook.add_format(properties)
        return self._styles[key]

    def add_sheet(self, name: str, *, is_presentation: bool = False) -> Worksheet:
        sheet = self.workbook.add_worksheet(name[:_MAX_SHEET_NAME_LENGTH])
        sheet.set_footer(f"&L{self._footer}&R&A, page &P")
        sheet.set_paper(9)
        if is_presentation:
            sheet.hide_gridlines(2)
            sheet.set_tab_color(BLUE)
        return sheet

    def write(self, sheet: Worksheet, row: int, column: int, value: object, style: Format | None = None) -> None:
        """Write `value` by its type. XlsxWriter's own `write` would parse text as a formula or a URL."""
        if value is None:
            sheet.write_blank(row, column, None, style)
        elif isinstance(value, str):
            sheet.write_string(row, column, value, style)
        elif isinstance(value, bool):
            sheet.write_boolean(row, column, value, style)
        elif isinstance(value, date):
            sheet.write_datetime(row, column, value, style)
        else:
            sheet.write_number(row, column, value, style)

    def write_exhibit(self, sheet: Worksheet, top: int, exhibit: Exhibit, notation: Notation) -> int:
        """Return the next free row. An interval takes two columns."""
        self.write(sheet, top, 0, exhibit.title, self.get_format(bold=True, font_size=12))
        columns: list[tuple[str, CellFormat]] = []
        for column in exhibit.columns:
            is_range = column.cell_format == "range"
            ends = [(column.heading.replace("range", end), column.cell_format) for end in ("low", "high")]
            heading = notation.format_heading(column.heading) if column.cell_format == "number" else column.heading
            columns += ends if is_range else [(heading, column.cell_format)]
        for index, (heading, cell_format) in enumerate(columns):
            align = "left" if cell_format == "text" else "right"
            self.write(sheet, top + 1, index, heading or None, self.get_format(**HEADER, align=align, text_wrap=True))
        for row_index, row in enumerate(exhibit.rows):
            values = [value for cell in row for value in (cell if isinstance(cell, tuple) else [cell])]
            for index, (raw_value, (_, cell_format)) in enumerate(zip(values, columns, strict=True)):
                value = notation.apply_scale(raw_value) if cell_format in _MEASURE_FORMATS else raw_value
                style = self.get_format(
                    num_format=_choose_cell_format(value, cell_format, notation),
                    bold=row_index < exhibit.total_row_count,
                    font_color=MUTED_COLOR if cell_format == "range" else TEXT_COLOR,
                    text_wrap=cell_format == "text",
                    valign="top",
                    bottom=1,
                    bottom_color=BORDER_COLOR,
                )
                self.write(sheet, top + 2 + row_index, index, value, style)
        next_row = top + 2 + len(exhibit.rows)
        if exhibit.note:
            self.write(sheet, next_row, 0, exhibit.note, self.get_format(font_color=MUTED_COLOR))
        return next_row + bool(exhibit.note)


def choose_number_format(values: Sequence[float] | pl.Series) -> str:
    """Whole numbers for visitors, and decimals for a measure such as occupancy."""
    median = pl.Series(values, dtype=pl.Float64).abs().median()
    size = median if isinstance(median, float) else 0
    return "#,##0" if size >= 100 or not size else "#,##0.0" if size >= 10 else "#,##0.00" if size >= 1 else "#,##0.000"


def add_unit_format(pattern: str, notation: Notation, *, is_difference: bool = False) -> str:
    """Add the unit's symbol to the Excel number format `pattern`, as escaped literal characters."""
    symbols = (notation.prefix, notation.compact.get_suffix(is_difference=is_difference))
    prefix, suffix = ("".join(f"\\{character}" for character in symbol) for symbol in symbols)
    return f"{prefix}{pattern}{suffix}"


def _choose_cell_format(value: Any, cell_format: CellFormat, notation: Notation) -> str:
    """Return an Excel format that displays three significant digits, as the HTML report does, of the exact value."""
    if cell_format not in _MEASURE_FORMATS or value is None:
        return _FORMATS.get(cell_format, "General")
    power = math.floor(math.log10(abs(value))) if abs(value) >= 0.0005 else 2
    thousands = min(power // 3, 3) if power >= 4 else 0
    decimals = min(max(2 - (power - 3 * thousands), 0), 3)
    pattern = f"#,##0.{'0' * decimals}".rstrip(".") + ("", ',"k"', ',,"m"', ',,,"bn"')[thousands]
    pattern = add_unit_format(pattern, notation, is_difference=cell_format == "change")
    return f"+{pattern};-{pattern};0" if cell_format == "change" else pattern
