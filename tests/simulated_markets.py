"""Simulated demand with a known mean, and its forecast through the engine."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.series import Frequency, Series
from tourcast_dagster.forecasting.engine import Engine
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.forecasting.workers import Runner
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.vintages import Vintage
from tourcast_dagster.postprocessing.sample_paths import compute_intervals, sample_paths

START, AS_OF = date(2001, 1, 1), date(2090, 1, 1)


def compute_normal_demand(count, season=12):
    return 1000 * np.exp(0.3 * np.sin(2 * np.pi * np.arange(count) / season))


def simulate_demand(*ratios, seed=0, noise=0.02, before=96, season=12):
    """Return `before` normal periods, and then one period for each of `ratios` to normal demand."""
    path = np.concatenate([np.ones(before), *map(np.atleast_1d, ratios)])
    return (
        compute_normal_demand(len(path), season)
        * path
        * np.exp(noise * np.random.default_rng(seed).standard_normal(len(path)))
    )


def get_month(index):
    return Frequency.MONTH.shift_period(START, index)


@dataclass
class SimulationResult:
    forecast: OriginResult

    def get_points(self, market="a", model="tourcast"):
        return self.forecast.fits[model][market].forecast

    def compute_bands(self, market="a", model="tourcast"):
        return compute_intervals(self.forecast, model, market, self.get_points(market, model))

    def draw_paths(self, market="a"):
        return sample_paths(self.forecast, market, self.get_points(market))

    def get_baseline(self, market="a"):
        return self.forecast.baseline[market]

    def divide_by_normal(self, values, market="a"):
        history = self.forecast.panel.demand[market]
        return values / compute_normal_demand(len(history) + values.shape[-1], history.frequency.season)[len(history) :]

    def compute_ratios(self, market="a", model="tourcast"):
        return self.divide_by_normal(self.get_points(market, model), market)


def run_forecast(
    markets, events=(), models=("tourcast",), frequency=Frequency.MONTH, options=None, start=START, **settings
):
    markets = markets if isinstance(markets, dict) else {"a": markets}
    vintages = {
        name: (Vintage(AS_OF, (Series(frequency, start, np.array(values, dtype=float)),)),)
        for name, values in markets.items()
    }
    archive = Archive.from_markets(Dataset(**{"horizon": frequency.season} | settings), vintages, events=tuple(events))
    [forecast] = Engine(archive, options or {}, Runner(workers=1)).compute_forecasts([AS_OF], models)
    return SimulationResult(forecast)
