import numpy as np
import pytest
from statsmodels.tsa.forecasting.theta import ThetaModel
from statsmodels.tsa.seasonal import seasonal_decompose

from tourcast_dagster.models.ets.theta import fit_theta
from tourcast_dagster.models.numerics.decomposition import estimate_seasonal_indices


def simulate_series(amplitude, length=245):
    rng = np.random.default_rng(2)
    level = 200 + np.cumsum(rng.normal(1, 3, length)) + rng.normal(0, 4, length)
    return level * (1 + amplitude * np.sin(np.arange(length) * np.pi / 6))


@pytest.mark.parametrize("season", [1, 12])
def test_forecasts_agree_with_statsmodels(season):
    values = simulate_series(0.3 * (season > 1))
    reference = ThetaModel(values, period=12, deseasonalize=season > 1, method="mul").fit().forecast(24)
    assert fit_theta(values, season).forecast(24) == pytest.approx(reference.to_numpy(), rel=0.005)


@pytest.mark.parametrize("model", ["additive", "multiplicative"])
def test_seasonal_indices_agree_with_statsmodels_even_with_missing_peaks(model):
    values = simulate_series(0.3)
    reference = seasonal_decompose(values, model, period=12).seasonal[:12]
    tolerance = 0.04 * np.ptp(reference)
    assert estimate_seasonal_indices(values, 12, model == "multiplicative") == pytest.approx(
        reference, abs=tolerance / 2
    )
    values[3::36] = np.nan
    assert estimate_seasonal_indices(values, 12, model == "multiplicative") == pytest.approx(reference, abs=tolerance)


def test_linear_trend_is_extrapolated_at_half_its_slope():
    assert fit_theta(10.0 + 2 * np.arange(30)).forecast(3) == pytest.approx([69, 70, 71], abs=0.01)


def test_white_noise_is_not_seasonal():
    assert np.ptp(np.diff(fit_theta(np.random.default_rng(0).normal(100, 5, 96), 12).forecast(12))) < 1e-9
