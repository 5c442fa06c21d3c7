"""The ways in which ranks work together. A method picks one with `method.protocol`."""

from collections.abc import Callable
from typing import Protocol

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model
from eddl.nn.buffers import buffers_of
from eddl.roles.courier import Courier
from eddl.roles.gossip.peer import Peer
from eddl.roles.gossip.witness import Witness
from eddl.roles.manager import Manager
from eddl.roles.port import Role
from eddl.roles.presence import Presence
from eddl.roles.subleader import SubLeader
from eddl.roles.tau.aggregator import Aggregator
from eddl.roles.tau.node import TauNode
from eddl.roles.worker import Worker

Kit = tuple[Courier, Config, Model, Schema, Entries]


class Head(Role, Protocol):
    """Rank 0's role. It takes the arguments that `Manager` takes."""

    def start(self) -> None: ...

    def stop(self) -> None: ...

    @property
    def done(self) -> bool: ...

    @property
    def gave_up(self) -> str | None: ...

    @property
    def lost(self) -> set[int]: ...


HEADS: dict[str, Callable[..., Head]] = {"jobs": Manager, "tau": Aggregator, "gossip": Witness}
# The roles of a rank that trains.
HANDS: dict[str, Callable[[Kit, Presence], list[Role]]] = {
    "jobs": lambda kit, _: [Worker(*kit), SubLeader(*kit[:2], kit[2].size, buffers_of(kit[2]))],
    "tau": lambda kit, _: [TauNode(*kit)],
    "gossip": lambda kit, presence: [Peer(*kit, presence.is_available)],
}
