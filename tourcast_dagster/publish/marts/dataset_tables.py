"""One dataset's rows of the published tables, from its live forecast."""

from dataclasses import replace

import polars as pl

from tourcast_dagster.config.settings import DEFAULT_MODEL
from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.postprocessing.forecast_tables import build_forecast_tables
from tourcast_dagster.postprocessing.frames import build_scale_frame
from tourcast_dagster.postprocessing.linked_measures.linked_paths import DatasetPaths
from tourcast_dagster.postprocessing.linked_measures.real_values import add_real_columns
from tourcast_dagster.postprocessing.linked_measures.restoration import RestoredResult
from tourcast_dagster.postprocessing.reconciliation import reconcile_paths
from tourcast_dagster.publish.marts.analyst_inputs import AnalystInputs, apply_adjustment_rows, resolve_targets
from tourcast_dagster.publish.marts.component_tables import build_components
from tourcast_dagster.publish.marts.data_status import build_input_error_rows
from tourcast_dagster.publish.marts.market_tables import build_market_tables
from tourcast_dagster.publish.marts.model_tables import build_model_tables
from tourcast_dagster.publish.marts.scenario_tables import build_scenario_tables, compute_scenario_paths


def build_dataset_tables(
    name: str,
    archive: Archive,
    live: OriginResult,
    analyst_inputs: AnalystInputs,
    model: str = DEFAULT_MODEL,
    base: DatasetPaths | None = None,
) -> tuple[dict[str, pl.DataFrame], DatasetPaths]:
    """Return published tables by name, with `actuals`, `weights` and `scales` for `build_release_tables`; and paths.

    `base` has the paths of the dataset that `ratio_to` names.
    """
    dataset, inputs = archive.dataset, analyst_inputs.select_dataset(name)
    unadjusted = reconcile_paths(live, model)
    if not unadjusted.points:
        raise TourcastError(f"No market of {name} could be forecast: {next(iter(live.fits[model].values())).reason}")
    result = DatasetPaths(unadjusted, unadjusted.points)
    if base and isinstance(live, RestoredResult):
        result = live.follow_base(model, base)
    points, adjustments, adjustment_errors = apply_adjustment_rows(
        live, result.paths.points, dataset, inputs.adjustments
    )
    result = result.replace_points(points)
    fitted = live.fitted if isinstance(live, RestoredResult) else live
    scenarios, panel_markets, scenario_errors = compute_scenario_paths(live, fitted, archive, result)
    targets = resolve_targets(inputs.targets, dataset, list(points))
    tables = {
        **build_forecast_tables(result.paths, result.unadjusted, dataset, targets),
        "adjustments": adjustments,
        "components": build_components(live, fitted, result.unadjusted, points),
        "scales": build_scale_frame(live.panel),
        **build_model_tables(live, unadjusted),
        **build_market_tables(live, dataset),
    }
    if isinstance(live, RestoredResult) and live.transform.price_indices:
        tables |= add_real_columns(tables, result.paths, live.transform.price_indices, dataset)
    tables |= build_scenario_tables(
        {scenario: build_forecast_tables(paths, points, dataset, {}) for scenario, paths in scenarios.items()},
        tables,
        panel_markets,
    )
    tables["data_status"] = build_input_error_rows({"adjustments": adjustment_errors, "scenarios": scenario_errors})
    tables = {table: frame.with_columns(dataset=pl.lit(name)) for table, frame in tables.items()}
    return tables, replace(result, scenarios=scenarios)
