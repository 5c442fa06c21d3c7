"""What every rank has: a port, and roles on it."""

from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model
from eddl.record.restart import workers_of
from eddl.roles.node import build_node
from eddl.runtimes.device import HostDevice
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
        self.port = MpiPort(pace, on_notice, ranks, device)
        self.node = build_node(self.port, config, model, schema, entries, self.workers)
        self.port.roles.append(self.node)
