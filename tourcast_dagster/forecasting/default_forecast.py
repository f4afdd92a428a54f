"""Adds the default model to the results of one as-of date: the baseline, corrected by the drivers."""

from dataclasses import replace

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.default_model.driver_effects.effects import DriverEffects, apply_driver_effects
from tourcast_dagster.domain.forecasts import WITHOUT_DRIVER
from tourcast_dagster.forecasting.driver_features import build_driver_features
from tourcast_dagster.forecasting.fitting import Job
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.models.execution import EX_ANTE, Fit
from tourcast_dagster.models.interface import Summary


def add_default_forecast(result: OriginResult, job: Job) -> OriginResult:
    """`result.baseline` is the forecast from demand alone. Effects cost little beside it, so they are not cached."""
    drivers = job.drivers or build_driver_features(job.panel, job.dataset, job.ex_post_panel)
    effects = DriverEffects()
    if drivers.markets:
        from tourcast_dagster.default_model.driver_effects.estimation import estimate_driver_effects

        effects = estimate_driver_effects(job.panel, result.baseline, drivers.markets, job.dataset.driver_roles)
    corrected = apply_driver_effects(result.baseline, effects)
    alternatives = {
        name: apply_driver_effects(result.baseline, effects, paths)
        for name, paths in drivers.futures.items()
        if name != EX_ANTE
    }
    fits = {}
    for market in result.horizons:
        weights, names = corrected[market].member_weights, [each.driver for each in effects.markets.get(market, ())]
        specification = " + ".join(f"{weight:.2f} {name}" for name, weight in weights.items())
        without = {
            WITHOUT_DRIVER + each.driver: corrected[market].median / each.correction
            for each in effects.markets.get(market, ())
        }
        fits[market] = Fit(
            corrected[market].median,
            summary=Summary(specification + (f", corrected by {', '.join(names)}" if names else "")),
            alternatives={name: forecasts[market].median for name, forecasts in alternatives.items()} | without,
            weights=weights,
        )
    return replace(
        result,
        baseline=corrected,
        fits={DEFAULT_MODEL: fits, **result.fits},
        driver_effects=effects,
        uncorrected=result.baseline,
    )
