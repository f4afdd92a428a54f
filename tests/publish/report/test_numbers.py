import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tourcast_dagster.publish.report.numbers import (
    MISSING,
    format_interval,
    format_number,
    format_percent,
    format_probability,
    format_signed,
)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (68_345_678, "68.3m"),
        (412_499, "412k"),
        (999_600, "1.00m"),
        (9_996, "10.0k"),
        (8_424, "8,420"),
        (999.6, "1,000"),
        (73.45, "73.5"),
        (2.675, "2.68"),
        (12.0, "12"),
        (0.7341, "0.734"),
        (-1_234_567, "-1.23m"),
        (1.5e9, "1.50bn"),
        (-1e-12, "0"),
        (None, MISSING),
        (math.nan, MISSING),
        (math.inf, MISSING),
    ],
)
def test_a_number_is_formatted_to_three_significant_digits(value, text):
    assert format_number(value) == text


@given(st.floats(0.1, 1e15), st.sampled_from([1, -1]))
def test_rounding_moves_a_number_by_at_most_half_a_percent(size, sign):
    text = format_number(sign * size).replace(",", "")
    for unit, power in {"tn": "e12", "bn": "e9", "m": "e6", "k": "e3"}.items():
        text = text.replace(unit, power)
    assert float(text) == pytest.approx(sign * size, rel=0.00501)


def test_changes_are_signed_unless_zero():
    assert [format_signed(value) for value in (1_200_000, -412_000, 1e-9, None)] == ["+1.20m", "-412k", "0", MISSING]
    assert [format_percent(value, sign=True) for value in (0.042, -0.87, 0.0996, -1e-5)] == [
        "+4.2%",
        "-87%",
        "+10%",
        "0%",
    ]


def test_a_narrow_interval_gets_another_digit():
    assert format_interval(68_270_000, 68_340_000) == "68.27m to 68.34m"
    assert format_interval(66_100_000, 70_400_000) == "66.1m to 70.4m"


def test_a_probability_is_never_0_or_100_percent():
    assert [format_probability(value) for value in (0, 0.33, 1)] == ["under 5%", "35%", "over 95%"]
