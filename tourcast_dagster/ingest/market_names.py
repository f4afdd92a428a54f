"""Resolve the names of markets and groups that users write in settings and lists."""

from collections.abc import Collection

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.hierarchy import ALL_MARKETS


def match_market(name: str, markets: Collection[str]) -> str | None:
    """Return the market that `name` denotes, ignoring case or as another name of the same country."""
    if name in markets:
        return name
    normalized = name.strip().casefold()
    if matches := [market for market in markets if market.casefold() == normalized]:
        return matches[0]
    from tourcast_dagster.domain.countries import find_country_code

    code = find_country_code(name)
    matches = [market for market in markets if code and find_country_code(market) == code]
    return matches[0] if len(matches) == 1 else None


def resolve_markets(name: str | None, dataset: Dataset, markets: Collection[str]) -> list[str]:
    """Return the markets that `name` denotes: one market, a group's members, or all for None."""
    if name is not None and (market := match_market(name, markets)):
        return [market]
    if name is None or name.casefold() == ALL_MARKETS.casefold():
        return list(markets)
    group = match_market(name, dataset.groups)
    members = (match_market(member, markets) for member in dataset.groups[group]) if group else ()
    return [market for market in dict.fromkeys(members) if market]
