"""The simulated machines: their clock, their network, and a process with roles on each."""

from collections.abc import Mapping, Sequence

from eddl.codecs.feedback import Origin
from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model
from eddl.record.restart import ranks_of, workers_of
from eddl.roles.node import build_node
from eddl.runtimes.pace import Pace
from eddl.runtimes.sim.clock import Clock
from eddl.runtimes.sim.network import Network
from eddl.runtimes.sim.port import SimPort


class SimCluster:
    def __init__(
        self,
        config: Config,
        model: Model,
        schema: Schema,
        entries: Entries | Mapping[int, Entries],
        parameters: int,
        unpaced_step_ms: float = 0.0,
    ) -> None:
        """Nodes compute in turn, so they share `model`. Messages weigh as `parameters` do."""
        count = config.schedule().last_rank + 1
        self.clock = Clock()
        self.network = Network(config.net, count, self.clock)
        self.model_bytes = 4 * parameters
        self.ports: list[SimPort] = []
        self._config = config
        self._parts = config, model, schema
        self._entries = entries  # the same for all, or each rank's own
        coded = config.method.codec != "none"
        self._origin = Origin(model.initial_weights(config.seed)) if coded else None
        for rank in range(count):
            pace = Pace(config, rank, parameters, unpaced_step_ms)
            hollow_bytes = 4 * (parameters - model.size)
            self.ports.append(
                SimPort(rank, self.ports, self.clock, self.network, pace, hollow_bytes)
            )
        self.boot(range(config.workers + 1))

    def _entries_of(self, rank: int) -> Entries:
        if isinstance(self._entries, Entries):
            return self._entries
        return self._entries.get(rank) or next(iter(self._entries.values())).none()

    def halt(self) -> None:
        self.network.drop_all()
        for port in self.ports:
            port.process.is_dead = True

    def boot(self, hosts: Sequence[int]) -> None:
        self.halt()
        self.hosts, self.ranks = list(hosts), ranks_of(hosts)
        self.workers = workers_of(self.ranks, self._config)
        self.nodes = []
        for host, rank in zip(hosts, self.ranks, strict=True):
            port = self.ports[rank]
            port.boot(host)
            own = self._entries_of(rank)
            node = build_node(port, *self._parts, own, self.workers, self.model_bytes, self._origin)
            self.nodes.append(node)
            port.roles.append(self.nodes[-1])
