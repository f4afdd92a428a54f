"""The rows of the published tables for each `[derived.NAME]`."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.config.derived import Derived, sort_by_dependency
from tourcast_dagster.config.settings import Settings
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.formula import PERIOD_DAYS, Formula, list_names, parse_formula, substitute_names
from tourcast_dagster.domain.measure import PERCENT_UNIT, Measure
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.postprocessing.forecast_tables import build_forecast_tables
from tourcast_dagster.postprocessing.frames import build_scale_frame
from tourcast_dagster.postprocessing.linked_measures.derived import Derivation, derive_paths
from tourcast_dagster.postprocessing.linked_measures.derived_ratios import build_ratio_tables
from tourcast_dagster.postprocessing.linked_measures.formula_layout import build_layout
from tourcast_dagster.postprocessing.linked_measures.linked_paths import DatasetPaths
from tourcast_dagster.publish.marts.market_tables import build_market_tables
from tourcast_dagster.publish.marts.scenario_tables import build_scenario_tables
from tourcast_dagster.store.tables import Tables


def build_derived_tables(settings: Settings, dataset_paths: Mapping[str, DatasetPaths]) -> dict[str, Tables]:
    """Return each derived measure's tables. One whose operand has no demand yet is left out, as that dataset is."""
    paths, datasets, tables = dict(dataset_paths), dict(settings.datasets), {}
    # A ratio is expanded in the formulas that name it, so that those are computed from sums too.
    ratios: dict[str, Formula] = {}
    remainders = frozenset(dataset.remainder for dataset in datasets.values())
    for name in filter(settings.derived.__contains__, sort_by_dependency(settings.datasets, settings.derived)):
        derived = settings.derived[name]
        formula = substitute_names(parse_formula(derived.formula), ratios)
        names = [operand for operand in list_names(formula) if operand != PERIOD_DAYS]
        if any(operand not in paths for operand in names):
            continue
        panels = {operand: paths[operand].paths.panel for operand in names}
        if len({panel.frequency for panel in panels.values()}) > 1:
            frequencies = ", ".join(f"{operand} by {panel.frequency}" for operand, panel in panels.items())
            raise TourcastError(f"derived.{name}.formula: the datasets must have one frequency; got {frequencies}.")
        layout = build_layout(name, formula, panels, remainders, derived.unit == PERCENT_UNIT)
        derivation = Derivation(formula, {operand: paths[operand] for operand in names}, layout)
        datasets[name] = datasets[layout.lead]
        tables[name], result = _build_measure_tables(name, derivation, derived, datasets[name])
        if layout.is_additive:
            paths[name] = result
        else:
            ratios[name] = formula
    return {name: tables[name] for name in settings.derived if name in tables}


def _build_measure_tables(
    name: str, derivation: Derivation, derived: Derived, dataset: Dataset
) -> tuple[Tables, DatasetPaths]:
    """`dataset` has the settings of the lead operand."""
    is_additive, denominator = derivation.layout.is_additive, derivation.layout.denominator
    measure = Measure("sum" if is_additive else "mean", denominator, **derived.model_dump(exclude={"formula"}))

    def derive_tables(inputs: Derivation) -> tuple[dict[str, pl.DataFrame], DatasetPaths]:
        result = derive_paths(inputs, measure, "scale" in derived.model_fields_set)
        if not result.paths.points:
            raise TourcastError(
                f"derived.{name}.formula: '{derived.formula}' has no value. Its datasets have no past or no forecast "
                "period in common, or it divides by zero."
            )
        if is_additive:
            return build_forecast_tables(result.paths, result.unadjusted, dataset, {}), result
        return build_ratio_tables(inputs, result, dataset), result

    tables, result = derive_tables(derivation)
    scenario_names = dict.fromkeys(scenario for item in derivation.operands.values() for scenario in item.scenarios)
    scenarios = {scenario: derive_tables(derivation.select_scenario(scenario)) for scenario in scenario_names}
    tables |= build_scenario_tables({scenario: item[0] for scenario, item in scenarios.items()}, tables)
    panel, horizons = result.paths.panel, {market: len(points) for market, points in result.paths.points.items()}
    tables |= {
        "scales": build_scale_frame(panel),
        **build_market_tables(OriginResult(panel, horizons, {}, {}), dataset),
    }
    return tables, replace(result, scenarios={scenario: item[1].paths for scenario, item in scenarios.items()})
