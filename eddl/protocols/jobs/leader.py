"""The leader: run the top level's scheduler, and reshape the cluster as workers and links change.

Every change of workers, topology or synchrony waits for the jobs that have started, and then makes
a new scheduler from the ledger. So no entry can be lost or trained twice across one.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from enum import Enum, auto
from functools import partial
from itertools import count
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from eddl.algorithms.aggregation import GlobalModel
from eddl.algorithms.drift import Drift
from eddl.algorithms.topology import Tree
from eddl.errors import Diverged
from eddl.node.ledger import Ledger
from eddl.node.membership import Membership
from eddl.node.messages import Gone, Message
from eddl.node.protocol import JobRecord, Observer
from eddl.protocols.jobs.aggregation import Aggregation
from eddl.protocols.jobs.assignment import Assignment, Attempt
from eddl.protocols.jobs.deadlines import Deadlines, Timeouts
from eddl.protocols.jobs.messages import Job, JobNode, Regroup, Result
from eddl.protocols.jobs.scheduler import Scheduler
from eddl.protocols.jobs.sizing import JobSizer
from eddl.protocols.jobs.steering import Plan, Steering, settled
from eddl.protocols.jobs.subleader import group_aggregator
from eddl.protocols.jobs.survey import Dialogue, Requests

IDS_PER_TERM = 2**40


class Phase(Enum):
    """What a leader is doing."""

    TRAINING = auto()
    RESHAPING = auto()  # letting the started jobs end, measuring links, or waiting for a worker
    REGROUPING = auto()  # the workers are forming their groups
    STOPPING = auto()  # asked to stop while regrouping, which blocks ranks until it is through
    STOPPED = auto()
    DESERTED = auto()  # it has waited for a worker in vain


REGROUPING = Phase.REGROUPING, Phase.STOPPING
ENDED = Phase.STOPPING, Phase.STOPPED, Phase.DESERTED


class Term(NamedTuple):
    """One rank's time as leader. Its orders void those of any earlier term."""

    number: int
    workers: Sequence[int]
    absent: Collection[int] = ()
    # MPI can make no more groups once a rank has died, or has left it stuck in making one.
    own_channels: bool = True


