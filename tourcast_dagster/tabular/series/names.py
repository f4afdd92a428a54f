"""Naming of a table's markets and drivers from its labels and headings."""

from dataclasses import dataclass, replace

import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.layout.metadata_header import select_comparable_columns
from tourcast_dagster.tabular.layout.table import Labels, Table
from tourcast_dagster.tabular.options import ReadOptions
from tourcast_dagster.tabular.series.auxiliary_columns import convert_code_columns, drop_counters, drop_derived
from tourcast_dagster.tabular.series.key_columns import (
    NAME_SEPARATOR,
    build_row_names,
    is_country_list,
    is_measure_column,
    rank_labels,
    select_key_labels,
)
from tourcast_dagster.tabular.series.measures import infer_measure, reject_mixed_measures, select_measure


@dataclass(frozen=True, eq=False)
class NamedTable:
    """A table reduced to the selected values, and the names of each value. None if the table has no such name."""

    table: Table
    market: pl.Series | None
    driver: pl.Series | None = None
    # The heading of the only value column.
    heading: str | None = None
    # The label columns and heading rows that identify a market, from left to right and from top to bottom.
    keys: tuple[Labels, ...] = ()


def name_demand_series(table: Table, options: ReadOptions) -> NamedTable:
    table = select_comparable_columns(table)
    table, market = convert_code_columns(drop_counters(table), options.market_column)
    table = drop_derived(select_measure(table, options.value_column))
    reject_mixed_measures(table)
    market = next((labels for labels in table.labels if market and labels.index == market.index), None)
    candidates = (labels for labels in table.labels if not is_measure_column(table, labels))
    keys = [market] if market else select_key_labels(table, list(candidates))
    table = infer_measure(table, is_long=bool(keys))
    levels = table.find_heading_levels()
    # Beside columns of markets, a constant label is the destination.
    keys = [key for key in keys if not levels or table.fill_merged_labels(key).n_unique() > 1]
    table, names = build_row_names(table, keys)
    parts = [] if names is None else [table.broadcast_to_cells(names, is_row=False)]
    parts += [table.broadcast_labels(level) for level in levels]
    heading = None if table.has_period_columns else table.get_headings()[0]
    _describe_layout(table, keys, "Markets", levels)
    return NamedTable(
        table, _join_names(parts), heading=heading, keys=(*sorted(keys, key=lambda key: key.index), *levels)
    )


def name_driver_series(table: Table, options: ReadOptions) -> NamedTable:
    table, market = convert_code_columns(drop_counters(table), options.market_column)
    table = select_measure(table, options.value_column)
    market, drivers = _assign_roles(table, next((c for c in table.labels if market and c.index == market.index), None))
    if drivers and (market or _has_generic_heading(table)):
        table = infer_measure(table, is_long=True)
    table, names = build_row_names(table, drivers)
    driver = None if names is None else table.broadcast_to_cells(names, is_row=False)
    markets = table.broadcast_to_cells(_read_driver_markets(table, market, names), is_row=False) if market else None
    levels = table.find_heading_levels()
    if not levels and not table.has_period_columns and driver is None and table.headings:
        levels = [table.headings[0]]
    if markets is None and (market_level := _find_market_level(table, levels, names)):
        levels.remove(market_level)
        market, markets = market_level, table.broadcast_labels(market_level)
    elif len(levels) == 1 and not table.has_period_columns:
        levels = [_number_duplicate_headings(table, levels[0])]
    parts = [part for part in (driver, *map(table.broadcast_labels, levels)) if part is not None]
    _describe_layout(table, drivers, "Drivers", levels, market)
    return NamedTable(table, markets, _join_names(parts))


def _number_duplicate_headings(table: Table, level: Labels) -> Labels:
    """Number the drivers that share a heading but differ in values, such as one query in two search engines."""
    headings = table.select_labels(level)
    seen: dict[str, list[pl.Series]] = {}
    texts = level.texts.to_list()
    for column in table.columns[headings.is_duplicated().to_numpy()].tolist():
        cells, earlier = table.grid.get_column(column).gather(table.rows), seen.setdefault(texts[column], [])
        number = next((index for index, other in enumerate(earlier) if other.equals(cells)), len(earlier))
        earlier.append(cells)
        texts[column] = f"{texts[column]} ({number + 1})" if number else texts[column]
    renamed = replace(level, texts=pl.Series(texts, dtype=pl.String))
    if len(new := table.select_labels(renamed).filter(table.select_labels(renamed) != headings)):
        table.notes.append(f"Columns that repeat a heading were named {words.format_names(new)}.")
    return renamed


