"""Properties of every univariate model, tested through the model interface."""

from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tourcast_dagster import registry
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.models.interface import FitError, Future, Market, Task

FITTED = ["theta", "ets", "arima", "sarima"]
ALL = ["naive", "snaive", *FITTED]


def fit_model(name, values, frequency=Frequency.MONTH, horizon=14, **options):
    values = np.array(values, dtype=float)
    values.flags.writeable = False
    market = Market("Japan", Series(frequency, date(2001, 1, 1), values), horizon, np.zeros(len(values), dtype=bool))
    model = registry.load_model(name)
    return model.fit(Task((market,), model.options(**options)))["Japan"]


def forecast_values(*args, **options):
    return fit_model(*args, **options).predict(Future())


@st.composite
def draw_history(draw):
    frequency = draw(st.sampled_from(Frequency))
    length = draw(st.integers(3, 30) | st.integers(30, 160))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    season = draw(st.sampled_from([0, 0.3, 1.5])) * np.resize(rng.normal(size=frequency.season), length)
    logs = season + np.cumsum(rng.normal(0, 0.05, length)) + rng.normal(0, 0.1, length)
    values = rng.poisson(draw(st.sampled_from([0.3, 20, 1e6])) * np.exp(logs)).astype(float)
    gaps = rng.random(length) < draw(st.sampled_from([0, 0.05, 0.4]))
    gaps[[0, -2, -1]] = False
    return np.where(gaps, np.nan, values), frequency


@pytest.mark.parametrize("name", FITTED)
@given(draw_history())
def test_any_history_of_three_periods_gets_a_forecast_of_its_own_size(name, history):
    values, frequency = history
    result = forecast_values(name, values, frequency)
    assert result.shape == (14,)
    assert np.abs(result).max() <= 20 * np.nanmax(values)


@pytest.mark.parametrize("name", FITTED)
@given(draw_history(), st.sampled_from([1e-3, 7.0, 1e9]))
def test_scaling_demand_scales_the_forecast(name, history, factor):
    values, frequency = history
    expected = pytest.approx(forecast_values(name, values, frequency), abs=1e-5 * np.nanmax(values))
    assert forecast_values(name, values * factor, frequency) / factor == expected


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("level", [0, 0.1, 250])
def test_constant_demand_stays_constant(name, level):
    assert forecast_values(name, [level] * 60) == pytest.approx([level] * 14)


@pytest.mark.parametrize("name", ["ets", "arima", "sarima"])
def test_linear_trend_is_extrapolated(name):
    assert forecast_values(name, 10 + 3 * np.arange(60)) == pytest.approx(10 + 3 * np.arange(60, 74), rel=1e-4)


@pytest.mark.parametrize("name", ["snaive", "theta", "ets", "sarima"])
@pytest.mark.parametrize("frequency", [Frequency.DAY, Frequency.MONTH, Frequency.QUARTER])
def test_an_exact_season_with_a_zero_and_a_gap_repeats(name, frequency):
    truth = np.resize(np.arange(frequency.season) ** 2 % 11 * 10.0, 101 + 14)
    values = truth[:101].copy()
    values[[30, 98]] = np.nan
    assert forecast_values(name, values, frequency) == pytest.approx(truth[101:], abs=0.5)


@pytest.mark.parametrize(("name", "length"), [("snaive", 11), *((name, 2) for name in FITTED)])
def test_too_short_a_history_fails_with_the_length_needed(name, length):
    with pytest.raises(FitError, match=f"requires {length + 1} observations; got {length}"):
        fit_model(name, range(length))


def test_naive_repeats_the_last_value():
    assert forecast_values("naive", [3, np.nan, 8], horizon=2).tolist() == [8, 8]


def test_snaive_fails_for_a_month_that_was_never_seen():
    with pytest.raises(FitError, match="horizon 2 in every past season"):
        fit_model("snaive", [1, np.nan, 3, 4] * 3, Frequency.QUARTER)


def test_only_the_baselines_fit_uncleaned_demand_by_default():
    assert [name for name in ALL if not registry.load_model(name).options().disruptions] == ["naive", "snaive"]


def test_a_given_form_or_order_is_the_one_fitted():
    values = np.random.default_rng(0).poisson(100, 60)
    assert fit_model("ets", values, form="MAdM").summary.specification == "ETS(M,Ad,M)"
    assert fit_model("arima", values, order=[1, 0, 0]).summary.specification == "ARIMA(1,0,0) with mean"
    airline = fit_model("sarima", values, order=[0, 1, 1], seasonal_order=[0, 1, 1], log=True)
    assert airline.summary.specification == "ARIMA(0,1,1)(0,1,1)[12], in logs"


def test_a_drift_in_logs_is_steady_growth():
    growth = 100 * 1.02 ** np.arange(54)
    assert forecast_values("arima", growth[:40], order=[0, 1, 0], constant=True, log=True) == pytest.approx(growth[40:])


@pytest.mark.parametrize("name", ["ets", "sarima"])
def test_log_fit_with_zeros_is_unit_invariant(name):
    values = np.random.default_rng(0).poisson(np.resize([0.2, 5, 40, 9], 60))
    small, large = (forecast_values(name, values * unit, Frequency.QUARTER, log=True) / unit for unit in (1, 1000))
    assert small == pytest.approx(large, abs=1e-3)
    assert small[2] == pytest.approx(40, rel=0.3)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ets", {"form": "AMA"}, "pattern"),
        ("ets", {"form": "MAM", "log": True}, "already multiplies"),
        ("arima", {"order": [0, 3, 0]}, "less than or equal to 2"),
        ("arima", {"order": [0, 1, 1], "seasonal_order": [0, 1, 1]}, "no setting 'seasonal_order'"),
        ("sarima", {"seasonal_order": [0, 1, 1]}, "set 'order' too"),
    ],
)
def test_invalid_option_is_rejected(name, options, message):
    with pytest.raises(ValidationError, match=message):
        registry.load_model(name).options(**options)
