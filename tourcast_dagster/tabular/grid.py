"""The cells of one sheet or text file, and the size limits."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File

MAX_FILE_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_ROWS = 10_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 50_000_000
WHITESPACE = " \t\r\n\u00a0\u202f\u2009\u3000\u200b\ufeff\x1a"
ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells as trimmed text, null where empty. Row 0 and column 0 are the cell A1.

    `text` is one column-major series, so that a wide table costs no more than a long one.
    A date cell reads `2019-01-31 00:00:00`, and a number cell has a decimal point.
    """

    name: str
    text: pl.Series
    height: int
    # Exact values of numeric cells, where `text` is rounded or ambiguous.
    numbers: pl.Series | None = None
    sheet: str | None = None
    # The detected encoding of non-Unicode text.
    detected_encoding: str | None = None
    separator: str | None = None
    # The field count of each line of a text file.
    field_counts: np.ndarray | None = None
    # The sheet row at which this grid starts, if it is a slice.
    row_offset: int = 0
    # Returns the addresses, such as `B3`, of the cells that have a percent format.
    read_percent_cells: Callable[[], frozenset[str]] = frozenset
    # The count of leading spaces that were trimmed from each indented label.
    indents: Mapping[str, int] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return len(self.text) // self.height if self.height else 0

    @property
    def title(self) -> str:
        return self.name if self.sheet is None else f"{self.name}, sheet '{self.sheet}'"

    @property
    def notes(self) -> list[str]:
        encoding = self.detected_encoding
        remedy = "If names are garbled, pass --encoding: cp1250 (Central European), cp1251 (Cyrillic), cp950 (Big5)."
        return [f"The text was decoded as {encoding}. {remedy}"] if encoding else []

    def get_column(self, column: int) -> pl.Series:
        return self.text.slice(column * self.height, self.height)

    def get_row(self, row: int) -> list[str | None]:
        return self.text.gather_every(self.height, row).to_list()

    def get_cell(self, row: int, column: int) -> str | None:
        cell: str | None = self.text[int(column * self.height + row)]
        return cell

    def get_cell_indices(self, rows: ArrayLike, columns: ArrayLike) -> np.ndarray:
        """Return the column-major indices in `text` of `rows` by `columns`."""
        return np.add.outer(np.asarray(columns, np.int64) * self.height, np.asarray(rows, np.int64)).ravel()

    def to_frame(self) -> pl.DataFrame:
        """Return the cells as String columns named A, B, C..."""
        return pl.DataFrame({format_column_letters(column): self.get_column(column) for column in range(self.width)})

    def format_location(self, row: int, column: int) -> str:
        return f"{self.title}, {self.format_address(row, column)}"

    def format_address(self, row: int, column: int) -> str:
        row_number = self.row_offset + row + 1
        return f"cell {format_column_letters(column)}{row_number} (row {row_number})"

    def slice_rows(self, start: int, end: int) -> "Grid":
        """Return rows `start` to `end` (exclusive), preserving their cell addresses."""
        indices = self.get_cell_indices(np.arange(start, end), np.arange(self.width))
        numbers = None if self.numbers is None else self.numbers.gather(indices)
        field_counts = None if self.field_counts is None else self.field_counts[start:end]
        sliced = replace(self, text=self.text.gather(indices), numbers=numbers, field_counts=field_counts)
        return replace(sliced, height=end - start, row_offset=self.row_offset + start)

    def build_cell_error(self, cell_index: int, problem: str) -> TourcastError:
        """Build an error located at `cell_index` in `text`."""
        column, row = divmod(int(cell_index), self.height)
        return TourcastError(f"{self.format_location(row, column)}: {problem}")

    def build_overflow_error(self, row: int, column: int) -> TourcastError:
        return TourcastError(
            f"{self.format_location(row, column)}: the row has more cells than the header has headings. "
            'Quote any value that contains a comma, like "1,234", or give the column a heading.'
        )


def format_column_letters(column: int) -> str:
    quotient, remainder = divmod(int(column), 26)
    return (format_column_letters(quotient - 1) if quotient else "") + chr(ord("A") + remainder)


def trim_cells(text: pl.Series) -> pl.Series:
    cell = pl.first().str.strip_chars(WHITESPACE)
    return text.to_frame().select(cell).select(pl.when(pl.first() != "").then(pl.first())).to_series().rechunk()


def find_indents(text: pl.Series) -> dict[str, int]:
    """Return the count of leading spaces of each label in `text` that has some. An ideographic space counts twice."""
    labels = text.filter(text.str.contains(r"^\s+[^\s\d]")).unique(maintain_order=True)
    widths = labels.str.extract(r"^(\s+)").str.replace_all("[\t\u3000]", "  ").str.len_chars()
    return dict(zip(labels.str.strip_chars(WHITESPACE), widths, strict=True))


def check_file_size(file: File) -> None:
    if len(file.content) > MAX_FILE_BYTES:
        raise TourcastError(f"{file.name} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")


def check_shape(name: str, height: int, width: int) -> None:
    for count, limit, unit in (height, MAX_ROWS, "rows"), (width, MAX_COLUMNS, "columns"):
        if count > limit:
            raise TourcastError(f"{name} has more than the limit of {limit:,} {unit}. Split it.")
    if height * width > MAX_CELLS:
        raise TourcastError(
            f"{name} spans {height:,} rows and {width:,} columns, more than the limit of {MAX_CELLS:,} cells. "
            "Delete stray cells far from the table, or split it."
        )


@contextmanager
def translate_read_errors(name: str, file_type: str) -> Iterator[None]:
    """Convert the exceptions and panics that zip, zlib, Arrow and the Rust readers raise for a corrupt file."""
    try:
        yield
    except (TourcastError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:
        reason = str(error).partition("\n")[0][:200]
        raise TourcastError(
            f"{name} cannot be read as {file_type}: it is damaged, truncated or password-protected ({reason}). "
            "Save or download it again."
        ) from None
