"""Each market's drivers as of a date, and their futures: ex ante and ex post."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.features.drivers.assembly import assemble_drivers, create_market_builders
from tourcast_dagster.models.interface import Driver, Future


@dataclass(frozen=True, eq=False)
class MarketDrivers:
    known: tuple[Driver, ...] = ()
    future: Future = field(default_factory=Future)
    # The reason, by name, for each of the user's series that is not among the drivers.
    unused_inputs: Mapping[str, str] = field(default_factory=dict)
    # By driver name: the first day whose value is extrapolated.
    unknown_from: Mapping[str, date] = field(default_factory=dict)


def build_market_drivers(panel: Panel, dataset: Dataset, horizons: Mapping[str, int]) -> dict[str, MarketDrivers]:
    """Return each market's known driver values, and their extrapolation to the end of its horizon."""
    markets = {}
    for market, builder in create_market_builders(panel, dataset, horizons).items():
        features = builder.build_drivers()
        known = tuple(driver.to_driver(driver.path.known_series) for driver in features)
        future = Future(tuple(driver.to_driver(driver.path.series) for driver in features))
        unknown_from = {driver.name: driver.path.unknown_from for driver in features}
        markets[market] = MarketDrivers(known, future, builder.find_unused_inputs(features), unknown_from)
    return markets


def describe_unused_drivers(drivers: Mapping[str, MarketDrivers]) -> list[str]:
    """Return a message with the reason for each of the user's drivers that no model receives."""
    markets: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for market in drivers:
        for name_and_reason in drivers[market].unused_inputs.items():
            markets[name_and_reason].append(market)
    return [
        f"The driver '{name}' is not used for {names[0] if len(names) == 1 else f'{len(names)} markets'}: {reason}."
        for (name, reason), names in markets.items()
    ]


def build_ex_post_futures(
    panel: Panel, later: Panel, dataset: Dataset, horizons: Mapping[str, int]
) -> dict[str, Future]:
    """Return the drivers of `panel`, extended with the values in `later`, and extrapolated where those end."""
    return {
        market: Future(tuple(driver.to_driver(driver.path.series) for driver in features), ex_post=True)
        for market, features in assemble_drivers(panel, dataset, horizons, later).items()
    }
