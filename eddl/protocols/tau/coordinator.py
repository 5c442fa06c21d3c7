"""Adaptive aggregation's rounds: average the nodes' weights, keep the best, choose τ.

Costs vary, so three rules keep the budget. A node stops short of τ steps where the budget ends. A
round goes on without a straggler, whose delay does not count as a cost of aggregating, and who
takes part again once it has answered. At DEADLINE the run ends with its last average. If no node
can take a single step within the budget, the run waits for the first one, and warns.

An average that is not finite is dropped, and the next round has τ = 1. A resumed run also starts
from τ = 1, with what is left of its budget, which may be raised. A restart's time counts against
it.
"""

from dataclasses import replace
from functools import partial
from math import inf, isfinite, isnan, nan
from typing import Any

import numpy as np

from eddl.algorithms.aggregation import weighted_mean
from eddl.cost import charge_passes
from eddl.errors import Diverged
from eddl.nn import Vector
from eddl.node.messages import Message
from eddl.node.node import Node
from eddl.node.port import Role
from eddl.node.protocol import Coordinator, JobRecord, Protocol, RunState
from eddl.protocols.tau import control
from eddl.protocols.tau.messages import Outcome, Round, TauNode
from eddl.protocols.tau.worker import TauWorker

MOST_EVENTS = 200  # of kind `round`, so that a fast link does not fill the log
MOST_DIVERGED_ROUNDS = 5  # in a row
DEADLINE = 1.1  # of the budget. No node is waited for beyond it, once there is any result.
# A round goes on without a straggler once it has taken this share of the budget, and this many
# times as long as the node's own pace explains. One with no pace yet may take ten times the median.
STRAGGLER_SHARE, STRAGGLER_FACTOR, UNKNOWN_FACTOR = 0.25, 3, 10

Average = tuple[Vector, control.Estimates | None]


class AdaptiveTau(Protocol):
    """The protocol of adaptive aggregation."""

    messages = (Round, Outcome)
    node_class = TauNode
    takes_codec = takes_own_data = takes_schedule = True

    def coordinator(self, node: Node, run: RunState) -> Coordinator:
        return TauCoordinator(node, run)

    def roles(self, node: Node) -> list[Role]:
        return [TauWorker(node)]


