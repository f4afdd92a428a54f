"""Decide which series of a table are markets, subtotals, its total, or no markets at all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tourcast_dagster.domain.observations import SeriesLayout
from tourcast_dagster.domain.series import Floats
from tourcast_dagster.ingest.hierarchy_search import name_hints, questions
from tourcast_dagster.ingest.hierarchy_search.forest import Forest
from tourcast_dagster.ingest.hierarchy_search.subset_search import find_members
from tourcast_dagster.ingest.hierarchy_search.sums import SeriesMatrix
from tourcast_dagster.ingest.hierarchy_search.tree_search import (
    add_adjacent_sums,
    add_indented_groups,
    add_regions,
    add_residual_groups,
    add_sums,
    remove_duplicates,
)
from tourcast_dagster.tabular import keywords

_NAME_SEPARATOR = " / "
# Series outside an unnamed sum that are below this fraction of it are within its rounding error.
_NEGLIGIBLE_SHARE = 0.002
# Series with unknown names below this fraction of an inbound total are small countries, not domestic visitors.
_MAX_UNKNOWN_SHARE = 0.01
# Named subtotals that sum to this fraction of the total are its complete breakdown.
_MIN_SUBTOTAL_COVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Reading:
    """One interpretation of some series, by their index."""

    forest: Forest
    total: int | None
    # Set if another interpretation gives a different total: what is ambiguous, and the setting for each answer.
    question: str | None = None


@dataclass(frozen=True)
class Declarations:
    total: int | None = None
    # False if the user declared that no series is the total.
    has_total: bool = True
    # False for averages and overlapping markets, whose total is not their sum.
    is_summed: bool = True
    is_averaged: bool = False


def detect_hierarchy(
    values: Floats, names: Sequence[str], layouts: Sequence[SeriesLayout], declarations: Declarations
) -> Reading:
    """Return the reading of `values`, which has a row for each of `names` in file order and a column a period."""
    matrix, forest = SeriesMatrix.from_values(values), Forest(list(range(len(names))))
    indents = [layout.indent for layout in layouts]
    labels = _list_labels(names, layouts)
    question = None
    for nodes, slice_names in _iterate_slices(forest, labels):
        reading = _read_list(
            Forest(nodes), matrix, slice_names, indents, replace(declarations, total=None, has_total=True)
        )
        _merge_slice(forest, reading)
        question = question or (reading.question and questions.format_slice_question(names, reading.question, nodes))
    total = declarations.total
    if total is None and declarations.has_total and len(labels[0]) > 1:
        margins = (node for node in forest.list_roots() if all(map(_is_margin, labels[node])))
        total = max(margins, key=lambda node: matrix.sizes[node], default=None)
    if total is not None and not forest.is_root(total):
        # The declared total is a part of a larger sum, so it is searched for without the other relations.
        forest = Forest(forest.nodes)
    reading = _read_list(forest, matrix, dict(enumerate(names)), indents, replace(declarations, total=total))
    return replace(reading, question=reading.question or question)


def _list_labels(names: Sequence[str], layouts: Sequence[SeriesLayout]) -> list[tuple[str, ...]]:
    """Return each series' labels in the dimensions that identify it: from the columns, or else from the name."""
    for labels in ([layout.key for layout in layouts], [tuple(name.split(_NAME_SEPARATOR)) for name in names]):
        if len({len(parts) for parts in labels}) == 1 and len(labels[0]) > 1:
            return labels
    return [(name,) for name in names]


def _is_margin(label: str) -> bool:
    return not label or name_hints.is_total_name(label, has_total_size=True)


def _iterate_slices(forest: Forest, labels: Sequence[tuple[str, ...]]) -> Iterator[tuple[list[int], dict[int, str]]]:
    """Yield the series that differ in one dimension only, with their labels in it. Finer dimensions come first."""
    dimensions = range(len(labels[0]) if len(labels[0]) > 1 else 0)
    for dimension in sorted(dimensions, key=lambda index: (-len({parts[index] for parts in labels}), -index)):
        slices: dict[tuple[str, ...], list[int]] = {}
        for node in filter(forest.is_active, forest.nodes):
            slices.setdefault(labels[node][:dimension] + labels[node][dimension + 1 :], []).append(node)
        for nodes in slices.values():
            if len(nodes) > 1 and any(map(forest.is_root, nodes)):
                yield nodes, {node: labels[node][dimension] for node in nodes}


