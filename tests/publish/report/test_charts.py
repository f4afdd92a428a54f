import re
from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.table_fixtures import build_test_tables
from tourcast_dagster.publish.report.charts import build_fan_chart
from tourcast_dagster.publish.report.notation import Notation

TIMELINE = build_test_tables(["Japan"])["timeline"]


def parse_points(path):
    return [(float(x), float(y)) for x, y in re.findall(r"(-?[\d.]+) (-?[\d.]+)", path)]


def invert_y_axis(chart, height):
    """The value at a height, by the axis's first and last labels."""
    (bottom, low), (top, high) = (
        (y, float(text.replace("bn", "e9").replace("m", "e6").replace("k", "e3")))
        for y, text in (chart.y_ticks[0], chart.y_ticks[-1])
    )
    return low + (high - low) * (height - bottom) / (top - bottom)


@given(st.floats(1e-3, 1e10), st.booleans())
def test_the_line_and_the_bands_can_be_read_off_the_axis(scale, from_zero):
    chart = build_fan_chart(
        TIMELINE.with_columns(pl.col(pl.Float64) * scale / 100_000), Notation(), from_zero=from_zero
    )
    for style, value in {"actual": 1, "forecast": 1.1}.items():
        assert invert_y_axis(chart, parse_points(chart.paths[style])[-1][1]) == pytest.approx(value * scale, rel=0.003)
    for style, ends in {"band80": [0.99, 1.21], "band95": [0.88, 1.32]}.items():
        at_the_end = sorted(invert_y_axis(chart, y) / scale for x, y in parse_points(chart.paths[style]) if x == 100)
        assert at_the_end == pytest.approx(ends, rel=0.003)


def test_a_disruption_is_shaded_between_the_right_years():
    chart = build_fan_chart(
        TIMELINE.with_columns(is_disrupted=pl.col("period").dt.year() == 2025), Notation(), from_zero=True
    )
    left, right = map(float, re.fullmatch(r"M([\d.]+) 0H([\d.]+)V.*Z", chart.paths["disrupted"]).groups())
    years = {text: x for x, text, _ in chart.x_ticks}
    half_a_month = 100 / 47 / 2
    assert (left, right) == pytest.approx((years["2025"] - half_a_month, years["2026"] - half_a_month), abs=0.1)


def test_a_gap_breaks_the_line():
    gapped = TIMELINE.with_columns(value=pl.when(pl.col("period") != date(2025, 3, 1)).then("value"))
    assert build_fan_chart(gapped, Notation(), from_zero=True).paths["actual"].count("M") == 2


@pytest.mark.parametrize("from_zero", [True, False])
def test_all_zero_demand_has_an_axis(from_zero):
    chart = build_fan_chart(TIMELINE.with_columns(pl.col(pl.Float64) * 0), Notation(), from_zero=from_zero)
    assert {invert_y_axis(chart, y) for _, y in parse_points(chart.paths["forecast"])} == {0}
