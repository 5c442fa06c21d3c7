"""The roles on simulated ports and a tiny problem, with no files: quick enough for many seeds."""

import numpy as np

from eddl.config import Config, from_dict
from eddl.data import Entries, Schema
from eddl.nn import build_model
from eddl.policies.aggregation import GlobalModel
from eddl.policies.ledger import Ledger
from eddl.roles.leader import Leader
from eddl.roles.node import roles_of
from eddl.runtimes.pace import Pace
from eddl.runtimes.sim.clock import Clock
from eddl.runtimes.sim.network import Network
from eddl.runtimes.sim.port import SimPort

SCHEMA = Schema((5,), tuple("abcde"), "label", ("x", "y", "z"))
PERNET_BYTES = 2_883_868


class Bench:
    """Messages weigh as much as PerNet's, though the model is tiny."""

    def __init__(self, rows=100, applied=(), method="sync", **settings):
        if isinstance(method, str):
            method = {"aggregation": method}
        defaults = {"epochs": 2, "batch_size": 8, "step_ms": 1000, "cluster": {"name": "sim"}}
        model = {"name": "mlp", "hidden": [4]}
        self.config = from_dict(Config, {**defaults, "model": model, "method": method, **settings})
        random = np.random.default_rng(0)
        features = random.normal(size=(rows, 5)).astype(np.float32)
        self.entries = Entries(features, features[:, :3].argmax(axis=1).astype(np.int32))
        self.network = build_model(self.config.model, SCHEMA.shape, 3)
        self.model = GlobalModel(
            self.network.initial_weights(0), self.config.build_optimizer(self.network.size)
        )
        self.ledger = Ledger(rows, self.config.epochs, applied)
        self.clock = Clock()
        self.links = Network(self.config.net, self.config.workers + 1, self.clock)
        self.jobs, self.events, self.ports = [], [], []
        for rank in range(self.config.workers + 1):
            pace = Pace(self.config, rank, PERNET_BYTES // 4)
            self.ports.append(SimPort(rank, self.ports, self.clock, self.links, pace, PERNET_BYTES))
        for port in self.ports:
            port.roles += roles_of(port, self.config, self.network, SCHEMA, self.entries)
        self.leader = Leader(
            self.ports[0], self.config, self.model, self.ledger, self, PERNET_BYTES
        )
        self.ports[0].roles.append(self.leader)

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
