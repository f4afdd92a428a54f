import doctest

import numpy as np
import polars as pl
import pytest
from statsmodels.tsa.ardl import ARDL

from tests.models.simulated_demand import ALMON, compute_almon_weights, simulate_market
from tourcast_dagster import TourcastError, fit_model, forecast
from tourcast_dagster.research import fitted_model, fitting


def build_frames(count=144):
    rng = np.random.default_rng(0)
    price, log = rng.normal(0, 0.05, count).cumsum(), np.zeros(count)
    for t in range(1, count):
        log[t] = 0.4 * log[t - 1] - 0.6 * price[t] + 0.1 * np.sin(t * np.pi / 6) + rng.normal(0, 0.02)
    periods = (np.datetime64("2007-01") + np.arange(count)).astype("datetime64[D]")
    demand = pl.DataFrame({"market": "North", "period": periods, "value": 50_000 * np.exp(log)})
    return demand, pl.DataFrame({"period": periods, "fare": 100 * np.exp(price)})


DEMAND, DRIVERS = build_frames()


def test_coefficients_standard_errors_and_residuals_agree_with_statsmodels():
    options = {"demand_lags": 2, "driver_lags": 2, "criterion": "none", "disruptions": False, "calendar": False}
    fitted = fit_model(DEMAND, "ardl", drivers=DRIVERS, options={"ardl": options})
    fixed = np.column_stack([np.arange(144) / 144, np.eye(12)[np.arange(144) % 12, 1:]])
    demand, fare = np.log(DEMAND["value"].to_numpy()), np.log(DRIVERS.select("fare").to_numpy())
    expected = ARDL(demand, 2, fare, 2, fixed=fixed).fit()
    order, actual = [1, 2, 3, 4, 5, 0, *range(6, 18)], fitted.coefficients
    assert actual["term"].to_list()[:7] == ["demand"] * 2 + ["fare"] * 3 + ["constant", "trend"]
    assert actual["lag"].to_list()[:6] == [1, 2, 0, 1, 2, None]
    assert actual["estimate"].to_numpy() == pytest.approx(expected.params[order], rel=1e-5)
    assert actual["std_error"].to_numpy() == pytest.approx(expected.bse[order], rel=1e-5)
    assert fitted.residuals["residual"].to_numpy() == pytest.approx(expected.resid, abs=1e-8)
    assert fitted.fitted_values["period"].equals(DEMAND["period"][2:])


def repeat_last_value(history, horizon):
    return np.full(horizon, history[-1])


@pytest.mark.parametrize(
    ("model", "expected_frames"),
    [
        ("tourcast", {"components"}),
        ("airline", set()),
        (repeat_last_value, set()),
        ("rmidas", {"coefficients", "residuals"}),
        ("sarimax", {"coefficients"}),
        ("bayesbag", {"coefficients", "residuals", "posterior_draws", "bag_estimates"}),
        ("lasso", {"coefficients", "residuals", "inclusion_probabilities"}),
        ("xgboost", {"feature_importance"}),
        ("random_forest", {"feature_importance"}),
    ],
)
def test_each_model_fills_the_frames_that_it_has(model, expected_frames):
    fitted = fit_model(DEMAND, model, drivers=DRIVERS, workers=1)
    names = {"coefficients", "residuals", "posterior_draws", "bag_estimates", "inclusion_probabilities"}
    assert {
        name for name in names | {"feature_importance", "components"} if len(getattr(fitted, name))
    } == expected_frames
    assert "for North" in repr(fitted)
    if "feature_importance" in expected_frames:
        assert fitted.feature_importance["importance"].sum() == pytest.approx(1)


def test_pandas_input_gives_pandas_frames_and_the_forecast_of_the_pipeline():
    demand = DEMAND.to_pandas()
    fitted = fit_model(demand, "rmidas", drivers=DRIVERS, workers=1)
    expected = forecast(demand, 5, "rmidas", drivers=DRIVERS, workers=1)
    demand["value"] *= 2
    assert fitted.compute_forecast(5).equals(expected)
    assert fitted.coefficients["equation"].unique().tolist() == [1, 2, 3]


def test_the_elasticity_of_uncleaned_demand_is_the_simulated_one():
    fitted = fit_model(DEMAND, "rmidas", drivers=DRIVERS, options={"rmidas": {"disruptions": False}})
    ((_, driver, elasticity, lower, upper),) = fitted.elasticities.rows()
    assert (driver, elasticity) == ("fare", pytest.approx(-0.6 / (1 - 0.4), abs=0.05))
    assert lower < -1 < upper


def test_posterior_draws_have_the_analytic_mean_and_standard_deviation():
    fitted = fit_model(DEMAND, "bayesian_adl", drivers=DRIVERS)
    moments = fitted.posterior_draws.group_by("term", "lag").agg(mean=pl.mean("value"), sd=pl.std("value"))
    rows = moments.join(fitted.coefficients, on=["term", "lag"])
    assert len(rows) == 16
    assert ((rows["mean"] - rows["estimate"]) / rows["std_error"]).abs().max() < 0.1
    assert rows["sd"].to_numpy() == pytest.approx(rows["std_error"].to_numpy(), rel=0.06)


def test_lag_weights_recover_the_simulated_almon_weights():
    (block,) = simulate_market(search=0.6).fit("midas").build_details()["lag_weights"]
    assert block["weight"] == pytest.approx(compute_almon_weights(*ALMON), abs=0.02)


def test_a_failed_market_warns_and_the_summary_escapes_names():
    demand = pl.concat([DEMAND.with_columns(market=pl.lit("<i>")), DEMAND.tail(8)])
    with pytest.warns(UserWarning, match="North"):
        fitted = fit_model(demand, "ardl", drivers=DRIVERS)
    assert "&lt;i&gt;" in fitted._repr_html_() and "<i>" not in fitted._repr_html_()
    with pytest.raises(TourcastError, match="`market` must be one of"):
        fitted.plot_diagnostics("North")


@pytest.mark.parametrize(("model", "message"), [("ardl", "requires income"), ("naive,snaive", "single model")])
def test_an_unusable_model_is_refused(model, message):
    with pytest.raises(TourcastError, match=message):
        fit_model(DEMAND, model)


@pytest.mark.parametrize("module", [fitting, fitted_model])
def test_docstring_examples(module):
    pytest.importorskip("matplotlib").use("agg")
    result = doctest.testmod(module, extraglobs={"fit_model": fit_model, "demand": DEMAND, "drivers": DRIVERS})
    assert result.attempted and not result.failed
