"""The Great Expectations suites that accept or reject a snapshot: over its rows, and over its changes by series."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from tourcast_dagster.domain.errors import format_names
from tourcast_dagster.domain.observations import OBSERVATIONS, SERIES_KEY, VERSION_COLUMNS
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.ingest.expectations import Expectation, find_failing_rows
from tourcast_dagster.ingest.value_bounds import Bound
from tourcast_dagster.store.raw import Check

CHECKS = {
    "columns": "The snapshot has every column of an observation.",
    "unique_keys": "No series has two values for one period.",
    "no_negative_counts": "No count is negative. Zero is a valid count.",
    "consecutive_periods": "Periods lie on their frequency's grid, and a publisher's table skips none.",
    "same_series": "Your file does not change the frequency, merge markets, or bring new ones in place of others.",
    "new_values_plausible": "No new value is over four times the record, in another unit, cut off or a placeholder.",
    "history_not_shrunk": "No series ends earlier, loses a tenth of its values, or returns to an older export's.",
    "history_not_restated": "No year of a series has moved by over 30% since the last accepted one.",
}
# A driver source has hundreds of countries, and every edition restates a few of them.
_MIN_DRIVER_PASS_RATE = 0.9
_MAX_STORED_ROWS = 20


@dataclass(frozen=True)
class _Rule:
    check: str
    expectation: Expectation
    # The format string that describes a failing row by its columns.
    finding: str


def _build_range_rule(check: str, column: str, finding: str, **arguments: float) -> _Rule:
    return _Rule(check, Expectation("ExpectColumnValuesToBeBetween", {"column": column, **arguments}), finding)


def run_snapshot_checks(
    observations: pl.DataFrame, statistics: pl.DataFrame, bounds: Sequence[Bound], is_demand: bool
) -> list[Check]:
    """Return the result of each of `CHECKS`. `statistics` has one row per series, in which a null passes."""
    if missing := [name for name in OBSERVATIONS if name not in observations.columns]:
        return [Check("columns", False, f"it lacks {format_names(missing)}")]
    failures: dict[str, Check] = {}
    for check in (*_check_rows(observations, is_demand), *_check_bounds(bounds), *_check_series(statistics, is_demand)):
        failures.setdefault(check.name, check)
    return [failures.get(name, Check(name, True)) for name in CHECKS]


def _check_rows(observations: pl.DataFrame, is_demand: bool) -> Iterator[Check]:
    period, frequency = pl.col("period"), pl.col("frequency")
    grid_period = (
        pl.when(frequency == Frequency.MONTH)
        .then(period.dt.month_start())
        .when(frequency == Frequency.QUARTER)
        .then(period.dt.truncate("1q"))
        .when(frequency == Frequency.WEEK)
        .then(period - pl.duration(days=(period - period.first().over(SERIES_KEY)).dt.total_days() % 7))
        .otherwise(period)
    )
    # Numeric columns keep the conversion to pandas and the expectations fast on a million rows.
    rows = observations.select(
        *SERIES_KEY,
        "period",
        "value",
        _key=pl.struct(*SERIES_KEY, "period", VERSION_COLUMNS).hash(),
        days_off_grid=(period - grid_period).dt.total_days().fill_null(1),
    )
    rules = [
        _Rule("unique_keys", Expectation("ExpectColumnValuesToBeUnique", {"column": "_key"}), "repeats {period}"),
        _build_range_rule(
            "consecutive_periods", "days_off_grid", "has {period}, which starts no {frequency}", max_value=0
        ),
    ]
    if is_demand:
        rules.append(
            _build_range_rule("no_negative_counts", "value", "has the value {value:g} in {period}", min_value=0)
        )
    return _apply_rules(rows, rules)


def _check_bounds(bounds: Sequence[Bound]) -> Iterator[Check]:
    for check in dict.fromkeys(bound.check for bound in bounds):
        rows = pl.DataFrame([bound._asdict() for bound in bounds if bound.check == check]).drop("check")
        expectations = (
            Expectation(
                "ExpectColumnPairValuesAToBeGreaterThanB", {"column_A": high, "column_B": low, "or_equal": True}
            )
            for high, low in (("value", "minimum"), ("maximum", "value"))
        )
        rules = [_Rule(check, expectation, "has {value:,.10g} in {period}, {cause}") for expectation in expectations]
        yield from _apply_rules(rows.unique(["market", "period"], keep="first", maintain_order=True), rules)


def _check_series(statistics: pl.DataFrame, is_demand: bool) -> Iterator[Check]:
    history_rate = 1 if is_demand else _MIN_DRIVER_PASS_RATE
    limits = (
        ("consecutive_periods", "absent_periods", 0, "skips {absent_periods:.0f} recent period(s)"),
        ("new_values_plausible", "ratio_to_max", 4, "is at {ratio_to_max:.1f} times its record"),
        ("history_not_shrunk", "periods_withdrawn", 0, "loses its last {periods_withdrawn:.0f} period(s)"),
        ("history_not_shrunk", "share_lost", 0.1, "loses {share_lost:.0%} of its values"),
        ("history_not_restated", "share_restated", 0.3, "has a year restated by {share_restated:.0%}"),
    )
    rules = [
        _build_range_rule(check, column, finding, max_value=limit, mostly=history_rate if "history" in check else 1)
        for check, column, limit, finding in limits
        if column in statistics.columns and statistics[column].count()
    ]
    if "change" in statistics.columns and statistics["change"].count():
        rules.append(_Rule("same_series", Expectation("ExpectColumnValuesToBeNull", {"column": "change"}), "{change}"))
    return _apply_rules(statistics, rules)


def _apply_rules(frame: pl.DataFrame, rules: Sequence[_Rule]) -> Iterator[Check]:
    """Yield a failed check for each rule that `frame` breaks."""
    for rule, failing in zip(rules, find_failing_rows(frame, [rule.expectation for rule in rules]), strict=True):
        if rows := failing.head(_MAX_STORED_ROWS).drop("_key", strict=False).to_dicts():
            findings = [f"{row['market'] or row['variable']} {rule.finding.format(**row)}" for row in rows[:2]]
            detail = ", ".join(findings) + (f" and {len(failing) - 2:,} more" if len(failing) > 2 else "")
            texts = tuple({key: "" if value is None else str(value) for key, value in row.items()} for row in rows)
            yield Check(rule.check, False, detail, texts)