class TauCoordinator(Coordinator):
    """Rank 0's role under adaptive aggregation: it runs the rounds, within the budget."""

    def start(self) -> None:
        super().start()
        config = self.config
        phi = config.method.phi or (
            control.SVM_PHI if config.model.name == "svm" else control.NETWORK_PHI
        )
        self._controller = control.Controller(
            config.method, config.learning_rate, phi, self.node.now()
        )
        self._id = self._diverged = 0
        self._awaited: set[int] = set()
        self._took_part: set[int] = set()
        self._outcomes: dict[int, Outcome] = {}
        self._least_loss, self._was_best, self._logged_at = inf, False, -inf
        self._stragglers: set[int] = set()  # still at an earlier round
        self._step_seconds: dict[int, float] = {}  # of each node, in its latest round
        self._answered_at = self._wasted_seconds = 0.0  # waiting for a node in vain
        self._deadline = DEADLINE * config.method.budget_seconds
        if self.model.version and self.node.now() >= config.method.budget_seconds:
            self.finish()
        self.node.after(max(0.0, self._deadline - self.node.now()), self._end_at_deadline)
        self._is_late = False
        self._go_on()

    def receive(self, source: int, message: Message) -> None:
        self.membership.receive(source, message)
        if not isinstance(message, Outcome):
            return
        self._stragglers.discard(source)
        if message.id == self._id and source in self._awaited:
            self.membership.vouch(source)
            self._awaited.remove(source)
            self._outcomes[source], self._answered_at = message, self.node.now()
            if self._is_late:
                self._leave_out_awaited()
            elif len(self._outcomes) - len(self._awaited) in (0, 1) and self._awaited:
                self._limit_round()
        self._go_on()

    def _limit_round(self) -> None:
        taken, awaited = self.node.now() - self._began, self._awaited
        explained = (
            STRAGGLER_FACTOR * (taken + self._controller.tau * self._step_seconds[rank])
            if rank in self._step_seconds
            else UNKNOWN_FACTOR * taken
            for rank in awaited
        )
        limit = max(STRAGGLER_SHARE * self.config.method.budget_seconds, *explained)

        def expire() -> None:
            if awaited:
                self._leave_out_awaited()
                self._go_on()

        self.node.after(limit - taken, expire, lambda: bool(awaited))

    def _end_at_deadline(self) -> None:
        self._is_late = True
        if self.model.version and not (self.is_busy or self.is_stopping):
            if self.node.now() - self._began > STRAGGLER_SHARE * self._deadline:
                self._leave_out_awaited()
            self._finish_unscored()
        elif self._outcomes:
            self._leave_out_awaited()
            self._go_on()

    def _finish_unscored(self) -> None:
        """No time is left to score the last average, which most likely is the best."""
        self.model.keep(self.model.weights)
        self.finish()

    def _leave_out_awaited(self) -> None:
        for rank in sorted(self._awaited):
            self.record.event("overdue", rank=rank, seconds=self.node.now() - self._began)
        self._stragglers |= self._awaited
        self._wasted_seconds = self.node.now() - self._answered_at if self._awaited else 0.0
        self._awaited.clear()

    def on_change(self, kind: str, rank: int) -> None:
        super().on_change(kind, rank)
        if kind == "loss":
            self._awaited.discard(rank)
        self._go_on()

    def _go_on(self) -> None:
        """Nobody can stand in for a node, since nobody else has its data."""
        if self.is_stopping or self.is_busy or self._awaited:
            return
        if self._outcomes:
            self.is_busy = True
            outcomes, self._outcomes = dict(sorted(self._outcomes.items())), {}
            work = partial(_average, list(outcomes.values()))
            self.node.aggregate(work, len(outcomes), partial(self._averaged, outcomes))
        elif awaited := set(self.membership.present) - self._stragglers or {
            *self.membership.present
        }:
            self._id, self._awaited, self._began = self._id + 1, awaited, self.node.now()
            left = max(0.0, self.config.method.budget_seconds - self._began)
            order = Round(self._id, self._controller.tau, left, self._was_best, self.model.weights)
            if self.config.has_schedule:
                done = self._began / self.config.method.budget_seconds
                order = replace(order, progress=done)
            self._was_best = False
            for rank in sorted(awaited, key=lambda rank: (rank == self.node.rank, rank)):
                self.node.send(rank, order)
            self.membership.keep_calling(awaited, lambda: bool(awaited))

    def _averaged(self, outcomes: dict[int, Outcome], average: Average) -> None:
        (weights, estimates), controller, now = average, self._controller, self.node.now()
        slowest = max(each.seconds for each in outcomes.values())
        batch = self.config.batch_size  # nodes stop short of τ where the budget ends
        taken = {rank: each.samples // min(batch, each.rows) for rank, each in outcomes.items()}
        self._step_seconds |= {rank: outcomes[rank].seconds / max(1, taken[rank]) for rank in taken}
        steps, wasted, self._wasted_seconds = max(taken.values()), self._wasted_seconds, 0.0
        costs = control.Costs.of(now - self._began - wasted, slowest, max(1, steps))
        self._exchange_seconds = costs.aggregation_seconds
        if outcomes.keys() - self._took_part:  # the least loss so far was without their data
            self._least_loss = inf
        self._took_part = set(outcomes)
        loss = self._note_loss(list(outcomes.values()))
        finite = bool(np.isfinite(weights).all())
        self._diverged = 0 if finite else self._diverged + 1
        if self._diverged == MOST_DIVERGED_ROUNDS or not isfinite(loss):
            raise Diverged("The nodes' weights are no longer finite")
        scoring = controller.stage == "scoring"
        if finite and not scoring:
            self.model.advance(weights)
        controller.spent = self._began + wasted  # which counts any wait for a node too
        controller.advance(costs, estimates, diverged=not finite)
        self.record.applied([self._job_record(rank, each, now) for rank, each in outcomes.items()])
        self._log(steps, loss, costs)
        self.is_busy = False
        if controller.stage == "over":
            self.finish()
        elif self._is_late:
            self._finish_unscored()
        self._go_on()

    def _note_loss(self, outcomes: list[Outcome]) -> float:
        """It is that of the weights which the round began with."""
        loss = _mean([each.loss for each in outcomes], outcomes)
        # Scored anew on the same batches, so that one lucky batch cannot win for ever.
        rescored = _mean([each.best_loss for each in outcomes], outcomes)
        self._least_loss = self._least_loss if isnan(rescored) else rescored
        if self.config.method.keep_best and loss < self._least_loss:
            self._least_loss, self._was_best = loss, True
            self.model.keep(self.model.weights)
        return loss

    def _job_record(self, rank: int, outcome: Outcome, now: float) -> JobRecord:
        rest = max(0.0, now - self._began - outcome.seconds)
        position, samples = self.ledger.frontier, outcome.samples  # the ledger only counts here
        self.ledger.apply(range(position, position + samples))
        return JobRecord(
            rank, position, samples, 0, outcome.loss, self._began, now, outcome.seconds, rest
        )

    def _log(self, steps: int, loss: float, costs: control.Costs) -> None:
        now, controller = self.node.now(), self._controller
        waited = now - self._logged_at >= self.config.method.budget_seconds / MOST_EVENTS
        if waited or self._id <= 4 or controller.stage != "training":
            self._logged_at = now
            known: dict[str, Any] = controller.estimates._asdict() if controller.estimates else {}
            numbers = {name: value for name, value in known.items() if isfinite(value)}
            self.record.event(
                "round", number=self._id, tau=steps, loss=loss, **costs._asdict(), **numbers
            )


def _mean(values: list[float], outcomes: list[Outcome]) -> float:
    return float(np.average(values, weights=[each.rows for each in outcomes]))


def _average(outcomes: list[Outcome]) -> Average:
    weights = weighted_mean([each.weights for each in outcomes], [each.rows for each in outcomes])
    if not (knowing := [each for each in outcomes if len(each.gradient)]):
        return weights, None
    charge_passes(4 * len(knowing))
    delta = control.divergence([each.gradient for each in knowing], [each.rows for each in knowing])
    rho, beta = (
        _mean([getattr(each, name) for each in knowing], knowing) for name in ("rho", "beta")
    )
    return weights, control.Estimates(rho, beta, delta if isfinite(delta) else nan)
