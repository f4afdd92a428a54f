from datetime import date

import polars as pl

from tourcast_dagster.publish.checks.accuracy_drift import AccuracyDrift, compute_drift


def test_the_latest_six_dates_are_set_against_the_earlier_ones():
    misses = [2] * 6 + [8] * 6
    rows = {"as_of": [date(2020, month, 1) for month in range(1, 13)], "forecast": [100.0 + miss for miss in misses]}
    about = {"dataset": "d", "market": "m", "model": "tourcast", "mode": "ex_ante", "horizon": 1, "actual": 100.0}
    frame = pl.DataFrame(rows | about).with_columns(lower_80=pl.col("forecast") - 5, upper_80=pl.col("forecast") + 5)
    worse, steady = compute_drift(frame.lazy())["d"], compute_drift(frame.head(6).lazy())["d"]
    assert (worse, steady) == (AccuracyDrift(8, 2, 0), AccuracyDrift(2, None, 1))
    assert [(found.accuracy_holds, found.coverage_holds) for found in (worse, steady)] == [(False, False), (True, True)]
