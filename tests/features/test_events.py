import numpy as np
import pytest

from tests.simulated_markets import START, get_month, run_forecast, simulate_demand
from tourcast_dagster.domain.panel import Event

HALVED = simulate_demand([0.5] * 6)


def build_event(kind, first=96, last=None, market="a"):
    return Event(market, get_month(first), last and get_month(last), kind, START)


def test_temporary_event_effect_stops_at_its_end():
    result = run_forecast(HALVED, [build_event("temporary", last=103)])
    assert result.compute_ratios() == pytest.approx([0.5] * 2 + [1] * 10, rel=0.07)


def test_temporary_event_excludes_a_drop_below_the_detection_threshold():
    values = simulate_demand([0.85] * 6)
    result = run_forecast(values, [build_event("temporary", last=101)])
    assert result.get_baseline().disrupted == list(range(96, 102))
    assert result.compute_ratios() == pytest.approx(1, abs=0.04)
    assert run_forecast(values).compute_ratios().mean() < 0.92


@pytest.mark.parametrize("kind", ["ongoing", "permanent"])
def test_open_ended_event_suppresses_the_recovery(kind):
    values = simulate_demand([0.1] * 3, 0.3, 0.5, 0.5)
    assert run_forecast(values).compute_ratios()[-1] > 0.7
    assert run_forecast(values, [build_event(kind)]).compute_ratios() == pytest.approx(0.5, rel=0.12)


@pytest.mark.parametrize("ratio", [0.4, 1.3])
def test_permanent_event_is_a_break_from_its_first_month(ratio):
    result = run_forecast(simulate_demand(ratio), [build_event("permanent")])
    assert result.get_baseline().disrupted == []
    assert result.get_baseline().latest_break.endswith("from 2009-01")
    assert result.compute_ratios() == pytest.approx(ratio, rel=0.1)


def test_recovery_starts_at_the_end_of_an_ongoing_event():
    ratios = run_forecast(simulate_demand([0.02] * 10), [build_event("ongoing", last=108)]).compute_ratios()
    assert ratios[:3] == pytest.approx(0.02, rel=0.1)
    assert ratios[3] > 0.15
    assert ratios[-1] > 0.8


def test_planned_event_repeats_the_effect_of_earlier_ones():
    values = simulate_demand()
    values[[30, 64]] *= 1.5
    ratios = run_forecast(values, [build_event("planned", index) for index in (30, 64, 100)]).compute_ratios()
    assert ratios == pytest.approx([1] * 4 + [1.5] + [1] * 7, rel=0.07)


def test_first_planned_event_widens_only_its_own_intervals():
    plain, planned = run_forecast(simulate_demand()), run_forecast(simulate_demand(), [build_event("planned", 99, 100)])
    width_ratios = np.diff(planned.compute_bands()[:2], axis=0)[0] / np.diff(plain.compute_bands()[:2], axis=0)[0]
    assert planned.get_points() == pytest.approx(plain.get_points())
    assert list(np.flatnonzero(width_ratios > 1.01)) == [3, 4]


def test_event_without_a_market_applies_to_all_markets():
    markets = {"a": simulate_demand(), "b": simulate_demand(seed=1)}
    single, both = (run_forecast(markets, [build_event("temporary", 50, 51, market)]) for market in ("b", None))
    assert [single.get_baseline(name).disrupted for name in "ab"] == [[], [50, 51]]
    assert [both.get_baseline(name).disrupted for name in "ab"] == [[50, 51], [50, 51]]


@pytest.mark.parametrize("kind", ["temporary", "ongoing", "permanent", "planned"])
@pytest.mark.parametrize(("first", "last"), [(-50, -40), (-50, 500), (0, 95), (3, 90), (300, 400)])
def test_event_of_any_span_preserves_the_forecast_scale(kind, first, last):
    assert 700 < run_forecast(simulate_demand(), [build_event(kind, first, last)]).get_points().mean() < 1400
