"""Labelled variants: one model with different options, side by side in one result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.forecasting.model_selection import resolve_model_names
from tourcast_dagster.ingest.model_settings import check_models
from tourcast_dagster.models.execution import EX_ANTE
from tourcast_dagster.models.plugins import ModelArgument
from tourcast_dagster.pipeline.file_forecast import DATASET, FileResult
from tourcast_dagster.pipeline.forecast_steps import ForecastRequest

VariantArguments = Mapping[str, ModelArgument | tuple[ModelArgument, Mapping[str, Any]]]
ModelSelection = ModelArgument | Sequence[ModelArgument] | VariantArguments


@dataclass(frozen=True, eq=False)
class Variant:
    label: str
    model: str
    options: Mapping[str, Any]


def parse_variants(arguments: VariantArguments) -> list[Variant]:
    """Validate every variant, so that an invalid one fails before the first fit."""
    if not arguments:
        raise TourcastError("`model` is empty. Give at least one label and model.")
    pairs: list[Any] = [value if isinstance(value, tuple | list) else (value, {}) for value in arguments.values()]
    for label, pair in zip(arguments, pairs, strict=True):
        if (
            not isinstance(label, str)
            or len(pair) != 2
            or isinstance(pair[0], Mapping)
            or not isinstance(pair[1], Mapping)
        ):
            raise TourcastError(f"model[{label!r}]: expected a string label with a model or a pair (model, options).")
    names = resolve_model_names([model for model, _ in pairs])
    variants = [Variant(label, name, pair[1]) for label, name, pair in zip(arguments, names, pairs, strict=True)]
    for variant in variants:
        options = {variant.model: variant.options} if variant.options else {}
        check_models([variant.model], options, f"model[{variant.label!r}]: ")
    return variants


def compute_variants(
    request: ForecastRequest, variants: Sequence[Variant], compute: Callable[[ForecastRequest], FileResult]
) -> FileResult:
    """Return `forecasts` with each variant's label as its `model`. A variant's options override the request's."""
    frames, warnings = [], []
    for variant in variants:
        options = dict(request.settings.models)
        if variant.options:
            options[variant.model] = {**options.get(variant.model, {}), **variant.options}
        item = replace(request.datasets[DATASET], models=[variant.model])
        settings = request.settings.model_copy(update={"models": options})
        try:
            result = compute(ForecastRequest(settings, {DATASET: item}, request.report_progress))
        except TourcastError as error:
            raise TourcastError(f"model[{variant.label!r}]: {error}") from None
        frames.append(result.tables["forecasts"].with_columns(model=pl.lit(variant.label)))
        warnings += [f"model[{variant.label!r}]: {message}" for message in result.warnings]
    frame = pl.concat(frames, how="diagonal").with_columns(pl.col("^mode$").fill_null(EX_ANTE))
    return FileResult({"forecasts": frame}, warnings)
