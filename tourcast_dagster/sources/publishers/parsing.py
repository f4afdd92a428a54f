"""Parsing steps shared by the publishers: from cells to periods and numbers, and from those to observations."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import OBSERVATIONS, SERIES_KEY, Kind
from tourcast_dagster.tabular.formats.loading import read_grid
from tourcast_dagster.tabular.grid import Grid
from tourcast_dagster.tabular.values.date_formats import FIRST_YEAR, LAST_YEAR
from tourcast_dagster.tabular.values.dates import read_dates
from tourcast_dagster.tabular.values.numbers import MAX_VALUE, read_numbers

_PERIOD_INTERVALS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "3mo"}
_MISSING_MARKERS = ["", "NA", "NaN", ".", "..", ":", "-"]
# 2024-01, 2024-1, 2024M01, 2024-M01, 2024Q1, 2024-Q1, and a date, which denotes its month.
_PERIOD_PATTERN = r"^([0-9]{4})(?:(?:-|-?M)([0-9]{1,2})(?:$|[^0-9])|-?Q([1-4])$)"


def parse_period_labels(text: pl.Series) -> pl.DataFrame:
    """Return each label's `period` and `frequency`. Both are null unless it is a month or a quarter."""
    year, month, quarter = (pl.first().str.extract(_PERIOD_PATTERN, group).cast(pl.Int32) for group in (1, 2, 3))
    start = pl.coalesce(month, quarter * 3 - 2)
    is_valid = year.is_between(FIRST_YEAR, LAST_YEAR, "left") & start.is_between(1, 12)
    return text.to_frame().select(
        period=pl.date(pl.when(is_valid).then(year), pl.when(is_valid).then(start), 1),
        frequency=pl.when(is_valid).then(pl.when(quarter.is_null()).then(pl.lit("month")).otherwise(pl.lit("quarter"))),
    )


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of `grid` at the flat `indices`."""

    grid: Grid
    indices: pl.Series

    @property
    def text(self) -> pl.Series:
        return self.grid.text.gather(self.indices)

    def to_frame(self, **columns: pl.Series) -> pl.DataFrame:
        """Return each cell's `row` and `column` index, with `columns`."""
        height = self.grid.height
        return pl.DataFrame({"row": self.indices % height, "column": self.indices // height, **columns})

    def parse_numbers(self, text: pl.Series | None = None, is_count: bool = False) -> pl.Series:
        """Parse the cells, or `text` extracted from them. A missing-value marker gives null."""
        grid = self.grid
        if text is not None:
            grid = replace(grid, text=grid.text.clone().scatter(self.indices, text), numbers=None)
        text = grid.text.gather(self.indices)
        numbers = text.cast(pl.Float64, strict=False)
        is_plain = (numbers.abs() <= MAX_VALUE) & ~(text.str.contains(r"^[0-9]{1,3}\.[0-9]{3}$") & is_count)
        if (is_plain.fill_null(False) | text.is_in(_MISSING_MARKERS).fill_null(True)).all():
            numbers = numbers.fill_nan(None)
            return numbers if grid.numbers is None else grid.numbers.gather(self.indices).fill_null(numbers)
        # A spreadsheet reformatted the numbers. In a count, a separator before three digits is a thousands separator.
        decimal = ("point" if text.str.contains(",").any() else "comma") if is_count else None
        return read_numbers(grid, self.indices.to_numpy(), [], decimal, is_count)["value"]

    def parse_dates(self, unit: str | None = None) -> pl.Series:
        """Return the first day of each cell's period, in any date format that a spreadsheet writes."""
        text = self.text
        self.reject_invalid(text.is_null(), "is not a date")

        def build_cell_error(cell: str, problem: str) -> TourcastError:
            # A publisher's source has no parsing options, so the remedy must not name one.
            problem = re.sub(r"Give --.*", "Write dates like 2019-01-31.", problem)
            return self.grid.build_cell_error(self.indices.filter(text == cell)[0], problem)

        return read_dates(text, build_cell_error, [], unit=unit)["day"] if len(text) else pl.Series(dtype=pl.Date)

    def parse_periods(self, frequency: str) -> pl.Series:
        """Parse the cells as months or quarters, according to `frequency`."""
        parsed = parse_period_labels(text := self.text)
        if parsed["frequency"].eq_missing(frequency).all():
            return parsed["period"]
        is_other_frequency = parsed["frequency"].ne(frequency).fill_null(False) & text.str.contains(r"^[0-9]{4}-?[QM]")
        self.reject_invalid(is_other_frequency | text.str.contains(r"^[0-9]{4}$"), f"is not a {frequency}")
        return self.parse_dates(frequency).dt.truncate(_PERIOD_INTERVALS[frequency])

    def reject_invalid(self, is_invalid: pl.Series, problem: str) -> None:
        """Raise an error for the first cell at which `is_invalid` is true, if any."""
        if is_invalid.any():
            index = self.indices.filter(is_invalid)[0]
            cell = repr(text[:60]) if (text := self.grid.text[index]) else "an empty cell"
            raise self.grid.build_cell_error(index, f"{cell} {problem}. Download the file again; add it unmodified.")


def select_cells(grid: Grid, rows: Iterable[int], columns: Iterable[int]) -> Cells:
    return Cells(grid, pl.Series(grid.get_cell_indices(list(rows), list(columns)), dtype=pl.Int64))


@dataclass(frozen=True, eq=False)
class Header:
    grid: Grid
    row: int

    @property
    def column_names(self) -> list[str]:
        """The cells in upper case. Of an SDMX `CODE: label`, only the code is kept."""
        return [(cell or "").partition(":")[0].strip().upper() for cell in self.grid.get_row(self.row)]

    def read_records(self) -> pl.DataFrame:
        """Return the rows below the header, with their `row` index. Empty rows and footnotes are dropped."""
        names = list(enumerate(self.column_names))
        table = pl.DataFrame({name: self.grid.get_column(column) for column, name in reversed(names) if name})
        table = table.with_row_index("row").cast({"row": pl.Int64}).slice(self.row + 1)
        return table.filter(pl.sum_horizontal(pl.exclude("row").is_not_null()) > 1)

    def get_cells(self, name: str, table: pl.DataFrame) -> Cells:
        """Return the cells of column `name` in `table`, a result of `read_records`."""
        return Cells(self.grid, table["row"] + self.column_names.index(name) * self.grid.height)


def find_header(grid: Grid, *names: str) -> Header | None:
    """Return the first of the top 30 rows that contains all column `names`."""
    headers = (Header(grid, row) for row in range(min(grid.height, 30)))
    return next((header for header in headers if set(names) <= set(header.column_names)), None)


def read_complete_grid(file: File) -> Grid:
    """Read the file's grid, and raise if its last line is truncated."""
    grid = read_grid(file)
    lines = re.sub(rb'"[^"\r\n]*"', b"", file.content[-100_000:]).splitlines()[-2:]
    if grid.sheet is None and len(lines) == 2 and not file.content.endswith((b"\n", b"\r", b"PAR1")):
        previous_line, last_line = lines
        # A footnote also has fewer cells, but its prefix differs from a data row's.
        is_data_row = previous_line[:2] == last_line[:2] or (previous_line[:1].isdigit() and last_line[:1].isdigit())
        delimiter = next((delimiter for delimiter in (b"\t", b",", b";") if delimiter in previous_line), b",")
        is_short = last_line.count(delimiter) < previous_line.count(delimiter)
        if is_data_row and is_short and grid.get_cell(grid.height - 1, grid.width - 1) is None:
            raise TourcastError(f"{file.name} is truncated: its last line is incomplete. Download it again.")
    return grid


def build_observations(name: str, rows: pl.DataFrame, **columns: pl.Expr | str | int) -> pl.DataFrame:
    """Combine `rows` with the constant or derived `columns` into sorted observations.

    A series without values is dropped, and a gap in a series becomes a row with a null value.
    """
    expressions = {key: value if isinstance(value, pl.Expr) else pl.lit(value) for key, value in columns.items()}
    defaults = {key: pl.lit(value) for key, value in (("kind", Kind.MARKET.value), ("flag", None)) if key not in rows}
    rows = rows.with_columns(**defaults | expressions).select(OBSERVATIONS.names()).cast(OBSERVATIONS)
    key = (*SERIES_KEY, "period")
    rows = rows.filter(pl.col.value.is_not_null().any().over(SERIES_KEY)).sort(*key, "value", "flag")
    rows = rows.unique((*key, "value"), keep="last", maintain_order=True)
    if rows.is_empty():
        raise TourcastError(f"{name} contains no values. Download it again.")
    if (duplicates := rows.filter(pl.struct(key).is_duplicated())).height:
        market, variable, _, period = duplicates.row(0)[:4]
        series_name = f"{market} {variable}".strip()
        raise TourcastError(f"{name} has different values for {series_name} in period {period}. Download it again.")
    return pl.concat([rows, *_generate_missing_rows(rows)]).sort(key)


def _generate_missing_rows(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    for (frequency,), part in rows.group_by("frequency"):
        period_range = pl.date_range(pl.col.period.min(), pl.col.period.max(), _PERIOD_INTERVALS[frequency])
        all_periods = part.group_by(SERIES_KEY).agg(pl.col("kind", "lag_days").first(), period_range).explode("period")
        missing = all_periods.join(part, on=(*SERIES_KEY, "period"), how="anti").with_columns(value=None, flag=None)
        yield missing.select(OBSERVATIONS.names()).cast(OBSERVATIONS)
