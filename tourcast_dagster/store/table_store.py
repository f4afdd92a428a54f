"""The tables that pipeline steps exchange, by name."""

from pathlib import Path

import polars as pl

from tourcast_dagster.store.files import replace_atomically
from tourcast_dagster.store.tables import scan_parquet, write_parquet


class TableStore:
    """Stores each table as `directory/NAME.parquet`, or only in memory if `directory` is None."""

    def __init__(self, directory: Path | None = None) -> None:
        self._directory = directory
        # A write-through cache: the process that wrote a table does not decode its file again.
        self._frames: dict[str, pl.DataFrame] = {}

    def write_table(self, name: str, frame: pl.DataFrame) -> None:
        if self._directory:
            self._directory.mkdir(parents=True, exist_ok=True)
            with replace_atomically(self._directory / f"{name}.parquet") as temporary_path:
                write_parquet(frame, temporary_path)
        self._frames[name] = frame

    def scan_table(self, name: str) -> pl.LazyFrame:
        if self._directory and name not in self._frames:
            return scan_parquet(self._directory / f"{name}.parquet")
        return self._frames[name].lazy()
