"""Published tables with round numbers, built without fitting a model."""

from datetime import date

import polars as pl

from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.postprocessing.spans import build_span_frame
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.tables import cast_to_schema, get_table_schema

SPECIAL_NAMES = ["=1+1", "<script>", "'; DROP TABLE forecasts; --", "../x", "日本"]
SPECIAL_NAMES += ["{=1+1}", "=Brief!$A$1", "<r>&</r>", '"><img src=x>', "{{ 7 * 7 }}", "http://127.0.0.1/x"]
BANDS = {"lower_80": 0.9, "upper_80": 1.1, "lower_95": 0.8, "upper_95": 1.2}
FIRST_PERIOD = date(2024, 1, 1)


def build_table(name, rows, **constants):
    """A table from a frame or from dicts. Columns that are not given are null, but for `dataset`."""
    frame = pl.DataFrame(rows).with_columns(**{key: pl.lit(value) for key, value in constants.items()})
    absent = {key: pl.lit("visits" if key == "dataset" else None) for key in get_table_schema(name) if key not in frame}
    return cast_to_schema(name, frame.with_columns(**absent))


def build_test_tables(
    markets=("Japan", "Peru"), frequency="month", past=30, horizon=18, aggregate="sum", level=100_000.0
):
    """The first market has `level` in every past period, the second half of that, and so on. Forecasts are 10% more.

    By default the actuals run from January 2024 to June 2026, and the forecasts to December 2027.
    """
    step = Frequency(frequency)
    origin, as_of = step.shift_period(FIRST_PERIOD, past - 1), step.shift_period(FIRST_PERIOD, past)
    periods = pl.DataFrame(
        {"period": step.list_periods(FIRST_PERIOD, past + horizon), "position": range(past + horizon)}
    )
    sizes = pl.DataFrame({"market": list(markets), "size": [level / (n + 1) for n in range(len(markets))]})
    is_forecast = pl.col("position") >= past
    timeline = sizes.join(periods, how="cross").with_columns(
        is_forecast=is_forecast, value=pl.col("size") * pl.when(is_forecast).then(1.1).otherwise(1)
    )
    combined = getattr(pl.col("value"), aggregate)()
    total = timeline.group_by("period", "position", "is_forecast", maintain_order=True).agg(combined)
    total = total.with_columns(market=pl.lit("All markets"), group=pl.lit("All markets"))
    both = pl.concat([timeline.with_columns(is_group=False), total.with_columns(is_group=True)], how="diagonal")
    spans = build_span_frame(step, FIRST_PERIOD, past + horizon, 1).with_columns(position=pl.int_ranges("begin", "end"))
    outlook = (
        both.join(spans.explode("position"), on="position", maintain_order="left")
        .group_by("market", "is_group", "span", "year", "quarter", "span_label", "first_day", "last_day")
        .agg(combined, pl.col("is_forecast").any())
        .sort("market", "span", "first_day")
        .with_columns(prior_year=pl.col("value").shift().over("market", "quarter"))
        .with_columns(growth=pl.col("value") / pl.col("prior_year") - 1, estimated=0)
    )
    metadata = {"model": "tourcast", "as_of": as_of, "origin": origin}
    release = {"release": f"{as_of}-1", "is_this": True, "as_of": as_of, "title": "Visits", "is_simulated": False}
    return {name: cast_to_schema(name) for name in load_table_definitions()} | {
        "timeline": build_table("timeline", _add_intervals(timeline), is_disrupted=False, is_surprise=False),
        "forecasts": build_table("forecasts", _add_intervals(timeline.filter(is_forecast), past), **metadata),
        "group_forecasts": build_table("group_forecasts", _add_intervals(total.filter(is_forecast), past), **metadata),
        "outlook": build_table("outlook", _add_intervals(outlook)),
        "markets": build_table(
            "markets", sizes, frequency=frequency, aggregate=aggregate, origin=origin, is_disrupted=False
        ),
        "market_groups": build_table("market_groups", sizes, group="All markets"),
        "releases": build_table("releases", [release], status="draft"),
    }


def _add_intervals(rows, past=None):
    bands = {name: pl.when("is_forecast").then(pl.col("value") * factor) for name, factor in BANDS.items()}
    horizon = {} if past is None else {"horizon": pl.col("position") - past + 1}
    return rows.with_columns(forecast="value", unadjusted="value", **bands, **horizon)


def list_market_names(count):
    return [f"Market {number}" for number in range(1, count + 1)]


def write_tables(tables, directory):
    directory.mkdir(exist_ok=True)
    for name, frame in tables.items():
        frame.write_parquet(directory / f"{name}.parquet")
    return directory
