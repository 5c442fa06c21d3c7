"""Who leads whom. `1-4-16` is one leader, 4 groups and 16 workers, sub-leaders included."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import isqrt

from eddl.errors import BadInput


@dataclass(frozen=True)
class Tree:
    """A rank and those it leads. The root is 0, whoever leads. Below it, every rank trains."""

    rank: int
    children: tuple["Tree", ...] = ()

    @cached_property
    def ranks(self) -> tuple[int, ...]:
        return tuple(node.rank for node in self.nodes())

    def nodes(self) -> Iterator["Tree"]:
        yield self
        for child in self.children:
            yield from child.nodes()

    def path_to(self, rank: int) -> list["Tree"]:
        """From here down to that rank, or as far as it can be followed."""
        below = next((child for child in self.children if rank in child.ranks), None)
        return [self, *(below.path_to(rank) if below else ())]

    @cached_property
    def is_flat(self) -> bool:
        return not any(child.children for child in self.children)

    @property
    def name(self) -> str:
        counts, level = [1], self.children
        while any(node.children for node in level):
            counts.append(len(level))
            level = tuple(child for node in level for child in node.children)
        return "-".join(map(str, [*counts, len(set(self.ranks)) - 1]))

    def edges(self) -> list[int]:
        """Parent, child, parent, child and so on, in the order in which each parent sends."""
        return [
            r for node in self.nodes() for child in node.children for r in (node.rank, child.rank)
        ]

    @classmethod
    def from_edges(cls, edges: Sequence[int], root: int) -> "Tree":
        children = defaultdict(list)
        for parent, child in zip(edges[::2], edges[1::2], strict=True):
            children[parent].append(child)

        def grow(rank: int) -> Tree:
            return cls(rank, tuple(map(grow, children.pop(rank, []))))

        return grow(root)


def flat(workers: Sequence[int]) -> Tree:
    return Tree(0, tuple(map(Tree, workers)))


def refitted(root: Tree, workers: Sequence[int]) -> Tree:
    """The same shape with exactly these workers. A newcomer joins the smallest group."""
    present = set(workers)

    def pruned(node: Tree) -> list[Tree]:
        children = [each for child in node.children for each in pruned(child)]
        if node.rank in present or not children:
            return [Tree(node.rank, tuple(children))] if node.rank in present else []
        heir, *others = children
        return [Tree(heir.rank, (*heir.children, *others))]

    if root.is_flat:
        return flat(workers)
    groups = [each for child in root.children for each in pruned(child)]
    for rank in sorted(present - {rank for group in groups for rank in group.ranks}):
        if not groups:
            groups.append(Tree(rank))
            continue
        index = min(range(len(groups)), key=lambda each: len(groups[each].ranks))
        groups[index] = Tree(groups[index].rank, (*groups[index].children, Tree(rank)))
    return Tree(0, tuple(groups))


def even_tree(ranks: Sequence[int], fans: Sequence[int]) -> Tree:
    """The first rank leads the rest, in `fans[0]` groups that split further by `fans[1:]`."""
    head, rest = ranks[0], ranks[1:]
    parts = min(fans[0], len(rest)) if fans else len(rest)
    cuts = [-(-len(rest) * part // parts) for part in range(parts + 1)] if rest else []
    return Tree(head, tuple(even_tree(rest[a:b], fans[1:]) for a, b in pairwise(cuts)))


def counts_of(name: str) -> list[int] | None:
    if not re.fullmatch(r"1(-[1-9][0-9]{0,8})+", name):
        return None
    return [int(count) for count in name.split("-")]


def parse_topology(name: str, workers: int) -> Tree:
    counts = counts_of(name) or []
    levels = list(pairwise(counts[:-1]))
    if not counts:
        fault = "is not a leader, groups and workers joined by dashes"
    elif counts[-1] != workers:
        fault = f"needs {counts[-1] + 1} ranks (workers={counts[-1]}), but there are {workers + 1}"
    elif sum(counts[1:-1]) > workers:
        fault = "has more sub-leaders than workers"
    elif any(lower % upper for upper, lower in levels):
        fault = "must give each group of a level as many sub-groups"
    else:
        return even_tree(range(workers + 1), [lower // upper for upper, lower in levels])
    fitting = f"topology=1-{isqrt(workers)}-{workers} or " if workers else ""
    raise BadInput(f"topology={name} {fault}. For {workers} workers, use {fitting}topology=auto.")
