"""Infer a dataset's frequency, markets, subtotals and total from the vintages known on a date."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from tourcast_dagster.domain.errors import format_names
from tourcast_dagster.domain.panel import SeriesKey
from tourcast_dagster.domain.series import Frequency
from tourcast_dagster.ingest.archive import Archive
from tourcast_dagster.ingest.market_names import match_market
from tourcast_dagster.ingest.series_roles import SeriesRoles, assign_roles
from tourcast_dagster.ingest.vintages import History, Vintage, find_vintage


@dataclass(frozen=True)
class Structure:
    """The role of each series of an archive. The mappings are keyed by the published name."""

    frequency: Frequency
    markets: Mapping[str, SeriesKey]
    # Every series that other series already count, but the total.
    subtotals: Mapping[str, SeriesKey]
    # The source's own total and the markets that the dataset does not list. The remainder is computed from them.
    total: SeriesKey | None
    unlisted: tuple[SeriesKey, ...]
    # The markets that are a subtotal minus its listed members, with that subtotal.
    group_remainders: Mapping[str, SeriesKey]
    roles: SeriesRoles
    # Set if two readings give different totals, and the settings select neither.
    question: str | None
    # Why the measure was inferred to be averaged, in the structure of a single file.
    measure_note: str | None = None

    def list_members(self, subtotal: SeriesKey) -> Iterator[str]:
        """Yield the markets under `subtotal`, at any depth."""
        for member in self.roles.subtotals.get(subtotal) or self.roles.overlapping.get(subtotal, ()):
            yield from (member.market,) if member.market in self.markets else self.list_members(member)
        if (name := _name_remainder(subtotal)) in self.group_remainders:
            yield name


def infer_structure(archive: Archive, as_of: date) -> Structure:
    dataset, vintages = archive.dataset, find_known_vintages(archive.demand, as_of)
    # The newest snapshot decides, so that daily files supersede monthly ones.
    frequency = max(vintages, key=lambda key: vintages[key].known_on).frequency
    demand = {key: history for key, history in archive.demand.items() if key.frequency == frequency}
    vintages = {key: vintage for key, vintage in vintages.items() if key in demand}
    roles = _get_roles(archive, vintages)
    markets = {key.market: key for key in sorted([*roles.markets, *_list_later_markets(archive, demand, vintages)])}
    if not dataset.markets:
        subtotals = {key.market: key for key in sorted([*roles.subtotals, *roles.overlapping])}
        remainders = {_name_remainder(key): key for key in roles.partial}
        return Structure(frequency, markets, subtotals, roles.total, (), remainders, roles, roles.question)
    keys = {key.market: key for key in sorted(demand)}
    listed = {name: keys[market] for name in dataset.markets if (market := match_market(name, keys))}
    listed_keys = set(listed.values())
    has_only_markets = listed_keys <= set(markets.values()) and not roles.partial
    unlisted = tuple(key for key in markets.values() if has_only_markets and key not in listed_keys)
    return Structure(frequency, listed, {}, roles.total, unlisted, {}, roles, None)


def describe_structure(structure: Structure) -> list[str]:
    """Return a line for each kind of series that is not simply a market."""
    roles = structure.roles

    def format_keys(keys: Sequence[SeriesKey]) -> str:
        return format_names([f"'{key.market}'" for key in keys])

    def format_group(key: SeriesKey) -> str:
        members = roles.subtotals[key]
        return f"'{key.market}' ({len(members):,} series)" if members else f"'{key.market}'"

    parts = {
        "The total, which is not added in as a market": format_keys([roles.total] if roles.total else []),
        "Subtotals, which are not added in": format_names([format_group(key) for key in roles.subtotals]),
        "Subtotals minus their listed members": format_names([f"'{name}'" for name in structure.group_remainders]),
        "Already counted in other series": format_keys(sorted(roles.overlapping)),
        "Left out, as they are no markets": format_keys(roles.non_markets),
    }
    lines = [f"{label}: {names}." for label, names in parts.items() if names]
    return [*lines, structure.measure_note] if structure.measure_note else lines


def find_known_vintages(demand: Mapping[SeriesKey, History], as_of: date) -> dict[SeriesKey, Vintage]:
    """Return the vintage of each series received by `as_of`, or by the day of the first snapshot if that is later."""
    cutoff = max(as_of, min((history[0].known_on for history in demand.values()), default=as_of))
    return {key: find_vintage(demand[key], cutoff) for key in sorted(demand) if demand[key][0].known_on <= cutoff}


def _get_roles(archive: Archive, vintages: Mapping[SeriesKey, Vintage]) -> SeriesRoles:
    """Return the roles of `vintages`, which are searched for once, however many as-of dates have them in force."""
    dataset = archive.dataset
    cache_key = (dataset.total_market, dataset.additive, dataset.aggregate, dataset.unit, *vintages.items())
    if (roles := archive.role_cache.get(cache_key)) is None:
        roles = archive.role_cache[cache_key] = assign_roles(vintages, dataset)
    return roles


def _list_later_markets(
    archive: Archive, demand: Mapping[SeriesKey, History], vintages: Mapping[SeriesKey, Vintage]
) -> list[SeriesKey]:
    """Return the markets that were first received after `vintages`. They are backdated like any first snapshot."""
    known, markets = _get_roles(archive, vintages), []
    for day in sorted({demand[key][0].known_on for key in demand.keys() - vintages.keys()}):
        later = _get_roles(archive, find_known_vintages(demand, day))
        # Markets that arrive once a known market is reclassified may be its parts, and would be counted twice.
        if not set(known.markets) <= set(later.markets):
            break
        counted = {member for key in known.partial for member in later.subtotals.get(key, ())}
        markets += [key for key in later.markets if demand[key][0].known_on == day and key not in counted]
    return markets


def _name_remainder(subtotal: SeriesKey) -> str:
    return f"{subtotal.market} (other)"
