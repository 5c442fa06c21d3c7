"""The default data set: one community's share of the synthetic population."""

from collections.abc import Mapping

import numpy as np

from eddl.data.dataset import Dataset
from eddl.data.entries import Entries
from eddl.data.population import SCHEMA, Population, generate
from eddl.data.scenarios import BENIGN, MALWARE_1, scaled
from eddl.data.settings import DataSettings
from eddl.errors import require

L1 = BENIGN["L1"] | MALWARE_1
TRAINING_ENTRIES = 6656  # section 6


def synthetic(settings: DataSettings) -> Dataset:
    """Entries selected like L1, as in the paper's evaluation."""
    counts = scaled(L1, TRAINING_ENTRIES)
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
