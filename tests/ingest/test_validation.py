from datetime import date

import numpy as np
import polars as pl
import pytest

from tests.workspaces import FIRST_PERIOD, simulate_visits
from tourcast_dagster.domain.observations import OBSERVATIONS
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.ingest.snapshot_statistics import compute_change_statistics, count_absent_periods
from tourcast_dagster.ingest.validation import run_snapshot_checks

OLD = simulate_visits("A", 72)


def build_observations(values):
    rows = {
        "period": Frequency.MONTH.list_periods(FIRST_PERIOD, len(values)),
        "value": pl.Series(values, nan_to_null=True),
    }
    constants = {"variable": "arrivals", "frequency": "month", "kind": "market", "lag_days": 0, "flag": None}
    frames = [pl.DataFrame(rows | constants | {"market": market}) for market in "AB"]
    return pl.concat(frames).select(OBSERVATIONS.names()).cast(OBSERVATIONS)


def validate_snapshot(new, old=OLD, is_demand=True, edit=lambda rows: rows):
    rows = edit(build_observations(new))
    pair = tuple(Series(Frequency.MONTH, FIRST_PERIOD, values).slice_periods() for values in (old, new))
    changes = compute_change_statistics({("A", "arrivals", "month"): pair}, is_demand)
    statistics = changes.with_columns(absent_periods=count_absent_periods(rows))
    return {c.name: c.detail for c in run_snapshot_checks(rows, statistics, [], is_demand) if not c.passed}


def replace_values(values, index, new):
    values = values.copy()
    values[index] = new
    return values


def test_true_zeros_a_collapse_and_an_ordinary_revision_are_valid():
    assert (
        validate_snapshot(np.concatenate([replace_values(OLD, slice(60, 72), OLD[60:] * 1.17), [900, 0, 0, 12]])) == {}
    )


def test_a_typo_in_the_newest_value_can_be_corrected():
    assert validate_snapshot(OLD, replace_values(OLD, -1, OLD[-1] * 10)) == {}


def test_a_revision_to_a_year_of_closure_is_not_a_restatement():
    closed = replace_values(OLD, slice(60, 72), 5)
    assert validate_snapshot(replace_values(closed, slice(60, 72), 50), closed) == {}


@pytest.mark.parametrize(
    ("new", "check", "finding"),
    [
        (replace_values(OLD, 3, -1), "no_negative_counts", "A has the value -1"),
        (np.append(OLD, OLD[:-2].max() * 10), "new_values_plausible", "A is at 10.0 times its record"),
        (OLD[:-2], "history_not_shrunk", "A loses its last 2 period(s)"),
        (replace_values(OLD, slice(0, 36), np.nan), "history_not_shrunk", "A loses 50% of its values"),
        (OLD / 1000, "history_not_restated", "A has a year restated by 100%"),
        (replace_values(OLD, 40, OLD[40] * 10), "history_not_restated", "A has a year restated by"),
    ],
)
def test_bad_values_fail_their_own_check_alone(new, check, finding):
    failures = validate_snapshot(new)
    assert list(failures) == [check] and finding in failures[check]


@pytest.mark.parametrize(
    ("edit", "check"),
    [
        (lambda rows: pl.concat([rows, rows.head(1)]), "unique_keys"),
        (lambda rows: rows.filter(pl.col("period") != date(2019, 3, 1)), "consecutive_periods"),
        (lambda rows: rows.with_columns(pl.col("period").dt.month_end()), "consecutive_periods"),
        (lambda rows: rows.drop("lag_days"), "columns"),
    ],
)
def test_a_broken_table_fails_its_own_check_alone(edit, check):
    assert list(validate_snapshot(OLD, edit=edit)) == [check]


def test_a_driver_may_be_rebased_but_not_replaced():
    assert validate_snapshot(OLD / 1000, is_demand=False) == {}
    assert list(validate_snapshot(OLD * np.linspace(0.1, 3, 72), is_demand=False)) == ["history_not_restated"]
