import warnings

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.statespace.sarimax import SARIMAX

from tourcast_dagster.models.arima.estimation import build_airline_order, fit_arima
from tourcast_dagster.models.arima.order import Order
from tourcast_dagster.models.interface import FitError

ORDERS = [
    Order(0, 0, 0, constant=True),
    Order(2, 0, 1, constant=True),
    Order(0, 1, 0, constant=True),
    Order(0, 2, 2),
    Order(3, 1, 0),
    build_airline_order(4),
    Order(1, 0, 1, 1, 1, 1, 4, constant=True),
    Order(3, 1, 1, 2, 0, 0, 4),
    Order(1, 1, 0, 0, 1, 2, 4),
]
GAPS = {"whole": [], "gaps": [0, 2, 3, 6, *range(40, 52), 77, 118]}


def simulate_series(length=120, seed=3):
    """(1 - 0.5 B)(1 - B^4) y = (1 - 0.6 B^4) e, on a fixed season."""
    shocks = np.random.default_rng(seed).normal(size=length)
    season = np.resize([50, 53, 48, 47], length)
    return season + lfilter([1, 0, 0, 0, -0.6], np.convolve([1, -0.5], [1, 0, 0, 0, -1]), shocks)


def build_statsmodels_model(values, order, regressors):
    return SARIMAX(
        values,
        exog=regressors if regressors.size else None,
        order=order[:3],
        seasonal_order=order[3:7] if order.season > 1 else (0, 0, 0, 0),
        use_exact_diffuse=True,
    )


def build_design(order, length, extra):
    trend = np.arange(length, dtype=float)[:, None] ** (order.d + order.D)
    return np.hstack([trend[:, : order.constant], extra])


def get_log_likelihood(result):
    """Return the log likelihood without the diffuse periods, whose terms do not depend on the parameters."""
    diffuse = result.filter_results.forecasts_error_diffuse_cov
    return result.llf if diffuse is None else result.llf_obs[diffuse[0, 0] < 1e-8].sum()


@pytest.mark.parametrize("regressors", [0, 2])
@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize("order", ORDERS, ids=lambda order: order.name)
def test_likelihood_and_forecast_equal_statsmodels_at_the_same_parameters(order, gaps, regressors):
    extra = np.random.default_rng(0).normal(size=(130, regressors))
    values = simulate_series() + extra[:120].sum(axis=1)
    values[GAPS[gaps]] = np.nan
    fit = fit_arima(values, order, extra[:120])

    columns = build_design(order, 130, extra)
    arma, count = fit.arma_coefficients, fit.likelihood.count
    variance = fit.sigma**2 * (count - fit.likelihood.parameter_count + 1) / count
    parameters = [fit.constant] * order.constant + [*fit.coefficients, *arma.values(), variance]
    reference = build_statsmodels_model(values, order, columns[:120]).filter(parameters)
    assert fit.likelihood.log == pytest.approx(get_log_likelihood(reference), abs=1e-5)
    assert fit.forecast(10, extra[120:]) == pytest.approx(reference.forecast(10, exog=columns[120:]), rel=1e-6)
    assert fit.fitted[20:] == pytest.approx(reference.fittedvalues[20:], rel=1e-6)

    earlier = build_statsmodels_model(values[:60], order, columns[:60]).filter(parameters)
    shorter = fit.replace_data(values[:60], extra[:60])
    assert shorter.forecast(9, extra[60:]) == pytest.approx(earlier.forecast(9, exog=columns[60:69]), rel=1e-6)


@pytest.mark.parametrize(
    "order", [build_airline_order(4), Order(1, 0, 0, 0, 1, 1, 4, constant=True)], ids=lambda order: order.name
)
def test_the_maximum_is_the_one_that_statsmodels_finds(order):
    extra = np.random.default_rng(0).normal(size=(120, 1))
    values = simulate_series() + 2 * extra[:, 0]
    values[GAPS["gaps"]] = np.nan
    with warnings.catch_warnings(action="ignore"):
        reference = build_statsmodels_model(values, order, build_design(order, 120, extra)).fit(
            disp=False, cov_type="oim"
        )
    fit = fit_arima(values, order, extra)
    assert fit.likelihood.log == pytest.approx(get_log_likelihood(reference), abs=0.02)
    assert fit.coefficients[0] == pytest.approx(reference.params[int(order.constant)], abs=0.01)
    assert fit.standard_errors[0] == pytest.approx(reference.bse[int(order.constant)], rel=0.05)


