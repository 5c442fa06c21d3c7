"""The `faults` setting: what befalls which rank, and when."""

from collections.abc import Sequence
from math import inf, prod
from typing import Any, NamedTuple

from eddl.config.values import is_number
from eddl.errors import require

KINDS = ("kill", "freeze", "cut", "leave", "join", "slow", "host_loss")
PASSING = ("freeze", "cut", "leave", "slow")  # these may have `seconds`
FROM_OUTSIDE = ("kill", "freeze", "cut", "host_loss")  # a rank does the others to itself
EXAMPLE = "Keep the quotes: 'faults=[{kind:kill,rank:2,at:5}]'."


class Fault(NamedTuple):
    """One entry of `faults`."""

    kind: str
    rank: int
    at: float  # seconds into training
    seconds: float = inf
    factor: float = 20.0  # of `slow`

    @property
    def until(self) -> float:
        return self.at + self.seconds


class Schedule:
    """A run's faults, in order of their time.

    A `join` ends whatever holds its rank up. If nothing came before it, the rank stands by.
    """

    def __init__(self, records: Sequence[Any], workers: int) -> None:
        for record in records:
            _require_well_formed(record)
        self.faults: list[Fault] = []
        self.last_rank = workers
        self._standing_by: dict[int, float] = {}  # rank → until when
        for record in sorted(records, key=lambda each: each["at"]):
            self._add(Fault(**{"rank": self.last_rank + 1, **record}), workers)

    def is_away(self, rank: int, now: float) -> bool:
        return now < self._standing_by.get(rank, -inf) or bool(self._lasting("leave", rank, now))

    def slowdown(self, rank: int, now: float) -> float:
        return prod(fault.factor for fault in self._lasting("slow", rank, now))

    def _lasting(self, kind: str, rank: int, now: float) -> list[Fault]:
        own = (fault for fault in self.faults if (fault.kind, fault.rank) == (kind, rank))
        return [fault for fault in own if fault.at <= now < fault.until]

    def _add(self, fault: Fault, workers: int) -> None:
        joins = fault.kind == "join"
        require(
            fault.rank <= self.last_rank + joins,
            f"faults names rank {fault.rank} at {fault.at:g} s, but the ranks are then 0 to "
            f"{self.last_rank}. A new host joins as rank {self.last_rank + 1}.",
        )
        earlier = [index for index, each in enumerate(self.faults) if each.rank == fault.rank]
        require(
            fault.rank or not (fault.kind == "leave" or (joins and not earlier)),
            f"Rank 0 keeps the run, so it cannot {fault.kind}. Use kill or host_loss for it.",
        )
        if joins and not earlier and fault.rank <= workers:
            self._standing_by[fault.rank] = fault.at
        for index in earlier if joins else []:
            if (each := self.faults[index]).kind in PASSING and each.until > fault.at:
                self.faults[index] = each._replace(seconds=fault.at - each.at)
        self.last_rank = max(self.last_rank, fault.rank)
        self.faults.append(fault)


def _require_well_formed(record: Any) -> None:
    needed = {"kind", "at"} if isinstance(record, dict) and record.get("kind") == "join" else None
    require(
        isinstance(record, dict) and record.keys() >= (needed or {"kind", "rank", "at"}),
        f"faults has the entry {record}, but each needs a kind, a rank and at. {EXAMPLE}",
    )
    kind = record["kind"]
    require(kind in KINDS, f"faults has the unknown kind {kind}. Choose from {', '.join(KINDS)}.")
    allowed = ["rank", "at", *["seconds"] * (kind in PASSING), *["factor"] * (kind == "slow")]
    for key, value in record.items():
        require(
            key == "kind" or key in allowed,
            f"A fault of kind {kind} takes no {key}, only {', '.join(allowed)}.",
        )
        require(
            key == "kind" or (is_number(value) and (key != "rank" or isinstance(value, int))),
            f"faults has {key}:{value}, which must be a {'whole ' * (key == 'rank')}number, "
            "0 or more.",
        )
    require(record.get("factor", 1) >= 1, "A slow fault's factor must be 1 or more.")
