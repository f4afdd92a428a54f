"""The years and quarters, calendar or fiscal, of a range of periods."""

from datetime import date

import numpy as np
import polars as pl

from tourcast_dagster.domain.series import Floats, Frequency


def build_span_frame(frequency: Frequency, first: date, count: int, fiscal_year_start: int) -> pl.DataFrame:
    """Return each span within `count` periods from `first`, with its half-open period indices `begin` and `end`."""
    # One extra period at each end identifies the spans that extend outside the range.
    periods = pl.DataFrame({"period": frequency.list_periods(frequency.shift_period(first, -1), count + 2)})
    months = pl.col("period").dt.year() * 12 + pl.col("period").dt.month() - fiscal_year_start
    indexed = periods.with_columns(months=months, index=pl.int_range(pl.len()) - 1)
    spans = pl.concat(
        indexed.group_by(start=pl.col("months") // length * length, maintain_order=True)
        .agg(begin=pl.col("index").min(), end=pl.col("index").max() + 1)
        .with_columns(span=pl.lit(name), stop=pl.col("start") + length)
        for name, length in (("year", 12), ("quarter", 3))
    ).filter(pl.col("begin") >= 0, pl.col("end") <= count)

    def convert_to_date(months: pl.Expr) -> pl.Expr:
        return pl.date((months + fiscal_year_start - 1) // 12, (months + fiscal_year_start - 1) % 12 + 1, 1)

    year = pl.col("start") // 12 + int(fiscal_year_start > 1)
    quarter = pl.when(pl.col("span") == "quarter").then(pl.col("start") % 12 // 3 + 1)
    name = pl.format("FY{}" if fiscal_year_start > 1 else "{}", year)
    return spans.select(
        "span",
        "begin",
        "end",
        year=year.cast(pl.Int32),
        quarter=quarter.cast(pl.Int32),
        span_label=pl.coalesce(pl.format("{} Q{}", name, quarter), name),
        first_day=convert_to_date(pl.col("start")),
        last_day=convert_to_date(pl.col("stop")) - pl.duration(days=1),
    ).filter(pl.col("first_day") >= first)


def compute_span_coverage(frequency: Frequency, first: date, count: int, spans: pl.DataFrame) -> Floats:
    """Return period x span: the fraction of the period's days that lie in the span. Only a week is ever split."""
    date_ranges = spans.select("first_day", "last_day").rows()
    coverage = [frequency.compute_coverage(first, count, *date_range) for date_range in date_ranges]
    return np.reshape(coverage, (len(coverage), count)).T
