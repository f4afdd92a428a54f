"""Excel's own fan charts, drawn from a sheet of chart data."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl
from xlsxwriter.chart import Chart
from xlsxwriter.worksheet import Worksheet

from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.publish.report.cells import (
    BLUE,
    BORDER_COLOR,
    HEADER,
    MUTED_COLOR,
    PERIOD_FORMATS,
    TEXT_COLOR,
    WorkbookWriter,
    add_unit_format,
    choose_number_format,
)
from tourcast_dagster.publish.report.views import BANDS, DatasetView

# A band is a stack of areas on a transparent one, so each column after the first is a difference.
_AREAS = {"95% low": None, "95% range": "#DBE9F6", "80% range": "#A9CBE8", "Above the 80% range": "#DBE9F6"}
_LINES = {"Actual": TEXT_COLOR, "Forecast": BLUE}
_FONT = {"color": MUTED_COLOR, "size": 9}


@dataclass(eq=False)
class FanCharts:
    """Call `create_chart` for each chart, and then `write_data`, which appends the sheet that they reference."""

    writer: WorkbookWriter
    sheet_name: str = "Chart data"
    _blocks: list[tuple[str, pl.DataFrame, str]] = field(default_factory=list)

    def create_chart(self, view: DatasetView, title: str, timeline: pl.DataFrame, size: tuple[int, int]) -> Chart:
        timeline = timeline.with_columns(pl.col("value", *BANDS) * view.notation.scale)
        data, title = _stack_bands(timeline), view.notation.format_heading(title)
        left = len(self._blocks) * (data.width + 1)
        self._blocks.append((title, data, PERIOD_FORMATS[view.frequency]))

        def get_references(name: str) -> dict[str, Any]:
            column = left + data.columns.index(name)
            return {
                "name": [self.sheet_name, 1, column],
                "categories": [self.sheet_name, 2, left, len(data) + 1, left],
                "values": [self.sheet_name, 2, column, len(data) + 1, column],
            }

        chart = self.writer.workbook.add_chart({"type": "area", "subtype": "stacked"})
        for name, color in _AREAS.items():
            chart.add_series(
                get_references(name) | {"fill": {"color": color} if color else {"none": True}, "border": {"none": True}}
            )
        lines = self.writer.workbook.add_chart({"type": "line"})
        for name, color in _LINES.items():
            lines.add_series(get_references(name) | {"line": {"color": color, "width": 1.5}})
        chart.combine(lines)
        # A title given as text would be read as a formula if it looked like one.
        chart.set_title({"name": [self.sheet_name, 0, left], "name_font": {"size": 12, "color": TEXT_COLOR}})
        chart.set_legend({"position": "bottom", "delete_series": [0, 3], "font": _FONT})
        chart.set_x_axis(_build_date_axis(view, timeline))
        grid = {"visible": True, "line": {"color": BORDER_COLOR}}
        number_format = add_unit_format(choose_number_format(timeline["value"]), view.notation)
        chart.set_y_axis(
            {"num_format": number_format, "num_font": _FONT, "line": {"none": True}, "major_gridlines": grid}
        )
        chart.set_chartarea({"border": {"none": True}})
        chart.set_size({"width": size[0], "height": size[1]})
        return chart

    def write_data(self) -> Worksheet:
        writer, sheet = self.writer, self.writer.add_sheet(self.sheet_name)
        for number, (title, data, date_format) in enumerate(self._blocks):
            left = number * (data.width + 1)
            writer.write(sheet, 0, left, title, writer.get_format(bold=True))
            number_format = choose_number_format(data["Forecast"])
            for index, column in enumerate(data.iter_columns(), left):
                writer.write(sheet, 1, index, column.name, writer.get_format(**HEADER, align="right"))
                style = writer.get_format(num_format=date_format if index == left else number_format)
                for row, value in enumerate(column, 2):
                    if value is not None:
                        writer.write(sheet, row, index, value, style)
            sheet.set_column(left, left + data.width - 1, 19)
        sheet.freeze_panes(2, 0)
        return sheet


def _stack_bands(timeline: pl.DataFrame) -> pl.DataFrame:
    is_forecast, value = pl.col("is_forecast"), pl.col("value")
    # Over the actuals the bands have zero width and lie on the line. Excel would plot empty cells as zero.
    filled_value = value.forward_fill().backward_fill()
    low95, low80, high80, high95 = (
        pl.when(is_forecast).then(name).fill_null(filled_value)
        for name in ("lower_95", "lower_80", "upper_80", "upper_95")
    )
    areas = dict(zip(_AREAS, (low95, low80 - low95, high80 - low80, high95 - high80), strict=True))
    return timeline.select(
        Period="period",
        Actual=pl.when(~is_forecast).then(value),
        Forecast=pl.when(is_forecast | is_forecast.shift(-1)).then(value),
        **areas,
    )


def _build_date_axis(view: DatasetView, timeline: pl.DataFrame) -> dict[str, Any]:
    months = Frequency.MONTH.count_steps(timeline["period"][0], timeline["period"][-1])
    by_day = view.frequency in (Frequency.DAY, Frequency.WEEK)
    step = next((n for n in (1, 2, 3, 6, 12, 24) if months <= 8 * n), 60)
    return {
        "date_axis": True,
        "num_format": "d mmm yy" if by_day else "mmm yyyy",
        "num_font": _FONT,
        "line": {"color": MUTED_COLOR},
        "major_unit": step,
        "major_unit_type": "months",
    }
