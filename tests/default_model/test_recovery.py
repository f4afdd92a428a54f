import numpy as np
import pytest

from tests.simulated_markets import run_forecast, simulate_demand

CLOSED = [0.01] * 12


def simulate_panel(own, others):
    return {"a": simulate_demand(own)} | {
        name: simulate_demand(others, seed=seed) for seed, name in enumerate("bcde", 1)
    }


@pytest.mark.parametrize("months", [6, 18, 40])
def test_closure_duration_does_not_predict_reopening(months):
    assert run_forecast(simulate_panel([0.01] * months, [0.01] * months)).compute_ratios().max() < 0.02


@pytest.mark.parametrize("ratio", [0, 0.002])
def test_closed_market_stays_closed_but_its_interval_allows_reopening(ratio):
    result = run_forecast(simulate_demand([ratio] * 20))
    assert result.compute_ratios().max() < 0.003
    assert result.divide_by_normal(result.compute_bands())[3, -1] > 0.2


def test_reopened_market_approaches_normal_without_exceeding_it():
    ratios = run_forecast(simulate_demand(CLOSED, 0.1, 0.25, 0.4)).compute_ratios()
    assert 0.38 < ratios[0] < ratios[5] < ratios[11]
    assert 0.65 < ratios[11] < 1


def test_reopened_peers_accelerate_the_recovery():
    own = [*CLOSED, 0.03, 0.05, 0.07]
    alone, with_peers = (
        run_forecast(simulate_panel(own, others)).compute_ratios()[-1]
        for others in ([0.01] * 15, [*CLOSED, 0.4, 0.6, 0.8])
    )
    assert with_peers > 1.5 * alone


def test_stalled_recovery_is_not_extrapolated():
    assert run_forecast(simulate_demand(CLOSED, 0.2, 0.4, [0.5] * 14)).compute_ratios() == pytest.approx(0.5, abs=0.04)


def test_long_stable_drop_becomes_the_normal_level():
    result = run_forecast(simulate_demand([0.1] * 80))
    assert result.get_baseline().disrupted[-1] < 96 + 60
    assert result.divide_by_normal(result.compute_bands()) == pytest.approx(0.1, rel=0.15)


def test_late_reporting_market_follows_the_common_shock():
    result = run_forecast(simulate_panel([], [0.5, 0.05]))
    assert result.compute_ratios()[:2] == pytest.approx([0.5, 0.05], rel=0.2)
    assert run_forecast(simulate_panel([], [1, 1])).compute_ratios() == pytest.approx(1, abs=0.05)


def test_intervals_widen_during_a_disruption():
    def compute_relative_width(values):
        result = run_forecast(values)
        return np.mean((result.compute_bands()[1] - result.compute_bands()[0]) / result.get_points())

    assert compute_relative_width(simulate_demand(CLOSED, 0.1, 0.3)) > 4 * compute_relative_width(
        simulate_demand([1] * 14)
    )


def test_relapsed_market_recovers_more_slowly_than_one_at_its_peak():
    relapsed, at_peak = (
        run_forecast(simulate_demand(CLOSED, 0.05, peak, peak, [0.15] * 3)).compute_ratios() for peak in (0.6, 0.15)
    )
    assert relapsed[-1] / relapsed[0] < 0.8 * at_peak[-1] / at_peak[0]
