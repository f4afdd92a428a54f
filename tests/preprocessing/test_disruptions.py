from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.simulated_markets import compute_normal_demand, run_forecast, simulate_demand
from tourcast_dagster.domain.series import Frequency

REOPENING = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise", [0.02, 0.08])
def test_noise_is_not_a_disruption(seed, noise):
    baseline = run_forecast(simulate_demand(seed=seed, noise=noise, before=150)).get_baseline()
    assert baseline.disrupted == []
    assert baseline.latest_break is None


@pytest.mark.parametrize("start", [date(1961, 1, 1), date(2012, 7, 1), date(2040, 1, 1)])
def test_closure_is_detected_at_any_date(start):
    result = run_forecast(simulate_demand([0.02] * 14, REOPENING, [1] * 12), start=start)
    assert result.get_baseline().disrupted == list(range(96, 118))


@pytest.mark.parametrize("model", ["tourcast", "ets", "sarima", "theta"])
@pytest.mark.parametrize("closed", [0, 0.02])
def test_past_closure_does_not_affect_any_model(model, closed):
    result = run_forecast(simulate_demand([closed] * 20, REOPENING, [1] * 8), models=[model])
    assert result.compute_ratios(model=model) == pytest.approx(1, abs=0.06)


def test_disruptions_option_selects_raw_or_cleaned_demand():
    values, options = simulate_demand([0.02] * 6, [1] * 4), {"snaive": {"disruptions": True}}
    assert run_forecast(values, models=["snaive"]).get_points(model="snaive") == pytest.approx(values[-12:])
    assert run_forecast(values, models=["snaive"], options=options).compute_ratios(model="snaive") == pytest.approx(
        1, abs=0.06
    )


def test_transient_shock_is_not_repeated_next_year():
    result = run_forecast(simulate_demand([0.4] * 4, [1] * 3))
    assert result.get_baseline().disrupted == [96, 97, 98, 99]
    assert result.compute_ratios() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("ratio", [0.6, 0.8, 1.4])
def test_permanent_level_shift_is_a_break(ratio):
    result = run_forecast(simulate_demand([ratio] * 12))
    assert result.get_baseline().disrupted == []
    assert result.get_baseline().latest_break.endswith("from 2009-01")
    assert result.compute_ratios() == pytest.approx(ratio, rel=0.06)


@pytest.mark.parametrize("ratio", [0, 0.4, 2])
def test_outlier_at_the_origin_has_little_effect(ratio):
    assert run_forecast(simulate_demand(ratio)).compute_ratios() == pytest.approx(1, abs=0.12)


def test_other_markets_lower_the_detection_threshold():
    mild, others = (
        simulate_demand([0.8] * 2),
        {name: simulate_demand([0.3] * 2, seed=seed) for seed, name in enumerate("bcd", 1)},
    )
    assert run_forecast(mild).get_baseline().disrupted == []
    assert run_forecast({"a": mild} | others).get_baseline().disrupted == [96, 97]


def test_one_disrupted_peer_does_not_make_an_outlier_a_shared_drop():
    past = [0.02] * 12 + [1] * 24
    markets = {name: simulate_demand(past, [1] * 6, seed=seed) for seed, name in enumerate("cdefg", 1)}
    result = run_forecast({"a": simulate_demand(past, [1] * 5, 0.3), "b": simulate_demand(past, [0.1] * 6)} | markets)
    assert result.compute_ratios() == pytest.approx(1, abs=0.15)


def test_history_that_starts_in_a_disruption_is_not_read_as_growth():
    result = run_forecast(simulate_demand([0.02] * 12, REOPENING, [1] * 28, before=0))
    assert result.get_baseline().disrupted[:12] == list(range(12))
    assert result.compute_ratios() == pytest.approx(1, abs=0.08)


def test_one_normal_year_suffices_to_detect_a_disruption():
    result = run_forecast(simulate_demand([0.02] * 14, REOPENING, [1] * 6, before=14))
    assert result.get_baseline().disrupted == list(range(14, 36))
    assert result.compute_ratios() == pytest.approx(1, abs=0.1)


def test_methodology_change_after_a_gap_is_learned_in_a_year():
    flat = 500 * np.exp(0.02 * np.random.default_rng(1).standard_normal(14))
    assert run_forecast(np.concatenate([simulate_demand(), [np.nan] * 24, flat])).get_points() == pytest.approx(
        500, rel=0.15
    )


def test_seasonal_closure_is_not_a_disruption():
    result = run_forecast(simulate_demand() * (np.arange(96) % 12 >= 3))
    assert result.get_baseline().disrupted == []
    assert not result.compute_bands()[:, :3].any()
    assert result.compute_ratios()[3:] == pytest.approx(1, abs=0.06)


def test_disruption_is_detected_in_quarterly_demand():
    result = run_forecast(
        simulate_demand([0.02] * 5, 0.3, 0.6, [1] * 4, before=40, season=4), frequency=Frequency.QUARTER
    )
    assert result.get_baseline().disrupted == list(range(40, 47))
    assert result.get_points() == pytest.approx(compute_normal_demand(55, 4)[-4:], rel=0.06)


@given(st.sampled_from([1e-4, 3.7, 1e6]), st.lists(st.sampled_from([0, 0.03, 0.5, 1, 1.5]), max_size=12))
def test_scaling_demand_scales_the_forecast_and_its_intervals(scale, ratios):
    values = simulate_demand(ratios, before=48)
    unscaled, scaled = run_forecast(values), run_forecast(values * scale)
    assert scaled.get_baseline().disrupted == unscaled.get_baseline().disrupted
    assert scaled.compute_bands() / scale == pytest.approx(unscaled.compute_bands(), rel=1e-3, abs=1e-3)
