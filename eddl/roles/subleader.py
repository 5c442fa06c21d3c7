"""The sub-leader: pull the parameters once for a whole group, and send up one update."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from eddl.config import Config
from eddl.nn import Optimizer, Vector
from eddl.policies.aggregation import AGGREGATIONS
from eddl.policies.dispatch import Dynamic
from eddl.policies.ledger import Ledger
from eddl.policies.model import GlobalModel
from eddl.policies.profiler import Profiler
from eddl.policies.topology import Tree
from eddl.roles.crew import Brief, Crew, Flight
from eddl.roles.messages import Done, Job, Message, Regroup, Report, Update
from eddl.roles.port import Port

Shares = dict[int, int]  # rank → samples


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

    def __init__(self, port: Port, config: Config, size: int, buffers: int = 0) -> None:
        self._port = port
        self._config = config
        self._sizes = size, buffers
        self._team = Team(Tree(port.rank), config)
        self._round: GroupRound | None = None

    def receive(self, source: int, message: Message) -> None:
        match message:
            case Regroup():
                self._regroup(source, message)
            case Job(for_group=True):
                optimizer = PassGradient() if message.wants_gradient else self._optimizer
                model = GlobalModel(message.weights, optimizer)
                self._round = GroupRound(
                    self._port, self._config, self._team, model, source, message
                )
            case Update() if self._round:
                self._round.crew.receive(source, message)

    @cached_property
    def _optimizer(self) -> Optimizer:
        return self._config.build_optimizer(*self._sizes)

    def _regroup(self, leader: int, order: Regroup) -> None:
        root, self._round = Tree.from_edges(order.edges.tolist(), 0), None
        groups = []  # upper first on every rank, or making them could deadlock
        for node in root.nodes():
            members = [node.rank, *(child.rank for child in node.children)]
            if node.rank == self._port.rank:
                self._team.regroup(node)
            if node is not root and node.children and self._port.rank in members:
                groups.append(members)
        done = partial(self._port.send, leader, Done(order.id, 0.0))
        self._port.form_groups(groups if order.own_channels else [], done)


class Team:
    """A group, and how its jobs are shared out among its workers."""

    def __init__(self, tree: Tree, config: Config) -> None:
        self.profiler = Profiler()
        self._config = config
        self.regroup(tree)

    def regroup(self, tree: Tree) -> None:
        self.tree = tree
        self._promised: tuple[int, Shares] = (0, {})

    def share_out(self, job: Job) -> tuple[Shares, Shares]:
        """Of this job and the upcoming one, whose shares must hold when it comes."""
        samples, promised = self._promised
        shares = promised if samples == len(job.indexes) else self._shares(len(job.indexes))
        self._promised = len(job.upcoming), self._shares(len(job.upcoming))
        return shares, self._promised[1]

    def _shares(self, samples: int) -> Shares:
        """Together they cover the job, so it takes one round."""
        if not self._config.method.follows_speed:
            # More than a batch each only when it stands in for a larger group.
            even = -(-samples // len(self.tree.ranks))
            return dict.fromkeys(self.tree.ranks, max(self._config.batch_size, even))
        speeds = self.profiler.relative_speeds(self.tree.ranks)
        edges = np.cumsum(list(speeds.values())) / sum(speeds.values())
        sizes = np.diff(np.round(edges * samples), prepend=0)
        return dict(zip(speeds, map(int, sizes), strict=True))


class GroupRound:
    """One job from above, shared among the group and the sub-leader's own worker."""

    def __init__(
        self, port: Port, config: Config, team: Team, model: GlobalModel, parent: int, job: Job
    ) -> None:
        self._port = port
        self._team = team
        self._model = model
        self._parent = parent
        self._job = job
        self._shares, self._upcoming_shares = team.share_out(job)
        self._reports: list[Report] = []
        self._ledger = Ledger(len(job.indexes), epochs=1)
        method = config.method.within_groups()
        aggregation = AGGREGATIONS[method.aggregation](
            method, model, self._ledger, config.batch_size
        )
        dispatch = Dynamic(self._ledger, team.tree.ranks, config.batch_size)
        self.crew = Crew(port, self, model, self._ledger, aggregation, dispatch)
        self.crew.admit(Tree(team.tree.rank), *team.tree.children)
        self.crew.hand_out()

    def job_size(self, member: Tree) -> int:
        return sum(self._shares[rank] for rank in member.ranks)

    def brief(self, member: Tree, span: range, standing_in: bool) -> Brief:
        """Members get their entries in the tree's order, so their next ones are known."""
        job, sizes = self._job, list(self._upcoming_shares.values())
        place = self._team.tree.ranks.index(member.rank)
        upcoming = job.upcoming[sum(sizes[:place]) : sum(sizes[: place + len(member.ranks)])]
        return Brief(job.id, job.indexes[span.start : span.stop], upcoming, job.budget)

    def issued(self, flight: Flight) -> None:
        """The leader watches over the group's job as a whole."""

    returned = issued

    def landed(self, flights: list[Flight]) -> None:
        for flight in flights:
            for report in flight.reports:
                self._team.profiler.record(report.worker, report.samples, report.compute_seconds)
                self._reports.append(report._replace(offset=flight.span.start + report.offset))
        if self._ledger.complete:
            self._port.send(
                self._parent, Update.of(self._job.id, self._reports, self._model.weights)
            )
