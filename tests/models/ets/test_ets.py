import warnings

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

from tourcast_dagster.models.ets.kernel import SEASON, run_recursion
from tourcast_dagster.models.ets.model import FORMS, fit_ets, search_ets
from tourcast_dagster.models.interface import FitError

KINDS = {"N": None, "A": "add", "M": "mul"}


def simulate_series(length=96, season=4, seed=1, alpha=0.4, gamma=0.15, slope=0.5, multiplicative=False, amplitude=20):
    """ETS(A,A,A) with a fixed slope, or ETS(M,A,M)."""
    rng = np.random.default_rng(seed)
    wave = amplitude * np.sin(2 * np.pi * (np.arange(season) + 0.3) / season)
    level, seasonals, values = 100.0, 1 + wave / 100 if multiplicative else wave, np.empty(length)
    for t, noise in enumerate(rng.normal(size=length)):
        level, i = level + slope, t % season
        if multiplicative:
            values[t] = level * seasonals[i] * (1 + 0.03 * noise)
            level *= 1 + alpha * 0.03 * noise
            seasonals[i] *= 1 + gamma * 0.03 * noise
        else:
            values[t] = level + seasonals[i] + 3 * noise
            level += alpha * 3 * noise
            seasonals[i] += gamma * 3 * noise
    return values


def build_statsmodels_model(values, form, **initial):
    return ETSModel(
        pd.Series(values),
        error=KINDS[form[0]],
        trend=KINDS[form[1]],
        damped_trend="d" in form,
        seasonal=KINDS[form[-1]],
        seasonal_periods=4,
        **initial,
    )


@pytest.mark.parametrize("form", FORMS)
def test_likelihood_and_forecast_equal_statsmodels_at_the_same_parameters(form):
    # statsmodels updates a multiplicative season from the new level, so the two agree only where gamma is 0.
    values = simulate_series(gamma=0, multiplicative=True) if form[-1] == "M" else simulate_series()
    fit = fit_ets(values, form, 4)
    trended, seasonal = form[1] != "N", form[-1] != "N"
    model = build_statsmodels_model(
        values,
        form,
        initialization_method="known",
        initial_level=fit.levels[0],
        initial_trend=fit.slopes[0] if trended else None,
        initial_seasonal=fit.seasonals[:4] if seasonal else None,
    )
    reference = model.smooth([fit.alpha] + [fit.beta] * trended + [fit.gamma] * seasonal + [fit.phi] * ("d" in form))
    tolerance = 1e-4 if form[-1] == "M" else 1e-9
    assert fit.likelihood.log == pytest.approx(reference.llf, rel=tolerance)
    assert fit.fitted == pytest.approx(reference.fittedvalues.to_numpy(), rel=tolerance)
    assert fit.forecast(11) == pytest.approx(reference.forecast(11).to_numpy(), rel=tolerance)


@pytest.mark.parametrize("form", ["ANN", "MAN", "AAdA", "MNA"])
def test_the_maximum_is_as_high_as_statsmodels_finds(form):
    values = simulate_series()
    with warnings.catch_warnings(action="ignore"):
        reference = build_statsmodels_model(values, form).fit(disp=False)
    assert fit_ets(values, form, 4).likelihood.log > reference.llf - 0.02


def test_a_changing_multiplicative_season_gives_the_predictions_and_likelihood_of_r():
    # forecast 9.0.2: ets(ts(values, frequency=4), "MAM", damped=TRUE, alpha=.4, beta=.1, gamma=.3, phi=.9)
    values = np.array([112, 131, 98, 84, 121, 146, 101, 95, 135, 151, 117, 97, 139, 170, 119, 110.0])
    level, slope, seasonals = 99.52781166, 3.51702354, [1.082897176, 1.248754942, 0.894378309, 0.773969572]
    parameters = np.array([0.4, 0.1 / 0.4, 0.3 / 0.6, 0.9, level, slope, *(np.array(seasonals) - 1)])
    states = np.empty((16, 4))
    residuals = run_recursion(values, parameters, np.eye(4), True, True, states)[:, -1]
    assert states[-4:, 0] == pytest.approx([140.183923, 160.333414, 120.838151, 103.702793], rel=1e-7)
    assert -8 * np.log(residuals @ residuals) == pytest.approx(-45.8224503, rel=1e-7)


@pytest.mark.parametrize(("relative", "multiplicative"), [(False, False), (True, False), (True, True), (False, True)])
def test_forward_derivatives_equal_finite_differences_with_missing_values(relative, multiplicative):
    values = simulate_series(40) / 100
    values[[0, 7, 8, 21, 39]] = np.nan
    point = np.array([0.4, 0.2, 0.3, 0.9, 1.0, 0.01, 0.1, 0.15, -0.1, -0.15])

    def linearize(parameters):
        return run_recursion(values, parameters, np.eye(4), relative, multiplicative, np.empty((40, 4)))

    perturbations = 1e-6 * np.eye(SEASON + 4)
    numeric = np.column_stack(
        [(linearize(point + h)[:, -1] - linearize(point - h)[:, -1]) / 2e-6 for h in perturbations]
    )
    assert linearize(point)[:, :-1] == pytest.approx(numeric, abs=1e-7)


def test_simulated_weights_are_recovered_through_gaps():
    values = simulate_series(3000)
    values[::17] = np.nan
    fit = fit_ets(values, "AAA", 4)
    assert (fit.alpha, fit.gamma, fit.slopes[-1]) == pytest.approx((0.4, 0.15, 0.5), abs=0.06)


@pytest.mark.parametrize(("multiplicative", "form"), [(False, "AAA"), (True, "MAM")])
def test_the_search_finds_the_simulated_form(multiplicative, form):
    assert search_ets(simulate_series(400, slope=1, gamma=0.05, multiplicative=multiplicative), 4).form == form


def test_a_gap_at_the_end_is_forecast_through():
    values = simulate_series()
    padded = fit_ets(np.append(values, [np.nan] * 3), "AAdA", 4)
    assert padded.forecast(6) == pytest.approx(fit_ets(values, "AAdA", 4).forecast(9)[3:])


def test_seasonality_is_detected_in_130_weeks():
    weeks = np.arange(130 + 52)
    truth = 100 + 20 * np.sin(2 * np.pi * weeks / 52)
    values = truth[:130] + np.random.default_rng(0).normal(0, 5, 130)
    assert np.abs(search_ets(values, 52).forecast(52) - truth[130:]).mean() < 4


def test_zeros_leave_only_additive_forms():
    values = np.maximum(simulate_series(slope=0) - 90, 0)
    assert "M" not in search_ets(values, 4).form
    with pytest.raises(FitError, match="MNM is multiplicative"):
        fit_ets(values, "MNM", 4)


def test_form_with_too_few_observations_raises_without_fallback():
    with pytest.raises(FitError, match="AAA requires 19 observations; got 15"):
        search_ets(simulate_series(15, 12), 12, ["AAA"])
