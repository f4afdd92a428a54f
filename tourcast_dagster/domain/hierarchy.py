"""Which series of a panel are markets, and which groups aggregate them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

ALL_MARKETS = "All markets"
# The values of the column `level` that are not from the setting `levels`.
MARKET_LEVEL, ALL_LEVEL, USER_GROUP_LEVEL, SUBTOTAL_LEVEL = "market", "all", "group", "subtotal"


@dataclass(frozen=True)
class LevelGroup:
    # The entry of the setting `levels`, such as "state,purpose".
    level: str
    # The group's labels, such as "NSW / Holiday". Its published name has a prefix if another name is the same.
    label: str
    # Its markets on the date of the live forecast.
    markets: tuple[str, ...]


@dataclass(frozen=True)
class Hierarchy:
    # The disjoint series, including the remainder, sorted by name.
    markets: tuple[str, ...] = ()
    # The markets of each group: ALL_MARKETS first, then the user's and the levels'. One may be empty on an early date.
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The source's own sums of some markets. They are forecast like markets, but belong to no group.
    subtotals: tuple[str, ...] = ()
    # The name of the source's own total, whose values are `Panel.total`.
    total: str | None = None
    # The markets under each series of `Panel.subtotals`. A subtotal may exceed their sum, if some are not listed.
    subtotal_members: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # False if the markets overlap. They are then never summed, and the source's total is the only total.
    additive: bool = True
    # Each market's label by the name of its dimension column. A remainder, or a market without a column, has none.
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # The members of each group that are in `Panel.ended`. `markets` and `groups` exclude them.
    ended_members: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Those of `groups` that come from the setting `levels`.
    level_groups: Mapping[str, LevelGroup] = field(default_factory=dict)

    def get_level(self, group: str) -> str:
        if group in self.level_groups:
            return self.level_groups[group].level
        return ALL_LEVEL if group == ALL_MARKETS else USER_GROUP_LEVEL

    def list_members(self, group: str) -> tuple[str, ...]:
        """Return the active and the ended markets of `group`."""
        return (*self.groups[group], *self.ended_members.get(group, ()))
