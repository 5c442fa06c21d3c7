"""How many entries go into each worker's job, from its measured speed and the link."""

from collections.abc import Iterable, Sequence
from statistics import fmean, harmonic_mean, median

from eddl.algorithms.drift import effective_nodes, job_share
from eddl.algorithms.outer import Boost, OuterOptimizer
from eddl.algorithms.topology import Tree
from eddl.algorithms.tuner import HURRIED_SHARE, Tuner
from eddl.node.ledger import Ledger
from eddl.node.node import NodeContext
from eddl.node.protocol import Observer
from eddl.protocols.jobs.dispatch import Cycling, Dispatch, Dynamic, Federated, OwnRows, Static
from eddl.protocols.jobs.messages import JobNode, Report

# A worker's first job only shows its speed. It is short, since all may have to wait for it.
FIRST_STEPS = 0.25
WORTH_SWAPPING = 1.5  # the speed of other workers together, over that of those at work
SMOOTHING = 0.3  # the newest report's weight, if it is as large as the others


class Profiler:
    """Each worker's speed, as its reports show it."""

    def __init__(self) -> None:
        self._seconds_per_sample: dict[int, float] = {}
        self._samples: dict[int, float] = {}

    def knows(self, worker: int) -> bool:
        return worker in self._samples

    @property
    def knows_any(self) -> bool:
        return bool(self._samples)

    def record(self, worker: int, samples: int, seconds: float) -> None:
        new = max(seconds, 1e-9) / samples
        old = self._seconds_per_sample.get(worker, new)
        usual = self._samples.get(worker, samples)
        self._samples[worker] = usual = usual + SMOOTHING * (samples - usual)
        self._seconds_per_sample[worker] = old + SMOOTHING * (samples / usual) * (new - old)

    def record_all(self, reports: Iterable[Report]) -> None:
        for report in reports:
            self.record(report.worker, report.samples, report.compute_seconds)

    def seconds_per_sample(self, workers: Sequence[int]) -> dict[int, float]:
        """A worker that has not reported yet is taken to be typical."""
        known = self._seconds_per_sample
        typical = 1.0 if all(map(self.knows, workers)) else median(known.values() or [1.0])
        return {worker: known.get(worker, typical) for worker in workers}

    def relative_speeds(self, workers: Sequence[int]) -> dict[int, float]:
        """1 for the fastest."""
        seconds = self.seconds_per_sample(workers)
        fastest = min(seconds.values())
        return {worker: fastest / each for worker, each in seconds.items()}


