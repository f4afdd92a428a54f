"""The drivers that models receive on one as-of date, with all of their futures."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.forecasting.horizons import compute_horizons
from tourcast_dagster.models.execution import EX_ANTE, EX_POST
from tourcast_dagster.models.interface import Future

if TYPE_CHECKING:
    from tourcast_dagster.features.drivers.market_drivers import MarketDrivers


@dataclass(frozen=True, eq=False)
class DriverFeatures:
    markets: Mapping[str, "MarketDrivers"] = field(default_factory=dict)
    # By the future's name (`ex_ante` or `ex_post`), then by market.
    futures: Mapping[str, Mapping[str, Future]] = field(default_factory=dict)


def build_driver_features(panel: Panel, dataset: Dataset, ex_post_panel: Panel | None = None) -> DriverFeatures:
    if not panel.drivers:
        return DriverFeatures()
    from tourcast_dagster.features.drivers import market_drivers

    horizons = compute_horizons(panel, dataset.horizon, dataset.fiscal_year_start)
    markets = market_drivers.build_market_drivers(panel, dataset, horizons)
    futures = {EX_ANTE: {name: market.future for name, market in markets.items()}}
    if ex_post_panel:
        futures[EX_POST] = market_drivers.build_ex_post_futures(panel, ex_post_panel, dataset, horizons)
    return DriverFeatures(markets, futures)
