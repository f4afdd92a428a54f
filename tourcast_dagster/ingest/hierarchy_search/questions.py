"""Find where two readings of a table give different totals, and name the setting that selects each."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from tourcast_dagster.domain.errors import format_names
from tourcast_dagster.ingest.hierarchy_search import name_hints
from tourcast_dagster.ingest.hierarchy_search.forest import Forest
from tourcast_dagster.ingest.hierarchy_search.sums import SeriesMatrix

# Series that sum to less than this fraction of the total may be other measures.
_MIN_MARKET_SHARE = 0.02
_RECENT_PERIODS = 12
_MAX_LISTED_NAMES = 12


def find_total_question(matrix: SeriesMatrix, names: Mapping[int, str], total: int, roots: Sequence[int]) -> str | None:
    """Return a question if `roots` exceed the table's own total, or are too small to be its markets."""
    exceeds = matrix.compute_excess(total, roots)
    if len(exceeds) and max(exceeds.mean(), exceeds[-_RECENT_PERIODS:].mean()) > 0.5:
        return format_excess(names, total, roots)
    is_small = matrix.sizes[roots].sum() < _MIN_MARKET_SHARE * matrix.sizes[total]
    if is_small and not any(name_hints.is_place_name(names[node]) for node in roots):
        return _format_question(
            f"{_format_nodes(names, roots)} sum to under {_MIN_MARKET_SHARE:.0%} of '{names[total]}'.",
            ("they are other measures", _format_markets(names, [total])),
            ("they are its markets", _format_markets(names, roots)),
        )
    return None


def format_excess(names: Mapping[int, str], total: int, roots: Sequence[int]) -> str:
    return _format_question(
        f"{_format_nodes(names, roots)} sum to more than '{names[total]}'.",
        ("the markets overlap, as islands do", "additive = false"),
        ("the values are averages or rates", 'aggregate = "mean"'),
        ("some series contain others", "markets = [...] to those that do not overlap"),
        (f"'{names[total]}' is not their total", 'total_market = ""'),
    )


def format_slice_question(names: Sequence[str], question: str, nodes: Sequence[int]) -> str:
    return f"Among the series {format_names([names[node] for node in nodes])}: {question}"


def find_region_question(
    forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], regions: Sequence[int]
) -> str | None:
    """Ask about a region with one listed country, since tables often list a large market apart from its region."""
    roots = forest.list_roots()
    for region in regions:
        members = forest.children.get(region, [])
        if forest.is_root(region) and len(members) == 1 and not matrix.is_sum(region, members, None):
            return _format_question(
                f"'{names[region]}' may or may not include '{names[members[0]]}'.",
                ("it does", _format_markets(names, roots)),
                ("it does not", _format_markets(names, [*roots, *members])),
            )
    return None


def find_subtotal_question(forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str]) -> str | None:
    """Ask about a series that may contain others, in a table in which no total was found."""
    if len(roots := forest.list_roots()) < 2:
        return None
    largest = max(roots, key=lambda node: matrix.sizes[node])
    others = forest.list_roots(largest)
    if _may_contain_others(forest, matrix, names, largest, others):
        return _format_question(
            f"'{names[largest]}' is the sum of {_format_nodes(names, forest.children[largest])}, which may or may "
            f"not include {_format_nodes(names, others)}.",
            ("they do", f"total_market = {json.dumps(names[largest], ensure_ascii=False)}"),
            ("they do not", 'total_market = ""'),
        )
    return _find_name_question(forest, matrix, names, roots) or _find_country_question(forest, matrix, names, roots)


def _find_country_question(
    forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], roots: Sequence[int]
) -> str | None:
    """Ask about a series such as `International` that is large enough to contain all the places beside it."""
    named = [node for node in roots if not forest.children.get(node) and name_hints.may_name_all_countries(names[node])]
    if len(named) != 1:
        return None
    node = named[0]
    places = matrix.select_smaller(node, [other for other in roots if name_hints.is_place_name(names[other])])
    # `Overseas` is usually listed beside the two neighbouring countries that it excludes.
    if len(places) < 2 + ("overseas" in names[node].casefold()) or not matrix.can_contain(node, places):
        return None
    remaining = sorted(set(roots) - set(places))
    total_setting = f"total_market = {json.dumps(names[node], ensure_ascii=False)}"
    return _format_question(
        f"'{names[node]}' may or may not include {_format_nodes(names, places)}.",
        ("it does", total_setting if remaining == [node] else _format_markets(names, remaining)),
        ("it does not", 'total_market = ""'),
    )


def _may_contain_others(
    forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], largest: int, others: Sequence[int]
) -> bool:
    """Whether the sum `largest` may be the total, with the `others` as unrecognized parts of its leaves."""
    if not forest.children.get(largest) or name_hints.is_place_name(names[largest]):
        return False
    if name_hints.is_inbound_total_name(names[largest]):
        return matrix.can_contain(largest, others)
    subtree, leaves = list(forest.iterate_subtree(largest)), forest.list_leaves([largest])
    # A sum in one block with its members, or beside a single series, is an ordinary subtotal,
    # unless the others are places, which a leaf such as `Abroad` may contain.
    positions = np.flatnonzero(np.isin(forest.nodes, subtree))
    is_simple = len(subtree) == len(leaves) + 1 and (len(others) == 1 or np.ptp(positions) < len(subtree))
    if is_simple and not any(name_hints.is_place_name(names[node]) for node in others):
        return False
    leaves = sorted(leaves, key=lambda node: -matrix.sizes[node])[:_MAX_LISTED_NAMES]
    contained = {node for leaf in leaves for node in matrix.select_smaller(leaf, others)}
    return len(contained) == len(others)


def _find_name_question(
    forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], roots: Sequence[int]
) -> str | None:
    """Ask about a series such as `Total Coast` that is the sum of no others, but may contain some."""
    named = [node for node in roots if name_hints.is_subtotal_name(names[node])]
    for node in named[:_MAX_LISTED_NAMES]:
        if forest.children.get(node) or name_hints.find_country(names[node]):
            continue
        parts = matrix.select_smaller(node, sorted(set(roots) - set(named)))
        if name_hints.find_region(names[node]) or "domestic" in names[node].casefold():
            parts = [part for part in parts if not name_hints.is_place_name(names[part])]
        if parts:
            return _format_question(
                f"'{names[node]}' is named like a subtotal, but is the sum of no other series.",
                ("it is the total of all others", f"total_market = {json.dumps(names[node], ensure_ascii=False)}"),
                (f"it includes some of {_format_nodes(names, parts)}", "markets = [...] to those that do not overlap"),
                ("it is a market like the others", 'total_market = ""'),
            )
    return None


def _format_nodes(names: Mapping[int, str], nodes: Sequence[int]) -> str:
    return format_names([names[node] for node in nodes])


def _format_markets(names: Mapping[int, str], nodes: Sequence[int]) -> str:
    listed = [json.dumps(names[node], ensure_ascii=False) for node in nodes[:_MAX_LISTED_NAMES]]
    return f"markets = [{', '.join(listed)}{', ...' if len(nodes) > len(listed) else ''}]"


def _format_question(problem: str, *answers: tuple[str, str]) -> str:
    return "\n".join([problem, *(f"  If {condition}, set {setting}" for condition, setting in answers)])
