"""What goes into the leader's jobs: which entries, how many, and how many bytes for the update."""

from collections import deque
from collections.abc import Iterable, Sequence
from statistics import fmean, harmonic_mean

from eddl.codecs import KEEP_A_BUDGET
from eddl.config import Config
from eddl.policies.dispatch import DISPATCHES, Lookahead
from eddl.policies.ledger import Indexes, Ledger, entries_of
from eddl.policies.outer import OuterOptimizer
from eddl.policies.profiler import Profiler
from eddl.policies.topology import Tree
from eddl.policies.tuner import Exchange, Tuner
from eddl.roles.crew import Brief
from eddl.roles.messages import NO_INDEXES, Report
from eddl.roles.records import Observer

# A worker's first job only shows its speed. It is short, since all may have to wait for it.
FIRST_STEPS = 0.25


class Assigner:
    def __init__(
        self,
        config: Config,
        ledger: Ledger,
        outer: OuterOptimizer,
        observer: Observer,
        model_bytes: int,
    ) -> None:
        self.profiler = Profiler()
        self._config = config
        self._ledger = ledger
        self._observer = observer
        self._model_bytes = model_bytes
        self._outer = outer
        self._workers: Sequence[int] = config.worker_ranks
        self._speeds = dict.fromkeys(self._workers, 1.0)
        self._announced = False
        steps = ledger.total / config.batch_size / len(self._workers)
        self.tuner = Tuner(config.method, model_bytes, steps)

    def employ(self, workers: Sequence[int]) -> None:
        self._workers, self._speeds = workers, dict.fromkeys(workers, 1.0)
        self._config.fit_outer(self._outer, len(workers))
        self.follow_speeds()

    def new_dispatch(self) -> Lookahead:
        """For a new crew. What workers have trained ahead is dropped, and handed out again."""
        dispatch = DISPATCHES[self._config.dispatch]
        self._dispatch = Lookahead(dispatch(self._ledger, self._workers, self._config.batch_size))
        return self._dispatch

    def job_size(self, member: Tree) -> int:
        if self._is_new(member):
            return len(member.ranks) * max(1, round(self._config.batch_size * FIRST_STEPS))
        usual = self._config.batch_size * self.tuner.plan.steps
        return sum(max(1, round(usual * self._speeds[rank])) for rank in member.ranks)

    def brief(self, number: int, member: Tree, span: range, standing_in: bool) -> Brief:
        upcoming = None
        if self._config.method.overlaps and not (standing_in or self._is_new(member)):
            upcoming = self._dispatch.reserve(member.rank, self.job_size(member))
        return Brief(number, self._entries(span), self._entries(upcoming), self.tuner.plan.budget)

    def record(self, reports: Iterable[Report]) -> None:
        for report in reports:
            self.profiler.record(report.worker, report.samples, report.compute_seconds)

    def follow_speeds(self) -> None:
        method = self._config.method
        if method.follows_speed:
            speeds = self.profiler.relative_speeds(self._workers)
            usual = 1 if method.local_steps == 1 else fmean(speeds.values())
            self._speeds = {rank: speed / usual for rank, speed in speeds.items()}

    def tune(self, exchanges: deque[Exchange], members: int) -> bool:
        """Uses up the exchanges once there is one for each member. True if the plan has changed."""
        if len(exchanges) < members:
            return False
        self.tuner.observe(exchanges)
        exchanges.clear()
        paces = self.profiler.seconds_per_sample(self._workers).values()
        step_seconds = self._config.batch_size * harmonic_mean(list(paces))
        changed = self.tuner.replan(members, step_seconds)
        if changed or (self.tuner.is_active and not self._announced):
            self._announce(step_seconds)
        return changed

    def mean_job_size(self) -> float:
        return fmean(self.job_size(Tree(rank)) for rank in self._workers)

    def job_seconds(self) -> dict[int, float]:
        seconds = self.profiler.seconds_per_sample(self._workers)
        return {rank: each * self.job_size(Tree(rank)) for rank, each in seconds.items()}

    def _is_new(self, member: Tree) -> bool:
        sized = self._config.method.local_steps != 1
        return sized and not any(map(self.profiler.knows, member.ranks))

    def _entries(self, span: range | None) -> Indexes:
        return entries_of(span, self._config.seed, self._ledger.rows) if span else NO_INDEXES

    def _announce(self, step_seconds: float) -> None:
        config, plan = self._config, self.tuner.plan
        sized = config.method.codec in KEEP_A_BUDGET
        self._announced = True
        self._observer.event(
            "tuned",
            local_steps=plan.steps,
            codec=config.method.codec,
            update_bytes=plan.budget if sized else self.tuner.exchange_bytes // 2,
            overlap=config.method.overlaps,
            lr=config.learning_rate,
            outer_momentum=self._outer.momentum,
            outer_boost=self._outer.boost,
            mbps=8e-6 * (self.tuner.bytes_per_second or 0),
            step_ms=1000 * step_seconds,
        )
