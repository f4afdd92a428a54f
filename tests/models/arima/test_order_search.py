import warnings

import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.stattools import kpss as statsmodels_kpss

from tourcast_dagster.models.arima.estimation import fit_arima
from tourcast_dagster.models.arima.order import Order
from tourcast_dagster.models.arima.order_search import compute_kpss, search_arima, select_differencing


def draw_noise(length, seed=0):
    return np.random.default_rng(seed).normal(size=length)


def test_kpss_equals_statsmodels():
    values = np.cumsum(draw_noise(200))
    with warnings.catch_warnings(action="ignore"):
        assert compute_kpss(values) == pytest.approx(statsmodels_kpss(values, nlags=3)[0])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (lambda e: e, (0, 0)),
        (np.cumsum, (1, 0)),
        (lambda e: np.cumsum(np.cumsum(e)), (2, 0)),
        (lambda e: e + 3 * np.sin(np.arange(240) * np.pi / 6), (0, 1)),
    ],
    ids=["noise", "random walk", "integrated twice", "season"],
)
def test_differences_are_usually_those_simulated(shape, expected):
    chosen = [select_differencing(shape(draw_noise(240, seed)), 12) for seed in range(40)]
    assert np.mean([(order.d, order.D) == expected for order in chosen]) >= 0.8


@pytest.mark.parametrize("years", [2, 3, 5])
def test_short_white_noise_is_rarely_seasonally_differenced(years):
    assert np.mean([select_differencing(draw_noise(12 * years, seed), 12).D for seed in range(200)]) < 0.07


@pytest.mark.parametrize(
    ("ar", "ma", "order"),
    [
        ([1, -0.9, 0.5], [1], Order(2, 0, 0, season=12, constant=True)),
        ([1, -1], [1, 0.6], Order(0, 1, 1, season=12)),
        (
            np.convolve([1, -1], [1, *[0] * 11, -1]),
            np.convolve([1, -0.4], [1, *[0] * 11, -0.5]),
            Order(0, 1, 1, 0, 1, 1, 12),
        ),
    ],
    ids=["autoregression", "integrated moving average", "airline"],
)
def test_the_search_usually_does_as_well_as_the_true_order(ar, ma, order):
    as_good = []
    for seed in range(20):
        values = 100 + lfilter(ma, ar, draw_noise(420, seed))[120:]
        fit = search_arima(values, 12)
        same_sample = (fit.order.d, fit.order.D) == (order.d, order.D)
        as_good.append(same_sample and fit.likelihood.aicc < fit_arima(values, order).likelihood.aicc + 2)
    assert np.mean(as_good) >= 0.7


def test_differencing_is_selected_for_the_errors_not_for_an_integrated_regressor():
    driver = np.cumsum(draw_noise(200, 1))
    fit = search_arima(2 * driver + draw_noise(200), 1, driver[:, None])
    assert fit.order.d == 0
    assert fit.coefficients[0] == pytest.approx(2, abs=0.05)


def test_series_with_a_month_that_is_always_missing_is_forecast():
    truth = 100 + 40 * np.sin(np.arange(132) * np.pi / 6)
    values = truth[:120] + draw_noise(120)
    values[::12] = np.nan
    assert search_arima(values, 12).forecast(12)[1:] == pytest.approx(truth[121:], rel=0.1)


def test_seasonality_is_detected_in_three_years_of_weekly_data():
    truth = 100 + 20 * np.sin(2 * np.pi * np.arange(208) / 52)
    assert np.abs(search_arima(truth[:156] + 5 * draw_noise(156), 52).forecast(52) - truth[156:]).mean() < 5
