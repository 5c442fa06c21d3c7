"""The default data set: one community's share of the synthetic population."""

from collections.abc import Mapping

import numpy as np

from eddl.data.dataset import Dataset
from eddl.data.entries import Entries
from eddl.data.population import SCHEMA, Population, generate
from eddl.data.settings import DataSettings
from eddl.errors import require

# Training apps of the paper's local model L1 (Table 1).
L1 = {
    "category_01": 1000,
    "category_02": 800,
    "category_03": 600,
    "category_04": 400,
    "category_05": 200,
    "family_03": 875,
    "family_04": 625,
    "family_05": 613,
    "family_06": 576,
    "family_07": 311,
}
TRAINING_ENTRIES = 6656  # section 6


def synthetic(settings: DataSettings) -> Dataset:
    """Entries selected like L1, as in the paper's evaluation."""
    counts = _scaled(L1, TRAINING_ENTRIES)
    train, test = select(generate(settings.seed), counts, settings.test_fraction)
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


def _scaled(counts: Mapping[str, int], total: int) -> dict[str, int]:
    # Rounding the running sum keeps the total exact.
    edges = np.cumsum([0, *counts.values()]) * total / sum(counts.values())
    return dict(zip(counts, np.diff(edges.round().astype(int)).tolist(), strict=True))
