"""Each series' position, indentation and labels: the evidence of a hierarchy that the values do not hold."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from tourcast_dagster.domain.measure import MAX_FRACTION
from tourcast_dagster.domain.observations import SeriesLayout
from tourcast_dagster.tabular import keywords
from tourcast_dagster.tabular.layout.table import Labels, Table
from tourcast_dagster.tabular.series.measure_labels import read_measure_labels
from tourcast_dagster.tabular.series.names import NamedTable

# A prefix that marks a series as a part of the one above it. Punctuation must precede a word: `>65` is an age group.
_PART_PREFIX = re.compile(
    r"(?i)(of which|o/w|thereof|darunter|davon|dont|di cui|waarvan)\b|うち|其中|[.\-\u2013>·•]+(?=\s*[^\W\d])"
)


def build_layouts(records: pl.DataFrame, tables: Sequence[NamedTable]) -> dict[str, SeriesLayout]:
    """Return the layout of each market, from its first record. The records' `grid` indexes `tables`."""
    first = records.select("series", "market", "grid", "cell_index").unique("series", keep="first").sort("series")
    layouts, is_fraction = {}, bool((records["value"] <= MAX_FRACTION).all())
    for (grid,), part in first.with_row_index("position").partition_by("grid", as_dict=True).items():
        table, keys, cells = tables[grid].table, tables[grid].keys, part["cell_index"].to_numpy()
        columns = {labels: _read_labels(table, labels, cells) for labels in (*keys, *_list_attributes(table, keys))}
        measures = read_measure_labels(tables[grid], cells, is_fraction)
        for index, (position, market) in enumerate(part.select("position", "market").rows()):
            key = tuple(columns[labels][index] for labels in keys)
            by_name = {labels.heading or labels.title: texts[index] for labels, texts in columns.items()}
            layouts[market] = SeriesLayout(
                position, sum(_get_indent(table, label) for label in key), key, by_name, measures[index]
            )
    return layouts


def _list_attributes(table: Table, keys: Sequence[Labels]) -> list[Labels]:
    """Return the other label columns that classify the series, such as each country's region."""
    key_columns = [table.fill_merged_labels(key) for key in keys if not key.is_row]
    if not key_columns:
        return []
    frame = pl.DataFrame({str(index): texts for index, texts in enumerate(key_columns)})
    series_count, key_indices = frame.n_unique(), {key.index for key in keys if not key.is_row}
    return [
        labels
        for labels in table.labels
        if labels.index >= 0
        and labels.index not in key_indices
        and not labels.has_keyword(keywords.REMARK)
        and (texts := table.fill_merged_labels(labels)).n_unique() > 1
        and frame.with_columns(attribute=texts).n_unique() == series_count
    ]


def _read_labels(table: Table, labels: Labels, cells: np.ndarray) -> list[str]:
    columns, rows = np.divmod(cells, table.grid.height)
    indices, selected = (table.columns, columns) if labels.is_row else (table.rows, rows)
    order = np.argsort(indices)
    positions = order[np.searchsorted(indices, selected, sorter=order)]
    return table.fill_merged_labels(labels).gather(positions).fill_null("").to_list()


def _get_indent(table: Table, label: str) -> int:
    prefix = _PART_PREFIX.match(label)
    depth = 0 if prefix is None else 2 if prefix[0][0].isalpha() else 2 * len(prefix[0])
    return table.grid.indents.get(label, 0) + depth
