import numpy as np
import pytest
from statsmodels.tsa.statespace.structural import UnobservedComponents

from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.models.structural.calendar_effects import RegressorGroup
from tourcast_dagster.models.structural.estimation import fit_structural
from tourcast_dagster.models.structural.parameters import StructuralParameters

MONTH, PARAMS = Frequency.MONTH, StructuralParameters()


def simulate_local_level(seed, count=168):
    """A local level with a fixed season."""
    generator = np.random.default_rng(seed)
    level = np.cumsum(0.02 * generator.standard_normal(count))
    return level + np.resize(0.2 * generator.standard_normal(12), count) + 0.04 * generator.standard_normal(count)


@pytest.mark.parametrize("seed", range(3))
def test_forecast_matches_a_kalman_filter_with_the_true_model(seed):
    logs = simulate_local_level(seed, 156)
    reference = UnobservedComponents(logs, "llevel", seasonal=12, stochastic_seasonal=False)
    expected, actual = reference.filter([0.04**2, 0.02**2]).get_forecast(12), fit_structural(logs, MONTH, 12, PARAMS)
    assert actual.forecast == pytest.approx(expected.predicted_mean, abs=0.05)
    assert np.sqrt(actual.variance) == pytest.approx(expected.se_mean, rel=0.35)


def test_variance_and_past_errors_are_calibrated():
    series = [simulate_local_level(seed) for seed in range(60)]
    fits = [fit_structural(logs[:156], MONTH, 12, PARAMS) for logs in series]
    errors = [(logs[156:] - fit.forecast) / np.sqrt(fit.variance) for logs, fit in zip(series, fits, strict=True)]
    assert np.std(errors) == pytest.approx(1, abs=0.15)
    assert np.nanstd([fit.errors for fit in fits], axis=(0, 1)) == pytest.approx(1, abs=0.15)


def test_outlier_is_distinguished_from_jump():
    logs = simulate_local_level(0, 156)
    logs[60] += 0.6
    logs[110:] -= 0.5
    fit = fit_structural(logs, MONTH, 1, PARAMS)
    assert (np.abs(fit.outliers).argmax(), np.abs(fit.jumps).argmax()) == (60, 110)
    assert (fit.outliers[60], fit.jumps[110]) == pytest.approx((0.6, -0.5), abs=0.12)


def test_only_the_relevant_regressor_is_included():
    relevant, irrelevant = np.random.default_rng(9).standard_normal((2, 168, 1))
    groups = [RegressorGroup("relevant", relevant, 0.2, 0.05), RegressorGroup("irrelevant", irrelevant, 0.2, 0.05)]
    fit = fit_structural((simulate_local_level(1) + 0.08 * relevant[:, 0])[:156], MONTH, 12, PARAMS, groups)
    assert fit.inclusion_probabilities["relevant"] > 0.99 > 0.2 > fit.inclusion_probabilities["irrelevant"]
    assert fit.calendar == pytest.approx(0.08 * relevant[:, 0], abs=0.03)


def test_gaps_have_little_effect_on_the_forecast():
    logs = simulate_local_level(2, 156)
    with_gaps = np.where(np.arange(156) % 7 == 3, np.nan, logs)
    assert fit_structural(with_gaps, MONTH, 12, PARAMS).forecast == pytest.approx(
        fit_structural(logs, MONTH, 12, PARAMS).forecast, abs=0.04
    )


def test_growth_is_damped_after_one_year():
    forecast = fit_structural(0.01 * np.arange(120) + simulate_local_level(3, 120) / 10, MONTH, 240, PARAMS).forecast
    assert forecast[12] - forecast[0] == pytest.approx(0.12, abs=0.025)
    assert forecast[228] - forecast[216] == pytest.approx(0, abs=0.002)
