"""From the jobs that have ended to the cluster's shape: the ramp, splitting, sync or async."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from statistics import harmonic_mean, median
from typing import Any

from eddl.algorithms.aggregation import Aggregator
from eddl.algorithms.saturation import Reading, Synchrony
from eddl.algorithms.topology import Tree, refitted
from eddl.node.node import Node
from eddl.node.protocol import JobRecord, Observer
from eddl.protocols.jobs.messages import Measure
from eddl.protocols.jobs.monitor import Monitor, Window
from eddl.protocols.jobs.planner import AS_GOOD, Links, Planner
from eddl.protocols.jobs.scheduler import Scheduler
from eddl.protocols.jobs.sizing import JobSizer
from eddl.protocols.jobs.survey import Answers, survey

FEWEST_TO_SPLIT = 3
WORTH_CHANGING = 1.05  # just after a survey
WORTH_CHANGING_FOR_SPEEDS = 1.15  # speeds are noisier, and regrouping costs a pause
WORTH_UNDOING = 0.9
SPEED_CHANGE = 1.3
READINGS_TO_JUDGE = 3
FAR_OFF = 1.8

# Any measurements, while no job is out, and then the next topology.
Plan = Generator[Mapping[int, Measure], Answers, Tree]


def settled(tree: Tree) -> Plan:
    yield from ()
    return tree


class Splitter:
    """The choice of topology under `topology=auto`. It plans only after links or speeds change.

    A run starts flat. Once the link is saturated, the leader lets its jobs end, surveys the links,
    and regroups if the planner predicts a gain of WORTH_CHANGING. It never reads the `net`
    settings. It goes back if the new topology then measures under WORTH_UNDOING of the old one's
    rate. It also plans again when the workers change, or when a prediction proves FAR_OFF.
    """

    def __init__(self, observer: Observer, mean_batch_size: Callable[[], float]) -> None:
        self.links: Links | None = None
        self._observer = observer
        self._mean_batch_size = mean_batch_size
        self._expected = 0.0  # samples a second
        self._doubted = False
        self._planned_for: dict[int, float] = {}
        self._decision: dict[str, Any] = {}
        self._rates: list[float] = []
        self._before: Tree | None = None  # the topology before the last decision

    def forget(self) -> None:
        """The workers have changed, so the survey and the last decision are of another cluster."""
        self.links, self._decision, self._planned_for = None, {}, {}

    @staticmethod
    def may_saturate(scout: JobRecord, workers: int) -> bool:
        """From one job that had the link to itself. A full first round could take minutes."""
        return workers * scout.sync_seconds > scout.compute_seconds + scout.sync_seconds

    def follow_up(self, reading: Reading) -> Tree | None:
        """Log what the last decision achieved, and doubt the survey if it was far off.

        Returns the topology to go back to, if that measured faster.
        """
        if len(self._rates) > READINGS_TO_JUDGE:
            return None
        self._rates.append(reading.samples_per_second)
        if not self.links or len(self._rates) != READINGS_TO_JUDGE:
            return None
        achieved = harmonic_mean(self._rates)
        if self._decision:
            gain = achieved / self._decision["samples_per_second_before"]
            self._observer.event(
                "gain", **self._decision, achieved_gain=gain, achieved_samples_per_second=achieved
            )
            if self._before and gain < WORTH_UNDOING:
                # The survey stands, so nothing is planned until the links or the workers change.
                self._decision, self._planned_for = {}, {}
                self._observer.event("undo", topology=self._before.name, **_shape(self._before))
                return self._before
        # The links may have changed before the first reading. If a second survey does no
        # better, the prediction is at fault, and a third would not help.
        far_off = max(achieved / self._expected, self._expected / achieved) > FAR_OFF
        if far_off and not self._doubted:
            self.links = None
        self._doubted = far_off
        return None

    def speeds_changed(self, batch_seconds: dict[int, float]) -> bool:
        settled = len(self._rates) >= READINGS_TO_JUDGE
        ratios = (batch_seconds[worker] / old for worker, old in self._planned_for.items())
        return settled and any(max(ratio, 1 / ratio) > SPEED_CHANGE for ratio in ratios)

    def decide(
        self,
        current: Tree,
        batch_seconds: dict[int, float],
        in_rounds: bool,
        reading: Reading | None,
        margin: float,
    ) -> Tree:
        assert self.links
        planner = Planner(self.links, batch_seconds, in_rounds)
        best = planner.best()
        before, after = (
            planner.batches_per_second(t) * self._mean_batch_size() for t in (current, best)
        )
        merging = best.is_flat and not current.is_flat and after >= AS_GOOD * before
        self._planned_for, self._rates = batch_seconds, []
        if after < margin * before and not merging:
            self._decision, self._expected = {}, before
            self._observer.event(
                "keep",
                topology=current.name,
                predicted_gain=after / before,
                shared=self.links.shared,
            )
            return current
        self._expected, self._before = after, current if reading else None
        self._decision = {
            "topology": best.name,
            "predicted_gain": after / before,
            "predicted_samples_per_second": after,
            "samples_per_second_before": reading.samples_per_second if reading else before,
            "before": "measured" if reading else "predicted",
        }
        kind = "split" if current.is_flat else "merge" if merging else "regroup"
        self._observer.event(kind, **self._decision, **_shape(best))
        return best


def _shape(tree: Tree) -> dict[str, Any]:
    groups = [list(child.ranks) for child in tree.children if child.children]
    return {"groups": groups, "edges": tree.edges()}


class Steering:
    """The decision, from the leader's jobs, that the cluster should take another shape."""

    def __init__(
        self,
        node: Node,
        sizer: JobSizer,
        observer: Observer,
        reshape: Callable[[Plan], None],
        aggregators: Mapping[str, Aggregator],
    ) -> None:
        self._node = node
        config = self._config = node.config
        self._sizer = sizer
        self._observer = observer
        self._model_bytes = node.context.model_bytes
        self._reshape = reshape
        self._monitor = Monitor(config.saturation, observer)
        self._splitter = Splitter(observer, sizer.mean_job_size) if config.plans_topology else None
        self._synchrony = Synchrony() if config.method.aggregation == "auto" else None
        self.mode = "sync" if self._synchrony else config.method.aggregation
        starts_in_rounds = aggregators[self.mode].buffer is None
        # In rounds, a lone first job would be a step of its own, and change the result.
        self._scouting = self._splitter is not None and not starts_in_rounds
        self._ramping = config.saturation.ramp
        self._admitted = 1

    def refit(self, tree: Tree, workers: Sequence[int]) -> Tree:
        """For other workers. A fixed topology is whole again once all are back."""
        if self._splitter:
            self._splitter.forget()
        return refitted(tree if self._splitter else self._config.first_topology(), workers)

    def take_on(self, scheduler: Scheduler, tree: Tree, in_rounds: bool) -> None:
        self._scheduler, self._tree, self._in_rounds = scheduler, tree, in_rounds
        self._workers = sorted(rank for child in tree.children for rank in child.ranks)
        self._scouting &= len(self._workers) >= FEWEST_TO_SPLIT
        gradually = self._scouting or self._ramping
        self._admitted = (
            min(self._admitted, len(self._workers)) if gradually else len(self._workers)
        )
        scheduler.admit(*tree.children[: self._admitted])
        self.new_window()

    def new_window(self) -> None:
        self._window = Window(self._admitted, self._in_rounds, self._ramping)
        self._monitor.restart()

    def steer(self, jobs: list[JobRecord]) -> None:
        if self._scouting:
            self._scouting = False
            crowded = Splitter.may_saturate(jobs[0], len(self._workers))
            self._reshape(self._replan(None) if crowded else settled(self._tree))
        elif reading := self._window.add(jobs, self._node.now()):
            if self._ramping:
                self._ramp(reading)
            elif plan := self._adapt(reading):
                self._reshape(plan)

    def _ramp(self, reading: Reading) -> None:
        self._monitor.ramp_step(reading)
        self._ramping = self._admitted < len(self._workers)
        if self._ramping:
            self._scheduler.admit(self._tree.children[self._admitted])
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
        elif before := splitter.follow_up(reading):
            return settled(before)
        if not splitter.links:
            saturated = self._monitor.saturation_size and self._sizer.tuner.exhausted
            if saturated or not self._tree.is_flat:
                # Just after a change, queues are filling or emptying, so the rate is no baseline.
                return self._replan(None if changed else reading)
        elif splitter.speeds_changed(seconds := self._sizer.job_seconds()):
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
        gain = synchrony.async_gain(reading, self._sizer.job_seconds().values(), self._in_rounds)
        if not synchrony.should_switch(gain, self._in_rounds):
            return None
        self.mode = "async" if self._in_rounds else "sync"
        self._observer.event("synchrony", aggregation=self.mode, async_gain=gain)
        return settled(self._tree)

    def _replan(self, reading: Reading | None) -> Plan:
        assert self._splitter
        began = self._node.now()
        coded = self._config.method.is_coded
        size = self._sizer.tuner.exchange_bytes // 2 if coded else self._model_bytes
        links = yield from survey([self._node.rank, *self._workers], size)
        self._splitter.links = replace(links, update_seconds=median(self._scheduler.update_seconds))
        self._observer.event(
            "survey",
            seconds=self._node.now() - began,
            mbps=[size * 8e-6 / each for _, each in sorted(links.model_seconds.items())],
            half_duplex=links.half_duplex,
            shared=links.shared,
        )
        seconds = self._sizer.job_seconds()
        if not reading or not self._tree.is_flat:
            planner = Planner(self._splitter.links, seconds, self._in_rounds)
            self._monitor.restart()
            self._monitor.estimate(planner.flat_reading(), self._in_rounds)
        return self._splitter.decide(self._tree, seconds, self._in_rounds, reading, WORTH_CHANGING)
