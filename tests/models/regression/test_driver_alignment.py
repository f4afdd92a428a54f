from datetime import date

import numpy as np
import pytest

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.forecasting.engine import Engine
from tourcast_dagster.forecasting.workers import Runner
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.vintages import Vintage

TODAY = date(2020, 1, 15)
T = np.arange(156)
BASE_DEMAND = 10_000 * np.exp(0.2 * np.sin(T * np.pi / 6) + 0.002 * T + np.random.default_rng(0).normal(0, 0.01, 156))


def fit_model(model, demand, driver, name="plan"):
    """Fit through the engine, which cleans demand first. The driver's last 12 values are planned future values."""

    def build_history(values):
        return (Vintage(TODAY, (Series(Frequency.MONTH, date(2008, 1, 1), values),)),)

    drivers = {SeriesKey("drivers", "", name, Frequency.MONTH): build_history(driver)}
    archive = Archive.from_markets(Dataset(horizon=12), {"a": build_history(demand[:144])}, drivers=drivers)
    (forecast,) = Engine(archive, runner=Runner(workers=1)).compute_forecasts([TODAY], [model])
    return forecast.fits[model]["a"]


@pytest.mark.parametrize("model", ["sarimax", "ardl", "rmidas", "adl", "bayesbag", "bma", "lasso", "ridge"])
def test_level_shifts_explained_by_a_driver_are_restored(model):
    seats = np.exp(0.3 * (T > 40) + 0.4 * (T > 86) + 0.2 * (T > 120) + 0.3 * (T > 148))
    demand = BASE_DEMAND * seats**0.7
    assert fit_model(model, demand, seats).forecast == pytest.approx(demand[144:], rel=0.06)


@pytest.mark.parametrize("model", ["sarimax", "ardl", "bayesbag", "bma", "lasso", "ridge"])
def test_outliers_explained_by_a_driver_are_restored(model):
    festival = np.isin(T, [20, 45, 63, 91, 110, 137, 150]).astype(float)
    demand = BASE_DEMAND * 1.4**festival
    assert fit_model(model, demand, festival).forecast == pytest.approx(demand[144:], rel=0.08)


def test_unexplained_break_stays_removed():
    seats = np.exp(np.random.default_rng(1).normal(0, 0.02, 156).cumsum())
    (effect,) = fit_model("ardl", BASE_DEMAND * seats**0.7 * 1.5 ** (T > 90), seats).summary.effects
    assert effect.elasticity == pytest.approx(0.7, abs=0.1)


@pytest.mark.parametrize("model", ["sarimax", "ardl", "bma"])
def test_seats_that_collapsed_with_demand_keep_their_effect(model):
    routes = np.exp(0.3 * (T > 30) + 0.2 * (T > 60) + 0.3 * (T > 148) + np.random.default_rng(2).normal(0, 0.03, 156))
    collapse = np.interp(T, [85, 86, 92, 110], [1, 0.05, 0.08, 1])
    demand = BASE_DEMAND * routes**0.7 * collapse
    assert fit_model(model, demand, routes * collapse**0.6).forecast == pytest.approx(demand[144:], rel=0.1)


@pytest.mark.parametrize("model", ["sarimax", "ardl", "bayesbag"])
def test_recovering_driver_does_not_double_count_the_recovery(model):
    routes = np.exp(0.3 * (T > 30) + 0.2 * (T > 60) + np.random.default_rng(2).normal(0, 0.03, 156))
    collapse = np.interp(T, [127, 128, 134, 156], [1, 0.05, 0.08, 1])
    demand = BASE_DEMAND * routes**0.7 * collapse
    assert fit_model(model, demand, routes * collapse).forecast.sum() == pytest.approx(demand[144:].sum(), rel=0.2)


@pytest.mark.parametrize("model", ["sarimax", "ardl", "adl", "lasso"])
def test_sentiment_is_used_under_default_settings(model):
    sentiment = np.exp(np.random.default_rng(3).normal(0, 0.1, 156))
    assert fit_model(model, BASE_DEMAND * sentiment, sentiment, "sentiment").forecast == pytest.approx(
        (BASE_DEMAND * sentiment)[144:], rel=0.06
    )


def test_sarimax_finds_the_lead_of_a_search_query():
    interest = np.exp(np.random.default_rng(3).normal(0, 0.1, 157))
    result = fit_model("sarimax", BASE_DEMAND * interest[:-1], interest[1:145], "search: hotels")
    assert result.summary.specification.endswith("on search_index[1]")
    assert result.forecast[0] == pytest.approx(BASE_DEMAND[144] * interest[144], rel=0.03)
