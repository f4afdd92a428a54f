"""The default forecast: clean each market with the structural model, then blend four members fitted to the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.default_model.calibration import calibrate_errors
from tourcast_dagster.default_model.daily.baseline import prepare_daily_markets
from tourcast_dagster.default_model.members import blend_members, fit_members
from tourcast_dagster.default_model.monthly_analysis import analyze_months
from tourcast_dagster.default_model.parameters import DEFAULT_PARAMETERS, Parameters
from tourcast_dagster.default_model.preparation import build_prepared_market, discontinue_market
from tourcast_dagster.default_model.supply import apply_supply_limits, detect_supply_limits
from tourcast_dagster.domain.forecasts import MarketForecast
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.models.execution import Fit
from tourcast_dagster.models.interface import ModelOptions
from tourcast_dagster.models.prepared_market import PreparedMarket
from tourcast_dagster.models.structural.parameters import FIT_WINDOWS
from tourcast_dagster.preprocessing.series_statistics import mask_before_opening


@dataclass(frozen=True, eq=False)
class Forecasts:
    markets: Mapping[str, MarketForecast]
    # By member, then by market.
    member_fits: Mapping[str, Mapping[str, Fit]]
    # Every market of the panel, as the input of other models.
    prepared: Mapping[str, PreparedMarket]


def forecast_baseline(
    panel: Panel,
    horizons: Mapping[str, int],
    parameters: Parameters = DEFAULT_PARAMETERS,
    *,
    dataset: Dataset | None = None,
    members: Mapping[str, ModelOptions] | None = None,
    shard: Sequence[str] | None = None,
) -> Forecasts:
    """Forecast the markets in `shard` (default: all) with `members` (default: all that support the frequency).

    `dataset` supplies each market's countries and `end`.
    """
    shard = list(horizons) if shard is None else shard
    prepared: dict[str, PreparedMarket] = {}
    member_fits: dict[str, dict[str, Fit]] = {}
    for part in _split_subtotals(panel):
        prepared_part = prepare_panel(part, dataset or Dataset(), horizons, parameters)
        prepared |= prepared_part
        part_shard = [name for name in shard if name in prepared_part]
        for member, fits in fit_members(prepared_part, part_shard, members, parameters).items():
            member_fits.setdefault(member, {}).update(fits)
    forecasts = {}
    for name in shard:
        market = prepared[name]
        median, weights = blend_members(market, member_fits, parameters.members)
        disrupted = np.flatnonzero(market.raw.disrupted).tolist()
        forecasts[name] = MarketForecast(
            median,
            market.distribution,
            disrupted,
            weights,
            market.latest_break,
            market.cleaned.demand.values,
            market.calendar,
        )
    return Forecasts(forecasts, member_fits, {name: prepared[name] for name in panel.demand})


def _split_subtotals(panel: Panel) -> list[Panel]:
    """Return the markets, and apart from them the source's subtotals, which the pooled steps would count twice."""
    subtotals = set(panel.hierarchy.subtotals) - {panel.hierarchy.total}
    parts = (
        {name: series for name, series in panel.demand.items() if (name in subtotals) == is_subtotal}
        for is_subtotal in (False, True)
    )
    return [replace(panel, demand=demand) for demand in parts if demand]


def _prepare_monthly_markets(
    panel: Panel, dataset: Dataset, horizons: Mapping[str, int], params: Parameters
) -> dict[str, PreparedMarket]:
    """The steps for monthly and quarterly demand. `daily/baseline.py` has those for daily and weekly demand."""
    decompositions, recoveries = analyze_months(panel, dataset, horizons, params)
    calibration = calibrate_errors(panel, {name: part.fit.errors for name, part in decompositions.items()}, params)
    return {
        name: build_prepared_market(name, decomposition, recoveries[name], calibration, params)
        for name, decomposition in decompositions.items()
    }


def prepare_panel(
    panel: Panel, dataset: Dataset, horizons: Mapping[str, int], params: Parameters = DEFAULT_PARAMETERS
) -> dict[str, PreparedMarket]:
    """Markets past their `end` are prepared as a separate group, since they are no evidence about the others."""
    if panel.frequency in FIT_WINDOWS:
        opened = {name: replace(s, values=mask_before_opening(s.values)) for name, s in panel.demand.items()}
        panel = replace(panel, demand=opened)
    limits = {name: detect_supply_limits(panel, name, horizons[name], params.supply) for name in panel.demand}
    demand = {name: market_limits.unconstrained for name, market_limits in limits.items()}
    ends = {name: demand[name].get_index(end) + 1 for name in demand if (end := dataset.get_market_settings(name).end)}
    ended = {name: demand[name] for name, end in ends.items() if end < len(demand[name])}
    prepare_group = _prepare_monthly_markets if panel.frequency in FIT_WINDOWS else prepare_daily_markets
    prepared: dict[str, PreparedMarket] = {}
    for group in filter(None, ({name: series for name, series in demand.items() if name not in ended}, ended)):
        prepared |= prepare_group(replace(panel, demand=group), dataset, horizons, params)
    prepared = {name: apply_supply_limits(prepared[name], limits[name], params.supply) for name in demand}
    return {name: discontinue_market(prepared[name], ends[name]) if name in ends else prepared[name] for name in demand}
