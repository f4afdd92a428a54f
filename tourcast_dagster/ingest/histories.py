"""Pack parsed observations into one row per series, and merge the rows of several snapshots into histories."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from tourcast_dagster.domain.observations import SERIES_KEY, VERSIONS, Kind, SeriesLayout
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.ingest.dated_values import Edition, build_dated_values
from tourcast_dagster.ingest.market_merges import correct_partial_total, detect_merges, prepend_merged_history
from tourcast_dagster.ingest.market_renames import detect_renames
from tourcast_dagster.ingest.read_options import USER_DEMAND_SOURCE
from tourcast_dagster.ingest.vintages import History, Vintage, merge_vintages
from tourcast_dagster.registry import SOURCES


def pack_series(observations: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each series that has a value: its `start`, and `values` over consecutive periods.

    A series has separate rows for each `scenario` and each `known_on`, which is renamed to `edition_on`.
    """
    absent = {name: pl.lit(None, dtype) for name, dtype in VERSIONS.items() if name not in observations.columns}
    key = (*SERIES_KEY, "edition_on", "scenario")
    period, frequency = pl.col("period"), pl.col("frequency")
    months = period.dt.year().cast(pl.Int64) * 12 + period.dt.month() - 1
    step = (
        pl.when(frequency == Frequency.MONTH)
        .then(months)
        .when(frequency == Frequency.QUARTER)
        .then(months // 3)
        .otherwise(period.cast(pl.Int64) // pl.when(frequency == Frequency.WEEK).then(7).otherwise(1))
    )
    rows = (
        observations.filter(pl.col("value").is_not_nan())
        .with_columns(step=step, **absent)
        .rename({"known_on": "edition_on"})
        .group_by(key)
        .agg(
            pl.col("^(kind|lag_days|layout)$").first(),
            "value",
            step=pl.col("step") - pl.col("step").min(),
            start=period.min(),
        )
        .sort(key)
    )
    lengths = rows["step"].list.max().to_numpy() + 1
    offsets = lengths.cumsum() - lengths
    values = np.full(lengths.sum(), np.nan)
    indices = np.repeat(offsets, rows["step"].list.len().to_numpy()) + rows["step"].explode().drop_nulls().to_numpy()
    values[indices] = rows["value"].explode().drop_nulls().to_numpy()
    flat = pl.DataFrame({"row": np.repeat(np.arange(len(rows)), lengths), "values": values})
    return rows.drop("value", "step").hstack(flat.group_by("row", maintain_order=True).agg("values").drop("row"))


def build_histories(source: str, rows: pl.DataFrame, known_on: Mapping[str, date]) -> dict[SeriesKey, History]:
    """`rows` come from `pack_series`, with a `snapshot` column, in the order in which the snapshots became known."""
    rows = rows.filter(pl.col("scenario").is_null())
    is_dated = pl.col("edition_on").is_not_null().any().over(SERIES_KEY)
    dated = _build_dated_histories(source, rows.filter(is_dated), known_on)
    return _build_undated_histories(source, rows.filter(~is_dated), known_on) | dated


def build_scenario_histories(
    source: str, rows: pl.DataFrame, known_on: Mapping[str, date]
) -> dict[str, dict[SeriesKey, History]]:
    """Like `build_histories`, for the rows of each scenario. A scenario's series is that of its newest snapshot."""
    rows = rows.drop_nulls("scenario")
    rows = rows.filter(pl.col("snapshot") == pl.col("snapshot").last().over("scenario", *SERIES_KEY))
    return {
        str(name): build_histories(source, part.with_columns(scenario=None), known_on)
        for (name,), part in rows.group_by("scenario", maintain_order=True)
    }


def _iterate_series(source: str, rows: pl.DataFrame) -> Iterator[tuple[SeriesKey, Series, dict[str, Any]]]:
    values = rows["values"].explode().to_numpy()
    ends = rows["values"].list.len().cum_sum().to_list()
    for row, begin, end in zip(rows.drop("values").iter_rows(named=True), [0, *ends], ends, strict=False):
        key = SeriesKey(source, row["market"], row["variable"], Frequency(row["frequency"]))
        yield key, Series(key.frequency, row["start"], values[begin:end]), row


def _build_dated_histories(source: str, rows: pl.DataFrame, known_on: Mapping[str, date]) -> dict[SeriesKey, History]:
    """Each snapshot gives one vintage, with the latest values so far. The last one also has every dated value."""
    editions: dict[SeriesKey, list[Edition]] = {}
    for key, series, row in _iterate_series(source, rows):
        edition = Edition(series, row["edition_on"], row["snapshot"], known_on[row["snapshot"]], row["lag_days"])
        editions.setdefault(key, []).append(edition)
    histories = {}
    for key, items in editions.items():
        vintages = []
        for snapshot, index in {item.snapshot: index for index, item in enumerate(items)}.items():
            dated_values = build_dated_values(items[: index + 1])
            latest = dated_values.resolve_series(date.max)
            vintages.append(Vintage(known_on[snapshot], (latest,), items[index].lag_days, snapshot))
        histories[key] = (*vintages[:-1], replace(vintages[-1], dated_values=dated_values))
    return histories


def _build_undated_histories(source: str, rows: pl.DataFrame, known_on: Mapping[str, date]) -> dict[SeriesKey, History]:
    vintages: dict[SeriesKey, list[Vintage]] = {}
    # The longest snapshot of each series, against which renames are detected.
    longest: dict[SeriesKey, Series] = {}
    aliases: dict[SeriesKey, SeriesKey] = {}
    for snapshot, group in groupby(_iterate_series(source, rows), key=lambda item: item[2]["snapshot"]):
        incoming, has_alias = {}, False
        for key, series, row in group:
            incoming[aliases.get(key, key)] = series, row
            has_alias |= key in aliases
        if SOURCES[source].holds == "demand" and incoming.keys() - longest.keys():
            aliases |= detect_renames({key: series for key, (series, _) in incoming.items()}, longest)
        absorbed: dict[SeriesKey, tuple[str, ...]] = {}
        if source == USER_DEMAND_SOURCE and vintages:
            incoming, has_alias = (
                {aliases.get(k, k): item for k, item in incoming.items()},
                has_alias or not aliases.keys().isdisjoint(incoming),
            )
            absorbed, is_changed = _reconcile_snapshot(incoming, vintages)
            has_alias |= is_changed
            longest = {key: series for key, series in longest.items() if key in vintages}
        for incoming_key, (series, row) in incoming.items():
            key, is_merged = aliases.get(incoming_key, incoming_key), has_alias or incoming_key in aliases
            kind, layout = Kind(row["kind"]), SeriesLayout.from_json(row["layout"]) if row.get("layout") else None
            vintage = Vintage(known_on[snapshot], (series,), row["lag_days"], snapshot, kind, is_merged, layout)
            vintages.setdefault(key, []).append(
                replace(vintage, absorbed=absorbed[key]) if key in absorbed else vintage
            )
            if key not in longest or len(series) >= len(longest[key]):
                longest[key] = series
    return {key: merge_vintages(unmerged, SOURCES[source].vintages) for key, unmerged in vintages.items()}


def _reconcile_snapshot(
    incoming: dict[SeriesKey, tuple[Series, dict[str, Any]]], vintages: dict[SeriesKey, list[Vintage]]
) -> tuple[dict[SeriesKey, tuple[str, ...]], bool]:
    """Apply merges of markets and correct partial totals, in place.

    Return the markets that each key absorbs, and whether `incoming` changed.
    """
    totals = [key for key, (_, row) in incoming.items() if row["kind"] == Kind.TOTAL]
    measures = {key[2:] for key in incoming}
    keys = [key for key in vintages if key[2:] in measures]
    if not totals and all(key in incoming for key in keys):
        return {}, False
    stored = {key: _merge_latest(vintages[key]) for key in keys}
    old = {key: vintage.windows[0] for key, vintage in stored.items()}
    new = {key: series for key, (series, _) in incoming.items()}
    merges = detect_merges(
        {key: series for key, series in new.items() if key not in totals},
        {key: series for key, series in old.items() if stored[key].kind is not Kind.TOTAL},
    )
    for key, parts in merges.items():
        # The earlier vintages count the market differently, so its history starts again.
        replaced = [part for part in (key, *parts) if vintages.pop(part, None)]
        incoming[key] = prepend_merged_history(new[key], [old[part] for part in replaced]), incoming[key][1]
    is_changed = bool(merges)
    for key in () if merges else totals:
        total = correct_partial_total(key, new, old)
        is_changed |= total is not new[key]
        if total is None:
            del incoming[key]
        else:
            incoming[key] = total, incoming[key][1]
    return {key: tuple(part.market for part in parts) for key, parts in merges.items()}, is_changed


def _merge_latest(vintages: list[Vintage]) -> Vintage:
    """Return the last merged vintage. It depends on none before the last full history that extends all others."""
    start, last = min(v.windows[0].start for v in vintages), max(v.windows[0].last for v in vintages)
    series = vintages[-1].windows[0]
    return vintages[-1] if (series.start, series.last) == (start, last) else merge_vintages(vintages, "extend")[-1]


def build_snapshot_histories(source: str, observations: pl.DataFrame, known_on: date) -> dict[SeriesKey, History]:
    """Return one-vintage histories for `observations` that are in no workspace."""
    return build_histories(source, pack_snapshot(observations, known_on), {"": known_on})


def pack_snapshot(observations: pl.DataFrame, known_on: date) -> pl.DataFrame:
    """Pack `observations` as the snapshot "". All of its editions are known on `known_on`, and keep their order."""
    edition_on = pl.col("edition_on").clip(upper_bound=known_on)
    return pack_series(observations).with_columns(edition_on, snapshot=pl.lit(""))
