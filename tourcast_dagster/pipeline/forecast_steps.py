"""The steps from archives to forecast tables, which workspaces and single files share."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial

import polars as pl

from tourcast_dagster.config.derived import sort_by_dependency
from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.forecasting.driver_features import DriverFeatures, build_driver_features
from tourcast_dagster.forecasting.engine import Engine, FitStore
from tourcast_dagster.forecasting.horizons import select_backtest_dates
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.forecasting.workers import Runner
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.panel import list_as_of_dates
from tourcast_dagster.postprocessing.backtest_frames import build_backtest_frames
from tourcast_dagster.postprocessing.constraints import constrain_result
from tourcast_dagster.postprocessing.driver_ablations import add_ablation_columns
from tourcast_dagster.postprocessing.linked_measures.linked_paths import DatasetPaths
from tourcast_dagster.postprocessing.linked_measures.restoration import restore_result
from tourcast_dagster.postprocessing.linked_measures.transforms import TransformBuilder, is_transformed
from tourcast_dagster.postprocessing.weights import attach_weights
from tourcast_dagster.publish.marts.analyst_inputs import AnalystInputs
from tourcast_dagster.publish.marts.dataset_tables import build_dataset_tables
from tourcast_dagster.publish.marts.derived_tables import build_derived_tables
from tourcast_dagster.publish.marts.feature_tables import build_feature_tables
from tourcast_dagster.publish.marts.model_tables import build_model_fits
from tourcast_dagster.store.dictionary import load_table_definitions
from tourcast_dagster.store.table_store import TableStore
from tourcast_dagster.store.tables import Tables, cast_to_schema

# Called with the current activity, and its completed fraction if that is known.
ProgressCallback = Callable[[str, float | None], None]
TableNames = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class DatasetRequest:
    archive: Archive
    panel: Panel
    # The first model's forecast is the published one.
    models: Sequence[str]
    # None selects the last `dataset.backtests` as-of dates.
    backtest_dates: Sequence[date] | None = None
    has_live_forecast: bool = True
    # The number of periods in a rolling training window. None is an expanding window.
    window_size: int | None = None

    @cached_property
    def drivers(self) -> DriverFeatures:
        """The drivers as of `panel.as_of`, built once for the feature tables, the live fits and the warnings."""
        return build_driver_features(self.panel, self.archive.dataset)


@dataclass(frozen=True, eq=False)
class ForecastRequest:
    settings: Settings
    # Empty if `tables` is already up to date.
    datasets: Mapping[str, DatasetRequest]
    report_progress: ProgressCallback
    tables: TableStore = field(default_factory=TableStore)
    analyst_inputs: AnalystInputs = field(default_factory=AnalystInputs)
    fit_store: FitStore | None = None
    offline: bool = False


@dataclass(frozen=True, eq=False)
class ModelFits:
    # By dataset name.
    live: Mapping[str, OriginResult]
    backtests: Mapping[str, Sequence[OriginResult]]
    # The number of fits that were not in the fit cache, and the cache keys of all fits used.
    computed_count: int
    used_keys: frozenset[str]
    table_names: TableNames


def fit_models(request: ForecastRequest) -> ModelFits:
    settings, engines = request.settings, []
    runner = Runner(settings.workers, settings.scheduler)
    transforms = TransformBuilder({name: item.archive for name, item in request.datasets.items()})
    own_dates = {name: _list_dates(item) for name, item in request.datasets.items()}
    # By dataset and as-of date.
    results: dict[str, dict[date, OriginResult]] = {}
    for name, dates in _add_dependent_dates(request, own_dates).items():
        item, report_progress = request.datasets[name], partial(request.report_progress, f"Fitting {name}")
        engine = Engine(item.archive, settings.models, runner, request.fit_store, report_progress, request.offline)
        engine.window_size = item.window_size
        if is_transformed(dataset := item.archive.dataset):
            results[name] = _fit_transformed(name, item, engine, dates, transforms, results.get(dataset.ratio_to or ""))
        else:
            results[name] = _fit_dataset(item, engine, dates)
        engines.append(engine)
    live, backtests = {}, {}
    for name, item in request.datasets.items():
        backtests[name] = [results[name][as_of] for as_of in own_dates[name] if as_of in results[name]]
        if item.has_live_forecast:
            live[name] = backtests[name].pop()
    tables = {name: {"model_fits": build_model_fits(forecast)} for name, forecast in live.items()}
    used_keys = frozenset(key for engine in engines for key in engine.keys_used)
    computed_count = sum(engine.computed for engine in engines)
    return ModelFits(live, backtests, computed_count, used_keys, _write_tables(request.tables, tables))


def _sort_datasets(request: ForecastRequest) -> list[str]:
    return [name for name in sort_by_dependency(request.settings.datasets, {}) if name in request.datasets]


def _list_dates(item: DatasetRequest) -> list[date]:
    """Return the as-of dates of the backtests, and last that of the live forecast."""
    dates = item.backtest_dates
    if dates is None:
        dates = select_backtest_dates(list_as_of_dates(item.archive), item.panel, item.archive.dataset.backtests)
    if not (dates or item.has_live_forecast):
        raise TourcastError("A backtest needs at least two periods of demand.")
    return [*dates, item.panel.as_of] if item.has_live_forecast else [*dates]


def _add_dependent_dates(request: ForecastRequest, own_dates: Mapping[str, list[date]]) -> dict[str, list[date]]:
    """Return the datasets in dependency order. A base is also fitted on the dates of the datasets that follow it."""
    dates = {name: own_dates[name] for name in _sort_datasets(request)}
    for name in reversed(dates):
        if (base := request.datasets[name].archive.dataset.ratio_to) in dates:
            dates[base] = sorted({*dates[base], *dates[name]})
    return dates


def _fit_dataset(item: DatasetRequest, engine: Engine, dates: Sequence[date]) -> dict[date, OriginResult]:
    results = engine.compute_forecasts(
        dates,
        item.models,
        ex_post_as_of=item.panel.as_of if item.archive.dataset.ex_post else None,
        live_drivers=item.drivers if item.has_live_forecast else None,
    )
    return {result.panel.as_of: constrain_result(result) for result in results}


def _fit_transformed(
    name: str,
    item: DatasetRequest,
    engine: Engine,
    dates: Sequence[date],
    transforms: TransformBuilder,
    base_results: Mapping[date, OriginResult] | None,
) -> dict[date, OriginResult]:
    """Fit the dataset's ratios or real values, and return the results in its own unit."""
    # An unusable base or deflator is an error on the live date, and only omits a backtest's date.
    fitted_item = replace(item, panel=transforms.get_transform(name, item.panel.as_of).fitted)
    engine.panel_builder = partial(transforms.build_fitted_panel, name)
    return {
        as_of: restore_result(name, fitted, transforms.get_transform(name, as_of), (base_results or {}).get(as_of))
        for as_of, fitted in _fit_dataset(fitted_item, engine, dates).items()
    }


