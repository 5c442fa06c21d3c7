"""Seed what a step draws at random: dropout in a module, or augmentation in a user's Dataset."""

import random
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.nn.interface import Vector

SAMPLED_WEIGHTS = 256


def step_seed(weights: Vector, batch: NDArray[Any], *key: int) -> int:
    """It follows from the step's batch and weights, and from `key`.

    So it differs from step to step and between workers, and a resumed run has the same.
    """
    sample = weights[:: len(weights) // SAMPLED_WEIGHTS + 1]
    parts = np.array([*key, *batch.tolist()], "<i8"), sample.astype("<f4")
    return zlib.crc32(b"".join(part.tobytes() for part in parts))


def seed_generators(seed: int) -> None:
    """A user's code may draw from any of the global ones."""
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The caller's own random numbers go on as if nothing had been drawn."""
    torch = sys.modules.get("torch")
    states = torch and torch.get_rng_state(), np.random.get_state(), random.getstate()
    seed_generators(seed)
    try:
        yield
    finally:
        if torch:
            torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])
