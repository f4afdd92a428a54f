"""Disruptions, decomposition and recovery of monthly or quarterly demand. Daily demand passes in monthly blocks."""

from collections.abc import Mapping

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.default_model.decomposition import Decomposition, decompose_market
from tourcast_dagster.default_model.parameters import Parameters
from tourcast_dagster.default_model.recovery import RecoveryPath, forecast_recoveries
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.features.calendar import build_calendar_regressors, list_trip_countries
from tourcast_dagster.features.events import build_event_masks
from tourcast_dagster.preprocessing.disruptions import detect_disruptions


def analyze_months(
    panel: Panel, dataset: Dataset, horizons: Mapping[str, int], params: Parameters
) -> tuple[dict[str, Decomposition], dict[str, RecoveryPath]]:
    """Disruptions and recovery paths pool evidence over markets; each market is decomposed alone."""
    events = build_event_masks(panel, horizons)
    disruptions = detect_disruptions(panel.demand, events, params.disruptions, params.structural.innovation)
    decompositions = {}
    for name, series in panel.demand.items():
        horizon, countries, sd = horizons[name], list_trip_countries(dataset, name), disruptions[name].innovation_sd
        regressors = build_calendar_regressors(series, horizon, countries, panel.measure, sd, params.calendar)
        decompositions[name] = decompose_market(series, horizon, disruptions[name], events[name], regressors, params)
    peer_size_ratio = params.disruptions.peer_size_ratio
    return decompositions, forecast_recoveries(panel, decompositions, horizons, params.recovery, peer_size_ratio)
