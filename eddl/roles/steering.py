"""From the jobs that have landed to the cluster's shape: the ramp, splitting, sync or async."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from statistics import median

from eddl.config import Config
from eddl.policies.planner import Planner
from eddl.policies.saturation import Reading
from eddl.policies.synchrony import Synchrony
from eddl.policies.topology import Tree, refitted
from eddl.roles.assigner import Assigner
from eddl.roles.crew import Crew
from eddl.roles.messages import Measure
from eddl.roles.monitor import Monitor, Window
from eddl.roles.port import Port
from eddl.roles.records import JobRecord, Observer
from eddl.roles.splitter import WORTH_CHANGING, WORTH_CHANGING_FOR_SPEEDS, Splitter
from eddl.roles.survey import Answers, survey

FEWEST_TO_SPLIT = 3

# Any measurements, while no job is out, and then the next topology.
Plan = Generator[Mapping[int, Measure], Answers, Tree]


def settled(tree: Tree) -> Plan:
    yield from ()
    return tree


class Steering:
    def __init__(
        self,
        port: Port,
        config: Config,
        assigner: Assigner,
        observer: Observer,
        model_bytes: int,
        reshape: Callable[[Plan], None],
    ) -> None:
        self._port = port
        self._config = config
        self._assigner = assigner
        self._observer = observer
        self._model_bytes = model_bytes
        self._reshape = reshape
        self._monitor = Monitor(config.saturation, observer)
        self._splitter = (
            Splitter(observer, assigner.mean_job_size) if config.plans_topology else None
        )
        self._synchrony = Synchrony() if config.method.aggregation == "auto" else None
        self.mode = "sync" if self._synchrony else config.method.aggregation
        # In rounds, a lone first job would be a step of its own, and change the result.
        self._scouting = self._splitter is not None and self.mode != "sync"
        self._ramping = config.saturation.ramp
        self._admitted = 1

    def refit(self, tree: Tree, workers: Sequence[int]) -> Tree:
        """For other workers. A fixed topology is whole again once all are back."""
        if self._splitter:
            self._splitter.forget()
        return refitted(tree if self._splitter else self._config.first_topology(), workers)

    def take_on(self, crew: Crew, tree: Tree, in_rounds: bool) -> None:
        self._crew, self._tree, self._in_rounds = crew, tree, in_rounds
        self._workers = sorted(rank for child in tree.children for rank in child.ranks)
        self._scouting &= len(self._workers) >= FEWEST_TO_SPLIT
        gradually = self._scouting or self._ramping
        self._admitted = (
            min(self._admitted, len(self._workers)) if gradually else len(self._workers)
        )
        crew.admit(*tree.children[: self._admitted])
        self.new_window()

    def new_window(self) -> None:
        self._window = Window(self._admitted, self._in_rounds, self._ramping)
        self._monitor.restart()

    def steer(self, jobs: list[JobRecord]) -> None:
        if self._scouting:
            self._scouting = False
            crowded = Splitter.may_saturate(jobs[0], len(self._workers))
            self._reshape(self._replan(None) if crowded else settled(self._tree))
        elif reading := self._window.add(jobs, self._port.now()):
            if self._ramping:
                self._ramp(reading)
            elif plan := self._adapt(reading):
                self._reshape(plan)

    def _ramp(self, reading: Reading) -> None:
        self._monitor.ramp_step(reading)
        self._ramping = self._admitted < len(self._workers)
        if self._ramping:
            self._crew.admit(self._tree.children[self._admitted])
            self._admitted += 1
        self.new_window()

    def _adapt(self, reading: Reading) -> Plan | None:
        changed, plan = self._monitor.bandwidth_changed(reading), None
        if self._tree.is_flat:
            self._monitor.estimate(reading, self._in_rounds)
        if self._splitter and (len(self._workers) >= FEWEST_TO_SPLIT or not self._tree.is_flat):
            plan = self._consider_topology(self._splitter, reading, changed)
        if self._synchrony and self._tree.is_flat and not plan:
            plan = self._consider_synchrony(self._synchrony, reading, changed)
        return plan

    def _consider_topology(
        self, splitter: Splitter, reading: Reading, changed: bool
    ) -> Plan | None:
        if changed:
            splitter.links = None
        else:
            splitter.follow_up(reading)
        if not splitter.links:
            saturated = self._monitor.saturation_size and self._assigner.tuner.exhausted
            if saturated or not self._tree.is_flat:
                # Just after a change, queues are filling or emptying, so the rate is no baseline.
                return self._replan(None if changed else reading)
        elif splitter.speeds_changed(seconds := self._assigner.job_seconds()):
            margin = WORTH_CHANGING_FOR_SPEEDS
            tree = splitter.decide(self._tree, seconds, self._in_rounds, reading, margin)
            if tree != self._tree:
                return settled(tree)
        return None

    def _consider_synchrony(
        self, synchrony: Synchrony, reading: Reading, changed: bool
    ) -> Plan | None:
        if changed:
            synchrony.forget_link()
        gain = synchrony.async_gain(reading, self._assigner.job_seconds().values(), self._in_rounds)
        if not synchrony.should_switch(gain, self._in_rounds):
            return None
        self.mode = "async" if self._in_rounds else "sync"
        self._observer.event("synchrony", aggregation=self.mode, async_gain=gain)
        return settled(self._tree)

    def _replan(self, reading: Reading | None) -> Plan:
        assert self._splitter
        began = self._port.now()
        coded = self._config.method.codec != "none"
        size = self._assigner.tuner.exchange_bytes // 2 if coded else self._model_bytes
        links = yield from survey([self._port.rank, *self._workers], size)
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
        return self._splitter.decide(self._tree, seconds, self._in_rounds, reading, WORTH_CHANGING)
