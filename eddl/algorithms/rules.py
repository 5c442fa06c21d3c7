"""Who works next, and what a worker does around its optimiser's steps."""

from collections.abc import Iterable

from eddl.nn import Vector
from eddl.parts import Arrays, Kind, Part


class Selector(Part):
    """A rule for who gets a job next. By default, everyone who can."""

    def select(self, candidates: list[int], version: int) -> Iterable[int]:
        """Some of the ranks that are free and have work left, fewest jobs so far first.

        It is asked as each round begins, or after each update where there are no rounds.
        `version` counts the model's steps. If nobody is at work, it must choose someone.
        """
        return candidates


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


SELECTORS = Kind[Selector]("method.selector", Selector, {"all": Selector})
LOCAL_RULES = Kind[LocalRule]("method.local_rule", LocalRule, {"none": LocalRule}, ("adjust",))
