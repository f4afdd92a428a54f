"""The columns of a `FittedModel`'s frames, and their rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.models.interface import Details, Fitted, Summary
from tourcast_dagster.publish.marts.effect_tables import build_driver_effects

_EQUATION = ("market", "equation")
_COLUMNS = {
    "specifications": ("market", "specification"),
    "coefficients": (*_EQUATION, "term", "lag", "estimate", "std_error"),
    "lag_weights": (*_EQUATION, "term", "lag", "weight"),
    "fitted_values": (*_EQUATION, "period", "observed", "fitted"),
    "residuals": (*_EQUATION, "period", "residual"),
    "diagnostics": ("market", "name", "value", "text"),
    "posterior_draws": ("market", "bag", "draw", "term", "lag", "value"),
    "bag_estimates": ("market", "bag", "term", "lag", "estimate"),
    "inclusion_probabilities": ("market", "term", "lag", "probability"),
    "feature_importance": ("market", "feature", "importance"),
    "components": ("market", "period", "component", "factor"),
    "disruptions": ("market", "period"),
}
# Every other column is Float64.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("market", "specification", "term", "name", "text", "feature", "component"), pl.String),
    **dict.fromkeys(("equation", "lag", "bag", "draw"), pl.Int32),
    "period": pl.Date,
}


def build_frames(result: OriginResult, model: str, fitted: Mapping[str, Fitted]) -> dict[str, pl.DataFrame]:
    """Return every frame by name. One that `model` lacks is empty, with its columns."""
    blocks: defaultdict[str, list[Mapping[str, Any]]] = defaultdict(list)
    for market, fit in result.fits[model].items():
        if fit.summary is None:
            continue
        disrupted = result.panel.demand[market].periods[result.baseline[market].disrupted]
        details = {"disruptions": [{"period": disrupted}], **_build_summary_details(fit.summary)}
        for name, market_blocks in (details | dict(fitted[market].build_details() if market in fitted else {})).items():
            blocks[name] += [{"market": market, **block} for block in market_blocks]
    frames = {name: _concatenate_blocks(blocks[name], columns) for name, columns in _COLUMNS.items()}
    frames |= {name: frames[name].sort("market", "period") for name in ("fitted_values", "residuals")}
    effects = build_driver_effects(result).filter(model=model)
    return frames | {"elasticities": effects.select("market", "driver", "elasticity", "lower_95", "upper_95")}


def _build_summary_details(summary: Summary) -> Details:
    items = {"aic": summary.aic, "bic": summary.bic, **summary.diagnostics}
    numbers = {name: float(value) for name, value in items.items() if isinstance(value, int | float | np.number)}
    texts = {name: str(value) for name, value in items.items() if name not in numbers and value is not None}
    return {
        "specifications": [{"specification": [summary.specification]}],
        "diagnostics": [
            {"name": list(numbers), "value": list(numbers.values()), "text": None},
            {"name": list(texts), "value": None, "text": list(texts.values())},
        ],
    }


def _concatenate_blocks(blocks: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> pl.DataFrame:
    schema = {name: _TYPES.get(name, pl.Float64) for name in columns}
    frames = [pl.DataFrame(schema=schema)]
    for block in blocks:
        arrays = {name: block[name] for name in columns if isinstance(block[name], list | tuple | np.ndarray)}
        frame = pl.DataFrame([pl.Series(name, values, schema[name]) for name, values in arrays.items()])
        scalars = [pl.lit(block[name], schema[name]).alias(name) for name in columns if name not in arrays]
        frames.append(frame.with_columns(scalars).select(columns))
    return pl.concat(frames).fill_nan(None)
