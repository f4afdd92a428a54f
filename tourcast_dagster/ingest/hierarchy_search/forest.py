"""The sums found so far among some series. No series has two parents, so the roots are disjoint."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field


@dataclass(eq=False)
class Forest:
    # In file order.
    nodes: list[int]
    children: dict[int, list[int]] = field(default_factory=dict)
    parents: dict[int, int] = field(default_factory=dict)
    # Series that are counted elsewhere: sums of another breakdown, and parts of a market. Members are given if known.
    overlapping: dict[int, list[int]] = field(default_factory=dict)
    # Prices, flags and other measures.
    non_markets: set[int] = field(default_factory=set)

    def is_active(self, node: int) -> bool:
        return node not in self.overlapping and node not in self.non_markets

    def is_root(self, node: int) -> bool:
        return node not in self.parents and self.is_active(node)

    def list_roots(self, excluded: int | None = None) -> list[int]:
        return [node for node in self.nodes if node != excluded and self.is_root(node)]

    def iterate_subtree(self, node: int) -> Iterator[int]:
        yield node
        for child in self.children.get(node, ()):
            yield from self.iterate_subtree(child)

    def list_leaves(self, nodes: Iterable[int]) -> list[int]:
        return [leaf for node in nodes for leaf in self.iterate_subtree(node) if not self.children.get(leaf)]

    def find_root(self, node: int) -> int:
        while node in self.parents:
            node = self.parents[node]
        return node

    def add_children(self, parent: int, members: Sequence[int]) -> None:
        self.children.setdefault(parent, []).extend(members)
        self.parents |= dict.fromkeys(members, parent)

    def add_breakdown(self, parent: int, members: Sequence[int]) -> None:
        """Make the roots `members` the children of `parent`. Of two breakdowns, the one with more leaves stays."""
        previous = self.children.get(parent, [])
        if len(self.list_leaves(previous)) > len(self.list_leaves(members)):
            self.remove_subtrees(members)
        else:
            self.remove_subtrees(list(previous))
            self.add_children(parent, members)

    def insert_sum(self, node: int, members: Sequence[int]) -> None:
        """Put the root `node` between `members` and their parent. If they have several parents, it overlaps."""
        parents = {self.parents.get(member) for member in members}
        if len(parents) > 1 or (parent := parents.pop()) is None:
            self.overlapping[node] = list(members)
            return
        self.children[parent] = sorted(set(self.children[parent]) - set(members))
        self.add_children(parent, [node])
        self.add_children(node, members)

    def remove_subtrees(self, nodes: Sequence[int]) -> None:
        """Mark `nodes` and their descendants as overlapping."""
        removed = [descendant for node in nodes for descendant in self.iterate_subtree(node)]
        for parent in {self.parents[node] for node in nodes if node in self.parents}:
            excluded = set(nodes)
            self.children[parent] = [child for child in self.children[parent] if child not in excluded]
        for node in removed:
            self.overlapping[node] = self.children.pop(node, [])
            self.parents.pop(node, None)
