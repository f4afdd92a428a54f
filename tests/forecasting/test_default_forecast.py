import numpy as np
import polars as pl
import pytest

import tourcast_dagster
from tests.simulated_markets import START, compute_normal_demand, run_forecast, simulate_demand
from tourcast_dagster.domain.series import Frequency

MONTH = Frequency.MONTH


def test_the_forecast_is_the_mean_of_its_members_with_the_documented_weights():
    fits = run_forecast(simulate_demand()).forecast.fits
    expected = {"structural": 0.5, "airline": 0.15, "smoothing": 0.1, "pooled": 0.25}
    # Noise in the history moves a little weight to `structural`.
    assert fits["tourcast"]["a"].weights == pytest.approx(expected, abs=0.002)
    blend = sum(weight * fits[name]["a"].forecast for name, weight in fits["tourcast"]["a"].weights.items())
    assert fits["tourcast"]["a"].forecast == pytest.approx(blend, rel=1e-9)


def test_a_member_that_cannot_be_fitted_is_left_out_with_its_reason():
    fits = run_forecast(simulate_demand(before=18)).forecast.fits
    assert fits["tourcast"]["a"].weights == pytest.approx({"structural": 2 / 3, "pooled": 1 / 3}, abs=0.002)
    assert "36 periods" in fits["airline"]["a"].reason


def test_other_models_do_not_change_the_default():
    with_benchmarks = run_forecast(
        simulate_demand(), models=["tourcast", "sarima", "ets"], options={"sarima": {"disruptions": False}}
    )
    assert np.array_equal(with_benchmarks.get_points(), run_forecast(simulate_demand()).get_points())


def test_the_pooled_member_uses_the_growth_of_other_markets():
    growing = {name: simulate_demand(seed=seed) * 1.01 ** np.arange(96) for seed, name in enumerate("bcde", 1)}
    alone, pooled = (
        run_forecast({"a": simulate_demand()} | others).compute_ratios(model="pooled").mean()
        for others in ({}, growing)
    )
    assert alone == pytest.approx(1, abs=0.015)
    assert 1.02 < pooled < 1.01**12


def test_a_driver_that_leads_demand_improves_the_default():
    bookings = np.exp(0.15 * np.random.default_rng(5).standard_normal(122))
    months = MONTH.list_periods(START, 120)
    frame = pl.DataFrame({"month": months, "visitors": simulate_demand(before=120) * bookings[:120]})
    drivers = pl.DataFrame({"month": months, "bookings": 5000 * bookings[2:]})
    truth = (compute_normal_demand(122) * bookings)[120:]
    without, informed = (tourcast_dagster.forecast(frame, 2, drivers=given)["forecast"] for given in (None, drivers))
    assert np.abs(informed - truth).mean() < np.abs(without - truth).mean() / 2
