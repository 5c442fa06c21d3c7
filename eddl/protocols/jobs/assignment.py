"""A leader's record of the entries that it has handed out, and of each job that carries them."""

from dataclasses import dataclass, field
from functools import cached_property

from eddl.algorithms.topology import Tree
from eddl.nn import Vector
from eddl.protocols.jobs.dispatch import Spans
from eddl.protocols.jobs.messages import Report, Result


@dataclass(eq=False)
class Assignment:
    """A member's entries, from when they are handed out until their update is in the model."""

    owner: Tree
    spans: Spans
    answer: "Attempt | None" = None  # the first to return
    result: Result | None = None  # until the aggregator has seen it
    staleness: int | None = None  # stays None if it ends without being applied
    is_dropped: bool = False  # its round has gone on without it

    @property
    def is_open(self) -> bool:
        return not (self.answer or self.is_dropped)

    @cached_property
    def samples(self) -> int:
        return sum(map(len, self.spans))

    def position_of(self, offset: int) -> int:
        for span in self.spans:
            if offset < len(span):
                break
            offset -= len(span)
        return span.start + offset


@dataclass(eq=False)
class Attempt:
    """One sending of an assignment as a job, to its owner or to a member that stands in."""

    id: int
    assignment: Assignment
    member: Tree
    version: int
    base: Vector
    issued_at: float
    reports: list[Report] = field(default_factory=list)
