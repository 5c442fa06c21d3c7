"""Who works next, and what a worker does around its optimiser's steps."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from eddl.nn import Vector
from eddl.parts import Arrays, Part

if TYPE_CHECKING:
    from eddl.config.method import MethodSettings


class Selector(Part):
    """A rule for who gets a job next. By default, everyone who can."""

    def select(self, candidates: list[int], version: int) -> Iterable[int]:
        """Some of the ranks that are free and have work left, fewest jobs so far first.

        It is asked as each round begins, or after each update where there are no rounds.
        `version` counts the model's steps. If nobody is at work, it must choose someone.
        Under `method.fraction`, only as many start as that allows, in this order.
        """
        return candidates


class Uniform(Selector):
    """The selector that gives each node the same chance, where only a fraction may work."""

    def __init__(self, method: "MethodSettings", seed: int) -> None:
        self._samples, self._seed = method.fraction < 1, seed

    def select(self, candidates: list[int], version: int) -> Iterable[int]:
        if not self._samples:
            return candidates
        ranks = sorted(candidates)
        return map(int, np.random.default_rng([self._seed, version, *ranks]).permutation(ranks))


class LocalRule(Part):
    """A rule around the local steps, such as FedProx's. Each node has its own."""

    def begin(self, weights: Vector, extras: Arrays) -> None:
        """A job starts from these weights, which never change. `extras` are the aggregator's."""

    def adjust(self, gradient: Vector, weights: Vector) -> Vector:
        """The gradient that the optimiser is to get, in place of the batch's at `weights`."""
        return gradient

    def end(self, weights: Vector) -> Arrays:
        """The job has reached these weights. The result travels as its update's `extras`."""
        return {}
