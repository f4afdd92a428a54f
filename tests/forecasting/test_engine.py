from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.workspaces import FIRST_PERIOD, simulate_visits
from tourcast_dagster import registry
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.demo.world import build_demo_dataset, build_demo_panel
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.forecasting import workers
from tourcast_dagster.forecasting.engine import Engine
from tourcast_dagster.forecasting.workers import Runner
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.vintages import Vintage
from tourcast_dagster.models.interface import Fitted, Model, Summary, each_market
from tourcast_dagster.postprocessing.frames import build_forecast_frame
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths

AS_OF = date(2019, 7, 1)


class MemoryFitStore(dict):
    def load_fits(self, keys):
        return {key: self[key] for key in keys if key in self}

    def save_fits(self, texts):
        self.update(texts)


def build_archive(lengths=(66, 64), **settings):
    markets = {
        name: (Vintage(date(2030, 1, 1), (Series(Frequency.MONTH, FIRST_PERIOD, simulate_visits(name, length)),)),)
        for name, length in zip("ABCDEFG", lengths, strict=False)
    }
    return Archive.from_markets(Dataset(**settings), markets)


def compute_frame(engine, models=("tourcast", "ets"), as_of=AS_OF, dates=()):
    *_, forecast = engine.compute_forecasts([*dates, as_of], models)
    return build_forecast_frame([reconcile_paths(forecast, model) for model in models])


@pytest.mark.parametrize(("months", "last"), [(66, date(2020, 12, 1)), (70, date(2021, 4, 1)), (72, date(2021, 12, 1))])
def test_all_markets_run_to_18_months_ahead_or_the_end_of_next_year(months, last):
    frame = compute_frame(Engine(build_archive((months, months - 2))), ["snaive"], date(2025, 1, 1))
    assert frame.group_by("market").agg(pl.max("period"))["period"].to_list() == [last, last]


def test_a_dates_forecast_is_independent_of_the_other_requested_dates():
    others = [date(2018, 3, 1), date(2019, 5, 1), date(2019, 6, 1)]
    assert_frame_equal(
        compute_frame(Engine(build_archive()), dates=others), compute_frame(Engine(build_archive())), check_exact=True
    )


def test_stored_fits_are_not_computed_again_and_give_the_same_numbers():
    store = MemoryFitStore()
    first, second = Engine(build_archive(), store=store), Engine(build_archive(), store=store)
    assert_frame_equal(compute_frame(first), compute_frame(second), check_exact=True)
    assert (first.computed > 0, second.computed) == (True, 0)


def test_noise_in_the_last_digits_refits_nothing_but_a_setting_refits_its_model():
    store, original = MemoryFitStore(), build_archive()
    compute_frame(Engine(original, store=store), ["sarima", "ets"])
    noisy = Engine(transform_archive(original, lambda series, _: series.values * (1 + 2e-16)), store=store)
    compute_frame(noisy, ["sarima", "ets"])
    reconfigured = Engine(original, {"ets": {"disruptions": False}}, store=store)
    compute_frame(reconfigured, ["sarima", "ets"])
    assert (noisy.computed, reconfigured.computed) == (0, 2)


def test_worker_processes_and_shards_give_identical_forecasts(monkeypatch):
    archive = build_archive((66, 64, 66, 50, 66))
    sequential = compute_frame(Engine(archive, runner=Runner(1)))
    monkeypatch.setattr(workers, "_MIN_MARKETS_TO_SHARD", 2)
    monkeypatch.setattr(workers, "_MIN_PARALLEL_FITS", 0)
    assert_frame_equal(compute_frame(Engine(archive, runner=Runner(2))), sequential, check_exact=True)


@pytest.mark.parametrize(
    ("predict", "reason"),
    [
        (lambda market: 1 / 0, "unexpected ZeroDivisionError"),
        (lambda market: np.full(market.horizon, np.nan), "not finite"),
        (lambda market: np.full(market.horizon, 1e12), "explodes"),
    ],
)
def test_an_invalid_fit_is_recorded_as_a_failure(monkeypatch, predict, reason):
    def fit(market, options):
        values = predict(market) if market.name == "A" else np.ones(market.horizon)
        return Fitted(lambda future: values, Summary("test"))

    load = registry.load_model
    monkeypatch.setattr(registry, "load_model", lambda name: Model(each_market(fit)) if name == "arima" else load(name))
    [forecast] = Engine(build_archive(), runner=Runner(1)).compute_forecasts([AS_OF], ["arima"])
    fits = forecast.fits["arima"]
    assert (fits["A"].forecast, reason in fits["A"].reason, fits["B"].reason) == (None, True, None)


