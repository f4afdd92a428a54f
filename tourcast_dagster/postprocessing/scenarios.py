"""A dataset's forecast under a scenario: the published paths, times the response of demand to each change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.spans import Change, Scenario
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.panel import DriverValues
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.features.drivers.assembly import Feature, assemble_drivers
from tourcast_dagster.features.drivers.scenarios import apply_change, describe_unknown_driver, find_elasticity
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.ingest.market_names import resolve_markets
from tourcast_dagster.postprocessing.constraints import constrain_forecasts
from tourcast_dagster.postprocessing.driver_responses import (
    Response,
    add_effect_uncertainty,
    average_responses,
    compute_response,
    sum_responses,
)
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths
from tourcast_dagster.postprocessing.known_totals import build_constraints


@dataclass(frozen=True, eq=False)
class ScenarioResult:
    paths: ForecastPaths
    # The markets that lack a changed driver, and take the weighted mean response of those that have it.
    panel_markets: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class ScenarioEngine:
    result: OriginResult
    dataset: Dataset
    # The result that the drivers were built for. It differs from `result` for a ratio or a deflated measure.
    fitted: OriginResult

    @cached_property
    def _features(self) -> dict[str, list[Feature]]:
        return assemble_drivers(self.fitted.panel, self.dataset, self.fitted.horizons)

    @property
    def _demand_end(self) -> date:
        return self.result.panel.frequency.shift_period(self.result.panel.latest, 1)

    def apply_scenario(
        self, name: str, scenario: Scenario, base: ForecastPaths, values: DriverValues | None = None
    ) -> ScenarioResult:
        """`values` are the scenario's rows of the user's drivers. Raise if the scenario can change no forecast."""
        try:
            changes = [(change, self._select_markets(change, base)) for change in scenario.list_changes()]
            driver_changes = [(change, markets) for change, markets in changes if not change.is_demand_change]
            responses, panel_markets = self._compute_responses(driver_changes, values, base)
            factors = {market: np.exp(response.mean) for market, response in responses.items()}
            ceilings = {market: self.result.baseline[market].distribution.upper_bound for market in base.points}
            points = {
                market: np.minimum(forecast * factors.get(market, 1.0), np.maximum(ceilings[market], forecast))
                for market, forecast in base.points.items()
            }
            for change, markets in changes:
                for market in markets if change.is_demand_change else ():
                    demand_factors = 1 + self._compute_coverage(market, change) * change.percent / 100
                    points[market] = points[market] * demand_factors
                    factors[market] = factors.get(market, 1.0) * demand_factors
            if (changes or values) and all((item == 1).all() for item in factors.values()):
                raise TourcastError(self._explain_no_effect(changes))
        except TourcastError as error:
            raise TourcastError(f"The scenario '{name}' changes no forecast: {error}") from None
        panel = self.result.panel
        points = constrain_forecasts(points, panel.measure, build_constraints(panel, self.result.horizons))
        return ScenarioResult(add_effect_uncertainty(replace(base, points=points), responses, ceilings), panel_markets)

    def _select_markets(self, change: Change, base: ForecastPaths) -> list[str]:
        selected: list[str] = []
        for name in change.markets:
            if not (markets := resolve_markets(name, self.dataset, base.points)):
                raise TourcastError(f"'{name}' is not forecast. {suggest_choice(name, base.points)}")
            selected += markets
        return list(dict.fromkeys(selected or base.points))

    def _compute_coverage(self, market: str, change: Change) -> Floats:
        panel = self.result.panel
        first = panel.frequency.shift_period(panel.demand[market].last, 1)
        return panel.frequency.compute_coverage(first, self.result.horizons[market], change.first, change.last)

    def _compute_responses(
        self, changes: Sequence[tuple[Change, list[str]]], values: DriverValues | None, base: ForecastPaths
    ) -> tuple[dict[str, Response], frozenset[str]]:
        """Return each market's response to all driver changes, and the markets that take the panel's response."""
        if not (changes or values):
            return {}, frozenset()
        panel, horizons = self.fitted.panel, self.fitted.horizons
        features = assemble_drivers(panel, self.dataset, horizons, overrides=values) if values else dict(self._features)
        borrowed: dict[str, list[Response]] = {}
        for change, markets in changes:
            responsive = self._list_responsive_markets(change)
            for market in responsive.intersection(markets):
                features[market] = apply_change(features[market], change, self._demand_end)
            if lacking := [market for market in markets if market not in responsive]:
                mean = self._compute_panel_response(change, sorted(responsive & base.points.keys()), base)
                for market in lacking if mean.mean.any() else ():
                    borrowed.setdefault(market, []).append(mean)
        responses = {
            market: sum_responses(
                ((item, 1.0) for item in (self._compute_response(market, features[market]), *borrowed.get(market, ()))),
                len(points),
            )
            for market, points in base.points.items()
        }
        return responses, frozenset(borrowed)

    def _compute_response(self, market: str, changed: Sequence[Feature]) -> Response:
        effects = self.result.driver_effects.markets.get(market, ())
        return compute_response(effects, changed, self.result.horizons[market])

    def _compute_panel_response(self, change: Change, markets: Sequence[str], base: ForecastPaths) -> Response:
        """Markets are weighted by their mean forecast, or in an averaged measure by their weights."""
        panel, responses, weights = self.result.panel, {}, {}
        for market in markets:
            changed = apply_change(self._features[market], change, self._demand_end)
            responses[market], points = self._compute_response(market, changed), base.points[market]
            weights[market] = float(np.mean(points * panel.get_weights(market, self._demand_end, len(points))))
        return average_responses(responses, weights, max(self.result.horizons.values()))

    def _list_responsive_markets(self, change: Change) -> set[str]:
        """Return the markets with an effect of a driver that depends on `change.change`. Raise if there is none."""
        dependent = {
            (market, driver.name)
            for market, drivers in self._features.items()
            for driver in drivers
            if find_elasticity(driver, change.change)
        }
        if not dependent:
            drivers = (driver for drivers in self._features.values() for driver in drivers)
            raise TourcastError(describe_unknown_driver(drivers, change.change))
        effects = self.result.driver_effects.markets
        used = {(market, name) for market in effects for item in effects[market] for name in item.transform.terms}
        markets = {market for market, _ in dependent & used}
        if not markets:
            raise TourcastError(
                f"the default forecast does not use '{change.change}'. Give it a role in `driver_roles`, "
                "or set `change` to 'demand'."
            )
        return markets

    def _explain_no_effect(self, changes: Sequence[tuple[Change, list[str]]]) -> str:
        if not changes:
            return (
                "its rows change no future value of a driver that the forecast uses. Check their markets, driver "
                "names and periods, and give the driver's history in rows without a scenario."
            )
        change, markets = changes[0]
        if not change.percent:
            return "`percent` is 0."
        frequency, origin = self.result.panel.frequency, self.result.panel.demand[markets[0]].last
        first, last = (
            frequency.format_period(frequency.shift_period(origin, steps))
            for steps in (1, self.result.horizons[markets[0]])
        )
        span = f"from {change.first}" + (f" to {change.last}" if change.last else "")
        elasticities = (find_elasticity(driver, change.change) for driver in self._features.get(markets[0], ()))
        unknown_from = min((item.unknown_from for item in elasticities if item), default=None)
        known = f" '{change.change}' is known up to {unknown_from - timedelta(days=1)}." if unknown_from else ""
        return f"it applies {span}, and the forecast runs from {first} to {last}.{known} Change `first` or `last`."