def test_simulated_coefficients_are_recovered():
    fit = fit_arima(simulate_series(4000), Order(1, 0, 0, 0, 1, 1, 4))
    assert {**fit.arma_coefficients, "sigma": fit.sigma} == pytest.approx(
        {"ar1": 0.5, "sma1": -0.6, "sigma": 1}, abs=0.04
    )


def test_constant_collinear_and_differenced_away_regressors_change_nothing():
    driver = np.random.default_rng(0).normal(size=130)
    values = simulate_series() + driver[:120]
    redundant = np.column_stack([np.full(130, 7.0), driver, 3 * driver + 1, np.arange(130), np.arange(130) % 4 == 0])
    fit, plain = (
        fit_arima(values, build_airline_order(4), redundant[:120]),
        fit_arima(values, build_airline_order(4), driver[:120, None]),
    )
    assert np.isnan(fit.standard_errors).tolist() == [True, False, True, True, True]
    assert fit.forecast(10, redundant[120:]) == pytest.approx(plain.forecast(10, driver[120:, None]))


def test_thousands_of_missing_periods_before_the_series_change_nothing():
    values = simulate_series()
    late = fit_arima(np.append(np.full(4000, np.nan), values), build_airline_order(4))
    assert late.forecast(8) == pytest.approx(fit_arima(values, build_airline_order(4)).forecast(8), rel=1e-3)


def test_unobserved_seasonal_index_leaves_other_forecasts_equal_to_statsmodels():
    values = simulate_series()
    values[1::4] = np.nan
    fit = fit_arima(values, build_airline_order(4))
    reference = build_statsmodels_model(values, build_airline_order(4), np.empty(0)).filter(
        [*fit.arma_coefficients.values(), 1]
    )
    assert fit.forecast(4)[[0, 2, 3]] == pytest.approx(reference.forecast(4)[[0, 2, 3]])
    with pytest.raises(FitError, match="too many missing values"):
        fit_arima(values, Order(0, 0, 0, 0, 2, 0, 4))


def test_short_series_error_states_the_required_observations():
    with pytest.raises(FitError, match=r"\(0,1,1\)\[12\] requires 17 observations; got 15"):
        fit_arima(simulate_series(15), build_airline_order(12))


def test_unidentified_seasonal_term_stays_at_zero():
    assert fit_arima(simulate_series(23), build_airline_order(12)).arma_coefficients["sma1"] == 0


@pytest.mark.parametrize("length", [88, 94, 100])
def test_higher_likelihood_mode_is_found_on_us_departures_to_africa(data, length):
    rows = pl.read_csv(data / "panels" / "us_outbound.csv").filter(pl.col("month") >= "2013", market="Africa")
    values = rows.sort("month")["arrivals"].to_numpy()[:length] / 1e4
    with warnings.catch_warnings(action="ignore"):
        reference = SARIMAX(np.diff(values), order=(1, 0, 1)).fit([0.6, -0.9, 1], disp=False)
    assert fit_arima(values, Order(1, 1, 1)).likelihood.log > reference.llf - 0.02


@pytest.mark.parametrize("order", [Order(2, 0, 1), Order(0, 2, 2), Order(1, 0, 1, 1, 1, 1, 4)])
def test_error_variances_agree_with_statsmodels(order):
    values = simulate_series(400)
    fit = fit_arima(values, order)
    model = build_statsmodels_model(values, order, np.empty(0))
    reference = model.filter([*fit.arma_coefficients.values(), fit.sigma**2]).get_forecast(10).var_pred_mean
    assert fit.compute_error_variances(10) == pytest.approx(reference, rel=0.02)