class JobSizer:
    """The choice of how many entries a job holds, and how many bytes its update gets."""

    def __init__(self, context: NodeContext, ledger: Ledger, observer: Observer) -> None:
        config, blocks = context.config, context.network.blocks
        self.profiler = Profiler()
        self._config = config
        self._ledger = ledger
        self._observer = observer
        self._workers: Sequence[int] = config.worker_ranks
        self._speeds = dict.fromkeys(self._workers, 1.0)
        self._announced = False
        steps = ledger.total / config.batch_size
        self.tuner = Tuner(
            config.method,
            context.model_bytes,
            steps,
            config.adapts_to_drift,
            blocks,
            config.batch_size,
        )
        self.tuner.employ(len(self._workers))
        self._wanted = len(self._workers)
        self._overlaps = config.method.overlaps

    def employ(self, workers: Sequence[int]) -> None:
        self._workers, self._speeds = workers, dict.fromkeys(workers, 1.0)
        self.tuner.employ(len(workers))
        self.follow_speeds()

    def choose(self, present: Sequence[int]) -> Sequence[int]:
        """The workers that are worth employing: the fastest, and those at work before others.

        The others stay idle, and take over if a worker is lost. All workers train if rows stay on
        their nodes, if the run has sub-leaders, or if a setting such as `rounds` counts on all.
        """
        if not self._config.chooses_workers:
            return present
        hurries = self._config.has_target and self._ledger.share_applied < HURRIED_SHARE
        hurries |= not self.profiler.knows_any  # one small job each shows who is fastest
        count = self.tuner.useful_workers(len(present), self._wanted, self._step_seconds, hurries)
        self._wanted = count if count < len(present) else max(count, self._wanted)
        paces = self.profiler.seconds_per_sample(present)
        by_merit = sorted(present, key=lambda rank: (paces[rank], rank not in self._workers))
        return sorted(by_merit[:count])

    def is_worth_employing(self, chosen: Sequence[int]) -> bool:
        """In place of those at work. A change costs a pause, and a whole model for a newcomer."""
        new, old = (
            sum(1 / seconds for seconds in self.profiler.seconds_per_sample(each).values())
            for each in (chosen, self._workers)
        )
        return len(chosen) != len(self._workers) or new > WORTH_SWAPPING * old

    @property
    def _step_seconds(self) -> float:
        paces = self.profiler.seconds_per_sample(self._workers).values()
        return self._config.batch_size * harmonic_mean(list(paces))

    def fit_gradients(self) -> None:
        self.tuner.fit_gradients(len(self._workers))
        self._overlaps = self._announced = False

    @property
    def effective_workers(self) -> int:
        """Whose noise a round's mean averages out."""
        if not (self._config.adapts_to_drift and (held := self._ledger.holdings)):
            return len(self._workers)
        nodes = effective_nodes([held.by_rank[rank] for rank in self._workers])
        return self._config.method.sample_size(nodes)

    @property
    def equal_steps(self) -> int:
        """0 if each worker's batches have `batch_size`."""
        if self._config.takes_equal_steps:
            return max(1, round(self.tuner.plan.steps))
        return self.tuner.shortened_steps

    def new_dispatch(self, in_rounds: bool) -> Dispatch:
        """What workers have trained ahead is dropped, and handed out again."""
        if self._config.is_federated:
            kind = Cycling if self._config.takes_equal_steps else Federated
            return kind(self._ledger, self.job_size, in_rounds)
        if self._ledger.holdings:
            return OwnRows(self._ledger, self._workers, self.job_size)
        if self._config.dispatch == "static":
            return Static.in_turn(self._ledger, self._workers, self._config.batch_size)
        return Dynamic(self._ledger, self.job_size)

    def job_size(self, member: Tree) -> int:
        if (epochs := self._config.method.epochs_a_job) and (held := self._ledger.holdings):
            return sum(max(1, round(epochs * held.by_rank[rank])) for rank in member.ranks)
        if self.is_new(member):
            return len(member.ranks) * max(1, round(self._config.batch_size * FIRST_STEPS))
        usual = self._config.batch_size * self.tuner.plan.steps
        return sum(max(1, round(usual * self._speeds[rank])) for rank in member.ranks)

    def is_new(self, member: Tree) -> bool:
        sized = self._config.method.local_steps != 1 and not self._config.is_federated
        return sized and not any(map(self.profiler.knows, member.ranks))

    def follow_speeds(self) -> None:
        """But a node's own rows must count in proportion, however slow it is."""
        method, held = self._config.method, self._ledger.holdings
        if self._config.takes_equal_steps if held else method.follows_speed:
            speeds = self.profiler.relative_speeds(self._workers)
            usual = 1 if method.local_steps == 1 and not held else fmean(speeds.values())
            self._speeds = {
                rank: job_share(speed / usual, held.weight(rank)) if held else speed / usual
                for rank, speed in speeds.items()
            }

    def tune(self, node: JobNode, members: int, outer: OuterOptimizer | None) -> bool:
        """Uses up the exchanges once there is one for each member. True if the plan has changed."""
        if len(node.exchanges) < members:
            return False
        self.tuner.round_trip_seconds = min(node.round_trips, default=0.0)
        self.tuner.observe(node.exchanges, node.turnaround_seconds)
        node.exchanges.clear()
        changed = self.tuner.replan(members, self._step_seconds)
        if changed or (self.tuner.is_active and not self._announced):
            self._announce(outer)
        return changed

    def mean_job_size(self) -> float:
        return fmean(self.job_size(Tree(rank)) for rank in self._workers)

    def job_seconds(self) -> dict[int, float]:
        seconds = self.profiler.seconds_per_sample(self._workers)
        holdings = None if self._config.is_federated else self._ledger.holdings
        return {
            rank: each * self.job_size(Tree(rank)) * (holdings.weight(rank) if holdings else 1)
            for rank, each in seconds.items()
        }

    def _announce(self, outer: OuterOptimizer | None) -> None:
        method, plan = self._config.method, self.tuner.plan
        momentum, boost = (outer.momentum, outer.boost) if isinstance(outer, Boost) else (0.0, 1.0)
        self._announced = True
        self._observer.event(
            "tuned",
            local_steps=plan.steps,
            codec=method.codec,
            update_bytes=plan.budget if method.has_budget else self.tuner.exchange_bytes // 2,
            overlap=self._overlaps,
            lr=self._config.learning_rate,
            outer_momentum=momentum,
            outer_boost=boost,
            mbps=8e-6 * (self.tuner.bytes_per_second or 0),
            step_ms=1000 * self._step_seconds,
            workers=len(self._workers),
        )
