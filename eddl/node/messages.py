"""What every protocol's messages are made of, and the few messages that all protocols share."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import isfinite
from typing import ClassVar, NamedTuple

import numpy as np

from eddl.codecs.wire import DamagedFrame, Doubles, Indexes
from eddl.nn import Vector

NO_INDEXES: Indexes = np.zeros(0, np.int32)


class Limits(NamedTuple):
    """What a message is checked against."""

    parameters: int
    rows: int
    ranks: Collection[int]
    is_coded: bool  # so a patch may travel in place of the weights

    def require_model(self, weights: Vector, may_be_coded: bool = False) -> None:
        expected = 0 if may_be_coded and self.is_coded else self.parameters
        expect(len(weights) == expected, "its model has another size")

    def require_ranks(self, ranks: Iterable[int]) -> None:
        expect(all(rank in self.ranks for rank in ranks), "it names a rank that does not exist")


class Message:
    """What one rank says to another. Its arrays never change once it is sent.

    A subclass is a frozen dataclass. Its fields are annotated as bool, int, float, Vector
    (float32), Indexes (int32), Doubles, Frame (bytes) or Arrays, and travel raw.
    """

    direction: ClassVar[str | None] = None  # "up", "down" or "both": how the summary counts it
    is_control: ClassVar[bool] = False  # it is too small to count as traffic

    def check(self, limits: Limits) -> None:
        """Raise DamagedFrame if it makes no sense in this run."""


class Control(Message):
    """A message of a few bytes, which takes no share of a link."""

    is_control = True


def expect(condition: object, cause: str) -> None:
    if not condition:
        raise DamagedFrame(cause)


def expect_amounts(*values: float, cause: str = "its counts are impossible") -> None:
    expect(all(isfinite(value) and value >= 0 for value in values), cause)


@dataclass(frozen=True)
class Ping(Control):
    """A heartbeat: answer with a Status, now and whenever `available` changes."""


@dataclass(frozen=True)
class Status(Control):
    """A device's word on itself."""

    available: bool
    speed: float  # of the idle device, in any unit that all share
    load: float  # the share that its own work takes
    mbps: float  # 0 if unknown

    def check(self, limits: Limits) -> None:
        amounts = self.speed, self.load, 1 - self.load, self.mbps
        expect_amounts(*amounts, cause="its device is impossible")


@dataclass(frozen=True)
class Gone(Control):
    """The runtime's notice that a rank is dead, in that rank's name."""


@dataclass(frozen=True)
class Traffic(Control):
    """A count for rank 0 of the bytes of updates and models that a rank has seen since its last."""

    up: int
    down: int

    def check(self, limits: Limits) -> None:
        expect_amounts(self.up, self.down)


@dataclass(frozen=True)
class ScoreNext(Control):
    """A request to score the next model that comes, on the node's held-out rows."""


@dataclass(frozen=True, eq=False)
class ScoreThis(Message):
    """A request to score these weights, under a protocol that sends no global model."""

    weights: Vector

    def check(self, limits: Limits) -> None:
        limits.require_model(self.weights)


@dataclass(frozen=True, eq=False)
class Scored(Control):
    """The answer to either: the model's totals on the node's test rows."""

    totals: Doubles

    def check(self, limits: Limits) -> None:
        expect(len(self.totals) > 2, "its totals are cut short")
        expect_amounts(self.totals[0] - 1, self.totals[2])


COMMON_MESSAGES = (Ping, Status, Gone, Traffic, ScoreNext, ScoreThis, Scored)
