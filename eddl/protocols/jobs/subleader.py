"""The sub-leader: pull the weights once for a whole group, and send up one result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import accumulate, pairwise

import numpy as np

from eddl.algorithms.aggregation import Aggregator, GlobalModel
from eddl.algorithms.topology import Tree
from eddl.cost import charge_passes
from eddl.nn import Optimizer, Vector
from eddl.node.ledger import Ledger
from eddl.node.messages import Message
from eddl.node.node import Node
from eddl.parts import Arrays, is_plugin
from eddl.protocols.jobs.aggregation import Aggregation
from eddl.protocols.jobs.assignment import Assignment, Attempt
from eddl.protocols.jobs.dispatch import Static
from eddl.protocols.jobs.messages import Done, Job, Regroup, Report, Result
from eddl.protocols.jobs.scheduler import Scheduler
from eddl.protocols.jobs.sizing import Profiler

Shares = dict[int, int]  # rank → samples


class PassGradient(Optimizer):
    """The optimiser of a level whose parent owns the real one: its result is the gradient."""

    def step(self, weights: Vector, gradient: Vector) -> None:
        charge_passes(2)
        weights[:] = gradient


def group_aggregator(node: Node) -> Aggregator:
    name = node.config.method.group_aggregation
    return node.config.build_aggregator(name, node.context.network, node.rank)


class SubLeader:
    """The role that leads a group. Every worker's rank has one, idle until it is given members."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.tree = Tree(node.rank)
        self.profiler = Profiler()
        self._promised: tuple[int, Shares] = (0, {})
        self._job: GroupJob | None = None
        if is_plugin(node.config.method.group_aggregation):
            node.parts["aggregator"] = self.aggregator

    @cached_property
    def aggregator(self) -> Aggregator:
        return group_aggregator(self.node)

    @cached_property
    def _optimizer(self) -> Optimizer:
        return self.node.config.optimizer_for(self.node.context.network, self.node.rank)

    def receive(self, source: int, message: Message) -> None:
        match message:
            case Regroup():
                self._regroup(source, message)
            case Job(for_group=True):
                optimizer = PassGradient() if message.wants_gradient else self._optimizer
                self.node.config.follow_schedule(optimizer, message.progress)
                self._job = GroupJob(self, GlobalModel(message.weights, optimizer), source, message)
            case Result() if self._job:
                self._job.scheduler.receive(source, message)

    def share_out(self, job: Job) -> tuple[Shares, Shares]:
        """Of this job and the upcoming one, whose shares must hold when it comes."""
        if holdings := self.node.context.holdings:
            own, upcoming = (holdings.count_by_rank(each) for each in (job.indexes, job.upcoming))
            return {r: own[r] for r in self.tree.ranks}, {r: upcoming[r] for r in self.tree.ranks}
        samples, promised = self._promised
        shares = promised if samples == len(job.indexes) else self._shares(len(job.indexes))
        self._promised = len(job.upcoming), self._shares(len(job.upcoming))
        return shares, self._promised[1]

    def _shares(self, samples: int) -> Shares:
        """Together they cover the job, so it takes one round."""
        config, ranks = self.node.config, self.tree.ranks
        if not config.method.follows_speed:
            # More than a batch each only when it stands in for a larger group.
            return dict.fromkeys(ranks, max(config.batch_size, -(-samples // len(ranks))))
        speeds = self.profiler.relative_speeds(ranks)
        edges = np.cumsum(list(speeds.values())) / sum(speeds.values())
        sizes = np.diff(np.round(edges * samples), prepend=0)
        return dict(zip(speeds, map(int, sizes), strict=True))

    def _regroup(self, leader: int, order: Regroup) -> None:
        root, self._job = _tree_of(order.edges.tobytes()), None
        groups = []  # upper first on every rank, or making them could deadlock
        for head in root.path_to(self.node.rank)[-2:]:
            if head.rank == self.node.rank:
                self.tree, self._promised = head, (0, {})
            if head is not root and head.children:
                groups.append([head.rank, *(child.rank for child in head.children)])
        done = partial(self.node.send, leader, Done(order.id, 0.0))
        self.node.form_groups(groups if order.own_channels else [], done)


@lru_cache(maxsize=1)
def _tree_of(edges: bytes) -> Tree:
    """In the simulator a thousand ranks read the same order."""
    return Tree.from_edges(np.frombuffer(edges, "<i4").tolist(), 0)


class GroupJob:
    """One job from above, shared among a group and its sub-leader's own worker."""

    def __init__(self, head: SubLeader, model: GlobalModel, parent: int, job: Job) -> None:
        self._head = head
        self._model = model
        self._parent = parent
        self._job = job
        self._reports: list[Report] = []
        self._extras: Arrays = {}
        self._ledger = Ledger(len(job.indexes), epochs=1)
        members = [Tree(head.tree.rank), *head.tree.children]
        shares, upcoming = head.share_out(job)
        self._upcoming = _spans(members, upcoming, len(job.upcoming))
        spans = _spans(members, shares, len(job.indexes))
        dispatch = Static(self._ledger, {rank: iter([span]) for rank, span in spans.items()})
        # A group's job is one job a member, so nothing in it is stale enough to be queued again.
        aggregation = Aggregation(head.aggregator, model, head.node, group_job=job)
        self.scheduler = Scheduler(head.node, self, self._ledger, aggregation, dispatch)
        self.scheduler.admit(*members)
        self.scheduler.go_on()

    def job_for(self, member: Tree, assignment: Assignment, wants_gradient: bool) -> Job:
        [span], upcoming, job = assignment.spans, self._upcoming[member.rank], self._job
        return replace(
            job,
            wants_gradient=wants_gradient,
            for_group=bool(member.children),
            indexes=job.indexes[span.start : span.stop],
            upcoming=job.upcoming[upcoming.start : upcoming.stop],
            weights=self._model.weights,
        )

    def issued(self, attempt: Attempt) -> None:
        """The leader times the group's job as a whole."""

    def returned(self, attempt: Attempt) -> None:
        assert attempt.assignment.result
        for name, values in attempt.assignment.result.extras.items():
            self._extras[name] = self._extras.get(name, 0) + values

    def ended(self, assignments: list[Assignment]) -> None:
        for assignment in assignments:
            assert assignment.answer
            self._head.profiler.record_all(assignment.answer.reports)
            self._reports += (
                report._replace(offset=assignment.position_of(report.offset))
                for report in assignment.answer.reports
            )
        if self._ledger.complete:
            result = Result.of(self._job.id, self._reports, self._model.weights, self._extras)
            self._head.node.send(self._parent, result)


def _spans(members: Sequence[Tree], shares: Shares, samples: int) -> dict[int, range]:
    """Members get a job's entries in the tree's order."""
    ends = accumulate((sum(shares[rank] for rank in each.ranks) for each in members), initial=0)
    return {
        member.rank: range(samples)[start:stop]
        for member, (start, stop) in zip(members, pairwise(ends), strict=True)
    }