def write_features(request: ForecastRequest, fits: ModelFits) -> TableNames:
    return _write_tables(request.tables, {name: build_feature_tables(live) for name, live in fits.live.items()})


def write_forecasts(request: ForecastRequest, fits: ModelFits) -> TableNames:
    tables: dict[str, Tables] = {}
    paths: dict[str, DatasetPaths] = {}
    for name in _sort_datasets(request):
        item, live = request.datasets[name], fits.live[name]
        if weight_dataset := live.panel.measure.weight_dataset:
            if weight_dataset not in paths:
                raise TourcastError(f"datasets.{name}.weight_dataset: {weight_dataset} has no demand. Add its file.")
            weights = paths[weight_dataset].paths
            live = replace(live, panel=attach_weights(name, live.panel, weights.panel, weights.points))
        base = paths.get(item.archive.dataset.ratio_to or "")
        tables[name], paths[name] = build_dataset_tables(
            name, item.archive, live, request.analyst_inputs, item.models[0], base
        )
    tables = {name: tables[name] for name in request.datasets} | build_derived_tables(request.settings, paths)
    return _write_tables(request.tables, tables)


def write_backtests(request: ForecastRequest, fits: ModelFits) -> TableNames:
    """Write the published columns of both backtest tables, and those that the accuracy tables require."""
    frames: dict[str, list[pl.DataFrame]] = {"backtests": [], "level_backtests": []}
    for name, item in request.datasets.items():
        if results := fits.backtests[name]:
            panel, year_start = item.panel, item.archive.dataset.fiscal_year_start
            if weight_item := request.datasets.get(panel.measure.weight_dataset or ""):
                panel = attach_weights(name, panel, weight_item.panel, {})
            tables = build_backtest_frames(results, item.models, panel, year_start, not item.has_live_forecast)
            tables["backtests"] = add_ablation_columns(tables["backtests"], results)
            for table, frame in tables.items():
                frames[table].append(frame.with_columns(dataset=pl.lit(name)))
    for table, parts in frames.items() if request.datasets else ():
        request.tables.write_table(table, pl.concat(parts, how="diagonal") if parts else cast_to_schema(table))
    return tuple(frames)


def read_tables(store: TableStore, names: TableNames) -> dict[str, pl.DataFrame]:
    return {name: store.scan_table(name).collect() for name in names}


def _write_tables(store: TableStore, tables_by_dataset: Mapping[str, Tables]) -> TableNames:
    """Write each table with the rows of all datasets, and return the table names."""
    frames_by_table = defaultdict(list)
    for dataset, tables in tables_by_dataset.items():
        for name, frame in tables.items():
            frames_by_table[name].append(frame.with_columns(dataset=pl.lit(dataset)))
    for name, frames in frames_by_table.items():
        is_published = name in load_table_definitions()
        store.write_table(name, cast_to_schema(name, *frames) if is_published else pl.concat(frames))
    return tuple(frames_by_table)