def _merge_slice(forest: Forest, reading: Reading) -> None:
    """Copy a slice's sums, except those whose members another dimension has already counted."""
    for parent, members in reading.forest.children.items():
        if members and forest.is_active(parent) and all(map(forest.is_root, members)):
            forest.add_breakdown(parent, members)
    forest.remove_subtrees([node for node in reading.forest.overlapping if forest.is_root(node)])


def _read_list(
    forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], indents: Sequence[int], declarations: Declarations
) -> Reading:
    total = declarations.total
    averages = [node for node in forest.list_roots(total) if keywords.is_average_of_markets(names[node])]
    if total is None and declarations.has_total:
        total = _select_named_total(forest, matrix, names, declarations.is_summed)
    if len(averages) == 1 < len(forest.list_roots()) - 1 and averages != [total]:
        if total is None and declarations.has_total and declarations.is_averaged:
            total = averages[0]
        else:
            forest.non_markets.add(averages[0])
    if total is not None and not declarations.is_summed:
        forest.add_breakdown(total, forest.list_roots(total))
        return Reading(forest, total)
    if declarations.is_summed:
        add_indented_groups(forest, matrix, indents)
    if (largest := _find_sum_of_all(forest, matrix, total)) is not None:
        forest.add_breakdown(largest, forest.list_roots(largest))
        return Reading(forest, largest if declarations.has_total else None)
    duplicates = remove_duplicates(forest, matrix, total)
    add_sums(forest, matrix, names, total)
    if total is not None and not forest.children.get(total):
        forest.add_children(total, find_members(matrix, total, forest.list_roots(total), True, True))
    regions = add_regions(forest, matrix, names, total) if declarations.is_summed else []
    if total is None and (question := questions.find_region_question(forest, matrix, names, regions)):
        return Reading(forest, None, question)
    if regions:
        add_adjacent_sums(forest, matrix, total)
    if total is None and declarations.has_total:
        total = _select_unnamed_total(forest, matrix, names)
    if total is not None:
        return _attach_to_total(forest, matrix, names, total)
    for duplicate, original in duplicates.items():
        if forest.is_root(original) and not forest.children.get(original):
            del forest.overlapping[duplicate]
    _remove_other_measures(forest, names)
    may_hide_total = declarations.is_summed and declarations.has_total
    return Reading(forest, None, questions.find_subtotal_question(forest, matrix, names) if may_hide_total else None)


def _select_named_total(forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], is_summed: bool) -> int | None:
    """Return the series that is named like a total. Any other such series is marked as overlapping."""
    roots = forest.list_roots()
    if len(roots) < 2:
        return roots[0] if roots and forest.children.get(roots[0]) else None
    largest = max(roots, key=lambda node: matrix.sizes[node])
    named = [
        node
        for node in roots
        if (name_hints.is_total_name(names[node], node == largest or not is_summed) if names[node] else node == largest)
    ]
    named = [node for node in named if not name_hints.is_other_measure_name(names[node])] or named
    if not named:
        return None
    # Of two totals of one size, the later one continues the other under a new name.
    size = max(matrix.sizes[node] for node in named)
    total = max(
        (node for node in named if matrix.sizes[node] >= 0.99 * size),
        key=lambda node: (np.flatnonzero(~matrix.is_missing[node]).max(initial=0), matrix.sizes[node]),
    )
    if len(named) < len(roots):
        forest.remove_subtrees([node for node in named if node != total and not forest.children.get(node)])
    return total


def _find_sum_of_all(forest: Forest, matrix: SeriesMatrix, total: int | None) -> int | None:
    """Return the total if it is the sum of all other roots, which leaves no subtotal to search for."""
    if not (roots := forest.list_roots()):
        return None
    target = max(roots, key=lambda node: matrix.sizes[node]) if total is None else total
    return target if matrix.is_sum(target, forest.list_roots(target), 0 if total is None else None) else None


