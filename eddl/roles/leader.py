"""The leader: run the top level's crew, and reshape the cluster as measurements call for.

Every change of topology or synchrony waits for the jobs in flight, and then starts a new crew
from the ledger. So no entry can be lost or trained twice across one.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import isfinite
from statistics import median

import numpy as np

from eddl.config import Config
from eddl.errors import Diverged
from eddl.policies.aggregation import AGGREGATIONS
from eddl.policies.ledger import Ledger
from eddl.policies.model import GlobalModel
from eddl.policies.planner import Planner
from eddl.policies.saturation import Reading
from eddl.policies.synchrony import Synchrony
from eddl.policies.topology import Tree
from eddl.roles.assigner import Assigner
from eddl.roles.courier import Courier
from eddl.roles.crew import Brief, Crew, Flight
from eddl.roles.messages import Message, Regroup, Update
from eddl.roles.monitor import Monitor, Window
from eddl.roles.records import JobRecord, Observer
from eddl.roles.splitter import WORTH_CHANGING, WORTH_CHANGING_FOR_SPEEDS, Splitter
from eddl.roles.survey import Inquirer, Inquiry, survey


class Leader:
    def __init__(
        self,
        port: Courier,
        config: Config,
        model: GlobalModel,
        ledger: Ledger,
        observer: Observer,
        model_bytes: int,
    ) -> None:
        self._port = port
        self._config = config
        self._model = model
        self._ledger = ledger
        self._observer = observer
        self._model_bytes = model_bytes
        self._workers = config.worker_ranks
        self._tree = config.first_topology()
        self._assigner = Assigner(config, ledger, observer, model_bytes)
        self._monitor = Monitor(config.saturation, observer)
        self._inquirer = Inquirer(port)
        self._splitter = (
            Splitter(observer, self._assigner.mean_job_size) if config.plans_topology else None
        )
        self._synchrony = Synchrony() if config.method.aggregation == "auto" else None
        self._mode = "sync" if self._synchrony else config.method.aggregation
        # In rounds, a lone first job would be a step of its own, and change the result.
        self._scouting = self._splitter is not None and self._mode != "sync"
        self._ramping = config.saturation.ramp
        self._admitted = 1 if self._scouting or self._ramping else len(self._workers)
        self._reshaping = False
        self._regrouping = False
        self._stopping = False
        self._new_crew()

    def start(self) -> None:
        self._inquirer.run(self._adopt(self._tree, regroup=not self._tree.is_flat))

    def stop(self) -> None:
        self._stopping = True
        self._crew.stop()

    @property
    def done(self) -> bool:
        busy = self._crew.aggregating or self._regrouping
        return not busy and (self._stopping or self._ledger.complete)

    def receive(self, source: int, message: Message) -> None:
        if self._regrouping or not self._stopping:
            self._inquirer.receive(source, message)
        if isinstance(message, Update) and not self._stopping:
            for report in message.reports:
                if not isfinite(report.loss):
                    raise Diverged(f"The loss became {report.loss} on rank {report.worker}")
            self._crew.receive(message)

    def job_size(self, member: Tree) -> int:
        return self._assigner.job_size(member)

    def brief(self, member: Tree, span: range) -> Brief:
        return self._assigner.brief(member, span)

    def landed(self, flights: list[Flight]) -> None:
        self._assigner.record(report for flight in flights for report in flight.reports)
        for flight in flights:
            if flight.staleness is None:
                self._observer.event("stale", rank=flight.member.rank, samples=len(flight.span))
        now = self._port.now()  # read once: the jobs of a step are known by their shared time
        jobs = [job for flight in flights for job in self._records(flight, now)]
        if jobs:
            self._observer.applied(jobs)
            # On one shared channel, a probe from every worker takes about a job's transfers each.
            self._inquirer.grace_seconds = len(self._workers) * jobs[0].sync_seconds
            if self._assigner.tune(self._port.exchanges, len(self._tree.children)):
                self._new_window()  # earlier readings were of other jobs
            if not self._reshaping:
                self._steer(jobs)

    def _records(self, flight: Flight, now: float) -> Iterator[JobRecord]:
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

    def _new_crew(self) -> None:
        config, model, ledger = self._config, self._model, self._ledger
        method = (
            replace(config.method, group_aggregation="sync")
            if self._tree.is_flat
            else config.method
        )
        aggregation = AGGREGATIONS[self._mode](method, model, ledger, config.batch_size)
        dispatch = self._assigner.new_dispatch()
        self._in_rounds = aggregation.in_rounds
        self._crew = Crew(self._port, self, model, ledger, aggregation, dispatch)
        self._crew.admit(*self._tree.children[: self._admitted])
        self._new_window()

    def _new_window(self) -> None:
        self._window = Window(self._admitted, self._in_rounds, self._ramping)
        self._monitor.restart()

    def _steer(self, jobs: list[JobRecord]) -> None:
        if self._scouting:
            self._scouting, self._admitted = False, len(self._workers)
            crowded = Splitter.may_saturate(jobs[0], self._admitted)
            self._reshape(self._replan(None) if crowded else self._adopt(self._tree))
        elif reading := self._window.add(jobs, self._port.now()):
            if self._ramping:
                self._ramp(reading)
            else:
                self._adapt(reading)

    def _ramp(self, reading: Reading) -> None:
        self._monitor.ramp_step(reading)
        self._ramping = self._admitted < len(self._workers)
        if self._ramping:
            self._crew.admit(self._tree.children[self._admitted])
            self._admitted += 1
        self._new_window()

    def _adapt(self, reading: Reading) -> None:
        changed = self._monitor.bandwidth_changed(reading)
        if self._tree.is_flat:
            self._monitor.estimate(reading, self._in_rounds)
        if self._splitter:
            self._consider_topology(self._splitter, reading, changed)
        if self._synchrony and self._tree.is_flat and not self._reshaping:
            self._consider_synchrony(self._synchrony, reading, changed)

    def _consider_topology(self, splitter: Splitter, reading: Reading, changed: bool) -> None:
        if changed:
            splitter.links = None
        else:
            splitter.follow_up(reading)
        if not splitter.links:
            saturated = self._monitor.saturation_size and self._assigner.tuner.exhausted
            if saturated or not self._tree.is_flat:
                # Just after a change, queues are filling or emptying, so the rate is no baseline.
                self._reshape(self._replan(None if changed else reading))
        elif splitter.speeds_changed(seconds := self._assigner.job_seconds()):
            margin = WORTH_CHANGING_FOR_SPEEDS
            tree = splitter.decide(self._tree, seconds, self._in_rounds, reading, margin)
            if tree != self._tree:
                self._reshape(self._adopt(tree, regroup=True))

    def _consider_synchrony(self, synchrony: Synchrony, reading: Reading, changed: bool) -> None:
        if changed:
            synchrony.forget_link()
        gain = synchrony.async_gain(reading, self._assigner.job_seconds().values(), self._in_rounds)
        if synchrony.should_switch(gain, self._in_rounds):
            self._mode = "async" if self._in_rounds else "sync"
            self._observer.event("synchrony", aggregation=self._mode, async_gain=gain)
            self._reshape(self._adopt(self._tree))

    def _reshape(self, steps: Inquiry) -> None:
        self._reshaping = True
        self._crew.drain(lambda: self._inquirer.run(steps))

    def _replan(self, reading: Reading | None) -> Inquiry:
        assert self._splitter
        began = self._port.now()
        coded = self._config.method.codec != "none"
        size = self._assigner.tuner.exchange_bytes // 2 if coded else self._model_bytes
        links = yield from survey([0, *self._workers], size)
        self._splitter.links = replace(links, update_seconds=median(self._crew.update_seconds))
        self._observer.event(
            "survey",
            seconds=self._port.now() - began,
            mbps=[size * 8e-6 / each for _, each in sorted(links.model_seconds.items())],
            half_duplex=links.half_duplex,
            shared=links.shared,
        )
        seconds = self._assigner.job_seconds()
        if not reading or not self._tree.is_flat:
            planner = Planner(self._splitter.links, seconds, self._in_rounds)
            self._monitor.restart()
            self._monitor.estimate(planner.flat_reading(), self._in_rounds)
        tree = self._splitter.decide(self._tree, seconds, self._in_rounds, reading, WORTH_CHANGING)
        yield from self._adopt(tree, regroup=tree != self._tree)

    def _adopt(self, tree: Tree, regroup: bool = False) -> Inquiry:
        if regroup:
            self._regrouping = True  # ranks block until their group is whole, so see it through
            yield dict.fromkeys(self._workers, Regroup(np.array(tree.edges(), np.int32)))
            self._regrouping = False
        self._tree, self._reshaping = tree, False
        if not self._stopping:
            self._new_crew()
            self._crew.hand_out()
