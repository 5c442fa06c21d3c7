"""One model's share of a population, in the study of local against global models."""

from dataclasses import dataclass

import numpy as np

from eddl.data.entries import Entries
from eddl.data.population import Population
from eddl.data.scenarios import Counts, from_sizes, from_the_paper, scaled
from eddl.data.settings import SCENARIO_OF, SCENARIOS, DataSettings
from eddl.data.source import Source
from eddl.errors import require


@dataclass(frozen=True)
class Share:
    """Entries by group. `train` departs from `asked` where a group has too few."""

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
    request = from_the_paper if settings.name == "synthetic" else from_sizes
    sides = request(local_models[0] if model == global_model else model, population)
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