def _select_unnamed_total(forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str]) -> int | None:
    """Return the largest root if the other roots are evidently parts of it."""
    largest = max(forest.list_roots(), key=lambda node: matrix.sizes[node])
    others = forest.list_roots(largest)
    if not others:
        return largest if forest.children.get(largest) else None
    if name_hints.is_inbound_total_name(names[largest]) and matrix.can_contain(largest, others):
        unknown = [node for node in others if name_hints.may_be_domestic(names[node])]
        if matrix.sizes[unknown].sum() <= _MAX_UNKNOWN_SHARE * matrix.sizes[largest]:
            return largest
    other_sum = np.where(matrix.is_missing[largest], np.nan, matrix.filled[others].sum(axis=0))
    if not forest.children.get(largest):
        # If every level is complete, the others sum to a multiple of the total.
        multiple = round(np.nansum(other_sum) / max(matrix.filled[largest].sum(), 1e-300))
        is_multiple = 1 < multiple <= len(others) / 4 and SeriesMatrix.from_values(
            np.vstack([multiple * matrix.values[largest], matrix.values[others]])
        ).is_sum(0, range(1, len(others) + 1), 1)
        return largest if is_multiple else None
    if np.nansum(other_sum) <= _NEGLIGIBLE_SHARE * matrix.filled[largest].sum():
        forest.add_children(largest, [node for node in others if not name_hints.is_other_measure_name(names[node])])
        return largest
    # The other roots may be the members of some of its leaves, too many for least squares to separate.
    leaves = forest.list_leaves([largest])
    combined = SeriesMatrix.from_values(np.vstack([other_sum, matrix.values[leaves]]))
    is_inside = len(others) > 1 and find_members(combined, 0, range(1, len(leaves) + 1), False, True)
    return largest if is_inside else None


def _attach_to_total(forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], total: int) -> Reading:
    """Account for the roots that are in no sum: they are markets, parts of markets, or other measures."""
    roots = forest.list_roots(total)
    if roots and matrix.is_sum(total, roots, None):
        forest.add_breakdown(total, roots)
        return Reading(forest, total)
    if not all(name_hints.is_other_measure_name(names[node]) for node in (total, *roots)):
        forest.non_markets |= {
            node
            for node in roots
            if name_hints.is_other_measure_name(names[node])
            and not forest.children.get(node)
            and not _has_market_scale(matrix, total, node)
        }
    if not (roots := forest.list_roots(total)):
        return Reading(forest, total)
    if children := forest.children.get(total):
        is_closer = matrix.compute_error(total, [*children, *roots]) <= matrix.compute_error(total, children)
        if is_closer and matrix.can_contain(total, [*children, *roots]):
            forest.add_children(total, roots)
            return Reading(forest, total)
        outside = sorted(set(roots) - set(matrix.select_smaller(total, roots)))
        outside = [node for node in outside if matrix.compute_excess(total, [node]).any()]
        forest.remove_subtrees(roots)
        return Reading(forest, total, questions.format_excess(names, total, outside) if outside else None)
    add_residual_groups(forest, matrix, names, total)
    _remove_unassigned_members(forest, matrix, names, total)
    forest.add_children(total, roots := forest.list_roots(total))
    return Reading(forest, total, questions.find_total_question(matrix, names, total, roots))


def _remove_unassigned_members(forest: Forest, matrix: SeriesMatrix, names: Mapping[int, str], total: int) -> None:
    """If the roots exceed `total` and the named subtotals alone cover it, the other roots are their members."""
    roots = forest.list_roots(total)
    groups = [node for node in roots if name_hints.is_subtotal_name(names[node]) or name_hints.find_region(names[node])]
    if len(groups) < 2 or matrix.can_contain(total, roots) or not matrix.can_contain(total, groups):
        return
    if matrix.sizes[groups].sum() >= _MIN_SUBTOTAL_COVERAGE * matrix.sizes[total]:
        forest.remove_subtrees(sorted(set(roots) - set(groups)))


def _has_market_scale(matrix: SeriesMatrix, total: int, node: int) -> bool:
    """Whether `node` is a material part of `total`, as the market `Holiday` is and a flag `holiday` is not."""
    return matrix.can_contain(total, [node]) and matrix.sizes[node] >= 0.05 * matrix.sizes[total]


def _remove_other_measures(forest: Forest, names: Mapping[int, str]) -> None:
    """Beside a series that is only named by its measure, such as `visitors`, a price or a flag is no market."""
    roots = forest.list_roots()
    if any(name_hints.is_demand_name(names[node]) for node in roots):
        forest.non_markets |= {node for node in roots if name_hints.is_other_measure_name(names[node])}
