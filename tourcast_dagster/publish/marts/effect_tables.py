"""The table `driver_effects`: the default forecast's effects, and those of the models that estimate their own."""

from dataclasses import astuple

import numpy as np
import polars as pl

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.default_model.driver_effects.effects import DriverEffect
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.models.interface import Effect
from tourcast_dagster.store.tables import build_dataset_frame

_LOG_RISE, _RISE_TEXT = np.log(1.1), "for a 10% rise"


def build_driver_effects(result: OriginResult) -> pl.DataFrame:
    rows = [
        (market, DEFAULT_MODEL, *_build_default_row(effect))
        for market, effects in result.driver_effects.markets.items()
        for effect in effects
    ]
    rows += [
        (market, model, *_build_model_row(effect))
        for model, fits in result.fits.items()
        for market, fit in fits.items()
        for effect in (fit.summary.effects if fit.summary else ())
    ]
    return build_dataset_frame("driver_effects", rows)


def _build_default_row(effect: DriverEffect) -> tuple[object, ...]:
    estimates = [effect.effect + score * effect.sd for score in (0, -1.96, 1.96)]
    if effect.is_elasticity:
        step, step_text = _LOG_RISE, _RISE_TEXT
    elif effect.role == "flag":
        step, step_text = 1.0, f"with {effect.driver}"
    else:
        # The largest power of ten within the driver's standard deviation.
        step = 10 ** np.floor(np.log10(np.nanstd(effect.ex_ante) or 1))
        step_text = f"for a rise of {step:,.10g}"
    elasticities = estimates if effect.is_elasticity else [None] * 3
    natural = _convert_to_percent(estimates, step, step_text)
    return (effect.driver, effect.effect, *elasticities, effect.inclusion, effect.role, *natural, effect.prior_share)


def _build_model_row(effect: Effect) -> tuple[object, ...]:
    natural = _convert_to_percent([effect.elasticity, effect.lower, effect.upper], _LOG_RISE, _RISE_TEXT)
    return (*astuple(effect), None, *natural, None)


def _convert_to_percent(estimates: list[float | None] | list[float], step: float, step_text: str) -> list[object]:
    """Return the percent change in demand for `step`, its bounds, and its description."""
    with np.errstate(over="ignore"):
        percents = [None if value is None else float(100 * np.expm1(value * step)) for value in estimates]
    percent = percents[0]
    is_valid = percent is not None and np.isfinite(percent)
    return [*percents, f"{round(percent or 0, 1) + 0:+.1f}% {step_text}" if is_valid else None]
