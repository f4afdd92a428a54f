"""Loading of CSV, TSV, Excel and Parquet files as grids, preserving cell addresses."""

import io
from collections.abc import Iterator, Sequence

import polars as pl

from tourcast_dagster.domain.files import File
from tourcast_dagster.tabular.formats.delimited_text import decode_text, read_delimited
from tourcast_dagster.tabular.formats.workbook import open_workbook, read_workbook
from tourcast_dagster.tabular.grid import (
    OLE,
    ZIP,
    Grid,
    check_file_size,
    check_shape,
    find_indents,
    translate_read_errors,
    trim_cells,
)
from tourcast_dagster.tabular.options import CellOptions


def read_grids(
    file: File, sheets: Sequence[str] | None = None, encoding: str | None = None, separator: str | None = None
) -> Iterator[Grid]:
    """Yield one grid for a text or Parquet file; for a workbook, `sheets` or every visible, non-empty sheet."""
    if is_workbook(file):
        yield from read_workbook(file, sheets)
    elif file.content.startswith(b"PAR1"):
        check_file_size(file)
        yield _read_parquet(file)
    else:
        yield read_delimited(file.name, *decode_text(file, encoding), separator)


def read_grid(file: File, sheet: str | None = None, encoding: str | None = None) -> Grid:
    """Return the file's only grid, the named sheet, or the first non-empty sheet."""
    return next(read_grids(file, None if sheet is None else [sheet], encoding))


def read_selected_grids(file: File, options: CellOptions) -> Iterator[Grid]:
    """Yield `options.sheet` if it exists, and otherwise all sheets: it may have been saved for an earlier file."""
    sheet = options.sheet
    selected = [name for name in list_sheet_names(file) if name.strip().casefold() == sheet.casefold()] if sheet else []
    return read_grids(file, selected[:1] or None, options.encoding, options.separator)


def is_workbook(file: File) -> bool:
    return file.content.startswith((ZIP, OLE))


def list_sheet_names(file: File) -> list[str]:
    return open_workbook(file).sheet_names if is_workbook(file) else []


def convert_frame_to_grid(name: str, frame: pl.DataFrame) -> Grid:
    """Convert `frame` to a grid whose first row holds the column names."""
    check_shape(name, frame.height, frame.width)
    text, numbers = [pl.Series(dtype=pl.String)], [pl.Series(dtype=pl.Float64)]
    for column in frame.iter_columns():
        if column.dtype.is_float() or column.dtype.is_decimal():
            exact = column.cast(pl.Float64).fill_nan(None)
            cells = exact.cast(pl.String).str.strip_suffix(".0")
        else:
            exact, cells = pl.Series(dtype=pl.Float64).extend_constant(None, frame.height), _cast_to_text(column)
        text += [pl.Series([column.name]), cells]
        numbers += [pl.Series([None], dtype=pl.Float64), exact]
    untrimmed, exact = pl.concat(text, rechunk=True), pl.concat(numbers, rechunk=True)
    return Grid(name, trim_cells(untrimmed), frame.height + 1, exact, indents=find_indents(untrimmed))


def _cast_to_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Datetime:
        has_zone = getattr(column.dtype, "time_zone", None) is not None
        return column.dt.to_string("%Y-%m-%d %H:%M:%S" + "%:z" * has_zone)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series([None if cell is None else str(cell) for cell in column], dtype=pl.String)
    return column.cast(pl.String)


def _read_parquet(file: File) -> Grid:
    with translate_read_errors(file.name, "Parquet"):
        scan = pl.scan_parquet(io.BytesIO(file.content))
        check_shape(file.name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return convert_frame_to_grid(file.name, scan.collect())
