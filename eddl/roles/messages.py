"""What roles say to each other. An array in a message is never changed afterwards."""

from dataclasses import dataclass, field, fields
from typing import get_args

from eddl.codecs.wire import WireFormat
from eddl.nn import Vector
from eddl.policies.ledger import Indexes

FLOATS = {"dtype": "<f4"}
INTEGERS = {"dtype": "<i4"}


@dataclass(frozen=True, eq=False)
class Job:
    """A batch's indexes, piggybacked on the parameters."""

    id: int
    wants_gradient: bool
    indexes: Indexes = field(metadata=INTEGERS)
    weights: Vector = field(metadata=FLOATS)


@dataclass(frozen=True, eq=False)
class Update:
    """A job's gradient, or the worker's weights after it."""

    job: int
    loss: float
    compute_seconds: float
    values: Vector = field(metadata=FLOATS)


Message = Job | Update
WIRE: WireFormat[Message] = WireFormat(get_args(Message))


def carries_model(message: Message) -> bool:
    return any(each.metadata == FLOATS for each in fields(message))
