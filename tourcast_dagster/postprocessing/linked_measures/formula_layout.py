"""Which markets and groups a derived measure has, and which markets of each operand they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tourcast_dagster.domain.errors import TourcastError
from tourcast_dagster.domain.formula import PERIOD_DAYS, Formula, Operation, list_names
from tourcast_dagster.domain.hierarchy import ALL_MARKETS, Hierarchy
from tourcast_dagster.domain.panel import Panel
from tourcast_dagster.ingest.market_names import match_market
from tourcast_dagster.postprocessing.linked_measures.matching import Members, find_members

_TOTAL_NAME = "Total"

# By operand.
OperandMembers = Mapping[str, Members]


@dataclass(frozen=True, eq=False)
class FormulaLayout:
    # True if the values add up over markets and periods, as a tax does. False for a ratio.
    is_additive: bool
    # The operand whose markets, groups and fiscal year the measure takes.
    lead: str
    # The summed operand that the formula divides by, and that weights a ratio in the report's charts.
    denominator: str | None
    hierarchy: Hierarchy
    markets: Mapping[str, OperandMembers]
    # Empty if `is_additive`, since a group is then the sum of its markets.
    groups: Mapping[str, OperandMembers]


def build_layout(
    name: str, formula: Formula, panels: Mapping[str, Panel], remainders: frozenset[str], is_percentage: bool
) -> FormulaLayout:
    """`remainders` has the names that the operands give to a total less its listed markets."""
    market_degree, period_degree = _compute_degrees(formula, panels)
    is_additive = (market_degree, period_degree) == (1, 1) and not is_percentage
    summed = [operand for operand, panel in panels.items() if panel.measure.is_additive]
    matches = {lead: _match_markets(panels[lead], panels, remainders) for lead in summed or panels}
    lead = max(matches, key=lambda lead: (len(matches[lead]) / len(panels[lead].actuals), _count_groups(panels[lead])))
    markets, hierarchy = matches[lead], panels[lead].hierarchy
    totals = {operand: find_members(ALL_MARKETS, panel) for operand, panel in panels.items()}
    groups = {group: _merge_members(hierarchy.list_members(group), markets) for group in hierarchy.groups}
    is_complete = len(markets) == len(panels[lead].actuals) and all(
        set(totals[operand]) == set(groups.get(ALL_MARKETS, {}).get(operand, ())) for operand in summed
    )
    if is_additive and is_complete:
        return FormulaLayout(True, lead, None, hierarchy, markets, {})
    # A capacity that is stated as a number is that of the whole dataset, and says nothing of one market.
    if is_additive or (is_percentage and market_degree and len(markets) > 1):
        markets, is_complete = {}, False
    if not (markets or all(totals.values())):
        raise TourcastError(f"derived.{name}.formula: {', '.join(panels)} have neither a market nor a total in common.")
    denominator = next((operand for operand in _list_divisors(formula) if operand in summed), None)
    is_weighted = denominator is not None and not market_degree
    groups = {
        group: members for group, members in groups.items() if members and (is_weighted or len(members[lead]) == 1)
    }
    if all(totals.values()) and not (is_complete and ALL_MARKETS in groups):
        total_name = (hierarchy.total or _TOTAL_NAME) if markets else name
        markets, groups = {**markets, total_name: totals}, {**groups, ALL_MARKETS: totals}
        hierarchy = replace(hierarchy, groups={**hierarchy.groups, ALL_MARKETS: (total_name,)}, total=total_name)
        hierarchy = replace(hierarchy, ended_members={**hierarchy.ended_members, ALL_MARKETS: ()})
    hierarchy = replace(hierarchy, markets=tuple(markets), groups={group: hierarchy.groups[group] for group in groups})
    return FormulaLayout(is_additive, lead, denominator, hierarchy, markets, {} if is_additive else groups)


def _count_groups(panel: Panel) -> int:
    return len(panel.hierarchy.groups)


def _compute_degrees(formula: Formula, panels: Mapping[str, Panel]) -> tuple[int, int]:
    """Return the powers with which the value grows with the number of markets, and of periods, that are aggregated."""
    if not isinstance(formula, Operation):
        is_summed = isinstance(formula, str) and formula in panels and panels[formula].measure.is_additive
        return int(is_summed), int(is_summed or formula == PERIOD_DAYS)
    left, right = _compute_degrees(formula.left, panels), _compute_degrees(formula.right, panels)
    if formula.symbol in "+-":
        return left if any(left) else right
    sign = 1 if formula.symbol == "*" else -1
    return left[0] + sign * right[0], left[1] + sign * right[1]


def _list_divisors(formula: Formula) -> list[str]:
    if not isinstance(formula, Operation):
        return []
    right = list_names(formula.right) if formula.symbol == "/" else _list_divisors(formula.right)
    return [*right, *_list_divisors(formula.left)]


def _match_markets(lead: Panel, panels: Mapping[str, Panel], remainders: frozenset[str]) -> dict[str, OperandMembers]:
    """Return the markets of `lead` that every summed operand has. An averaged operand's total serves any market."""
    summed = [panel for panel in panels.values() if panel.measure.is_additive]
    # A remainder covers different visitors in datasets that list different markets.
    are_remainders_equal = all(panel.actuals.keys() == lead.actuals.keys() for panel in summed)
    markets: dict[str, OperandMembers] = {}
    for market in lead.actuals:
        name = ALL_MARKETS if market == lead.hierarchy.total else market
        members = {operand: _match_operand(market, name, panel) for operand, panel in panels.items()}
        if all(members.values()) and (are_remainders_equal or not _is_remainder(market, remainders)):
            markets[market] = members
    return markets


def _match_operand(market: str, name: str, panel: Panel) -> Members:
    if match := match_market(market, panel.actuals):
        return (match,)
    return find_members(name, panel) or (() if panel.measure.is_additive else find_members(ALL_MARKETS, panel))


def _is_remainder(market: str, remainders: frozenset[str]) -> bool:
    return market in remainders or market.endswith(" (other)")


def _merge_members(names: Members, markets: Mapping[str, OperandMembers]) -> OperandMembers:
    """Return each operand's markets under all of `names`, or nothing if one of those has no match."""
    if not names or any(name not in markets for name in names):
        return {}
    return {
        operand: tuple(dict.fromkeys(member for name in names for member in markets[name][operand]))
        for operand in markets[names[0]]
    }
