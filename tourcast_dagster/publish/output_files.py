"""The output file of `forecast` or `backtest`, in the format given by its suffix."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.store.files import replace_atomically
from tourcast_dagster.store.tables import Tables, write_csv, write_parquet

TABLE_SUFFIXES = (".csv", ".parquet")
DOCUMENT_SUFFIXES = (".xlsx", ".html")
_MAX_EXCEL_ROWS = 1_048_575


def prepare_output_path(path: Path | None, suffixes: Sequence[str], inputs: Sequence[Path | None]) -> None:
    """Validate `path` and create its directory. Call it before fitting, so that a bad path fails early."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise TourcastError(f"--output {path.name}: the name must end in one of {', '.join(suffixes)}.")
    if path.exists() and any(input_path and input_path.exists() and path.samefile(input_path) for input_path in inputs):
        raise TourcastError(f"--output {path} would overwrite your input. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)


def write_table(frame: pl.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".xlsx" and len(frame) > _MAX_EXCEL_ROWS:
        raise TourcastError(f"{len(frame):,} rows do not fit on a sheet. Write .csv or .parquet.")
    with replace_atomically(path) as temporary_path:
        if suffix == ".csv":
            write_csv(frame, temporary_path)
        elif suffix == ".parquet":
            write_parquet(frame, temporary_path)
        else:
            from xlsxwriter import Workbook

            with Workbook(temporary_path, {"strings_to_formulas": False, "strings_to_urls": False}) as workbook:
                frame.write_excel(workbook, dtype_formats={pl.Date: "yyyy-mm-dd"}, autofit=True, freeze_panes="A2")


def write_document(tables: Tables, path: Path, *, complete: bool = False) -> None:
    """Write the report or the workbook. `complete` forbids truncating the workbook to the largest markets."""
    from tourcast_dagster.publish.report.page import write_report
    from tourcast_dagster.publish.report.workbook import write_workbook

    with replace_atomically(path) as temporary_path:
        if path.suffix.lower() == ".html":
            write_report(tables, temporary_path)
        else:
            write_workbook(tables, temporary_path, complete=complete)
