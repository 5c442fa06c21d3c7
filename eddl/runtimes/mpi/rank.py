"""What every rank has: a port, and roles on it."""

from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from eddl.codecs.feedback import Origin
from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model
from eddl.nn.buffers import constants_of, with_constants
from eddl.record.restart import workers_of
from eddl.roles.node import build_node
from eddl.runtimes.device import HostDevice
from eddl.runtimes.mpi import world
from eddl.runtimes.mpi.port import MpiPort, Notice
from eddl.runtimes.pace import Pace


class Rank:
    def __init__(
        self,
        config: Config,
        hosts: list[dict[str, Any]],
        model: Model,
        schema: Schema,
        entries: Entries,
        on_notice: Callable[[int, Notice], None],
    ) -> None:
        """`hosts` describes each of MPI's ranks."""
        own, ranks = hosts[MPI.COMM_WORLD.rank], [host["rank"] for host in hosts]
        pids = [host["pid"] for host in hosts if host["kernel_id"] == own["kernel_id"]]
        pace = Pace(config, own["rank"], model.size)
        self.workers = workers_of(ranks, config)
        networked = any(host["host"] != own["host"] for host in hosts)
        device = HostDevice(config, own["rank"], pace, pids, networked)
        _share_constants(model)
        origin, self.first_weights_sent = _shared_origin(model, config)
        self.port = MpiPort(pace, on_notice, ranks, device)
        self.node = build_node(
            self.port, config, model, schema, entries, self.workers, origin=origin
        )
        self.port.roles.append(self.node)


def _share_constants(model: Model) -> None:
    """Rank 0's hold, since a module may have drawn its own at random."""
    own, is_source = constants_of(model), MPI.COMM_WORLD.rank == 0
    names = world.broadcast(list(own))
    shared = {name: world.broadcast_array(own[name] if is_source else None) for name in names}
    with_constants(model, shared)


def _shared_origin(model: Model, config: Config) -> tuple[Origin | None, bool]:
    """The weights that a codec's mirrors start from, and whether they had to be sent.

    Each rank makes them from the seed, but another processor or libc may round them differently.
    """
    if config.method.codec == "none":
        return None, False
    weights = model.initial_weights(config.seed)
    origin = Origin(weights)
    if len(set(world.all_gather(origin.checksum))) == 1:
        return origin, False
    return Origin(world.broadcast_array(None if MPI.COMM_WORLD.rank else weights)), True
