"""The sub-leader: pull the parameters once for a whole group, and send up one update."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from eddl.config import Config
from eddl.nn import Optimizer, Vector
from eddl.policies.aggregation import AGGREGATIONS, GlobalModel
from eddl.policies.dispatch import Dynamic
from eddl.policies.ledger import Indexes, Ledger
from eddl.policies.profiler import Profiler
from eddl.policies.topology import Tree
from eddl.roles.crew import Crew, Flight
from eddl.roles.messages import Done, Job, Message, Regroup, Report, Update
from eddl.roles.port import Port


class PassGradient:
    """Stands in for the optimiser when the level above owns it: the result is the gradient."""

    lr = 0.0

    def step(self, weights: Vector, gradient: Vector) -> None:
        weights[:] = gradient

    def state(self) -> dict[str, Any]:
        return {}

    def load(self, state: Mapping[str, Any]) -> None:
        """It has no state."""


class SubLeader:
    """Every worker's rank has one, idle unless the topology puts others under it."""

    def __init__(self, port: Port, config: Config, size: int) -> None:
        self._port = port
        self._config = config
        self._size = size
        self._team = Tree(port.rank)
        self._profiler = Profiler()
        self._round: GroupRound | None = None

    def receive(self, source: int, message: Message) -> None:
        match message:
            case Regroup():
                self._regroup(source, Tree.from_edges(message.edges.tolist(), source))
            case Job(for_group=True):
                optimizer = PassGradient() if message.wants_gradient else self._optimizer
                model = GlobalModel(message.weights, optimizer)
                self._round = GroupRound(
                    self._port, self._config, self._team, self._profiler, model, source, message
                )
            case Update() if self._round:
                self._round.crew.receive(message)

    @cached_property
    def _optimizer(self) -> Optimizer:
        return self._config.build_optimizer(self._size)

    def _regroup(self, leader: int, root: Tree) -> None:
        groups = []  # upper first on every rank, or making them could deadlock
        for node in root.nodes():
            members = [node.rank, *(child.rank for child in node.children)]
            if node.rank == self._port.rank:
                self._team = node
            if node is not root and node.children and self._port.rank in members:
                groups.append(members)
        self._port.form_groups(groups, partial(self._port.send, leader, Done(0.0)))


class GroupRound:
    """One job from above, shared among the group and the sub-leader's own worker."""

    def __init__(
        self,
        port: Port,
        config: Config,
        team: Tree,
        profiler: Profiler,
        model: GlobalModel,
        parent: int,
        job: Job,
    ) -> None:
        self._port = port
        self._config = config
        self._profiler = profiler
        self._model = model
        self._parent = parent
        self._job = job
        self._sizes = self._share_out(team)
        self._reports: list[Report] = []
        self._ledger = Ledger(len(job.indexes), epochs=1)
        method = config.method.within_groups()
        aggregation = AGGREGATIONS[method.aggregation](
            method, model, self._ledger, config.batch_size
        )
        dispatch = Dynamic(self._ledger, team.ranks, config.batch_size)
        self.crew = Crew(port, self, model, self._ledger, aggregation, dispatch)
        self.crew.admit(Tree(team.rank), *team.children)
        self.crew.hand_out()

    def job_size(self, member: Tree) -> int:
        return sum(self._sizes[rank] for rank in member.ranks)

    def _share_out(self, team: Tree) -> dict[int, int]:
        """Each worker's batch size. Together they cover the job, so it takes one round."""
        if not self._config.method.sized_batches:
            return dict.fromkeys(team.ranks, self._config.batch_size)
        speeds = self._profiler.relative_speeds(team.ranks)
        shares = np.cumsum(list(speeds.values())) / sum(speeds.values())
        sizes = np.diff(np.round(shares * len(self._job.indexes)), prepend=0)
        return dict(zip(speeds, map(int, sizes), strict=True))

    def entries(self, span: range) -> Indexes:
        return self._job.indexes[span.start : span.stop]

    def landed(self, flights: list[Flight]) -> None:
        for flight in flights:
            for report in flight.reports:
                self._profiler.record(report.worker, report.samples, report.compute_seconds)
                self._reports.append(report._replace(offset=flight.span.start + report.offset))
        if self._ledger.complete:
            self._port.send(
                self._parent, Update.of(self._job.id, self._reports, self._model.weights)
            )
