"""One job: the features of one as-of date, then some models on some of its markets. It runs in any process."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tourcast_dagster import registry
from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.default_model.baseline import forecast_baseline
from tourcast_dagster.default_model.parameters import MEMBER_NAMES
from tourcast_dagster.domain.forecasts import MarketForecast
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.forecasting.driver_features import DriverFeatures, build_driver_features
from tourcast_dagster.models.execution import Fit, ModelInputs, fit_markets
from tourcast_dagster.models.interface import Model, ModelOptions
from tourcast_dagster.models.plugins import Plugin


@dataclass(frozen=True, eq=False)
class Job:
    panel: Panel
    dataset: Dataset
    horizons: Mapping[str, int]
    models: Mapping[str, ModelOptions]
    plugins: Mapping[str, Plugin] = field(default_factory=dict)
    # The realized drivers, with which driver models also predict.
    ex_post_panel: Panel | None = None
    # If None, the job builds them when a model requires them.
    drivers: DriverFeatures | None = None
    # The job fits the markets `[shard_index::shard_count]`. Shard 0 also fits the pooled models.
    shard_index: int = 0
    shard_count: int = 1
    offline: bool = False

    @property
    def size(self) -> float:
        return (len(self.models) + 1) * len(self.horizons) / self.shard_count

    def load_model(self, name: str) -> Model:
        return self.plugins[name].load_model() if name in self.plugins else registry.load_model(name)


@dataclass(frozen=True, eq=False)
class JobResult:
    # By market of the job's shard: the blend of those members that are in `Job.models`, and the error distribution.
    baseline: Mapping[str, MarketForecast]
    # By model, then by market.
    fits: Mapping[str, Mapping[str, Fit]]


def run_job(job: Job) -> JobResult:
    markets = list(job.horizons)
    shard = markets[job.shard_index :: job.shard_count]
    members = {name: options for name, options in job.models.items() if name in MEMBER_NAMES}
    baseline = forecast_baseline(job.panel, job.horizons, dataset=job.dataset, members=members, shard=shard)
    models = {name: job.load_model(name) for name in job.models if name not in members}
    drivers = job.drivers or DriverFeatures()
    if job.drivers is None and any(model.uses_drivers for model in models.values()):
        drivers = build_driver_features(job.panel, job.dataset, job.ex_post_panel)
    known_drivers = {name: market.known for name, market in drivers.markets.items()}
    inputs = ModelInputs(baseline.prepared, known_drivers, drivers.futures, job.offline)
    fits = dict(baseline.member_fits)
    for name, model in models.items():
        names = (markets if job.shard_index == 0 else []) if model.pooled else shard
        fits[name] = fit_markets(model, job.models[name], names, inputs)
    return JobResult(baseline.markets, fits)
