"""Runs every model at every as-of date. A live forecast and a backtest are the same call with different dates."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, Protocol, TypeVar

from pydantic import ConfigDict, TypeAdapter

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.default_model.parameters import MEMBER_NAMES
from tourcast_dagster.domain.checksums import hash_values
from tourcast_dagster.domain.forecasts import MarketForecast
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.forecasting.default_forecast import add_default_forecast
from tourcast_dagster.forecasting.driver_features import DriverFeatures
from tourcast_dagster.forecasting.fit_keys import compute_fit_key, hash_drivers
from tourcast_dagster.forecasting.fitting import Job, JobResult
from tourcast_dagster.forecasting.group_panel import build_group_panel
from tourcast_dagster.forecasting.horizons import compute_horizons
from tourcast_dagster.forecasting.model_selection import expand_default_model
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.forecasting.workers import Runner
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.model_settings import parse_model_options
from tourcast_dagster.ingest.panel import build_panel, list_as_of_dates
from tourcast_dagster.models.execution import Fit
from tourcast_dagster.models.plugins import get_plugin, hash_plugins, is_plugin

T = TypeVar("T")

# The name of the stored baseline forecast, beside the models' names.
_BASELINE = ""
_JSON_CONFIG = ConfigDict(ser_json_inf_nan="constants")
_BASELINE_ADAPTER = TypeAdapter(dict[str, MarketForecast], config=_JSON_CONFIG)
_FITS_ADAPTER = TypeAdapter(dict[str, Fit], config=_JSON_CONFIG)


class FitStore(Protocol):
    def load_fits(self, keys: Sequence[str]) -> Mapping[str, str]: ...

    def save_fits(self, texts: Mapping[str, str]) -> None: ...


@dataclass(eq=False)
class Engine:
    archive: Archive
    # The `[models]` table of the settings.
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    runner: Runner = field(default_factory=Runner)
    store: FitStore | None = None
    # Called with the completed fraction of the work.
    progress: Callable[[float], None] = lambda fraction: None
    offline: bool = False
    # Replaces `build_panel`, for a dataset whose models fit ratios or real values.
    panel_builder: Callable[[date], Panel] | None = None
    # If set, models are fitted on only this many of the latest periods of demand.
    window_size: int | None = None
    # The number of fits that were not in the store, and the keys of all fits that were used.
    computed: int = 0
    keys_used: set[str] = field(default_factory=set)

    @cached_property
    def dates(self) -> dict[date, date]:
        """Each as-of date on which demand reached a later period, with that period."""
        return list_as_of_dates(self.archive)

    def compute_forecasts(
        self,
        dates: Sequence[date],
        models: Sequence[str],
        *,
        ex_post_as_of: date | None = None,
        live_drivers: DriverFeatures | None = None,
    ) -> Iterator[OriginResult]:
        """Yield one result for each of `dates` on which any demand was known.

        Driver models also predict with the drivers known on `ex_post_as_of`. `live_drivers` are the drivers of the
        last date.
        """
        panels = {as_of: panel for as_of in dates if (panel := self._build_panel(as_of)).demand}
        if self.window_size:
            panels = {as_of: panel.select_last_periods(self.window_size) for as_of, panel in panels.items()}
        ex_post_panel = self._build_panel(ex_post_as_of) if ex_post_as_of else None
        jobs = {}
        for as_of, panel in panels.items():
            has_ex_post = ex_post_panel and as_of < ex_post_panel.as_of
            names = expand_default_model(models, panel)
            jobs[as_of] = self._build_job(panel, names, ex_post_panel if has_ex_post else None)
        if live_drivers:
            jobs[max(panels)] = replace(jobs[max(panels)], drivers=live_drivers)
        results = self._load_or_compute_results(jobs, hash_plugins(models))
        groups = self._forecast_groups(panels.values()) if DEFAULT_MODEL in models else {}
        for as_of, result in results.items():
            fits = {name: result.fits[name] for name in expand_default_model(models, result.panel)}
            ordered = replace(result, fits=fits, groups=groups.get(as_of))
            yield add_default_forecast(ordered, jobs[as_of]) if DEFAULT_MODEL in models else ordered

    def _build_panel(self, as_of: date) -> Panel:
        return self.panel_builder(as_of) if self.panel_builder else build_panel(self.archive, as_of)

    def _forecast_groups(self, panels: Iterable[Panel]) -> dict[date, OriginResult]:
        """Return the baseline of each panel's groups, up to the last period of its markets' forecasts."""
        dataset, jobs = self.archive.dataset, {}
        for panel in panels:
            if (group_panel := build_group_panel(panel, dataset)).demand:
                members = expand_default_model([DEFAULT_MODEL], group_panel)
                horizons = compute_horizons(panel, dataset.horizon, dataset.fiscal_year_start)
                jobs[panel.as_of] = replace(
                    self._build_job(group_panel, members, None),
                    horizons={group: horizons[markets[0]] for group, markets in group_panel.hierarchy.groups.items()},
                )
        return self._load_or_compute_results(jobs, {}) if jobs else {}

    def _build_job(self, panel: Panel, models: Iterable[str], ex_post_panel: Panel | None) -> Job:
        dataset = self.archive.dataset
        horizons = compute_horizons(panel, dataset.horizon, dataset.fiscal_year_start)
        options = {name: parse_model_options(name, self.options) for name in sorted(models)}
        plugins = {name: get_plugin(name) for name in options if is_plugin(name)}
        return Job(panel, dataset, horizons, options, plugins, ex_post_panel, offline=self.offline)

    def _load_or_compute_results(
        self, jobs: Mapping[date, Job], plugin_hashes: Mapping[str, str]
    ) -> dict[date, OriginResult]:
        keys = {as_of: _compute_job_keys(job, plugin_hashes) for as_of, job in jobs.items()}
        all_keys = [key for job_keys in keys.values() for key in job_keys.values()]
        self.keys_used.update(all_keys)
        texts = dict(self.store.load_fits(all_keys)) if self.store is not None else {}
        covered_keys, pending_jobs, missing_names = set(texts), [], {}
        for as_of, job in jobs.items():
            if names := {name for name, key in keys[as_of].items() if key not in covered_keys}:
                covered_keys.update(keys[as_of].values())
                # The baseline blends its members, so they are fitted with it.
                missing_names[as_of] = names = names | set(MEMBER_NAMES) if _BASELINE in names else names
                pending_jobs.append(
                    replace(job, models={name: job.models[name] for name in job.models if name in names})
                )
        for as_of, job_texts in self._run_jobs(pending_jobs):
            new_texts = {keys[as_of][name]: text for name, text in job_texts.items() if name in missing_names[as_of]}
            texts |= new_texts
            if self.store is not None:
                self.store.save_fits(new_texts)
        return {
            as_of: OriginResult(
                job.panel,
                job.horizons,
                _BASELINE_ADAPTER.validate_json(texts[keys[as_of][_BASELINE]]),
                {name: _FITS_ADAPTER.validate_json(texts[keys[as_of][name]]) for name in job.models},
                job.drivers or DriverFeatures(),
            )
            for as_of, job in jobs.items()
        }

    def _run_jobs(self, jobs: Sequence[Job]) -> Iterator[tuple[date, dict[str, str]]]:
        """Yield each date's JSON by model name, once all of its shards have finished."""
        total_size, completed_size = sum(job.size for job in jobs), 0.0
        shard_results: defaultdict[date, list[JobResult]] = defaultdict(list)
        for job, result in self.runner.run_jobs(jobs):
            completed_size += job.size
            self.progress(completed_size / total_size)
            as_of = job.panel.as_of
            shard_results[as_of].append(result)
            if len(shard_results[as_of]) == job.shard_count:
                self.computed += len(job.models) * len(job.horizons)
                shards = shard_results.pop(as_of)
                texts = {name: _dump_shards(_FITS_ADAPTER, (each.fits[name] for each in shards)) for name in job.models}
                yield as_of, texts | {_BASELINE: _dump_shards(_BASELINE_ADAPTER, (each.baseline for each in shards))}


def _dump_shards(adapter: TypeAdapter[dict[str, T]], shards: Iterable[Mapping[str, T]]) -> str:
    """Serialize the shards' values, sorted by market. A model's summary may hold NumPy scalars."""
    by_market = dict(sorted(item for shard in shards for item in shard.items()))
    return adapter.dump_json(by_market, fallback=lambda value: value.tolist(), warnings=False).decode()


def _compute_job_keys(job: Job, plugin_hashes: Mapping[str, str]) -> dict[str, str]:
    demand_key = hash_values(compute_fit_key(job.panel, job.dataset), job.horizons)
    driver_models = {name for name in job.models if job.load_model(name).uses_drivers}
    driver_key = driver_models and hash_values(
        compute_fit_key(job.panel, job.dataset, uses_drivers=True),
        job.ex_post_panel and hash_drivers(job.ex_post_panel),
    )
    keys = {
        name: hash_values(
            demand_key, name, plugin_hashes.get(name), options.model_dump_json(), name in driver_models and driver_key
        )
        for name, options in job.models.items()
    }
    return keys | {_BASELINE: hash_values(demand_key, [keys.get(name) for name in MEMBER_NAMES])}
