"""The leader: run the top level's crew, and reshape the cluster as workers and links change.

Every change of workers, topology or synchrony waits for the turns that have started, and then
makes a new crew from the ledger. So no entry can be lost or trained twice across one.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count
from math import isfinite
from typing import NamedTuple

import numpy as np

from eddl.config import Config
from eddl.errors import Diverged
from eddl.policies.aggregation import AGGREGATIONS
from eddl.policies.deadlines import Deadlines
from eddl.policies.ledger import Ledger
from eddl.policies.model import GlobalModel
from eddl.policies.topology import Tree
from eddl.roles.assigner import Assigner
from eddl.roles.courier import Courier
from eddl.roles.crew import Brief, Crew, Flight
from eddl.roles.messages import Gone, Message, Regroup, Update
from eddl.roles.records import JobRecord, Observer
from eddl.roles.roster import Roster
from eddl.roles.steering import Plan, Steering
from eddl.roles.survey import Inquirer, Inquiry
from eddl.roles.watch import Watch

IDS_PER_TERM = 2**40


class Term(NamedTuple):
    """One rank's time as leader. Its orders void those of any earlier term."""

    number: int
    workers: Sequence[int]
    absent: Collection[int] = ()
    # MPI can make no more groups once a rank has died, or has left it stuck in making one.
    own_channels: bool = True


