"""The aggregator: average the nodes' weights each round, keep the best, and choose the next τ."""

from functools import partial
from math import inf, isfinite, isnan, nan
from typing import Any

import numpy as np

from eddl.errors import Diverged
from eddl.nn import Vector
from eddl.policies import tau
from eddl.roles.messages import Message, Outcome, Round
from eddl.roles.records import JobRecord
from eddl.roles.steward import Steward

MOST_EVENTS = 200  # of kind `round`, so that a fast link does not fill the log
MOST_DIVERGED_ROUNDS = 5  # in a row
DEADLINE = 1.1  # of the budget. No node is waited for beyond it, once there is any result.
# A round goes on without a straggler once it has taken this share of the budget, and this many
# times as long as half of the nodes did.
STRAGGLER_SHARE, STRAGGLER_FACTOR = 0.25, 10

Average = tuple[Vector, tau.Estimates | None]


class Aggregator(Steward):
    def start(self) -> None:
        super().start()
        config = self._config
        phi = config.method.phi or (tau.SVM_PHI if config.model.name == "svm" else tau.NETWORK_PHI)
        self._controller = tau.Controller(
            config.method, config.learning_rate, phi, self._port.now()
        )
        self._id = self._diverged = 0
        self._awaited: set[int] = set()
        self._took_part: set[int] = set()
        self._outcomes: dict[int, Outcome] = {}
        self._least_loss, self._was_best, self._logged_at = inf, False, -inf
        self._stragglers: set[int] = set()  # still at an earlier round
        self._deadline = DEADLINE * config.method.budget_seconds
        if self._model.version and self._port.now() >= config.method.budget_seconds:
            self._finish()
        self._port.after(max(0.0, self._deadline - self._port.now()), self._end_at_deadline)
        self._is_late = False
        self._go_on()

    def receive(self, source: int, message: Message) -> None:
        self._roster.receive(source, message)
        if not isinstance(message, Outcome):
            return
        self._stragglers.discard(source)
        if message.id == self._id and source in self._awaited:
            self._roster.vouch(source)
            self._awaited.remove(source)
            self._outcomes[source] = message
            if self._is_late:
                self._leave_out_awaited()
            elif len(self._outcomes) - len(self._awaited) in (0, 1) and self._awaited:
                self._limit_round()
        self._go_on()

    def _limit_round(self) -> None:
        taken, awaited = self._port.now() - self._began, self._awaited
        limit = max(STRAGGLER_SHARE * self._config.method.budget_seconds, STRAGGLER_FACTOR * taken)

        def expire() -> None:
            if awaited:
                self._leave_out_awaited()
                self._go_on()

        self._port.after(limit - taken, expire, lambda: bool(awaited))

    def _end_at_deadline(self) -> None:
        self._is_late = True
        if self._model.version and not (self._busy or self._stopping):
            if self._port.now() - self._began > STRAGGLER_SHARE * self._deadline:
                self._leave_out_awaited()
            self._finish_unscored()
        elif self._outcomes:
            self._leave_out_awaited()
            self._go_on()

    def _finish_unscored(self) -> None:
        """No time is left to score the last average, which most likely is the best."""
        self._model.keep(self._model.weights)
        self._finish()

    def _leave_out_awaited(self) -> None:
        for rank in sorted(self._awaited):
            self._chronicle.event("overdue", rank=rank, seconds=self._port.now() - self._began)
        self._stragglers |= self._awaited
        self._awaited.clear()

    def _changed(self, kind: str, rank: int) -> None:
        super()._changed(kind, rank)
        if kind == "loss":
            self._awaited.discard(rank)
        self._go_on()

    def _go_on(self) -> None:
        """Nobody can stand in for a node, since nobody else has its data."""
        if self._stopping or self._busy or self._awaited:
            return
        if self._outcomes:
            self._busy = True
            outcomes, self._outcomes = dict(sorted(self._outcomes.items())), {}
            work = partial(_average, list(outcomes.values()))
            self._port.aggregate(work, len(outcomes), partial(self._averaged, outcomes))
        elif awaited := set(self._roster.present) - self._stragglers or {*self._roster.present}:
            self._id, self._awaited, self._began = self._id + 1, awaited, self._port.now()
            left = max(0.0, self._config.method.budget_seconds - self._began)
            order = Round(self._id, self._controller.tau, left, self._was_best, self._model.weights)
            self._was_best = False
            for rank in sorted(awaited, key=lambda rank: (rank == self._port.rank, rank)):
                self._port.send(rank, order)
            self._roster.keep_calling(awaited, lambda: bool(awaited))

    def _averaged(self, outcomes: dict[int, Outcome], average: Average) -> None:
        (weights, estimates), controller, now = average, self._controller, self._port.now()
        slowest = max(each.seconds for each in outcomes.values())
        batch = self._config.batch_size  # nodes stop short of τ where the budget ends
        steps = max(each.samples // min(batch, each.rows) for each in outcomes.values())
        costs = tau.Costs.of(now - self._began, slowest, max(1, steps))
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
            self._model.advance(weights)
        controller.spent = self._began  # which counts any wait for a node too
        controller.advance(costs, estimates, diverged=not finite)
        self._chronicle.applied([self._record(rank, each, now) for rank, each in outcomes.items()])
        self._log(steps, loss, costs)
        self._busy = False
        if controller.stage == "over":
            self._finish()
        elif self._is_late:
            self._finish_unscored()
        self._go_on()

    def _note_loss(self, outcomes: list[Outcome]) -> float:
        """It is that of the weights which the round began with."""
        loss = _mean([each.loss for each in outcomes], outcomes)
        # Scored anew on the same batches, so that one lucky batch cannot win for ever.
        rescored = _mean([each.best_loss for each in outcomes], outcomes)
        self._least_loss = self._least_loss if isnan(rescored) else rescored
        if self._config.method.keep_best and loss < self._least_loss:
            self._least_loss, self._was_best = loss, True
            self._model.keep(self._model.weights)
        return loss

    def _record(self, rank: int, outcome: Outcome, now: float) -> JobRecord:
        rest = max(0.0, now - self._began - outcome.seconds)
        place = rank, self._count(outcome.samples), outcome.samples, 0
        return JobRecord(*place, outcome.loss, self._began, now, outcome.seconds, rest)

    def _log(self, steps: int, loss: float, costs: tau.Costs) -> None:
        now, controller = self._port.now(), self._controller
        waited = now - self._logged_at >= self._config.method.budget_seconds / MOST_EVENTS
        if waited or self._id <= 4 or controller.stage != "training":
            self._logged_at = now
            known: dict[str, Any] = controller.estimates._asdict() if controller.estimates else {}
            numbers = {name: value for name, value in known.items() if isfinite(value)}
            self._chronicle.event(
                "round", number=self._id, tau=steps, loss=loss, **costs._asdict(), **numbers
            )


def _mean(values: list[float], outcomes: list[Outcome]) -> float:
    return float(np.average(values, weights=[each.rows for each in outcomes]))


def _average(outcomes: list[Outcome]) -> Average:
    weights = tau.weighted_mean(
        [each.weights for each in outcomes], [each.rows for each in outcomes]
    )
    if not (knowing := [each for each in outcomes if len(each.gradient)]):
        return weights, None
    delta = tau.divergence([each.gradient for each in knowing], [each.rows for each in knowing])
    rho, beta = (
        _mean([getattr(each, name) for each in knowing], knowing) for name in ("rho", "beta")
    )
    return weights, tau.Estimates(rho, beta, delta if isfinite(delta) else nan)
