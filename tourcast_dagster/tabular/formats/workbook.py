"""Reading of a workbook's sheets as grids, after checking its size."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.files import File
from tourcast_dagster.tabular.formats.cell_formats import read_indent_levels, read_percent_cells
from tourcast_dagster.tabular.formats.sheet_extents import check_ods_extents, check_xlsx_extent
from tourcast_dagster.tabular.grid import (
    MAX_UNPACKED_BYTES,
    ZIP,
    Grid,
    check_file_size,
    check_shape,
    find_indents,
    translate_read_errors,
    trim_cells,
)

if TYPE_CHECKING:
    from fastexcel import DType, ExcelReader

_XLSX_ERROR_TYPE = re.compile(rb'(<(?:\w+:)?c(?: [^<>]*)?) t="e"')
_ODS_ERROR_CELL = re.compile(rb'<table:table-cell( [^<>]*value-type="error"[^<>]*)')


def open_workbook(file: File) -> "ExcelReader":
    import fastexcel

    check_file_size(file)
    with translate_read_errors(file.name, "a workbook"):
        return fastexcel.read_excel(_prepare_archive(file) if file.content.startswith(ZIP) else file.content)


def _prepare_archive(file: File) -> bytes:
    """Check the archive's size, and return it with error values such as #N/A as text: fastexcel reads them as empty."""
    with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        _check_archive(file.name, archive)
        rewritten = {}
        for part in filter(re.compile(r"xl/worksheets/[^/]+\.xml|content\.xml").fullmatch, archive.namelist()):
            original = archive.read(part)
            if part == "content.xml":
                check_ods_extents(file.name, original)
                sheet = _ODS_ERROR_CELL.sub(_convert_ods_error, original) if b'"error"' in original else original
            else:
                check_xlsx_extent(file.name, original)
                sheet = _XLSX_ERROR_TYPE.sub(rb'\1 t="str"', original) if b' t="e"' in original else original
            if sheet is not original:
                rewritten[part] = sheet
        if not rewritten:
            return file.content
        with zipfile.ZipFile(content := io.BytesIO(), "w") as copy:
            for part in archive.namelist():
                copy.writestr(part, rewritten.get(part) or archive.read(part))
        return content.getvalue()


def _convert_ods_error(tag: re.Match[bytes]) -> bytes:
    attributes = re.sub(rb' office:(string-value|value|value-type)="[^"]*"', b"", tag[1])
    return b'<table:table-cell office:value-type="string"' + attributes


def _check_archive(name: str, archive: zipfile.ZipFile) -> None:
    if not any(part.startswith("xl/") or part == "content.xml" for part in archive.namelist()):
        raise TourcastError(f"{name} is a zip archive or a document, not a workbook. Unpack it, and add the tables.")
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise TourcastError(f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6:,} MB. Split it.")


def read_workbook(file: File, sheets: Sequence[str] | None) -> Iterator[Grid]:
    reader = open_workbook(file)
    has_cells = False
    for sheet in reader.sheet_names if sheets is None else sheets:
        if sheet not in reader.sheet_names:
            raise TourcastError(f"{file.name} has no sheet '{sheet}'. {suggest_choice(sheet, reader.sheet_names)}")
        with translate_read_errors(file.name, "a workbook"):
            grid = _read_sheet(file.name, reader, sheet, include_hidden=sheets is not None)
            grid = grid and _add_format_indents(grid, read_indent_levels(file, sheet))
        if grid is not None:
            has_cells = True
            yield replace(grid, read_percent_cells=partial(read_percent_cells, file, sheet))
        elif sheets is not None:
            raise TourcastError(f"{file.name}, sheet '{sheet}' is empty.")
    if not has_cells:
        raise TourcastError(f"{file.name} is empty: no visible sheet has any cells.")


def _add_format_indents(grid: Grid, levels: Mapping[tuple[int, int], int]) -> Grid:
    """Count each of Excel's indent `levels` as two leading spaces."""
    widths = {
        label: grid.indents.get(label, 0) + 2 * level
        for (row, column), level in levels.items()
        if row < grid.height and column < grid.width and (label := grid.get_cell(row, column))
    }
    return replace(grid, indents={**grid.indents, **widths})


def _read_sheet(name: str, reader: "ExcelReader", sheet: str, include_hidden: bool) -> Grid | None:
    loaded = reader.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
    if not loaded.width or not (include_hidden or loaded.visible == "visible"):
        return None
    column_offset = loaded.selected_columns[0].absolute_index
    check_shape(name, loaded.height, loaded.width + column_offset)

    def flatten_frame(frame: pl.DataFrame) -> pl.Series:
        columns = frame.get_columns()
        return pl.concat([columns[0].clear(column_offset * frame.height), *columns], rechunk=True)

    def read_cells_as(dtype: "DType") -> pl.Series:
        return flatten_frame(reader.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars())

    untrimmed = flatten_frame(loaded.to_polars())
    text = trim_cells(untrimmed)
    if text.null_count() == len(text):
        return None
    # Read as text, numbers are rounded to nine decimals. Read as floats, text is converted too, but not as Booleans,
    # which distinguishes the number 1.234 from the text "1.234". Each read parses the sheet again.
    numbers = None
    if text.str.contains(r"^-?\d+\.\d+$").any():
        numbers = read_cells_as("float").set(~text.cast(pl.Float64, strict=False).is_finite().fill_null(False), None)
        if text.str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$").any():
            numbers = numbers.set(read_cells_as("boolean").is_null(), None)
    return Grid(name, text, loaded.height, numbers, sheet, indents=find_indents(untrimmed))
