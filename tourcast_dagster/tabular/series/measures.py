"""Selection of one measure, such as arrivals, from a table that has several."""

import numpy as np
import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.tabular import keywords as words
from tourcast_dagster.tabular.layout.table import Labels, Table, find_column
from tourcast_dagster.tabular.series.auxiliary_columns import keep_columns, report_unknown_column
from tourcast_dagster.tabular.series.key_columns import is_country_list, is_measure_column, select_key_labels


def select_measure(table: Table, requested: str | None) -> Table:
    """Keep only the columns or rows that `--value-column` names."""
    if requested is None:
        return table
    levels = table.find_heading_levels()
    for level in levels or table.headings[:1]:
        column = find_column(level.texts.to_list(), requested)
        if column is not None and column in table.columns:
            is_single = len(levels) < 2 and not table.has_period_columns
            has_heading = table.select_labels(level).eq_missing(level.texts[column]).to_numpy()
            keep = table.columns == column if is_single else has_heading
            return keep_columns(table, keep, "Other columns were skipped")
    for labels in (labels for labels in table.labels if not labels.is_market):
        names = table.fill_merged_labels(labels)
        distinct = names.drop_nulls().unique(maintain_order=True)[:1000]
        if matches := [name for name in distinct if words.compute_name_key(name) == words.compute_name_key(requested)]:
            table.notes.append(f"Only the rows of '{matches[0]}' were read.")
            return table.filter_rows(names.is_in(matches).fill_null(False).to_numpy())
    _reject_text_column(table, requested)
    report_unknown_column(table, "--value-column", requested, table.get_headings())
    return table


def reject_mixed_measures(table: Table) -> None:
    """Raise if the rows mix measures, such as nights with arrivals, or a budget with actuals."""
    measures = [labels for labels in table.labels if is_measure_column(table, labels)]
    keys = select_key_labels(table, [labels for labels in table.labels if labels not in measures]) if measures else []
    for labels in measures:
        names = table.fill_merged_labels(labels).drop_nulls().unique(maintain_order=True)
        has_plans = any(words.has_keyword(name, words.NOT_ACTUAL) for name in names[:50])
        if len(names) > 1 and (has_plans or table.count_keys(keys) < table.count_keys([*keys, labels])):
            raise TourcastError(
                f"{table.format_location(labels, 0)}: {labels.title} lists several measures: "
                f'{words.format_names(names)}. Choose one, as with --value-column "{names[0]}".'
            )


def infer_measure(table: Table, is_long: bool) -> Table:
    """Keep only the columns of one measure. Any headings that still distinguish them name markets."""
    levels = table.find_heading_levels()
    for level in levels:
        names = table.select_labels(level).fill_null("").unique(maintain_order=True).to_list()
        measures = _find_measure_names(table, level, names, is_long)
        if len(measures) == 1:
            return keep_columns(table, table.select_labels(level).eq_missing(measures[0]).to_numpy(), "Not used")
        if measures or (is_long and len(levels) == 1 and not is_country_list(names)):
            choices = measures or names
            column = int(table.columns[(table.select_labels(level) == choices[1]).arg_max() or 0])
            raise TourcastError(
                f"{table.grid.format_location(level.index, column)}: several columns contain values: "
                f"{words.format_names(choices)}. {_suggest_value_option(table, choices[0])}"
            )
    if not levels and not table.has_period_columns and not words.has_keyword(table.get_headings()[0], words.VALUE):
        for labels in table.labels:
            has_digits = table.select_labels(labels).str.contains(r"\d").any()
            if has_digits and words.is_only_keyword(labels.heading, words.VALUE):
                _reject_text_column(table, labels.heading or "")
    return table


def _suggest_value_option(table: Table, heading: str) -> str:
    """Suggest counting the rows too if no labels distinguish the rows of one period, as in a list of bookings."""
    keys = select_key_labels(table, list(table.labels))
    if table.has_period_columns or table.count_keys(keys) > 0.9 * len(table.rows):
        return f'Choose one, as with --value-column "{heading}".'
    return (
        "The periods have several rows each. If a row is one booking, give --count-rows, "
        f'or add up one column, as with --value-column "{heading}" --duplicates sum.'
    )


def _find_measure_names(table: Table, level: Labels, names: list[str], is_long: bool) -> list[str]:
    """Return the headings that name a measure rather than a market."""
    exact = [name for name in names if words.is_only_keyword(name, words.VALUE)]
    if len(exact) == 1 and not is_long and _is_sum_of_others(table, table.select_labels(level) == exact[0]):
        return []
    # Beside `arrivals`, `Hotel nights` is another measure. Among dozens of search queries, `hotel rooms` is not.
    has_alternatives = len(names) <= 20 and len(exact) == 1 and not words.is_only_keyword(exact[0], words.GENERIC_VALUE)
    if has_alternatives or (is_long and not exact):
        exact = [name for name in names if words.has_keyword(name, words.VALUE)]
    compounds = [name for name in names if name.endswith(words.VALUE_ENDINGS)]
    if not exact and words.are_different_measures(names):
        return names
    return exact or (compounds if len(compounds) == 1 else [])


def _is_sum_of_others(table: Table, is_total: pl.Series) -> bool:
    """Whether a column such as `Visitors` is the total of the markets beside it."""
    rows = table.rows[-24:]
    digits = table.grid.text.gather(table.grid.get_cell_indices(rows, table.columns)).str.replace_all(r"[^\d.]", "")
    values = digits.cast(float, strict=False).fill_null(0).to_numpy().reshape(-1, len(rows))
    total = values[is_total.fill_null(False).to_numpy()].sum(axis=0)
    return len(values) > 2 and bool(np.allclose(values.sum(axis=0), 2 * total, rtol=0.002))


def _reject_text_column(table: Table, heading: str) -> None:
    for labels in table.labels:
        if labels.index >= 0 and words.compute_name_key(labels.heading or "") == words.compute_name_key(heading):
            texts = table.select_labels(labels)
            index = texts.str.contains(r"[^\d.,\s]").fill_null(False).arg_max() or 0
            location = table.format_location(labels, index)
            raise TourcastError(f"{location}: '{texts[index]}' is not a number. Enter only the number.")
