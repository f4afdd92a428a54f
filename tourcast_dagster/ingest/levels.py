"""The groups that a dataset's `levels` make from the labels of its markets."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from tourcast_dagster.config.dataset import Dataset
from tourcast_dagster.domain.errors import TourcastError, suggest_choice
from tourcast_dagster.domain.hierarchy import ALL_LEVEL, ALL_MARKETS, MARKET_LEVEL, LevelGroup

# By market, then by dimension.
Labels = Mapping[str, Mapping[str, str]]


def build_level_groups(name: str, dataset: Dataset, labels: Labels) -> dict[str, LevelGroup]:
    """Return the groups by their published names. `labels` has every market of the dataset `name`."""
    dimensions = list(dict.fromkeys(dimension for by_dimension in labels.values() for dimension in by_dimension))
    levels: dict[str, tuple[str, ...]]
    if dataset.levels is None:
        levels = {dimension: (dimension,) for dimension in dimensions if _is_proper_grouping(dimension, labels)}
    else:
        levels = _parse_levels(name, dataset.levels, dimensions)
    if not dataset.additive:
        if dataset.levels and levels:
            raise TourcastError(
                f"datasets.{name}.levels: markets with `additive = false` are never grouped. Remove one."
            )
        return {}
    groups = [
        LevelGroup(level, label, tuple(members))
        for level, columns in levels.items()
        for label, members in _group_markets(labels, columns, dataset.remainder or "Other markets").items()
    ]
    # Users' lists name markets and groups case-insensitively.
    names = (*labels, *dataset.groups, ALL_MARKETS, *(group.label for group in groups))
    counts = Counter(name.casefold() for name in names)
    return {
        group.label if counts[group.label.casefold()] == 1 else f"{group.level}: {group.label}": group
        for group in groups
    }


def _is_proper_grouping(dimension: str, labels: Labels) -> bool:
    """False if the groups of `dimension` would only repeat the markets or `ALL_MARKETS`."""
    values = [by_dimension[dimension] for by_dimension in labels.values() if by_dimension.get(dimension)]
    return 1 < len(set(values)) < len(values)


def _parse_levels(name: str, levels: Collection[str], dimensions: list[str]) -> dict[str, tuple[str, ...]]:
    """Return each level's dimensions. `ALL_LEVEL` and `MARKET_LEVEL` always exist, and so make no groups."""
    by_folded, parsed = {dimension.casefold(): dimension for dimension in dimensions}, {}
    for level in levels:
        folded = level.strip().casefold()
        if folded in (ALL_LEVEL, MARKET_LEVEL) and (folded not in by_folded or len(dimensions) == 1):
            continue
        parts = [level.strip()] if folded in by_folded else [part.strip() for part in level.split(",")]
        for part in parts:
            if part.casefold() not in by_folded:
                hint = suggest_choice(part, [*dimensions, ALL_LEVEL])
                raise TourcastError(f"datasets.{name}.levels: the data has no label column '{part}'. {hint}")
        parsed[level] = tuple(dict.fromkeys(by_folded[part.casefold()] for part in parts))
    return parsed


def _group_markets(labels: Labels, columns: tuple[str, ...], remainder: str) -> dict[str, list[str]]:
    """A market that lacks a label is in the group `remainder`, so that each level adds up to `ALL_MARKETS`."""
    groups = defaultdict(list)
    for market, by_dimension in labels.items():
        values = [by_dimension.get(column, "") for column in columns]
        groups[" / ".join(values) if all(values) else remainder].append(market)
    return dict(sorted(groups.items()))