class Leader:
    """The role that holds the model, hands out jobs and applies their updates."""

    def __init__(
        self, node: JobNode, model: GlobalModel, ledger: Ledger, observer: Observer, term: Term
    ) -> None:
        config = node.config
        self.phase = Phase.RESHAPING
        self.own_channels = term.own_channels
        self.membership = Membership(node, term.workers, term.absent, self._patience, self._changed)
        self._node = node
        self._config = config
        self._model = model
        self._ledger = ledger
        self._observer = observer
        self._ids = count(term.number * IDS_PER_TERM)
        self._tree = config.first_topology()
        self._sizer = JobSizer(node.context, ledger, observer)
        self._deadlines = Deadlines(self._sizer.profiler, max(1, len(term.workers)))
        self._timeouts = Timeouts(node, self.membership, self._deadlines, observer)
        self._requests = Requests(node, self.membership, self._ids)
        self._steering = Steering(node, self._sizer, observer, self._plan, model.aggregators)
        self._scheduler: Scheduler | None = None
        self._workers_may_be_grouped = term.number > 0
        self._resign: Callable[[], None] | None = None
        self._refits = 0
        self._idle: list[int] = []

    def start(self) -> None:
        self.membership.call_absent()
        self._refit()

    def stop(self) -> None:
        if self._scheduler:
            self._scheduler.stop()
        if self._is_regrouping:
            self.phase = Phase.STOPPING
            return
        self._requests.abandon()
        self._enter(Phase.STOPPED)

    def resign(self, then: Callable[[], None]) -> None:
        """Call `then` once no job is out, unless training ends first."""
        self._resign = then
        if not self._is_regrouping:
            self._interrupt()

    @property
    def done(self) -> bool:
        if not (self.phase in ENDED or self._ledger.complete):
            return False
        return not (self._is_regrouping or (self._scheduler and self._scheduler.is_aggregating))

    def receive(self, source: int, message: Message) -> None:
        self.own_channels &= not isinstance(message, Gone)
        was_lost = source in self.membership.lost
        self.membership.receive(source, message)
        if isinstance(message, Gone) and was_lost and self._is_regrouping:
            self._interrupt()  # any death breaks the making of groups, even an outsider's
        self._requests.receive(source, message)
        if isinstance(message, Result) and self._scheduler:
            self._scheduler.receive(source, message)

    def job_for(self, member: Tree, assignment: Assignment, wants_gradient: bool) -> Job:
        is_own = member is assignment.owner
        overlaps = self._config.method.overlaps and not wants_gradient
        runs_ahead = overlaps and is_own and not self._sizer.is_new(member)
        entries = partial(self._dispatch.entries, assignment.owner, seed=self._config.seed)
        done = self._progress if self._config.last_round else self._ledger.share_applied
        self._config.follow_schedule(self._model.optimizer, done)
        if self._sizer.tuner.is_active:
            self._node.time_round_trip(member.rank, next(self._ids))
        return Job(
            next(self._ids),
            wants_gradient,
            bool(member.children),
            entries(assignment.spans),
            self._model.weights,
            upcoming=entries(self._dispatch.reserve(member) if runs_ahead else ()),
            budget=self._sizer.tuner.plan.budget,
            extras=self._model.aggregators[self._steering.mode].extras(),
            steps=self._sizer.equal_steps,
            progress=done if self._config.has_schedule else 0.0,
        )

    def issued(self, attempt: Attempt) -> None:
        assert self._scheduler
        self._timeouts.follow(self._scheduler, attempt)

    def returned(self, attempt: Attempt) -> None:
        for report in attempt.reports:
            if not isfinite(report.loss):
                raise Diverged(f"The loss became {report.loss} on rank {report.worker}")
            self.membership.vouch(report.worker)
        self._timeouts.returned(attempt)
        self._sizer.profiler.record_all(attempt.reports)

    def ended(self, assignments: list[Assignment]) -> None:
        self._sizer.follow_speeds()
        answers = [each.answer for each in assignments if each.answer]
        for answer in answers:
            if answer.assignment.staleness is None:
                samples = answer.assignment.samples
                self._observer.event("stale", rank=answer.member.rank, samples=samples)
        now = self._node.now()  # read once: the jobs of a step are known by their shared time
        if not (jobs := [job for answer in answers for job in _records(answer, now)]):
            return
        self._observer.applied(jobs)
        # On one shared channel, a probe from every worker takes about a job's transfers each.
        self._requests.grace_seconds = len(self._tree.ranks) * jobs[0].sync_seconds
        members = self._config.method.sample_size(len(self._tree.children))
        if self._sizer.tune(self._node, members, self._model.outer):
            self._steering.new_window()  # earlier readings were of other jobs
        # Waiting for a member that stood in would pass for a slow link.
        undisturbed = all(answer.member is answer.assignment.owner for answer in answers)
        if self.phase is Phase.TRAINING and self._model.drift:
            self._follow_drift(self._model.drift)
        if self.phase is Phase.TRAINING and self._wants_other_workers():
            self._interrupt()
        if self._dispatch.is_filling_gaps and not self._tree.is_flat:
            self._steering.new_window()  # a group's job is then one worker's, and would seem slow
        elif self.phase is Phase.TRAINING and undisturbed:
            self._steering.steer(jobs)

    def _wants_other_workers(self) -> bool:
        chooses = self._config.chooses_workers and self._tree.is_flat
        return chooses and self._sizer.is_worth_employing(self._chosen_workers())

    def _chosen_workers(self) -> Sequence[int]:
        present = self.membership.present
        return self._sizer.choose(present) if self._tree.is_flat else present

    def _leave_idle(self, present: Sequence[int], chosen: Sequence[int]) -> list[int]:
        if (idle := sorted({*present} - {*chosen})) != self._idle:
            self._idle = idle
            self._observer.event("idle", ranks=idle, workers=len(chosen), present=len(present))
        return list(chosen)

    def _follow_drift(self, drift: Drift) -> None:
        drift.progress = self._progress
        if drift.is_too_large:
            drift.takes_gradients = True
            self._observer.event("drift", drift=drift.value)
            self._plan(settled(self._tree))

    @property
    def _progress(self) -> float:
        ledger, rounds = self._ledger, self._config.last_round
        return self._model.version / rounds if rounds else ledger.frontier / ledger.total

    @property
    def _is_regrouping(self) -> bool:
        return self.phase in REGROUPING

    @property
    def _has_ended(self) -> bool:
        return self.phase in ENDED

    def _enter(self, phase: Phase) -> None:
        """No phase follows the end, and a stop that was put off happens now."""
        if self.phase is Phase.STOPPING:
            self.phase = Phase.STOPPED
        elif not self._has_ended:
            self.phase = phase

    def _patience(self, rank: int) -> float:
        """An answer may queue behind a model."""
        return self._config.recovery.silence_seconds + self._deadlines.exchange_seconds(rank)

    def _changed(self, kind: str, rank: int) -> None:
        details = {"rank": rank, "workers": len(self.membership.present)}
        if kind == "loss" and self._is_regrouping:
            self.own_channels, details["regrouping"] = False, True
        if not (self._has_ended or self._ledger.complete):
            self._observer.event(kind, **details)
        if kind == "loss" and self._scheduler:
            self._scheduler.dismiss(rank)
        if kind == "loss" or not self._is_regrouping:
            self._interrupt()

    def _interrupt(self) -> None:
        """Drop any plan, and start over with the workers that are there by then."""
        self._requests.abandon()
        self._enter(Phase.RESHAPING)
        if self._scheduler and not self._scheduler.is_over:
            self._scheduler.drain(self._refit)
            self._scheduler.go_on()
        else:
            self._refit()

    def _plan(self, plan: Plan) -> None:
        def follow() -> Dialogue:
            yield from self._adopt((yield from plan))

        assert self._scheduler
        self._enter(Phase.RESHAPING)
        self._scheduler.drain(lambda: self._requests.run(follow()))

    def _refit(self) -> None:
        workers = self.membership.present
        self._refits += 1
        if self._has_ended:
            return
        if self._resign:
            self.stop()
            self._resign()
        elif workers:
            workers = self._leave_idle(workers, self._chosen_workers())
            tree = self._steering.refit(self._tree, workers)
            if tree != self._tree or self._workers_may_be_grouped:
                self._observer.event("refit", workers=len(workers), topology=tree.name)
            self._sizer.employ(workers)
            self._requests.run(self._adopt(tree, anew=True))
        else:
            seconds = self._config.recovery.wait_seconds
            self._observer.event("waiting", seconds=seconds)
            self._node.after(seconds, partial(self._give_up, self._refits))

    def _give_up(self, refits: int) -> None:
        if refits == self._refits:
            self._enter(Phase.DESERTED)

    def _adopt(self, tree: Tree, anew: bool = False) -> Dialogue:
        grouped = self._workers_may_be_grouped or not tree.is_flat
        regroup = grouped and (anew or tree != self._tree)
        self._tree, workers = tree, self.membership.present
        if regroup:
            self._enter(Phase.REGROUPING)
            self._workers_may_be_grouped = True
            order = Regroup(0, self.own_channels, np.array(tree.edges(), np.int32))
            yield dict.fromkeys(workers, order)
            self._enter(Phase.RESHAPING)
            self._workers_may_be_grouped = not tree.is_flat
        if self._resign or workers != self.membership.present:
            self._refit()
        elif not self._has_ended:
            self._enter(Phase.TRAINING)
            self._train()

    def _train(self) -> None:
        model, node = self._model, self._node
        gradients = self._tree.is_flat or group_aggregator(node).takes_gradients
        aggregation = Aggregation(model.aggregators[self._steering.mode], model, node, gradients)
        if model.outer:
            merged = aggregation.aggregator.buffer or inf
            share = min(1, merged / len(self._tree.children))  # of the workers, in one update
            model.outer.resize(max(1, round(share * self._sizer.effective_workers)))
        if model.drift and aggregation.wants_gradients:
            model.drift.progress = self._progress
            self._sizer.fit_gradients()
        self._dispatch = self._sizer.new_dispatch(aggregation.in_rounds)
        self._scheduler = Scheduler(node, self, self._ledger, aggregation, self._dispatch)
        self._steering.take_on(self._scheduler, self._tree, aggregation.in_rounds)
        self._scheduler.go_on()


def _records(answer: Attempt, now: float) -> Iterator[JobRecord]:
    assignment = answer.assignment
    if assignment.staleness is None:
        return
    for report in answer.reports:
        yield JobRecord(
            worker=report.worker,
            position=assignment.position_of(report.offset),
            samples=report.samples,
            staleness=assignment.staleness,
            loss=report.loss,
            issued_at=answer.issued_at,
            applied_at=now,
            compute_seconds=report.compute_seconds,
            sync_seconds=max(0.0, now - answer.issued_at - report.compute_seconds),
            cpu_share=report.cpu_share,
            net_mbps=report.net_mbps,
        )
