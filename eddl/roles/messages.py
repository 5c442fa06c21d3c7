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

    id: int  # rises through a run, so a rank knows a job that a later order has overtaken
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
    """The new topology, as `Tree.edges`. Jobs with a lower id are void."""

    id: int
    own_channels: bool  # for the groups, or else they use the common one
    edges: Indexes = field(metadata=INTEGERS)


@dataclass(frozen=True, eq=False)
class Measure:
    """Fetch `size` bytes from these peers together, and say how long it took."""

    id: int
    size: int
    peers: Indexes = field(metadata=INTEGERS)


@dataclass(frozen=True)
class Done:
    """The answer to Regroup and to Measure."""

    id: int
    seconds: float


@dataclass(frozen=True)
class Fetch:
    id: int
    size: int


@dataclass(frozen=True, eq=False)
class Padding:
    id: int
    zeros: Indexes = field(metadata=INTEGERS)


@dataclass(frozen=True)
class Ping:
    """Answer with a Status, now and whenever `available` changes."""


@dataclass(frozen=True)
class Status:
    available: bool
    speed: float  # of the idle device, in any unit that all share
    load: float  # the share that its own work takes
    mbps: float  # 0 if unknown


@dataclass(frozen=True)
class Gone:
    """From the runtime, in the name of a rank that it knows to be dead."""


@dataclass(frozen=True, eq=False)
class Baton:
    """All that it takes to lead. Rank 0 passes it to a leader, who sends copies back."""

    term: int
    final: bool  # its sender leads no more
    own_channels: bool
    version: int
    leader_bytes: int
    absent: Indexes = field(metadata=INTEGERS)
    applied: NDArray[np.float64] = field(metadata=DOUBLES)  # start, stop, start, stop and so on
    records: NDArray[np.float64] = field(metadata=DOUBLES)  # of the jobs since the last copy
    optimizer: Frame = field(metadata=BYTES)
    weights: Vector = field(metadata=MODEL)


@dataclass(frozen=True)
class Recall:
    """Finish the jobs in flight, and return the baton. Of a later term, just drop it."""

    term: int


@dataclass(frozen=True)
class Received:
    """Rank 0 has the last copy of the baton."""

    term: int


@dataclass(frozen=True, eq=False)
class Note:
    """An event that a leader wants in the record, as JSON."""

    term: int
    text: Frame = field(metadata=BYTES)


@dataclass(frozen=True, eq=False)
class Round:
    """Take `tau` steps from these weights, on your own data."""

    id: int
    tau: int
    most_seconds: float  # that the steps may take. At least one is taken.
    keep_previous: bool  # the last round began with the best weights so far
    weights: Vector = field(metadata=MODEL)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A node's weights after a round. Its losses and gradient are from the round's first batch."""

    id: int
    rows: int  # that it holds
    samples: int
    seconds: float
    loss: float
    best_loss: float  # NaN if it has no best weights, as are rho and beta without a gradient
    rho: float
    beta: float
    gradient: Vector = field(metadata=MODEL)
    weights: Vector = field(metadata=MODEL)


@dataclass(frozen=True, eq=False)
class Start:
    """Gossip with these peers, from the end of this epoch."""

    epoch: int
    patience_seconds: float
    peers: Indexes = field(metadata=INTEGERS)
    weights: Vector = field(metadata=MODEL)


@dataclass(frozen=True, eq=False)
class Push:
    alpha: float
    weights: Vector = field(metadata=MODEL)


@dataclass(frozen=True)
class Acknowledgement:
    """A Push or a Snapshot has arrived, so its sender has room for another."""

    of_push: bool


@dataclass(frozen=True)
class Tally:
    """A peer has ended a lap, having pushed to the receiver this often in all."""

    lap: int
    pushes: int
    rows: int
    throughput: float
    available: bool


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A peer's weights for the record, and its work since the last."""

    lap: int
    final: bool
    epochs: int  # that it has ended
    samples: int
    loss: float
    seconds: float
    ratio: float  # of its entries, that it trains
    halted: bool
    building_seconds: float
    scoring_seconds: float
    skipped_share: float  # of its pushes, for which the link had no room
    alpha: float
    weights: Vector = field(metadata=MODEL)


Training = Job | Update | Regroup | Measure | Done | Fetch | Padding
# These are too small to count as traffic.
Upkeep = Ping | Status | Gone | Recall | Received | Note | Acknowledgement
OnOwnData = Round | Outcome | Start | Push | Tally | Snapshot
Message = Training | Baton | Upkeep | OnOwnData
WIRE: WireFormat[Message] = WireFormat(get_args(Message))


def carries_model(message: Message) -> bool:
    return any(each.metadata == MODEL for each in fields(message))
