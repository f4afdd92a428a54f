import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tourcast_dagster.config.derived import sort_by_dependency
from tourcast_dagster.config.section import validate_section
from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.formula import evaluate_formula, parse_formula

VALUES = {"spend": np.array([6.0, 10.0]), "nights": np.array([3.0, 0.0])}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("spend - nights - 1", [2, 9]),
        ("spend / 2 / 2", [1.5, 2.5]),
        ("1 + spend * 2", [13, 21]),
        ("-(spend+nights)*.5e1", [-45, -50]),
        ("1 / (spend / nights)", [0.5, np.nan]),
    ],
)
def test_operators_have_the_usual_precedence_and_division_by_zero_is_undefined(text, expected):
    assert evaluate_formula(parse_formula(text), VALUES.get) == pytest.approx(expected, nan_ok=True)


@given(st.text("ab1.e+-*/() _'", max_size=12))
def test_any_text_is_parsed_or_refused_with_a_value_error(text):
    try:
        assert parse_formula(f"({text})") == parse_formula(text)
    except ValueError as error:
        assert str(error).startswith(("expected", "the number"))


def build_settings(datasets, formulas):
    derived = {name: {"formula": text} for name, text in formulas.items()}
    return validate_section(Settings, {"datasets": {"arrivals": {}, **datasets}, "derived": derived})


@pytest.mark.parametrize(
    ("datasets", "formulas", "message"),
    [
        ({"nights": {"ratio_to": "arivals"}}, {}, "nights.ratio_to: there is no dataset 'arivals'. Did you mean 'arr"),
        ({}, {"a": "nights / arrivals"}, "derived.a.formula: there is no dataset 'nights'"),
        ({"a": {"ratio_to": "a"}}, {}, "cycle: datasets.a.ratio_to names 'a'"),
        ({"a": {"ratio_to": "b"}, "b": {"weight_dataset": "a"}}, {}, "cycle: .*datasets.b.weight_dataset names 'a'"),
        ({}, {"a": "b * arrivals", "b": "c", "c": "a"}, "cycle: .*derived.b.formula names 'c'"),
        ({"a": {"ratio_to": "b"}}, {"b": "arrivals"}, "'b' is a derived measure"),
        ({}, {"Arrivals": "arrivals"}, "derived.Arrivals: the name is already a dataset's"),
        ({}, {"a": "2 * period_days"}, "derived.a.formula: the formula names no dataset"),
        ({}, {"a": "arrivals ** 2"}, r"found '\*' at character 11"),
        ({}, {"a": "abs(arrivals)"}, r"found '\(' at character 4"),
        ({}, {"a": "arrivals / 5,000"}, "found ',' at character 13"),
        ({}, {"a": "(arrivals"}, "found the end of the formula"),
        ({}, {"a": "(" * 300}, "found the end of the formula"),
        ({}, {"a": "(" * 301}, "at most 300 characters"),
    ],
)
def test_invalid_settings_are_refused_with_their_cause(datasets, formulas, message):
    with pytest.raises(TourcastError, match=message):
        build_settings(datasets, formulas)


def test_every_name_is_sorted_after_its_dependencies():
    datasets = {"spend": {"ratio_to": "nights"}, "nights": {"ratio_to": "arrivals"}}
    settings = build_settings(datasets, {"net": "spend - tax", "tax": "spend / 10"})
    assert sort_by_dependency(settings.datasets, settings.derived) == ["arrivals", "nights", "spend", "tax", "net"]
