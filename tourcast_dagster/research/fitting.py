"""`tourcast_dagster.fit_model`."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any
from warnings import warn

import polars as pl

from tourcast_dagster import api, registry
from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.default_model.baseline import forecast_baseline
from tourcast_dagster.default_model.parameters import MEMBER_NAMES
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.forecasting.driver_features import DriverFeatures
from tourcast_dagster.forecasting.horizons import compute_horizons
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.ingest.model_settings import parse_model_options
from tourcast_dagster.models.execution import ModelInputs, fit_markets
from tourcast_dagster.models.interface import FitError, Fitted, Task
from tourcast_dagster.models.plugins import ModelArgument
from tourcast_dagster.pipeline.file_forecast import DATASET
from tourcast_dagster.pipeline.file_settings import validate_file_settings
from tourcast_dagster.pipeline.flow import StepExecutor
from tourcast_dagster.pipeline.forecast_steps import ForecastRequest
from tourcast_dagster.pipeline.problems import format_failed_fits
from tourcast_dagster.postprocessing.linked_measures.transforms import TransformBuilder, is_transformed
from tourcast_dagster.research.fitted_model import FittedModel
from tourcast_dagster.research.frames import build_frames

if TYPE_CHECKING:
    import pandas as pd


def fit_model(
    demand: "pl.DataFrame | pd.DataFrame | str | PathLike[str]",
    model: ModelArgument = DEFAULT_MODEL,
    *,
    drivers: "pl.DataFrame | pd.DataFrame | str | PathLike[str] | None" = None,
    events: "pl.DataFrame | pd.DataFrame | str | PathLike[str] | None" = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    workers: int | None = None,
    **settings: Any,
) -> FittedModel:
    """Fit one model to every market, with the arguments of `forecast`, and return its estimates.

    A market that cannot be fitted gives a warning and has no estimates; if none can, `TourcastError` is raised.

    >>> fitted = fit_model(demand, "ardl", drivers=drivers)
    >>> fitted.coefficients.columns
    ['market', 'equation', 'term', 'lag', 'estimate', 'std_error']
    >>> fitted.compute_forecast(3)["horizon"].to_list()
    [1, 2, 3]
    """
    request = api._build_request(demand, model, drivers, events, options, workers, settings)
    item = request.datasets[DATASET]
    if len(item.models) != 1 or isinstance(model, Mapping):
        raise TourcastError("`model` must be a single model, with its settings in `options`. Call once for each model.")
    validate_file_settings(request, "table")
    name, executor = item.models[0], StepExecutor({"request": request}, request.report_progress)
    fitted: Mapping[str, Fitted] = {}
    if name == DEFAULT_MODEL or name in MEMBER_NAMES:
        result = executor.execute_step("model_fits").live[DATASET]
    else:
        result, fitted = _fit_retaining_models(request, name)
    failures = [
        (DATASET, name, market, fit.reason or "") for market, fit in result.fits[name].items() if fit.forecast is None
    ]
    if len(failures) == len(result.fits[name]):
        raise TourcastError("\n".join(format_failed_fits(failures)))
    for message in format_failed_fits(failures):
        warn(message, stacklevel=2)
    frames = build_frames(result, name, fitted)
    if name == DEFAULT_MODEL:
        executor.execute_step("forecasts")
        frames["components"] = request.tables.scan_table("components").drop("dataset").collect()
    # Copies, so that a later change to the caller's frames does not change `compute_forecast`.
    inputs = deepcopy({"drivers": drivers, "events": events, "options": options, **settings})
    compute = partial(api.forecast, deepcopy(demand), model=model, workers=workers, **inputs)
    is_pandas = not isinstance(demand, pl.DataFrame | pl.LazyFrame | str | PathLike)
    return FittedModel(name, frames, item.panel.demand, compute, is_pandas)


def _fit_retaining_models(request: ForecastRequest, name: str) -> tuple[OriginResult, dict[str, Fitted]]:
    """Run the steps of `forecasting.fitting.run_job`, and also return the `Fitted` objects that it discards."""
    item = request.datasets[DATASET]
    dataset, model = item.archive.dataset, registry.load_model(name)
    if is_transformed(dataset):
        transform = TransformBuilder({DATASET: item.archive}).get_transform(DATASET, item.panel.as_of)
        item = replace(item, panel=transform.fitted)
    horizons = compute_horizons(item.panel, dataset.horizon, dataset.fiscal_year_start)
    baseline = forecast_baseline(item.panel, horizons, dataset=dataset, members={})
    drivers = item.drivers if model.uses_drivers else DriverFeatures()
    known_drivers = {market: each.known for market, each in drivers.markets.items()}
    inputs = ModelInputs(baseline.prepared, known_drivers, drivers.futures, request.offline)
    retained: dict[str, Fitted] = {}

    def fit_task(task: Task) -> Mapping[str, Fitted | FitError]:
        results = model.fit(task)
        retained.update({market: each for market, each in results.items() if isinstance(each, Fitted)})
        return results

    options = parse_model_options(name, request.settings.models)
    fits = fit_markets(replace(model, fit=fit_task), options, list(horizons), inputs)
    successful = {market: retained[market] for market, fit in fits.items() if fit.forecast is not None}
    return OriginResult(item.panel, horizons, baseline.markets, {name: fits}), successful
