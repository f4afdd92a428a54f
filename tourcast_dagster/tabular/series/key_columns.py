"""Selection of the label columns and heading rows that uniquely identify a table's series."""

from dataclasses import replace

import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.layout.table import Labels, Table

NAME_SEPARATOR = " / "
_BLANK_LEVEL_NAME = "Total"


def select_key_labels(table: Table, candidates: list[Labels], fixed: tuple[Labels, ...] = ()) -> list[Labels]:
    """Return the fewest label columns that distinguish the rows of one period, the preferred name first."""
    count = len(table.rows)
    candidates = [c for c in candidates if c.is_market or not c.has_keyword(words.REMARK)]
    candidates = [c for c in candidates if table.fill_merged_labels(c).null_count() <= count / 2 or c.is_market]
    periods = table.count_keys([])
    if periods > 1:
        # A booking number or a free text differs in every row.
        candidates = [c for c in candidates if c.is_market or table.select_labels(c).n_unique() <= max(0.8 * count, 2)]
    key_counts = {c: table.count_keys([*fixed, c]) for c in candidates}
    baseline = table.count_keys(list(fixed)) if fixed else periods
    if max(key_counts.values(), default=0) < 1.1 * baseline:
        # A single series: a label names it only if it is constant or has a market heading.
        named = [c for c in candidates if c.is_market or (not fixed and _is_single_series_name(table, c))]
        return [max(named, key=lambda c: rank_labels(table, c))] if named else []
    market_keys = [c for c in candidates if c.is_market and key_counts[c] > baseline]
    max_count = max(key_counts[c] for c in market_keys or candidates)
    finest = [c for c in market_keys or candidates if key_counts[c] >= 0.98 * max_count]
    keys = [max(finest, key=lambda c: rank_labels(table, c))]
    while (key_count := table.count_keys([*fixed, *keys]) if len(keys) > 1 else key_counts[keys[0]]) < count:
        gains = {c: table.count_keys([*fixed, *keys, c]) for c in candidates if c not in keys}
        # A few rows that differ only in a remark are duplicates, not another series.
        if max(gains.values(), default=0) < key_count + max(1, periods / 2):
            break
        keys.append(max(gains, key=lambda c: (gains[c], rank_labels(table, c))))
        if key_counts[keys[-1]] == gains[keys[-1]]:
            keys = keys[-1:]
    return keys


def _is_single_series_name(table: Table, labels: Labels) -> bool:
    if labels.index < 0 or len(names := table.list_names(labels)) != 1:
        return False
    has_name_heading = words.is_only_keyword(labels.heading, words.NAME)
    return not table.has_period_rows or has_name_heading or (len(names[0]) > 3 and is_country_list(names))


def rank_labels(table: Table, labels: Labels) -> tuple[object, ...]:
    """Return a sort key that prefers names to codes. It ignores column order, which must not affect the result."""
    names, heading = table.select_labels(labels).drop_nulls().unique(), labels.heading
    is_code = words.has_keyword(heading, words.CODE) or names.str.contains(r"^[A-Z\d_-]{1,6}$").all()
    is_group, is_origin = words.has_keyword(heading, words.GROUP), words.has_keyword(heading, words.ORIGIN)
    is_measure, is_unit = labels.has_keyword(words.MEASURE), words.is_only_keyword(heading, words.UNIT)
    role = labels.is_market, not is_unit, not is_measure, not is_group
    return labels.index >= 0, not is_code, *role, len(names), is_origin, heading or ""


def build_row_names(table: Table, keys: list[Labels]) -> tuple[Table, pl.Series | None]:
    if not keys:
        return table, None
    primary = keys[0]
    # If each row is a series, an empty label is not a merged cell, unless a second key distinguishes the rows.
    names = (
        table.fill_merged_labels(primary) if table.has_period_rows or len(keys) > 1 else table.select_labels(primary)
    )
    for other in table.labels if names.has_nulls() and not table.has_period_rows else ():
        if other.index >= 0 and not other.has_keyword(words.REMARK) and table.select_labels(other).n_unique() > 1:
            names = names.fill_null(table.select_labels(other))
    if names.has_nulls() and _has_blank_totals(table, names, len(keys)):
        names = names.fill_null(_BLANK_LEVEL_NAME)
    if names.has_nulls():
        index = names.is_null().arg_max() or 0
        if table.has_period_rows or not 0 < index == len(names) - 1:
            raise TourcastError(
                f"{table.format_location(primary, index)} is empty, but its row has values. "
                "Name the series there, or delete the row."
            )
        table.notes.append(f"Skipped row {table.grid.row_offset + table.rows[index] + 1}, which has no name.")
        table, names = replace(table, rows=table.rows[:index]), names[:index]
    for key in keys[1:]:
        # Only ambiguous names get a second part, such as each region's `Other`.
        parts = pl.DataFrame({"name": names, "part": table.fill_merged_labels(key)})
        pair = ["part", "name"] if key.index < 0 or key.has_keyword(words.GROUP) else ["name", "part"]
        joined = pl.concat_str(pair, separator=NAME_SEPARATOR, ignore_nulls=True)
        is_ambiguous = pl.col("part").n_unique().over("name") > 1
        names = parts.select(pl.when(is_ambiguous).then(joined).otherwise("name")).to_series()
    return table, names


def _has_blank_totals(table: Table, names: pl.Series, key_count: int) -> bool:
    """Whether the empty `names` are a level's total. In a long table that has a row in most periods."""
    if table.has_period_rows:
        return names.null_count() > max(1, table.count_keys([]) / 2) and (key_count > 1 or names[0] is None)
    return key_count > 1


def is_measure_column(table: Table, labels: Labels) -> bool:
    if labels.is_market:
        return False
    names = table.select_labels(labels).drop_nulls().unique(maintain_order=True)[:50]
    if len(names) > 1 and _lists_measures(labels, names.to_list()):
        return True
    has_heading = labels.has_keyword(words.MEASURE) and any(other.is_market for other in table.labels)
    return has_heading or (len(names) > 1 and all(words.is_only_keyword(name, words.VALUE) for name in names))


def _lists_measures(labels: Labels, names: list[str]) -> bool:
    """Whether `names` are unlike measures, by their own words or by a heading such as `Metric`."""
    if labels.has_keyword(words.REMARK):
        return False
    families = set(map(words.get_measure_family, names))
    has_heading = words.is_only_keyword(labels.heading, words.INDICATOR) or (
        words.is_only_keyword(labels.heading, words.VALUE) and any(words.has_keyword(n, words.VALUE) for n in names)
    )
    is_one_measure = len(families) == 1 and None not in families
    return words.are_different_measures(names) or (has_heading and not is_one_measure and not is_country_list(names))


def is_country_list(names: list[str]) -> bool:
    from tourcast_dagster.domain.countries import find_country_code

    sample = [name for name in names[:50] if name and not words.is_total(name)]
    return 2 * sum(find_country_code(name) is not None for name in sample) > len(sample)
