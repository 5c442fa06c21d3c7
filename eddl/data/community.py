"""One model's share of a population: in the study of local against global models, and by default.

A local model asks for entries from up to two sides, such as benign categories and malware
families. The mix on the first side tells the models of a scenario apart, and they share the second.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from eddl.data.dataset import Dataset, Entries
from eddl.data.population import CATEGORY_NAMES, FAMILY_NAMES, SCHEMA, Population, generate
from eddl.data.settings import SCENARIO_OF, SCENARIOS, DataSettings
from eddl.data.source import Source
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
MALWARE_2 = dict(zip(FAMILY_NAMES[4:9], (543, 510, 276, 238, 233), strict=True))
_TRAINING_SHARE = {1: 3000 / 6485, 2: 1800 / 4068}  # of a community's benign apps

_GROUPS_A_SIDE = 5
_FEWEST_ROWS = 10  # of a group in a community

L1 = BENIGN["L1"] | MALWARE_1
TRAINING_ENTRIES = 6656  # section 6


def from_the_paper(model: str) -> list[Counts]:
    """The tables' counts, for the synthetic population."""
    return [BENIGN[model], MALWARE_1 if SCENARIO_OF[model] == 1 else MALWARE_2]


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


@dataclass(frozen=True)
class Share:
    """One model's numbers of training and test entries, by group.

    `train` departs from `asked` where a group has too few.
    """

    asked: Counts
    train: Counts
    test: Counts

    def split(self, population: Population, seed: int) -> tuple[Entries, Entries]:
        """A group's first members are its test entries, whichever model trains on the rest."""
        train = [
            population.members(group)[self.test.get(group, 0) :][:count]
            for group, count in self.train.items()
        ]
        test = [population.members(group)[:count] for group, count in self.test.items()]
        shuffled = np.random.default_rng(seed).permutation(np.concatenate(train))
        return population.entries.take(shuffled), population.entries.take(np.concatenate(test))

    def notes(self, population: Population) -> list[str]:
        notes = [
            f"{group} has {self.train[group]:,} entries beside its test entries, not the "
            f"{count:,} asked for. The community's other groups make up for it."
            for group, count in self.asked.items()
            if self.train[group] < count
        ]
        if len(self.test) == len(population.names):
            notes.append(
                "The community has every group, so local models only see less of the same data. "
                "Set data.groups=COLUMN if a column divides the classes."
            )
        return notes


def share_of(population: Population, settings: DataSettings) -> Share:
    """What `data.community` trains and is tested on."""
    model = str(settings.community)
    *local_models, global_model = SCENARIOS[SCENARIO_OF[model]]
    local = local_models[0] if model == global_model else model
    sides = from_the_paper(local) if settings.name == "synthetic" else from_sizes(local, population)
    asked = {group: count for side in sides for group, count in side.items()}
    sizes = population.sizes()
    test = {group: max(1, round(settings.test_fraction * sizes[group])) for group in asked}
    left = {group: size - test.get(group, 0) for group, size in sizes.items()}
    for side in sides:
        wanted, available = sum(side.values()), sum(left[group] for group in side)
        require(
            wanted <= available,
            f"data.test_fraction={settings.test_fraction} leaves {available:,} entries where a "
            f"local model trains on {wanted:,}. Choose a smaller fraction.",
        )
    if model == global_model:
        return Share(left, left, test)
    train = {group: count for side in sides for group, count in _fitted(side, left).items()}
    return Share(asked, train, test)


def population_of(source: Source, seed: int) -> Population:
    """A file's entries, shuffled. A group is a class, or its rows with one `data.groups` value."""
    classes = [source.schema.classes[label] for label in source.entries.labels]
    cells = source.groups or [""] * len(classes)
    keys = [f"{name}: {cell}" if cell else name for name, cell in zip(classes, cells, strict=True)]
    names, groups = np.unique(keys, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(keys))
    return Population(source.entries.take(order), groups[order], (*names.tolist(),), source.schema)


def _fitted(asked: Counts, left: Counts) -> Counts:
    """A group that is too small gives all it has. The others grow in proportion, to the total."""
    full = {group: left[group] for group, count in asked.items() if count > left[group]}
    if not full:
        return asked
    others = {group: max(1, count) for group, count in asked.items() if group not in full}
    return asked | full | _fitted(scaled(others, sum(asked.values()) - sum(full.values())), left)


def synthetic(settings: DataSettings) -> Dataset:
    """Entries selected like L1, as in the paper's evaluation."""
    counts = scaled(L1, TRAINING_ENTRIES)
    train, test = select(generate(settings), counts, settings.test_fraction)
    # Left in group order, a worker's contiguous share would hold a single class.
    order = np.random.default_rng(settings.seed).permutation(len(train))
    return Dataset("synthetic", True, SCHEMA, train.take(order), test)


def select(
    population: Population, counts: Mapping[str, int], test_fraction: float
) -> tuple[Entries, Entries]:
    """Hold out a fraction of each named group, and train on `counts` of its other apps.

    A group's test apps do not depend on the counts, so that selections can be compared.
    """
    train, test = [], []
    for group, count in counts.items():
        members = population.members(group)
        held_out = max(1, round(test_fraction * len(members)))
        require(
            held_out + count <= len(members),
            f"data.test_fraction={test_fraction} leaves {len(members) - held_out:,} synthetic apps "
            f"in {group}, but training takes {count:,}. Choose a smaller fraction.",
        )
        test.append(members[:held_out])
        train.append(members[held_out : held_out + count])
    entries = population.entries
    return entries.take(np.concatenate(train)), entries.take(np.concatenate(test))
