"""The tables `data_status` and `data_revisions`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import polars as pl

from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.ingest.dataset_archive import describe_undated_drivers
from tourcast_dagster.ingest.vintages import History, Vintage
from tourcast_dagster.registry import SOURCES
from tourcast_dagster.store.tables import cast_to_schema, get_table_schema

# A series is stale when its next period is overdue by more than this.
_GRACE_DAYS = {Frequency.DAY: 10, Frequency.WEEK: 21, Frequency.MONTH: 45, Frequency.QUARTER: 75}

# The World Economic Outlook appears every six months.
_MAX_EDITION_AGE = timedelta(days=270)

# A gap in this many last periods of demand probably means a missing file, and is reported.
_RECENT_PERIODS = 6


@dataclass(frozen=True)
class SourceFault:
    """Why a source's newest data is not in use: its `status` is `rejected`, `failed`, `no data` or `ignored`."""

    source: str
    status: str
    message: str


def build_data_status(
    sources: Sequence[str],
    used: Mapping[SeriesKey, History],
    ended: Collection[SeriesKey],
    faults: Sequence[SourceFault],
    as_of: date,
    simulated: bool,
) -> pl.DataFrame:
    rows = []
    for source in sources:
        entry, source_faults = SOURCES[source], [fault for fault in faults if fault.source == source]
        source_faults.sort(key=lambda fault: fault.status == "ignored")
        metadata = {"source": source, "holds": entry.holds, "credit": "Simulated data" if simulated else entry.credit}
        fault = (
            {"status": source_faults[0].status, "message": " ".join(f.message for f in source_faults)}
            if source_faults
            else {}
        )
        series = [
            _build_series_row(key, used[key], as_of, not (simulated or key in ended))
            for key in sorted(used)
            if key.source == source
        ]
        # The user's own drivers and lists are optional, so their absence is not reported.
        if not series and (fault or (entry.holds != "list" and source != "drivers")):
            series = [{"status": "no data", "message": "Nothing has been received.", "is_stale": False}]
        rows += [metadata | row | fault for row in series]
    return pl.DataFrame(rows, schema=get_table_schema("data_status"))


def build_input_error_rows(errors: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """Return rows for the analyst's inputs that were rejected after forecasting. Only these have a null `credit`."""
    metadata = {"holds": "list", "is_stale": False, "status": "failed"}
    rows = [
        metadata | {"source": source, "message": " ".join(messages)} for source, messages in errors.items() if messages
    ]
    return pl.DataFrame(rows, schema=get_table_schema("data_status"))


def _build_series_row(key: SeriesKey, history: History, as_of: date, can_be_stale: bool) -> dict[str, object]:
    vintage = next((vintage for vintage in reversed(history) if vintage.known_on <= as_of), history[0])
    frequency, lag = key.frequency, timedelta(vintage.lag_days)
    windows = [
        w if vintage.known_on <= as_of else w.slice_periods(0, w.get_index(as_of - lag)) for w in vintage.windows
    ]
    first, last = min(series.start for series in windows), max(series.last for series in windows)
    due = frequency.shift_period(last, 2) + lag
    is_stale = can_be_stale and as_of > due + timedelta(_GRACE_DAYS[frequency])
    messages = [f"It ends with {frequency.format_period(last)}, and the next {frequency} was due on {due}."] * is_stale
    if can_be_stale and key.source == "weo" and (dated_values := history[-1].dated_values):
        # An outlook always extends into the future, so its age is that of its latest edition.
        edition_on = dated_values.known_on[-1].item()
        is_stale = as_of > edition_on + _MAX_EDITION_AGE
        messages = [f"Its latest edition is dated {edition_on}."] * is_stale
    if SOURCES[key.source].holds == "demand":
        gaps = np.flatnonzero(np.isnan(windows[-1].values[: -_RECENT_PERIODS - 1 : -1]))
        messages += [
            f"There is no value for {frequency.format_period(frequency.shift_period(last, -periods_ago))}."
            for periods_ago in gaps[:1]
        ]
    has_recent_gap = len(messages) > is_stale
    if last > as_of:
        messages += describe_undated_drivers({key: history})
    return {
        "market": key.market or None,
        "variable": key.variable,
        "frequency": frequency.value,
        "first_period": first,
        "last_period": last,
        "gaps": int(np.isnan(windows[-1].values).sum()),
        "snapshot": vintage.snapshot,
        "known_on": vintage.known_on,
        "is_stale": is_stale,
        "status": "stale" if is_stale else "ok",
        "message": " ".join(messages) or None,
        "has_recent_gap": has_recent_gap,
    }


def build_data_revisions(used: Mapping[SeriesKey, History], as_of: date) -> pl.DataFrame:
    changes = []
    for key, history in sorted(used.items()):
        entry = SOURCES[key.source]
        known = [vintage for vintage in history if vintage.known_on <= as_of]
        if entry.vintages != "windows":
            # Rebasing changes all of a driver's values, so only its newest vintage is compared.
            pairs = pairwise(known if entry.holds == "demand" else known[-2:])
            changes += [frame for old, new in pairs if (frame := _compare_vintages(key, old, new)) is not None]
    return cast_to_schema("data_revisions", *([pl.concat(changes)] if changes else []))


def _compare_vintages(key: SeriesKey, old: Vintage, new: Vintage) -> pl.DataFrame | None:
    old_series = old.windows[0]
    new_values = new.windows[0].get_window(old_series.start, len(old_series))
    # A rolling window that drops its oldest periods has not revised them.
    changed = ~np.isnan(old_series.values) & ~(
        np.abs(new_values - old_series.values) <= 1e-12 * np.abs(old_series.values)
    )
    changed[: max(old_series.get_index(new.windows[0].start), 0)] = False
    if not changed.any():
        return None
    metadata = {
        **key._asdict(),
        "frequency": key.frequency.value,
        "old_snapshot": old.snapshot,
        "snapshot": new.snapshot,
        "known_on": new.known_on,
    }
    columns = {
        "old_value": old_series.values,
        "new_value": new_values,
        "change": new_values - old_series.values,
        "period": old_series.periods,
    }
    return pl.DataFrame({name: values[changed] for name, values in columns.items()} | metadata)
