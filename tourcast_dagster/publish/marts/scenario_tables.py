"""The tables `scenario_forecasts` and `scenario_outlook`."""

from collections.abc import Mapping

import polars as pl

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.forecasting.origin_results import OriginResult
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.postprocessing.forecast_paths import ForecastPaths
from tourcast_dagster.postprocessing.linked_measures.linked_paths import DatasetPaths
from tourcast_dagster.store.tables import Tables

# By scenario name: the markets that take the panel's response.
PanelMarkets = Mapping[str, frozenset[str]]


def compute_scenario_paths(
    live: OriginResult, fitted: OriginResult, archive: Archive, inherited: DatasetPaths
) -> tuple[dict[str, ForecastPaths], PanelMarkets, list[str]]:
    """Apply the dataset's scenarios on top of those that it inherits through `ratio_to`.

    Also return a message for each ineffective scenario. An expired one must not fail the release.
    """
    scenarios, panel_markets, errors = dict(inherited.scenarios), {}, []
    if not archive.dataset.scenarios:
        return scenarios, {}, []
    from tourcast_dagster.postprocessing.scenarios import ScenarioEngine

    engine = ScenarioEngine(live, archive.dataset, fitted)
    for name, scenario in archive.dataset.scenarios.items():
        values = archive.scenario_drivers.get(name)
        if name in scenarios and not (values or scenario.list_changes()):
            continue
        try:
            result = engine.apply_scenario(name, scenario, scenarios.get(name, inherited.paths), values)
            scenarios[name], panel_markets[name] = result.paths, result.panel_markets
        except TourcastError as error:
            errors.append(str(error))
    return scenarios, panel_markets, errors


def build_scenario_tables(
    tables_by_scenario: Mapping[str, Tables], published: Tables, panel_markets: PanelMarkets | None = None
) -> dict[str, pl.DataFrame]:
    """Each scenario has the `forecasts` and `outlook` that `published` has for the baseline."""
    by_period, by_span = [], []
    key = ["market", "is_group", "span_label"]
    outlook = published["outlook"].filter("is_forecast").select(*key, published="forecast")
    for name, scenario_tables in tables_by_scenario.items():
        response = pl.lit(None, pl.String)
        if panel_markets and name in panel_markets:
            is_borrowed = pl.col("market").is_in(pl.Series(list(panel_markets[name]), dtype=pl.String).implode())
            response = pl.when(is_borrowed).then(pl.lit("panel")).otherwise(pl.lit("own"))
        effect = pl.col("forecast") - published["forecasts"]["forecast"]
        by_period.append(
            scenario_tables["forecasts"].with_columns(scenario=pl.lit(name), effect=effect, response=response)
        )
        spans = scenario_tables["outlook"].join(outlook, on=key, maintain_order="left")
        spans = spans.with_columns(response=pl.when(~pl.col("is_group")).then(response))
        by_span.append(spans.with_columns(scenario=pl.lit(name), effect=pl.col("forecast") - pl.col("published")))
    return {"scenario_forecasts": pl.concat(by_period), "scenario_outlook": pl.concat(by_span)} if by_span else {}