def _has_generic_heading(table: Table) -> bool:
    return any(words.is_only_keyword(heading, words.GENERIC_VALUE) for heading in table.get_headings())


def _join_names(parts: list[pl.Series]) -> pl.Series | None:
    if len(parts) < 2:
        return parts[0] if parts else None
    return pl.select(pl.concat_str(map(pl.lit, parts), separator=NAME_SEPARATOR, ignore_nulls=True)).to_series()


def _describe_layout(
    table: Table, keys: list[Labels], role: str, levels: list[Labels], market: Labels | None = None
) -> None:
    if table.has_period_columns:
        layout = "A grid of years and periods" if table.has_period_rows else "Periods run across the columns"
    else:
        parts = [labels.title for labels in (table.year, table.periods, table.day) if labels and labels.index >= 0]
        layout = f"Periods are in {' and '.join(dict.fromkeys(parts))}"
    clauses = [layout, *([f"markets are in {market.title}"] if market else [])]
    if keys:
        clauses.append(f"{role.lower()} are in {' and '.join(key.title for key in keys)}")
    if not table.has_period_columns and (levels or len(table.columns) == 1):
        summary = f"each of {len(table.columns):,} columns is a {role.lower()[:-1]}"
        clauses.append(summary if levels and len(table.columns) > 1 else f"values are in '{table.get_headings()[0]}'")
    table.notes.insert(0, "; ".join(clauses) + ".")
    if unused := [labels for labels in table.labels if labels not in (*keys, market) and labels.index >= 0]:
        table.notes.append(f"Not used: {words.format_names(labels.heading or labels.title for labels in unused)}.")


def _assign_roles(table: Table, market: Labels | None) -> tuple[Labels | None, list[Labels]]:
    """Return the labels that name the markets, and those that name the drivers."""

    def is_driver_column(labels: Labels) -> bool:
        is_unit = words.is_only_keyword(labels.heading, words.UNIT)
        return not is_unit and (labels.has_keyword(words.MEASURE) or words.is_only_keyword(labels.heading, words.NAME))

    def select_best(candidates: list[Labels]) -> Labels | None:
        return max(candidates, key=lambda c: (table.select_labels(c).n_unique(), rank_labels(table, c)), default=None)

    market = market or select_best([labels for labels in table.labels if labels.is_market])
    others = [labels for labels in table.labels if labels is not market and not labels.is_market]
    driver_columns = [labels for labels in others if is_driver_column(labels)]
    driver = select_best([labels for labels in driver_columns if labels.has_keyword(words.MEASURE)] or driver_columns)
    known = tuple(labels for labels in (market, driver) if labels)
    needed = select_key_labels(table, [labels for labels in others if labels is not driver], known)
    if market is None and needed:
        in_columns = not table.has_period_columns and not _has_generic_heading(table)
        countries = [labels for labels in needed if is_country_list(table.list_names(labels))]
        if countries or (len(needed) == 1 and (driver or in_columns)):
            market = (countries or needed)[0]
            needed.remove(market)
        elif len(needed) > 1:
            raise TourcastError(
                f"{table.grid.format_location(table.header or 0, max(needed[0].index, 0))}: "
                f"either {needed[0].title} or {needed[1].title} may name the markets. Choose one with --market-column."
            )
    return market, [*([driver] if driver else []), *needed]


def _read_driver_markets(table: Table, market: Labels, drivers: pl.Series | None) -> pl.Series:
    """Read the markets. An empty cell means all markets, unless the rows are unique only when forward-filled."""
    raw, merged = table.select_labels(market), table.fill_merged_labels(market)
    if raw.null_count() == merged.null_count():
        return raw
    key_count = table.count_period_keys([raw] if drivers is None else [raw, drivers])
    is_written_once = table.has_period_rows and raw.drop_nulls().is_unique().all() and table.count_keys([]) > 1
    return merged if is_written_once or key_count < len(raw) else raw


def _find_market_level(table: Table, levels: list[Labels], drivers: pl.Series | None) -> Labels | None:
    """Return the heading row that names markets, if the columns are not only drivers."""
    named = [(level, table.list_names(level)) for level in levels]
    countries = [level for level, names in named if len(names) > 1 and is_country_list(names)]
    has_drivers = len(levels) > 1 or (drivers is not None and drivers.n_unique() > 1)
    return next(iter(countries or (levels if has_drivers else [])), None)
