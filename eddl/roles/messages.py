"""What roles say to each other. An array in a message is never changed afterwards."""

from dataclasses import KW_ONLY, dataclass, field, fields
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from eddl.codecs.wire import NOTHING, Frame, WireFormat
from eddl.nn import Vector
from eddl.policies.ledger import Indexes

# A model comes last in its message, so that no padding depends on its size.
MODEL = {"dtype": "<f4"}
INTEGERS = {"dtype": "<i4"}
DOUBLES = {"dtype": "<f8"}
BYTES = {"dtype": "u1"}

NO_INDEXES: Indexes = np.zeros(0, np.int32)


@dataclass(frozen=True, eq=False)
class Job:
    """A batch's indexes, piggybacked on the parameters."""

    id: int
    wants_gradient: bool
    for_group: bool  # the receiver shares it out as a sub-leader
    indexes: Indexes = field(metadata=INTEGERS)
    _: KW_ONLY
    upcoming: Indexes = field(default_factory=lambda: NO_INDEXES, metadata=INTEGERS)  # its next
    budget: int = 0  # bytes for a patch, down or up
    # Under a codec, these travel in place of the weights.
    patch: Frame = field(default_factory=lambda: NOTHING, metadata=BYTES)
    origin: int = 0
    weights: Vector = field(metadata=MODEL, kw_only=False)


class Report(NamedTuple):
    """One worker's part of a job, and its use of its device since its last report."""

    worker: int
    offset: int  # into the job's indexes
    samples: int
    loss: float
    compute_seconds: float
    cpu_share: float
    net_mbps: float


@dataclass(frozen=True, eq=False)
class Update:
    """A job's gradient, or the weights after it."""

    job: int
    packed_reports: NDArray[np.float64] = field(metadata=DOUBLES)
    _: KW_ONLY
    patch: Frame = field(default_factory=lambda: NOTHING, metadata=BYTES)  # in place of the values
    held_seconds: float = 0.0  # from the job's arrival until this left
    values: Vector = field(metadata=MODEL, kw_only=False)

    @classmethod
    def of(cls, job: int, reports: list[Report], values: Vector) -> "Update":
        return cls(job, np.array(reports, np.float64).ravel(), values)

    @property
    def reports(self) -> list[Report]:
        rows = self.packed_reports.reshape(-1, len(Report._fields)).tolist()
        return [Report(int(row[0]), int(row[1]), int(row[2]), *row[3:]) for row in rows]


@dataclass(frozen=True, eq=False)
class Regroup:
    """The new topology, as `Tree.edges`. It is sent only while no job is out."""

    edges: Indexes = field(metadata=INTEGERS)


@dataclass(frozen=True, eq=False)
class Measure:
    """Fetch `size` bytes from these peers together, and say how long it took."""

    size: int
    peers: Indexes = field(metadata=INTEGERS)


@dataclass(frozen=True)
class Done:
    """The answer to Regroup and to Measure."""

    seconds: float


@dataclass(frozen=True)
class Fetch:
    size: int


@dataclass(frozen=True, eq=False)
class Padding:
    zeros: Indexes = field(metadata=INTEGERS)


Message = Job | Update | Regroup | Measure | Done | Fetch | Padding
WIRE: WireFormat[Message] = WireFormat(get_args(Message))


def carries_model(message: Message) -> bool:
    return any(each.metadata == MODEL for each in fields(message))
