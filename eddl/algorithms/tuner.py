"""How much work a job holds and how many bytes an update gets, so that the link stays hidden.

Both cost accuracy for each sample trained, so they go no further than the link demands. Updates
shrink first, and then jobs grow.

The constants were chosen on MNIST with PerNet and Fashion-MNIST with LeNet-5, on emulated Pi 4s,
with seeds 0 and 1. There are two exceptions. The outer momentum was lowered because it was unstable
on examples/characters, and the limits on the number of workers were chosen on the cases of
experiments/no_harm.py.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from math import inf, sqrt
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from eddl.codecs.codec import Blocks
from eddl.codecs.lowrank import patch_bytes

if TYPE_CHECKING:
    from eddl.config.method import MethodSettings


LINK_SHARE = 0.8
CROWDED_LINK_SHARE = 2.5
STEP_RANGE = (2.0, 32.0)
GRADIENT_RANGE = (1.0, 4.0)  # batches, once drift has ended the local steps
FEWEST_STEPS = 0.25
# Where the link has room, a job's two steps get smaller batches, so that rounds come sooner.
LEAST_ROUND_BATCHES = 4  # of all workers together
LEAST_BATCH = 32
LEAST_TURNAROUNDS = 2.5  # of the leader, in a job. A worker's own packing takes about half of one.
MILD_RATIO = 128  # to which updates shrink for the sake of such jobs
FEWEST_ROUNDS = 40  # of a run, so a small data set gets shorter jobs
FEWEST_STEPS_EACH = 100  # of a worker in a run. With fewer, the model ends worse than on one.
HURRIED_SHARE = 1 / 3  # of a run with a target, in which only the time to it counts
MOST_RANK = 32  # above it, packing an update costs more than a step
DOWN_FACTOR = 2  # a job's patch against an update's, since it stands for many of them
RATIO_RANGE = (400, 200)
FREE_BYTES = 18_000  # a small model gets this much if the link has room, whatever the ratio
FREE_BYTES_UNDER_DRIFT = 4_000  # there the rounds are many, and nothing hides their bytes
WORTH_CHANGING = 1.3
SETTLING_ROUNDS, WORTH_CHANGING_AT_FIRST = 6, 1.1  # the first jobs are too small to show a pace
AS_SOON = 1.05
MOST_BOOST = 12.0


def scaled_lr(lr: float, workers: int) -> float:
    return float(lr * workers**0.2)


def outer_constants(method: "MethodSettings", workers: int) -> tuple[float, float]:
    """The outer momentum and boost. A step that suits many workers would overshoot with fewer.

    Averaging n workers cuts the noise √n-fold, and this momentum lengthens the step as much.
    Where the workers' changes are independent, they nearly add up, and the boost does that.
    """
    momentum = 1 - 1 / sqrt(workers) if method.outer_momentum is None else method.outer_momentum
    return momentum, method.outer_boost or float(min(workers**0.9, MOST_BOOST))


def boosted_constants(method: "MethodSettings", workers: int) -> tuple[float, float]:
    """The same for `BoostedMomentum`, where the two multiply.

    Overlap and compression deliver a change late, and much momentum on top of that overshoots.
    """
    momentum = 1 - workers ** (-1 / 6) if method.outer_momentum is None else method.outer_momentum
    return momentum, method.outer_boost or float(min(workers**0.7, MOST_BOOST))


def for_crowded_cores(method: "MethodSettings") -> "MethodSettings":
    """Workers that take turns on the cores hide the link by that, and need not run ahead."""
    if method.overlap is not None or method.local_steps == 1:
        return method
    return replace(method, overlap=False, link_share=method.link_share or CROWDED_LINK_SHARE)


class Exchange(NamedTuple):
    """A job's way down and its update's way up."""

    size: int  # bytes
    seconds: float  # in queues and on the wire


class JobPlan(NamedTuple):
    """The size of a job and of its patches."""

    steps: float  # of a job, in whole batches at the mean speed
    budget: int  # bytes of an update's patch


class Tuner:
    """The fit of jobs, patches and the number of workers to the measured link.

    A round's overhead has a fixed part, of latency and the leader's own work, and a part that
    grows with the bytes. Smaller patches and fewer workers shorten only the second.

    The overhead may take LINK_SHARE of a round's compute time. If the link has room, a job's
    batches get smaller instead, so that rounds come sooner. They keep `batch_size` if the user has
    set `local_steps` or turned `overlap` off, or if rows stay on their nodes.
    """

    def __init__(
        self,
        method: "MethodSettings",
        model_bytes: int,
        run_steps: float,
        may_drift: bool = False,
        blocks: Blocks = (),
        batch_size: int = LEAST_BATCH,
    ) -> None:
        """`run_steps` is all workers' together."""
        self._method, self._run_steps = method, run_steps
        self._link_share = method.link_share or LINK_SHARE
        self._fixed_steps, self._step_range = method.local_steps, STEP_RANGE
        may_shorten = method.local_steps is None and method.overlaps and not may_drift
        self._least_steps = STEP_RANGE[0] * LEAST_BATCH / batch_size if may_shorten else inf
        self._budgets = [model_bytes / (method.ratio or each) for each in RATIO_RANGE]
        self._mild_budget = model_bytes / MILD_RATIO
        self._shrinks = method.has_budget and method.ratio is None
        if self._shrinks:
            free = FREE_BYTES_UNDER_DRIFT if may_drift else FREE_BYTES
            self._budgets[1] = max(self._budgets[1], min(free, model_bytes))
        if self._shrinks and method.codec == "lowrank" and blocks:
            self._budgets = [min(each, patch_bytes(blocks, MOST_RANK)) for each in self._budgets]
        self.is_active = self._shrinks or method.local_steps is None
        self.exhausted = not self.is_active  # nothing more can be done for the link
        self.exchange_bytes = 2 * model_bytes
        self.plan = JobPlan(0, int(self._budgets[0]))
        self.round_trip_seconds = 0.0
        self._rates: deque[float] = deque(maxlen=3)
        self._turnarounds: deque[float] = deque(maxlen=3)
        self._rounds = 0
        self.employ(1)

    def employ(self, workers: int) -> None:
        self._steps = [
            self._fixed_steps or min(each, self._affordable_steps(workers))
            for each in self._step_range
        ]
        self._shortest = min(max(LEAST_ROUND_BATCHES / workers, self._least_steps), self._steps[0])
        bounds = self._shortest, self._steps[1]
        steps = _clamp(self.plan.steps, bounds) if self._rates else self._steps[0]
        self.plan = self.plan._replace(steps=steps)

    @property
    def shortened_steps(self) -> int:
        """How many a job has if its batches are smaller than usual, and else 0."""
        return round(self._steps[0]) if self.plan.steps < self._steps[0] else 0

    @property
    def bytes_per_second(self) -> float | None:
        """What the leader's exchanges achieve, with both directions and waiting counted in."""
        return median(self._rates) if self._rates else None

    def fit_gradients(self, workers: int) -> None:
        """A gradient is one step however large its job is, and nobody can run ahead of it."""
        self._link_share = self._method.link_share or CROWDED_LINK_SHARE
        self._fixed_steps, self._step_range = None, GRADIENT_RANGE
        self.employ(workers)
        self.plan = self.plan._replace(steps=self._steps[0])

    def observe(self, exchanges: Sequence[Exchange], turnaround_seconds: float = 0.0) -> None:
        """One from each member. They share the leader's link, so the last waited for all."""
        total, last = sum(each.size for each in exchanges), max(each.seconds for each in exchanges)
        self._rates.append(total / max(1e-6, last - self.round_trip_seconds, last / 10))
        self._turnarounds.append(turnaround_seconds)
        self._rounds += 1
        self.exchange_bytes = total // len(exchanges)

    def replan(self, members: int, step_seconds: float) -> bool:
        """Whether the plan has changed."""
        if not (self.is_active and (rate := self.bytes_per_second)):
            return False
        hidden, fixed = self._link_share * step_seconds, self._fixed_seconds  # by each step
        packing = LEAST_TURNAROUNDS * median(self._turnarounds) / step_seconds
        least = _clamp(packing if self._is_measured else inf, (self._shortest, self._steps[0]))
        budget, size = float(self.plan.budget), float(self.exchange_bytes)
        if self._shrinks:
            short, usual = (
                max(hidden * steps - fixed, fixed) * rate / members / (1 + DOWN_FACTOR)
                for steps in (least, self._steps[0])
            )
            budget = _clamp(_clamp(self._mild_budget, (short, usual)), self._budgets)
            size = (1 + DOWN_FACTOR) * budget
        on_the_link = members * size / rate
        self.exhausted = on_the_link > max(hidden * self._steps[1], fixed)
        plan = JobPlan(_clamp((fixed + on_the_link) / hidden, (least, self._steps[1])), int(budget))
        pairs = zip(plan, self.plan, strict=True)
        # Or else one slow first exchange would keep updates a little too small for good.
        has_room = self.plan.budget < plan.budget == int(self._budgets[1])
        worth = WORTH_CHANGING if self._rounds > SETTLING_ROUNDS else WORTH_CHANGING_AT_FIRST
        if not has_room and all(max(pair) <= worth * min(pair) for pair in pairs):
            return False
        self.plan = plan
        return True

    def useful_workers(
        self, present: int, employed: int, step_seconds: float, in_a_hurry: bool = False
    ) -> int:
        """The fewest that end the run about as soon as any number does, with enough steps each.

        The more workers share a run, the fewer steps it has in sequence, and a model needs some
        number of those however large its batches are. Early in a run with a target (`in_a_hurry`),
        only the time counts and not the final accuracy, so fewer steps are enough.
        """
        each = FEWEST_ROUNDS * FEWEST_STEPS if in_a_hurry else FEWEST_STEPS_EACH
        most = int(_clamp(self._run_steps / each, (1, present)))
        if not (rate := self.bytes_per_second) or not self._is_measured:
            return min(most, employed)

        def seconds(workers: int) -> float:
            overhead = self._fixed_seconds + workers * self.exchange_bytes / rate
            return max(overhead, self._affordable_steps(workers) * step_seconds)

        times = {workers: seconds(workers) for workers in range(1, most + 1)}
        best = min(times.values())
        # Workers that wait for the link cost as much accuracy as any, and save less time.
        is_waiting = best > self._affordable_steps(most) * step_seconds and not in_a_hurry
        near = best * (WORTH_CHANGING if is_waiting else AS_SOON)
        fewest = min(workers for workers, each in times.items() if each <= near)
        is_too_many = employed > WORTH_CHANGING * fewest
        is_slow = times.get(employed, inf) > WORTH_CHANGING * best
        return fewest if is_too_many or is_slow else employed

    @property
    def _is_measured(self) -> bool:
        return len(self._rates) == self._rates.maxlen

    @property
    def _fixed_seconds(self) -> float:
        return self.round_trip_seconds + median(self._turnarounds)

    def _affordable_steps(self, workers: int) -> float:
        return max(FEWEST_STEPS, self._run_steps / workers / FEWEST_ROUNDS)


def _clamp(value: float, bounds: Sequence[float]) -> float:
    return min(max(value, bounds[0]), bounds[1])
