"""The roles on simulated ports and a tiny problem, with no files: quick enough for many seeds."""

import numpy as np

from eddl.config import Config, from_dict
from eddl.data import Entries, Schema
from eddl.nn import build_model
from eddl.policies.ledger import Ledger
from eddl.roles.leader import Leader
from eddl.roles.node import build_node
from eddl.runtimes.pace import Pace
from eddl.runtimes.sim.clock import Clock
from eddl.runtimes.sim.network import Network
from eddl.runtimes.sim.port import SimPort

SCHEMA = Schema((5,), tuple("abcde"), "label", ("x", "y", "z"))
PERNET_BYTES = 2_883_868


class Bench:
    """Unless the model has `hidden` layers, it is tiny and messages weigh as much as PerNet's."""

    def __init__(self, rows=100, applied=(), method="sync", hidden=None, **settings):
        if isinstance(method, str):
            method = {"aggregation": method}
        defaults = {"epochs": 2, "batch_size": 8, "step_ms": 1000, "cluster": {"name": "sim"}}
        model = {"name": "mlp", "hidden": hidden or [4]}
        self.config = from_dict(Config, {**defaults, "model": model, "method": method, **settings})
        random = np.random.default_rng(0)
        features = random.normal(size=(rows, 5)).astype(np.float32)
        self.entries = Entries(features, features[:, :3].argmax(axis=1).astype(np.int32))
        self.network = build_model(self.config.model, SCHEMA.shape, 3)
        self.model = self.config.build_global_model(self.network)
        self.ledger = Ledger(rows, self.config.epochs, applied)
        self.clock = Clock()
        self.links = Network(self.config.net, self.config.workers + 1, self.clock)
        self.jobs, self.events, self.ports = [], [], []
        hollow = 0 if hidden else PERNET_BYTES
        model_bytes = hollow or 4 * self.network.size
        for rank in range(self.config.workers + 1):
            pace = Pace(self.config, rank, model_bytes // 4)
            self.ports.append(SimPort(rank, self.ports, self.clock, self.links, pace, hollow))
        self.nodes = [
            build_node(port, self.config, self.network, SCHEMA, self.entries) for port in self.ports
        ]
        for port, node in zip(self.ports, self.nodes, strict=True):
            port.roles.append(node)
        self.leader = Leader(self.nodes[0], self.config, self.model, self.ledger, self, model_bytes)
        self.nodes[0].roles.append(self.leader)

    def applied(self, jobs):
        self.jobs += jobs

    def event(self, kind, **details):
        self.events.append({"at": self.clock.now, "kind": kind, **details})

    def logged(self, *kinds):
        return [event for event in self.events if event["kind"] in kinds]

    def run(self, seconds=float("inf")):
        for change in self.config.net.schedule():
            self.clock.after(change.at, lambda change=change: self.links.set_rate(change))
        self.leader.start()
        self.clock.run(lambda: self.leader.done or self.clock.now > seconds)
        self.leader.stop()
        self.clock.run(lambda: self.leader.done)
        return self

    def positions(self):
        return [p for job in self.jobs for p in range(job.position, job.position + job.samples)]

    def gradient(self, weights, indexes):
        out = np.empty_like(weights)
        inputs = SCHEMA.inputs(self.entries, indexes)
        self.network.gradient(weights, inputs, self.entries.labels[indexes], out)
        return out
