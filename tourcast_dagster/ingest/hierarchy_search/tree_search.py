"""Build the forest of one list of series from its indentation, its sums and its geography."""

from collections.abc import Mapping, Sequence

import numpy as np

from tourcast_dagster.ingest.hierarchy_search import name_hints
from tourcast_dagster.ingest.hierarchy_search.forest import Forest
from tourcast_dagster.ingest.hierarchy_search.subset_search import find_adjacent_sums, find_members
from tourcast_dagster.ingest.hierarchy_search.sums import MIN_PERIODS, SeriesMatrix

# The search in any order is run for the largest series only: at most this many, and this many values in all.
_MAX_TARGETS = 300
_MAX_SEARCHED_VALUES = 30_000_000
_THOROUGH_TARGETS = 4
# One leading space is a typing error more often than a level.
_MIN_INDENT = 2


def add_indented_groups(forest: Forest, matrix: SeriesMatrix, indents: Sequence[int]) -> None:
    """Put each series under the nearest less indented one above it, or else below it, if the values allow that."""
    nodes = forest.list_roots()
    if not nodes or np.ptp([indents[node] for node in nodes]) < _MIN_INDENT:
        return
    for order in (nodes, nodes[::-1]):
        groups: dict[int, list[int]] = {}
        stack: list[int] = []
        for node in order:
            while stack and indents[stack[-1]] >= indents[node]:
                stack.pop()
            if stack:
                groups.setdefault(stack[-1], []).append(node)
            stack.append(node)
        valid = {parent: members for parent, members in groups.items() if matrix.can_contain(parent, members)}
        if indents[order[0]] == min(indents[node] for node in nodes) and len(valid) >= 0.75 * len(groups):
            for parent, members in valid.items():
                forest.add_children(parent, members)
            return


def add_sums(forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], total: int | None) -> None:
    """Add every exact sum but the `total`'s."""
    add_adjacent_sums(forest, matrix, total)
    nodes = [node for node in forest.nodes if node != total and forest.is_active(node)]
    limit = min(_MAX_TARGETS, _MAX_SEARCHED_VALUES // max(len(nodes) * matrix.values.shape[1], 1) + 1)
    by_size = sorted(nodes, key=lambda node: (matrix.sizes[node], names[node]))
    for target in by_size[-limit:]:
        if forest.children.get(target):
            continue
        root = forest.find_root(target)
        roots = [node for node in forest.list_roots(total) if node != root]
        is_thorough = target in by_size[-_THOROUGH_TARGETS:]
        if members := find_members(matrix, target, roots, False, is_thorough):
            forest.add_children(target, members)
        elif forest.parents and forest.is_root(target):
            leaves = forest.list_leaves(roots)
            if len(leaves) > len(roots) and (members := find_members(matrix, target, leaves, False, False)):
                forest.insert_sum(target, members)


def add_adjacent_sums(forest: Forest, matrix: SeriesMatrix, total: int | None) -> None:
    """Add the sums that stand directly after or before their members."""
    previous_count = -1
    while previous_count < (previous_count := len(forest.parents)):
        for direction in (1, -1):
            for target, members in find_adjacent_sums(matrix, forest.list_roots(total)[::direction]):
                forest.add_breakdown(target, members)


def remove_duplicates(forest: Forest, matrix: SeriesMatrix, total: int | None) -> dict[int, int]:
    """Mark each repetition of a series as overlapping, and return the series that it repeats.

    A group with one member equals that member, and would hide every sum that contains it.
    """
    originals: dict[bytes, int] = {}
    duplicates = {}
    for node in reversed(forest.list_roots(total)):
        original = originals.setdefault(matrix.filled[node].tobytes(), node)
        if original != node and len(np.unique(matrix.filled[node])) > MIN_PERIODS and node not in forest.children:
            duplicates[node], forest.overlapping[node] = original, [original]
    return duplicates


def add_regions(forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], total: int | None) -> list[int]:
    """Put countries and subregions under a region that can contain them. Return the regions that got members."""
    nodes = [node for node in forest.nodes if node != total and forest.is_active(node)]
    regions = {node: countries for node in nodes if (countries := name_hints.find_region(names[node]))}
    # `Overseas` may exclude the neighbouring countries, so it is a group only where no total depends on that.
    has_domestic = any(name_hints.is_domestic_name(names[node]) for node in nodes)
    foreign = [
        node
        for node in nodes
        if (node in forest.parents or (has_domestic and "overseas" not in names[node].casefold()))
        and name_hints.is_foreign_name(names[node])
    ]
    extended = _add_subdivisions(forest, matrix, names, total)
    for region in [*sorted(regions, key=lambda node: len(regions[node])), *foreign]:
        if forest.children.get(region):
            continue
        root = forest.find_root(region)
        members = [
            node
            for node in forest.list_roots(total)
            if node != root and _is_in_region(names[node], regions.get(region))
        ]
        members = matrix.select_smaller(region, members)
        if members and matrix.can_contain(region, members):
            forest.add_children(region, members)
            extended.append(region)
    return extended


def _add_subdivisions(forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], total: int | None) -> list[int]:
    """Put states and provinces under their country if it can contain them. Return the countries that got members."""
    roots = forest.list_roots(total)
    by_country: dict[str | None, list[int]] = {}
    for node in roots:
        for country in name_hints.find_parent_countries(names[node]):
            by_country.setdefault(country, []).append(node)
    if not by_country:
        return []
    # A flat list of countries names a single state, such as Hawaii, as a destination of its own.
    is_country_list = total is None and sum(bool(name_hints.find_country(names[node])) for node in roots) > 2
    min_member_count, extended = 2 if is_country_list else 1, []
    for node in roots:
        members = list(filter(forest.is_root, by_country.get(name_hints.find_country(names[node]), ())))
        if len(members) >= min_member_count and not forest.children.get(node) and matrix.can_contain(node, members):
            forest.add_children(node, members)
            extended.append(node)
    return extended


def add_residual_groups(forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], total: int) -> None:
    """Put the countries that directly follow a row such as `Other Asia` under it. A true residual comes after them."""
    roots = forest.list_roots(total)
    for index, node in enumerate(roots):
        if forest.children.get(node) or not (countries := name_hints.find_residual_region(names[node])):
            continue
        is_member = [name_hints.find_country(names[other]) in countries for other in roots[index + 1 :]]
        members = roots[index + 1 : index + 1 + [*is_member, False].index(False)]
        if len(members) > 1 and matrix.can_contain(node, members):
            forest.add_children(node, members)


def _is_in_region(name: str, countries: frozenset[str] | None) -> bool:
    """Whether `name` is a part of the region that has `countries`, where None stands for all countries."""
    if residual := name_hints.find_residual_region(name):
        return countries is None or residual <= countries
    if region := name_hints.find_region(name):
        return countries is None or region < countries
    country = name_hints.find_country(name)
    return country is not None and (countries is None or country in countries)
