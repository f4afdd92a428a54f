"""The response of demand to changed drivers, by the effects that the default forecast uses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from zlib import crc32

import numpy as np

from tourcast_dagster.default_model.driver_effects.effects import DriverEffect, compute_path_changes
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.features.drivers.assembly import Feature
from tourcast_dagster.models.interface import Future
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths
from tourcast_dagster.postprocessing.sample_paths import DRAW_COUNT

# The standard normal quantiles at `QUANTILES`, as a column.
_NORMAL_SCORES = np.array([[-1.2816], [1.2816], [-1.96], [1.96]])


@dataclass(frozen=True, eq=False)
class Response:
    """Over one market's horizon: the change in log demand."""

    mean: Floats
    # By driver: the further change if that driver's effect is one posterior standard deviation higher.
    deviations: Mapping[str, Floats] = field(default_factory=dict)


def compute_response(effects: Sequence[DriverEffect], drivers: Sequence[Feature], horizon: int) -> Response:
    """`drivers` are all of one market's drivers under the scenario."""
    # A regressor may combine several drivers, so the unchanged ones are passed too.
    changes = compute_path_changes(effects, Future(tuple(item.to_driver(item.path.series) for item in drivers)))
    pairs = [(effect, changes[effect.driver][-horizon:]) for effect in effects if effect.driver in changes]
    responses = [Response(effect.effect * change, {effect.driver: effect.sd * change}) for effect, change in pairs]
    return sum_responses(((response, 1.0) for response in responses), horizon)


def average_responses(responses: Mapping[str, Response], weights: Mapping[str, float], horizon: int) -> Response:
    """Return the weighted mean over markets in each of the last `horizon` periods."""
    total = sum(_align_end(np.full(len(item.mean), weights[name]), horizon) for name, item in responses.items())
    inverse = np.divide(1.0, total, out=np.zeros(horizon), where=np.asarray(total) > 0)
    return sum_responses(((item, weights[name] * inverse) for name, item in responses.items()), horizon)


def sum_responses(terms: Iterable[tuple[Response, Floats | float]], horizon: int) -> Response:
    """Return the sum of the (response, weight) `terms` in the last `horizon` periods."""
    mean = np.zeros(horizon)
    deviations: dict[str, Floats] = {}
    for response, weight in terms:
        mean += weight * _align_end(response.mean, horizon)
        for driver, values in response.deviations.items():
            deviations[driver] = deviations.get(driver, 0.0) + weight * _align_end(values, horizon)
    return Response(mean, deviations)


def _align_end(values: Floats, horizon: int) -> Floats:
    """All markets end in the same period, but a market with older data starts earlier."""
    return np.pad(values[-horizon:], (max(horizon - len(values), 0), 0))


def add_effect_uncertainty(
    paths: ForecastPaths, responses: Mapping[str, Response], ceilings: Mapping[str, Floats]
) -> ForecastPaths:
    """Widen `paths`. Effects are pooled, so one draw of a driver's effect applies to all markets."""
    uncertain = {market: response.deviations for market, response in responses.items() if response.deviations}

    def sample_market(market: str, points: Floats) -> Floats:
        draws = paths.sampler(market, points)
        if market not in uncertain:
            return draws
        errors = sum(np.outer(_draw_scores(driver), values) for driver, values in uncertain[market].items())
        return np.asarray(np.minimum(draws * np.exp(errors), np.maximum(ceilings[market], draws)))

    def compute_intervals(market: str, points: Floats) -> Floats:
        """The two errors are added in quadrature, which has none of the sampling noise of quantiles of the draws."""
        bounds = replace(paths, points={market: points}).compute_intervals(market)
        if market not in uncertain:
            return bounds
        is_positive = (bounds > 0) & (points > 0)
        widths = np.log(np.divide(bounds, points, out=np.ones(bounds.shape), where=is_positive))
        effect_widths = _NORMAL_SCORES * np.linalg.norm(list(uncertain[market].values()), axis=0)
        widened = points * np.exp(np.sign(_NORMAL_SCORES) * np.hypot(widths, effect_widths))
        return np.where(is_positive, np.minimum(widened, np.maximum(ceilings[market], bounds)), bounds)

    return replace(paths, sampler=sample_market, interval_formula=compute_intervals) if uncertain else paths


def _draw_scores(driver: str) -> Floats:
    """The draws are antithetic, so that their median is zero."""
    scores = np.random.default_rng([1, crc32(driver.encode())]).standard_normal(DRAW_COUNT // 2)
    return np.concatenate([scores, -scores])
