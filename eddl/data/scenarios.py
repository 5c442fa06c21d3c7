"""How many entries of each group a local model of the motivation study asks for.

A request has up to two sides, such as benign categories and malware families. The mix on the
first side tells the models of a scenario apart, and they share the second.
"""

from collections.abc import Mapping

import numpy as np

from eddl.data.population import CATEGORY_NAMES, FAMILY_NAMES, Population
from eddl.data.settings import SCENARIO_OF
from eddl.errors import require

Counts = dict[str, int]

# The paper's Tables 1 and 2.
_CATEGORY_RANKS = {1: (1, 2, 3, 4, 5), 2: (2, 5, 14, 16, 17)}
_MIXES = {
    "L1": (1000, 800, 600, 400, 200),
    "L2": (200, 1000, 800, 600, 400),
    "L3": (400, 200, 1000, 800, 600),
    "L4": (600, 400, 200, 1000, 800),
    "L5": (800, 600, 400, 200, 1000),
    "L6": (600, 600, 600, 600, 600),
    "SL1": (360, 360, 360, 360, 360),
    "SL2": (800, 250, 250, 250, 250),
}
BENIGN = {
    model: {
        CATEGORY_NAMES[rank - 1]: count
        for rank, count in zip(_CATEGORY_RANKS[SCENARIO_OF[model]], mix, strict=True)
    }
    for model, mix in _MIXES.items()
}
MALWARE_1 = dict(zip(FAMILY_NAMES[2:7], (875, 625, 613, 576, 311), strict=True))
_TRAINING_SHARE = {1: 3000 / 6485, 2: 1800 / 4068}  # of a community's benign apps

_GROUPS_A_SIDE = 5
_FEWEST_ROWS = 10  # of a group in a community


def from_the_paper(model: str, population: Population) -> list[Counts]:
    """The tables' counts, for the synthetic population."""
    benign = BENIGN[model]
    if SCENARIO_OF[model] == 1:
        return [benign, MALWARE_1]
    # Assumed: the five neighbouring families that best match the categories in size. This rule
    # also yields the families of Table 1.
    sizes = population.sizes()
    total = sum(sizes[category] for category in benign)
    runs = (FAMILY_NAMES[first : first + _GROUPS_A_SIDE] for first in range(len(FAMILY_NAMES)))
    families = min(runs, key=lambda run: abs(sum(sizes[family] for family in run) - total))
    return [benign, scaled({family: sizes[family] for family in families}, sum(benign.values()))]


def from_sizes(model: str, population: Population) -> list[Counts]:
    """The tables' mixes and training share, on groups chosen by their sizes."""
    scenario, sizes, labels = SCENARIO_OF[model], population.sizes(), population.labels()
    sides = [_chosen(side, scenario) for side in _sides(population)]
    require(
        len({labels[group] for side in sides for group in side}) > 1,
        f"The data is too small for the motivation study: a community needs groups of "
        f"{_FEWEST_ROWS} rows or more from two classes. Add rows, or check data.label, "
        "data.benign and data.groups.",
    )
    weights = [dict(zip(sides[0], _MIXES[model], strict=False))]
    weights += [{group: sizes[group] for group in side} for side in sides[1:]]
    share = _TRAINING_SHARE[scenario]
    return [scaled(side, round(share * sum(sizes[group] for group in side))) for side in weights]


def scaled(counts: Mapping[str, int], total: int) -> Counts:
    """The same proportions, summing to `total`."""
    # Rounding the running sum keeps the total exact.
    edges = np.cumsum([0, *counts.values()], dtype=np.int64) * total / sum(counts.values())
    return dict(zip(counts, np.diff(edges.round().astype(int)).tolist(), strict=True))


def _sides(population: Population) -> list[list[str]]:
    """The groups that are large enough, largest first. Only several groups can be mixed."""
    schema, labels = population.schema, population.labels()
    groups = [group for group, size in population.sizes().items() if size >= _FEWEST_ROWS]
    apart = 0 if schema.benign is None and len(schema.classes) == 2 else schema.benign
    own = [group for group in groups if labels[group] == apart]
    others = [group for group in groups if labels[group] != apart]
    if not own or not others or len(groups) == 2:
        return [groups]
    return [own, others] if len(own) > 1 else [others, own]


def _chosen(groups: list[str], scenario: int) -> list[str]:
    """Half of the groups, from two to five: the largest, or in scenario 2 every second one."""
    order = groups if scenario == 1 else groups[1::2] + groups[::2][::-1]
    return order[: min(max(2, (len(groups) + 1) // 2), _GROUPS_A_SIDE)]
