"""Read the inputs of a forecast without a workspace, for the CLI and the Python API alike."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.section import validate_section
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.files import File
from tourcast_dagster.domain.observations import VERSION_COLUMNS, SeriesLayout
from tourcast_dagster.ingest.incomplete_periods import drop_incomplete_periods
from tourcast_dagster.ingest.parsing import read_file
from tourcast_dagster.ingest.read_options import USER_DEMAND_SOURCE
from tourcast_dagster.registry import SOURCES, load_source
from tourcast_dagster.sources.interface import ParseResult
from tourcast_dagster.sources.user_series import read_demand_frame, read_drivers_frame
from tourcast_dagster.store.workspace import get_today
from tourcast_dagster.tabular.options import ReadOptions

_SHARED_OPTIONS = frozenset({"date_order", "decimal", "encoding", "duplicates"})


def read_input(source: str, table: Path | pl.DataFrame, options: Mapping[str, Any]) -> tuple[ParseResult, list[str]]:
    """Parse a file or a frame. Also return those of the notes that report dropped periods."""
    if source not in SOURCES:
        raise TourcastError(f"There is no source '{source}'. {suggest_choice(source, SOURCES)}")
    reader = load_source(source)
    section = validate_section(reader.options, options)
    if isinstance(table, Path):
        parsed = reader.parse(read_file(table), section)
    elif isinstance(section, ReadOptions) and SOURCES[source].holds != "list":
        parsed = (read_demand_frame if source == USER_DEMAND_SOURCE else read_drivers_frame)(table, section)
    elif SOURCES[source].holds == "list":
        parsed = reader.parse(File(source, table.write_csv().encode()), reader.options())
    else:
        raise TourcastError(f"`source` = '{source}' parses a publisher's file, not a frame. Give the file's path.")
    if source != USER_DEMAND_SOURCE:
        return parsed, []
    complete = drop_incomplete_periods(
        parsed, table.name if isinstance(table, Path) else "The frame", get_today(), section
    )
    return complete, list(complete.notes[len(parsed.notes) :])


def resolve_demand_options(dataset: Dataset, read_options: Mapping[str, Any]) -> dict[str, Any]:
    """Validate `dataset.source`, and return `read_options` merged with the setting `read`."""
    sources = [name for name, entry in SOURCES.items() if entry.holds == "demand"]
    if dataset.source not in sources:
        raise TourcastError(f"`source`: '{dataset.source}' is no source of demand. Use one of: {', '.join(sources)}.")
    if repeated := sorted(dataset.read.keys() & read_options.keys()):
        raise TourcastError(f"`{repeated[0]}` is given both directly and in `read`. Remove one.")
    return {**dataset.read, **read_options}


def select_shared_options(read_options: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Return the options for reading demand that also apply to the user's file of `source`."""
    shared_keys = _SHARED_OPTIONS & load_source(source).options.model_fields.keys()
    return {key: value for key, value in read_options.items() if key in shared_keys}


def build_long_table(source: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Return parsed `rows` without the internal columns, in a layout that `read_input` accepts as a frame."""
    holds = SOURCES[source].holds
    if holds == "list":
        return rows
    varying = [name for name in ("variable", "frequency") if rows[name].n_unique() > 1]
    if holds == "drivers":
        frequency = [name for name in varying if name == "frequency"]
        market = pl.col("market").replace("", None)
        return rows.select(market, pl.col("variable").alias("driver"), *frequency, "period", "value", VERSION_COLUMNS)
    layouts = rows["layout"].unique(maintain_order=True) if "layout" in rows.columns else ()
    labels = {text: SeriesLayout.from_json(text).labels for text in layouts}
    headings = list(dict.fromkeys(heading for by_heading in labels.values() for heading in by_heading))
    # A single label column is the market's name.
    label_columns = [
        pl.col("layout").replace_strict({text: each.get(heading) for text, each in labels.items()}).alias(heading)
        for heading in (headings if len(headings) > 1 else ())
        if heading not in ("market", "period", "value", *varying)
    ]
    return rows.select("market", *label_columns, *varying, "period", "value")
