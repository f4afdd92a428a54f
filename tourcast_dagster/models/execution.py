"""Fits one model to prepared markets and validates its forecasts. A failed fit is a value, not an exception."""

import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from tourcast_dagster.domain.forecasts import FloatArray
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.models.interface import (
    Driver,
    FitError,
    Fitted,
    Future,
    Market,
    Model,
    ModelOptions,
    Summary,
    Task,
)
from tourcast_dagster.models.prepared_market import PreparedMarket

EX_ANTE, EX_POST = "ex_ante", "ex_post"
# A forecast above this multiple of the historical maximum indicates an explosive recursion.
_MAX_FORECAST_RATIO = 20


@dataclass(frozen=True, eq=False)
class Fit:
    """One model on one market: a forecast over the market's horizon, or the reason for the failure."""

    forecast: FloatArray | None
    reason: str | None = None
    summary: Summary | None = None
    seconds: float = 0.0
    # The same fit under the future `ex_post`.
    alternatives: Mapping[str, FloatArray] = field(default_factory=dict)
    # For the default model only: the weight of each combined model.
    weights: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ModelInputs:
    markets: Mapping[str, PreparedMarket]
    drivers: Mapping[str, tuple[Driver, ...]] = field(default_factory=dict)
    # By the future's name, then by market.
    futures: Mapping[str, Mapping[str, Future]] = field(default_factory=dict)
    offline: bool = False


def fit_markets(model: Model, options: ModelOptions, names: Sequence[str], inputs: ModelInputs) -> dict[str, Fit]:
    """Fit the named markets: in one task if the model is pooled, otherwise in one task each."""
    tasks = [names] if model.pooled and names else [[name] for name in names]
    return {name: fit for task in tasks for name, fit in _run_task(model, options, task, inputs).items()}


def _run_task(model: Model, options: ModelOptions, names: Sequence[str], inputs: ModelInputs) -> dict[str, Fit]:
    start_time = perf_counter()
    markets = tuple(_select_market(model, options, name, inputs) for name in names)
    frequency = markets[0].demand.frequency
    try:
        if frequency not in model.frequencies:
            raise FitError(f"it does not suit demand by {frequency}, only by {' or '.join(model.frequencies)}")
        with np.errstate(all="ignore"):
            fitted = model.fit(Task(markets, options, inputs.offline))
            fits = {name: _predict_futures(fitted[name], model, options, name, inputs) for name in names}
    except MemoryError:
        raise
    except Exception as error:
        fits = dict.fromkeys(names, _build_failed_fit(error))
    seconds = (perf_counter() - start_time) / len(names)
    return {name: replace(fit, seconds=seconds) for name, fit in fits.items()}


def _select_market(model: Model, options: ModelOptions, name: str, inputs: ModelInputs) -> Market:
    prepared = inputs.markets[name]
    market = prepared.cleaned if _is_fitted_on_cleaned(model, options) else prepared.raw
    if not options.disruptions:
        market = replace(market, disrupted=np.zeros_like(market.disrupted))
    return replace(market, drivers=inputs.drivers.get(name, ())) if model.uses_drivers else market


def _is_fitted_on_cleaned(model: Model, options: ModelOptions) -> bool:
    setting = model.models_disruptions
    return options.disruptions and not (setting(options) if callable(setting) else setting)


def _predict_futures(
    fitted: Fitted | FitError, model: Model, options: ModelOptions, name: str, inputs: ModelInputs
) -> Fit:
    if isinstance(fitted, FitError):
        return _build_failed_fit(fitted)
    if not (isinstance(fitted, Fitted) and isinstance(fitted.summary, Summary)):
        return Fit(None, f"`fit` must return Fitted(predict, Summary(...)); got {reprlib.repr(fitted)}")
    prepared, is_cleaned = inputs.markets[name], _is_fitted_on_cleaned(model, options)

    def predict_future(future: Future) -> Floats:
        values = _validate_forecast(fitted.predict(future), prepared.cleaned if is_cleaned else prepared.raw)
        values = (
            prepared.restore_effects(values) if is_cleaned else np.minimum(values, prepared.distribution.upper_bound)
        )
        if prepared.end_index is not None:
            values[prepared.end_index :] = 0
        return values

    futures = {key: by_market[name] for key, by_market in inputs.futures.items() if name in by_market}
    futures = futures if model.uses_drivers else {}
    try:
        ex_ante = predict_future(futures.pop(EX_ANTE, Future()))
    except FitError as error:
        return _build_failed_fit(error)
    alternatives = {}
    for key, future in futures.items():
        # A failure under another future must not invalidate the ex-ante forecast.
        with suppress(FitError):
            alternatives[key] = predict_future(future)
    return Fit(ex_ante, summary=fitted.summary, alternatives=alternatives)


def _validate_forecast(result: object, market: Market) -> Floats:
    if np.asarray(result).dtype.kind not in "biuf":
        raise FitError(f"expected {market.horizon} numbers; got {reprlib.repr(result)}")
    values = np.asarray(result, dtype=float)
    if values.shape != (market.horizon,):
        raise FitError(f"expected {market.horizon} values, one per period of the horizon; got shape {values.shape}")
    if not np.isfinite(values).all():
        raise FitError("the forecast is not finite")
    if values.max() > _MAX_FORECAST_RATIO * np.nanmax(market.demand.values) > 0:
        raise FitError(f"the forecast explodes to over {_MAX_FORECAST_RATIO} times the highest demand on record")
    return np.maximum(values, 0.0)


def _build_failed_fit(error: Exception) -> Fit:
    return Fit(None, str(error) if isinstance(error, FitError) else f"unexpected {type(error).__name__}: {error}")