class Leader:
    def __init__(
        self,
        port: Courier,
        config: Config,
        model: GlobalModel,
        ledger: Ledger,
        observer: Observer,
        model_bytes: int,
        term: Term | None = None,
    ) -> None:
        term = term or Term(0, config.worker_ranks)
        self.own_channels = term.own_channels
        self.deserted = False  # it has waited for a worker in vain
        self.roster = Roster(port, term.workers, term.absent, self._patience, self._changed)
        self._port = port
        self._config = config
        self._model = model
        self._ledger = ledger
        self._observer = observer
        self._ids = count(term.number * IDS_PER_TERM)
        self._tree = config.first_topology()
        self._assigner = Assigner(config, ledger, model.outer, observer, model_bytes)
        self._deadlines = Deadlines(self._assigner.profiler, max(1, len(term.workers)))
        self._watch = Watch(port, self.roster, self._deadlines, observer)
        self._inquirer = Inquirer(port, self.roster, self._ids)
        self._steering = Steering(port, config, self._assigner, observer, model_bytes, self._plan)
        self._crew: Crew | None = None
        # Whether some workers may have another topology in mind than a flat one.
        self._grouped = term.number > 0
        self._reshaping = self._regrouping = self._stopping = False
        self._resign: Callable[[], None] | None = None
        self._refits = 0

    def start(self) -> None:
        self.roster.call_absent()
        self._refit()

    def stop(self) -> None:
        self._stopping = True
        if self._crew:
            self._crew.stop()
        if not self._regrouping:  # ranks block until their group is whole, so that is seen through
            self._inquirer.abandon()

    def resign(self, then: Callable[[], None]) -> None:
        """Call `then` once no job is out, unless training ends first."""
        self._resign = then
        if not self._regrouping:
            self._interrupt()

    @property
    def done(self) -> bool:
        busy = (self._crew and self._crew.aggregating) or self._regrouping
        return not busy and (self._stopping or self.deserted or self._ledger.complete)

    def receive(self, source: int, message: Message) -> None:
        self.own_channels &= not isinstance(message, Gone)
        was_lost = source in self.roster.lost
        self.roster.receive(source, message)
        if isinstance(message, Gone) and was_lost and self._regrouping:
            self._interrupt()  # any death breaks the making of groups, even an outsider's
        self._inquirer.receive(source, message)
        if isinstance(message, Update) and self._crew:
            self._crew.receive(source, message)

    def job_size(self, member: Tree) -> int:
        return self._assigner.job_size(member)

    def brief(self, member: Tree, span: range, standing_in: bool) -> Brief:
        return self._assigner.brief(next(self._ids), member, span, standing_in)

    def issued(self, flight: Flight) -> None:
        assert self._crew
        self._watch.follow(self._crew, flight)

    def returned(self, flight: Flight) -> None:
        for report in flight.reports:
            if not isfinite(report.loss):
                raise Diverged(f"The loss became {report.loss} on rank {report.worker}")
            self.roster.vouch(report.worker)
        self._watch.returned(flight)
        self._assigner.record(flight.reports)

    def landed(self, flights: list[Flight]) -> None:
        self._assigner.follow_speeds()
        for flight in flights:
            if flight.staleness is None:
                self._observer.event("stale", rank=flight.member.rank, samples=len(flight.span))
        now = self._port.now()  # read once: the jobs of a step are known by their shared time
        jobs = [job for flight in flights for job in _records(flight, now)]
        if jobs:
            self._observer.applied(jobs)
            # On one shared channel, a probe from every worker takes about a job's transfers each.
            self._inquirer.grace_seconds = len(self._tree.ranks) * jobs[0].sync_seconds
            if self._assigner.tune(self._port.exchanges, len(self._tree.children)):
                self._steering.new_window()  # earlier readings were of other jobs
            # Waiting for a stand-in would pass for a slow link.
            if not self._reshaping and all(each.member is each.turn.owner for each in flights):
                self._steering.steer(jobs)

    def _patience(self, rank: int) -> float:
        """An answer may queue behind a model."""
        return self._config.recovery.silence_seconds + self._deadlines.exchange_seconds(rank)

    def _changed(self, kind: str, rank: int) -> None:
        details = {"rank": rank, "workers": len(self.roster.present)}
        if kind == "loss" and self._regrouping:
            self.own_channels, details["regrouping"] = False, True
        if not (self._stopping or self._ledger.complete):
            self._observer.event(kind, **details)
        if kind == "loss" and self._crew:
            self._crew.dismiss(rank)
        if kind == "loss" or not self._regrouping:
            self._interrupt()

    def _interrupt(self) -> None:
        """Drop any plan, and start over with the workers that are there by then."""
        self._inquirer.abandon()
        self._reshaping, self._regrouping = True, False
        if self._crew and not self._crew.is_over:
            self._crew.drain(self._refit)
            self._crew.hand_out()
        else:
            self._refit()

    def _plan(self, plan: Plan) -> None:
        def follow() -> Inquiry:
            yield from self._adopt((yield from plan))

        assert self._crew
        self._reshaping = True
        self._crew.drain(lambda: self._inquirer.run(follow()))

    def _refit(self) -> None:
        workers = self.roster.present
        self._refits += 1
        if self._stopping or self.deserted:
            return
        if self._resign:
            self.stop()
            self._resign()
        elif workers:
            tree = self._steering.refit(self._tree, workers)
            if tree != self._tree or self._grouped:
                self._observer.event("refit", workers=len(workers), topology=tree.name)
            self._assigner.employ(workers)
            self._inquirer.run(self._adopt(tree, anew=True))
        else:
            seconds, refits = self._config.recovery.wait_seconds, self._refits
            self._observer.event("waiting", seconds=seconds)
            self._port.after(seconds, lambda: self._give_up(refits))

    def _give_up(self, refits: int) -> None:
        self.deserted |= refits == self._refits

    def _adopt(self, tree: Tree, anew: bool = False) -> Inquiry:
        regroup = (self._grouped or not tree.is_flat) and (anew or tree != self._tree)
        self._tree, workers = tree, self.roster.present
        if regroup:
            self._regrouping = self._grouped = True
            order = Regroup(0, self.own_channels, np.array(tree.edges(), np.int32))
            yield dict.fromkeys(workers, order)
            self._regrouping, self._grouped = False, not tree.is_flat
        if self._resign or workers != self.roster.present:
            self._refit()
        elif not self._stopping:
            self._reshaping = False
            self._new_crew()

    def _new_crew(self) -> None:
        config, model, ledger, flat = self._config, self._model, self._ledger, self._tree.is_flat
        method = replace(config.method, group_aggregation="sync") if flat else config.method
        aggregation = AGGREGATIONS[self._steering.mode](method, model, ledger, config.batch_size)
        dispatch = self._assigner.new_dispatch()
        self._crew = Crew(self._port, self, model, ledger, aggregation, dispatch)
        self._steering.take_on(self._crew, self._tree, aggregation.in_rounds)
        self._crew.hand_out()


def _records(flight: Flight, now: float) -> Iterator[JobRecord]:
    if flight.staleness is None:
        return
    for report in flight.reports:
        yield JobRecord(
            worker=report.worker,
            position=flight.span.start + report.offset,
            samples=report.samples,
            staleness=flight.staleness,
            loss=report.loss,
            issued_at=flight.issued_at,
            applied_at=now,
            compute_seconds=report.compute_seconds,
            sync_seconds=max(0.0, now - flight.issued_at - report.compute_seconds),
            cpu_share=report.cpu_share,
            net_mbps=report.net_mbps,
        )
