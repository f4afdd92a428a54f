"""Load raw snapshots into the warehouse. Each is parsed once, and validated once against those accepted before it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import date

import polars as pl

from tourcast_dagster.domain.errors import TourcastError, format_names
from tourcast_dagster.domain.observations import SERIES_KEY
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.ingest.dataset_archive import fill_event_dates
from tourcast_dagster.ingest.histories import build_histories, build_scenario_histories, pack_series
from tourcast_dagster.ingest.parsing import parse_snapshot
from tourcast_dagster.ingest.read_options import USER_DEMAND_SOURCE
from tourcast_dagster.ingest.snapshot_statistics import compute_change_statistics, count_absent_periods
from tourcast_dagster.ingest.validation import run_snapshot_checks
from tourcast_dagster.ingest.value_bounds import list_bounds
from tourcast_dagster.ingest.vintages import History
from tourcast_dagster.registry import SOURCES
from tourcast_dagster.store.raw import Check, RawLog, Snapshot
from tourcast_dagster.store.warehouse import Warehouse


def load_source(log: RawLog, warehouse: Warehouse, source: str) -> int:
    """Validate and store the new snapshots of `source`. Return the number of observations parsed."""
    loaded, row_count = warehouse.list_loaded_snapshots(), 0
    for snapshot in log.list_snapshots(source):
        if snapshot.is_withdrawn:
            continue
        if SOURCES[source].holds == "list":
            # Parsing a list has already validated it.
            if snapshot.checks is None:
                log.record_checks(snapshot.id, ())
        elif snapshot.id not in loaded or snapshot.checks is None:
            try:
                observations = parse_snapshot(log, snapshot.receipt).rows
            except TourcastError:
                # A migration leaves the series that an earlier version parsed from a file that is now refused.
                if snapshot.checks is None or (stored := warehouse.read_series([snapshot.id])).is_empty():
                    raise
                warehouse.add_snapshot(snapshot.id, source, stored.drop("snapshot"))
                continue
            series = pack_series(observations)
            if snapshot.checks is None:
                log.record_checks(snapshot.id, _validate_snapshot(log, warehouse, snapshot, observations, series))
            if snapshot.id not in loaded:
                warehouse.add_snapshot(snapshot.id, source, series)
            row_count += len(observations)
    if SOURCES[source].holds != "list":
        _store_vintages(log, warehouse, source)
    return row_count


def read_accepted_series(
    log: RawLog, warehouse: Warehouse, source: str, markets: Collection[str] | None = None
) -> dict[SeriesKey, History]:
    """Return the history of each series of `source`, or of those of `markets`."""
    if not (known_on := _get_dates(log.list_accepted_snapshots(source))):
        return {}
    cache_key = (source, tuple(known_on), None if markets is None else tuple(markets))
    if cache_key not in warehouse.history_cache:
        rows = warehouse.read_series(list(known_on), markets)
        warehouse.history_cache[cache_key] = build_histories(source, rows, known_on)
    return dict(warehouse.history_cache[cache_key])


def read_scenario_series(
    log: RawLog, warehouse: Warehouse, source: str, as_of: date
) -> dict[str, dict[SeriesKey, History]]:
    """Return the series of each scenario in the newest version of each file, so that deleting its rows removes it."""
    snapshots = [snapshot for snapshot in log.list_accepted_snapshots(source) if snapshot.receipt.known_on <= as_of]
    newest = {snapshot.receipt.name: snapshot.id for snapshot in snapshots}
    known_on = _get_dates([snapshot for snapshot in snapshots if newest[snapshot.receipt.name] == snapshot.id])
    return build_scenario_histories(source, warehouse.read_series(list(known_on)), known_on) if known_on else {}


def read_lists(log: RawLog, source: str, as_of: date) -> Iterator[pl.DataFrame]:
    """Yield each edition of the user's adjustments or targets that is known on `as_of`, the newest first."""
    for snapshot in reversed(log.list_snapshots(source)):
        if not snapshot.is_withdrawn and snapshot.receipt.known_on <= as_of:
            yield parse_snapshot(log, snapshot.receipt).rows


def read_events(log: RawLog, is_usable: Callable[[pl.DataFrame], bool] = lambda rows: True) -> pl.DataFrame | None:
    """Return the newest usable file's events, each dated by its first file, so that resaving changes no backtest."""
    receipts = [snapshot.receipt for snapshot in log.list_snapshots("events") if not snapshot.is_withdrawn]
    if not (frames := [parse_snapshot(log, receipt).rows for receipt in receipts]):
        return None
    key = ["market", "first", "last", "kind"]
    dated = pl.concat(fill_event_dates(rows, receipt.known_on) for rows, receipt in zip(frames, receipts, strict=True))
    earliest = dated.group_by(key).agg(earliest=pl.min("known_on"))
    events = next(filter(is_usable, reversed(frames)), frames[-1]).join(
        earliest, on=key, nulls_equal=True, maintain_order="left"
    )
    return events.with_columns(known_on=pl.coalesce("known_on", "earliest")).drop("earliest")


def _get_dates(snapshots: Sequence[Snapshot]) -> dict[str, date]:
    return {snapshot.id: snapshot.receipt.known_on for snapshot in snapshots}


