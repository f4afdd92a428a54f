"""Summary tables. Cells keep their raw values, which the HTML report and the workbook each format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

CellFormat = Literal["text", "number", "change", "growth", "share", "chance", "range", "count", "ratio", "p", "date"]


@dataclass(frozen=True)
class Column:
    heading: str
    cell_format: CellFormat
    # Hidden on a narrow screen.
    is_minor: bool = False


@dataclass(frozen=True)
class Exhibit:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    # The number of leading rows that are totals.
    total_row_count: int = 0


def build_exhibit(
    title: str, columns: Sequence[Column], rows: Sequence[Sequence[Any]], note: str = "", total_row_count: int = 0
) -> list[Exhibit]:
    """Return a list of one exhibit without its empty columns, or an empty list if there are no `rows`."""
    nonempty = [index for index in range(len(columns)) if any(row[index] not in (None, (None, None)) for row in rows)]
    cells = [[row[index] for index in nonempty] for row in rows]
    return [Exhibit(title, [columns[index] for index in nonempty], cells, note, total_row_count)] if rows else []