def transform_archive(archive, transform):
    def transform_history(history):
        return tuple(replace(v, windows=tuple(replace(s, values=transform(s, v)) for s in v.windows)) for v in history)

    demand = {key: transform_history(history) for key, history in archive.demand.items()}
    return replace(
        archive, demand=demand, drivers={key: transform_history(history) for key, history in archive.drivers.items()}
    )


LEAK_DATE = date(2024, 3, 20)
LEAK_MODELS = ("tourcast", "sarimax", "rmidas_weekly_search", "bayesbag", "lasso")


@pytest.fixture(scope="module")
def world():
    """The simulated world with every kind of driver: search as overlapping windows, and a later vintage of all."""
    truth = build_demo_panel()

    def build_history(windows, lag_days):
        later = tuple(replace(series, values=series.values * 1.1) for series in windows)
        return Vintage(date(2027, 1, 1), windows, lag_days), Vintage(date(2027, 2, 1), later, lag_days)

    drivers = {}
    for key, (series,) in truth.drivers.items():
        if key.variable.startswith("search:") and key.market in ("Fictoria", "Simland"):
            parts = (series.slice_periods(start, start + 260) for start in range(0, len(series) - 60, 200))
            windows = tuple(replace(part, values=100 * part.values / np.nanmax(part.values)) for part in parts)
            drivers[key._replace(source="trends", variable=key.variable[7:])] = build_history(windows, 2)
        elif not key.variable.startswith("search:"):
            drivers[key] = build_history((series,), 60 if key.frequency is Frequency.QUARTER else 15)
    markets = {name: build_history((truth.demand[name],), lag) for name, lag in (("Fictoria", 18), ("Simland", 77))}
    dataset = build_demo_dataset().model_copy(update={"drivers": ("drivers", "trends")})
    archive = Archive.from_markets(dataset, markets, drivers=drivers)
    return archive, compute_frame(Engine(archive, runner=Runner(1)), LEAK_MODELS, LEAK_DATE)


def is_known(series, vintage):
    ends = series.frequency.list_periods(series.start, len(series) + 1)[1:]
    return (ends + vintage.lag_days <= np.datetime64(LEAK_DATE)) & (vintage.known_on == date(2027, 1, 1))


def test_values_unknown_on_a_date_do_not_affect_its_forecasts(world):
    archive, before = world
    rng = np.random.default_rng(1)
    scrambled = transform_archive(
        archive, lambda s, v: np.where(is_known(s, v), s.values, s.values * rng.uniform(0, 9, len(s)))
    )
    assert set(before["model"]) == set(LEAK_MODELS)
    assert_frame_equal(
        compute_frame(Engine(scrambled, runner=Runner(1)), LEAK_MODELS, LEAK_DATE), before, check_exact=True
    )


@pytest.mark.parametrize(
    ("input_name", "model"), [("demand", "tourcast"), ("gdp", "sarimax"), ("trends", "rmidas_weekly_search")]
)
def test_known_values_affect_the_forecasts(world, input_name, model):
    archive, before = world

    def perturb_known_values(series, vintage):
        recent = series.periods > np.datetime64(LEAK_DATE - timedelta(days=400))
        return np.where(recent & is_known(series, vintage), series.values * 1.04, series.values)

    transformed = transform_archive(archive, perturb_known_values)
    drivers = {
        key: (transformed if input_name in (key.source, key.variable) else archive).drivers[key]
        for key in archive.drivers
    }
    perturbed = replace(transformed if input_name == "demand" else archive, drivers=drivers)
    after = compute_frame(Engine(perturbed, runner=Runner(1)), [model], LEAK_DATE)
    assert not np.allclose(after["forecast"], before.filter(model=model)["forecast"], rtol=1e-6)
