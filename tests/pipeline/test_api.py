from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tourcast_dagster
from tests.workspaces import (
    FIRST_PERIOD,
    create_test_workspace,
    query_release,
    run_cli,
    run_pipeline,
    simulate_visits,
    write_demand_file,
)
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.forecasting.engine import Engine
from tourcast_dagster.forecasting.workers import Runner
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.vintages import Vintage
from tourcast_dagster.postprocessing.frames import build_forecast_frame
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths
from tourcast_dagster.registry import MODELS

COLUMNS = ["market", "period", "forecast", "lower_80", "upper_80", "lower_95", "upper_95"]


def test_python_the_file_command_and_the_pipeline_give_the_same_forecast(tmp_path):
    root, file = create_test_workspace(tmp_path), write_demand_file(tmp_path)
    run_pipeline(root)
    published = query_release(root, f"SELECT {', '.join(COLUMNS)} FROM forecasts")
    assert tourcast_dagster.forecast(pl.read_csv(file)).select(COLUMNS).rows() == published
    piped = pl.read_csv(run_cli("forecast", file).out.encode(), try_parse_dates=True)
    assert piped.select(COLUMNS).rows() == published
    assert piped.columns == [
        name for name, *_ in query_release(root, "DESCRIBE SELECT * EXCLUDE (real_forecast) FROM forecasts")
    ]


@pytest.mark.parametrize(
    "index", [pd.date_range(FIRST_PERIOD, periods=30, freq="ME"), pd.period_range(FIRST_PERIOD, periods=30, freq="M")]
)
def test_a_wide_pandas_frame_gets_a_pandas_frame_back(index):
    frame = pd.DataFrame({"North": simulate_visits("North", 30), "South": simulate_visits("South", 30)}, index=index)
    result = tourcast_dagster.forecast(frame, horizon=2, model="snaive")
    assert result["forecast"].tolist() == [*frame["North"].iloc[18:20], *frame["South"].iloc[18:20]]
    assert result["period"].iloc[0] == pd.Timestamp("2016-07-01")


def test_a_backtest_is_the_forecast_from_a_file_that_ends_at_its_origin(tmp_path):
    whole, cut = (pl.read_csv(write_demand_file(tmp_path, months)) for months in (66, 54))
    past = tourcast_dagster.backtest(whole, ["2018-06"], horizon=12, model="tourcast")
    assert past.drop("actual", "mase_scale").equals(tourcast_dagster.forecast(cut, horizon=12))
    assert past.filter(market="North")["actual"].to_list() == simulate_visits("North", 66)[54:].tolist()


def test_a_model_that_fails_for_some_markets_warns_and_for_all_raises():
    frame = pl.DataFrame(
        {"month": Frequency.MONTH.list_periods(FIRST_PERIOD, 14), "Old": range(14), "New": [None] * 11 + [5, 6, 7]}
    )
    with pytest.warns(UserWarning, match="snaive: no forecast for New"):
        assert set(tourcast_dagster.forecast(frame, model="snaive")["market"]) == {"Old"}
    with pytest.raises(tourcast_dagster.TourcastError, match="rmidas: no forecast for New, Old"):
        tourcast_dagster.forecast(frame, model="rmidas")


def test_a_mistyped_keyword_names_the_nearest():
    with pytest.raises(tourcast_dagster.TourcastError, match="Did you mean 'aggregate'"):
        tourcast_dagster.forecast(pl.DataFrame(), agregate="mean")


CORE_MODELS = ["tourcast", *(name for name, entry in MODELS.items() if not entry.extra)]


def forecast_with_every_model(values, frequency, models=CORE_MODELS):
    series = Series(frequency, date(2015, 1, 1), np.array(values, dtype=float)).slice_periods()
    drivers = {SeriesKey("drivers", "", "seats", frequency): (Vintage(date(2100, 1, 1), (simulate_seats(series),)),)}
    archive = Archive.from_markets(Dataset(horizon=7), {"A": (Vintage(date(2100, 1, 1), (series,)),)}, drivers=drivers)
    [forecast] = Engine(archive, runner=Runner(1)).compute_forecasts([date(2100, 1, 1)], models)
    return forecast, build_forecast_frame([reconcile_paths(forecast, model) for model in models])


def simulate_seats(like):
    return Series(like.frequency, like.start, 100 + np.random.default_rng(0).normal(0, 1, len(like)).cumsum())


@st.composite
def generate_demand(draw):
    """Any valid series: short or long, constant or volatile, with runs of zeros and gaps."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count = draw(st.sampled_from([1, 2, 5, 13, 25, 40, 90]))
    swing, noise = draw(st.sampled_from([0, 0.3, 2])), draw(st.sampled_from([0, 0.05, 1.5]))
    values = np.exp(swing * np.sin(np.arange(count) * np.pi / 6) + rng.normal(0, noise, count))
    values = np.round(values * draw(st.sampled_from([0, 0.7, 50, 1e9])), 2)
    for filler in draw(st.lists(st.sampled_from([0, np.nan]), max_size=3)):
        values[(begin := rng.integers(1, count + 1)) : begin + rng.integers(1, 15)] = filler
    return values


@settings(max_examples=25, suppress_health_check=[HealthCheck.too_slow])
@given(generate_demand(), st.sampled_from(Frequency))
def test_every_model_gives_finite_ordered_forecasts_or_a_reason(values, frequency):
    forecast, frame = forecast_with_every_model(values, frequency)
    ordered = frame.select("lower_95", "lower_80", "forecast", "upper_80", "upper_95").to_numpy()
    assert np.isfinite(ordered).all() and (np.diff(ordered, prepend=0) >= 0).all()
    assert len(frame.filter(model="tourcast")) == 7
    reasons = {model: fits["A"].reason for model, fits in forecast.fits.items() if fits["A"].forecast is None}
    assert {model: reason for model, reason in reasons.items() if not reason or "unexpected" in reason} == {}


@settings(max_examples=3, suppress_health_check=[HealthCheck.too_slow])
@given(st.sampled_from(["North", "South", "East"]), st.sampled_from([1 / 1024, 4096.0]))
def test_scaling_demand_scales_every_models_forecast(market, factor):
    values = simulate_visits(market, 90)
    plain, scaled = (forecast_with_every_model(values * by, Frequency.MONTH)[1] for by in (1, factor))
    assert plain["model"].equals(scaled["model"])
    assert (
        plain.filter((pl.col("forecast") * factor / scaled["forecast"] - 1).abs() > 1e-3)["model"].unique().to_list()
        == []
    )


def test_seats_that_are_scheduled_ahead_move_the_default_but_never_a_backtest():
    rng, months = np.random.default_rng(0), Frequency.MONTH.list_periods(FIRST_PERIOD, 132)
    scheduled = 1000 * np.exp(rng.normal(0, 0.05, 132).cumsum())
    scheduled[120:] = 1.4 * scheduled[119]
    flown = pl.DataFrame({"month": months[:120], "guests": scheduled[:120] * rng.lognormal(0, 0.01, 120)})
    drivers = pl.DataFrame({"month": months, "seats": scheduled})
    ahead = tourcast_dagster.forecast(flown, horizon=12, drivers=drivers)
    assert ahead["forecast"].mean() == pytest.approx(scheduled[120], rel=0.12)
    past = [tourcast_dagster.backtest(flown, "2022-12", 3, drivers=known) for known in (drivers, drivers[:108])]
    assert past[0].equals(past[1])