def _store_vintages(log: RawLog, warehouse: Warehouse, source: str) -> None:
    """Update the tables behind the view `observations` with the histories that `build_panel` reads."""
    known_on, stored = _get_dates(log.list_accepted_snapshots(source)), warehouse.list_accepted_snapshots(source)
    if list(known_on) == stored:
        return
    # A vintage depends only on earlier snapshots, so appending to them leaves the stored ones valid.
    retained = set(stored) if list(known_on)[: len(stored)] == stored else set()
    entry = SOURCES[source]
    # Only renames and extensions make a vintage differ from its snapshot.
    can_merge = len(known_on) > 1 and (entry.holds == "demand" or entry.vintages == "extend")
    histories = read_accepted_series(log, warehouse, source) if can_merge else {}
    merged = {vintage.snapshot for history in histories.values() for vintage in history if vintage.is_merged} - retained
    if any(v.absorbed and v.snapshot not in retained for history in histories.values() for v in history):
        # A merge of markets removes series from the earlier snapshots too.
        retained, merged = set(), set(known_on)
    rows = [
        (vintage.snapshot, key, vintage.lag_days, vintage.windows[0])
        for key, history in histories.items()
        for vintage in history
        if vintage.snapshot in merged
    ]
    warehouse.write_vintages(source, known_on, entry.vintages == "windows", retained, rows)


def _validate_snapshot(
    log: RawLog, warehouse: Warehouse, snapshot: Snapshot, observations: pl.DataFrame, series: pl.DataFrame
) -> list[Check]:
    if observations.is_empty():
        return []
    entry = SOURCES[snapshot.receipt.source]
    is_demand = entry.holds == "demand"
    histories = {} if entry.vintages == "windows" else _preview_histories(log, warehouse, snapshot, series)
    changes = {
        key[1:]: (history[-2].windows[0], history[-1].windows[0])
        for key, history in histories.items()
        # Dated values are plans and forecasts, which any edition may revise by any amount.
        if history[-1].snapshot == snapshot.id and len(history) > 1 and not history[-1].dated_values
    }
    statistics, receipt, bounds = compute_change_statistics(changes, is_demand), snapshot.receipt, []
    if is_demand and entry.vintages == "replace":
        absent = observations.select(SERIES_KEY).head(1).with_columns(absent_periods=count_absent_periods(observations))
        statistics = pl.concat([statistics, absent], how="diagonal")
    if receipt.source == USER_DEMAND_SOURCE:
        histories = histories or build_histories(
            receipt.source, series.with_columns(snapshot=pl.lit(snapshot.id)), {snapshot.id: receipt.known_on}
        )
        included = {key: history for key, history in histories.items() if history[-1].snapshot == snapshot.id}
        bounds = list_bounds(included, log.read_content(receipt), receipt)
        if receipt.is_replacement:
            statistics = statistics.drop("periods_withdrawn", "share_lost")
        else:
            statistics = pl.concat([statistics, _list_series_changes(histories, snapshot.id)], how="diagonal")
    return run_snapshot_checks(observations, statistics, bounds, is_demand)


def _list_series_changes(histories: Mapping[SeriesKey, History], snapshot: str) -> pl.DataFrame:
    """Describe each market with which `snapshot` changes what the dataset's series are."""
    changes = dict.fromkeys(
        _find_unexpected_markets(histories, snapshot),
        "has another frequency, or is new while others are missing (if renamed, send its whole history; "
        "if this file is the whole dataset, add it with --replace)",
    )
    for key, history in histories.items():
        if history[-1].snapshot == snapshot and (absorbed := history[-1].absorbed):
            changes[key.market] = f"now includes {format_names(absorbed)}, which accepting this file drops"
    return pl.DataFrame(list(changes.items()), schema={"market": pl.String, "change": pl.String}, orient="row")


def _preview_histories(
    log: RawLog, warehouse: Warehouse, snapshot: Snapshot, series: pl.DataFrame
) -> dict[SeriesKey, History]:
    """Return the histories that accepting `snapshot` would give. They are empty for a source's first snapshot."""
    source = snapshot.receipt.source
    if not (known_on := _get_dates(log.list_accepted_snapshots(source, snapshot))):
        return {}
    stored = warehouse.read_series(list(known_on), newest_only=SOURCES[source].vintages == "replace")
    rows = pl.concat([stored, series.with_columns(snapshot=pl.lit(snapshot.id))], how="diagonal_relaxed")
    return build_histories(source, rows, known_on | {snapshot.id: snapshot.receipt.known_on})


def _find_unexpected_markets(histories: Mapping[SeriesKey, History], snapshot: str) -> list[str]:
    """Return new series that may replace stored ones: at another frequency, or beside some markets but not all."""
    included = {key for key, history in histories.items() if history[-1].snapshot == snapshot}
    new = {key for key in included if len(histories[key]) == 1}
    variables = {key.variable for key in included}
    old = {key for key in histories.keys() - new if key.variable in variables}
    if not (new and old):
        return []
    last_periods = {key: histories[key][-2 if key in included else -1].windows[0].last for key in old}
    latest = max(last_periods.values())
    omits_markets = bool(old & included) and any(last_periods[key] == latest for key in old - included)
    frequencies = {key.frequency for key in old}
    return [key.market for key in new if omits_markets or key.frequency not in frequencies]
