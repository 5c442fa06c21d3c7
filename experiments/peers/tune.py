"""Tune the peers on their one-process twins, by their predicted time to the target on seed 0.

    cd experiments; python -m peers.tune DATA_FOLDER FASHION_MNIST_FOLDER [TASK ...] [PEER ...]

Each trial goes into results/peers_tuning.csv, and each peer's best recipe so far into
results/peers_tuning_best.csv. So tuning can be stopped at any time, and it resumes. Trials are kept
as steps, which no change to EDDL or to a device's rates affects. After a change to a peer's own
arithmetic, add --repeat: it tries nothing new, and runs the trials of other commits again, the
oldest first. No time is measured, so the cores need not be idle.

From a peer's best recipe it moves one setting a rung at a time while that helps. A settled recipe
has been compared with its neighbours on both sides.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import ceil, inf
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from eddl.errors import EddlError, report, require
from eddl.nn import Vector
from eddl.node.held_out import LOSS, ROWS, HeldOut
from peers import grid
from peers.estimate import Estimate
from peers.grid import Tried, Winner
from peers.learner import prepare_process
from peers.problem import Problem, problem_of
from peers.tasks import TASKS, chosen
from peers.trial import PEERS, Recipe, Trial
from peers.twins import snapshots

RATES = [float(f"{digit}e{power}") for power in range(-4, 1) for digit in (1, 2, 4)]
COUNTS = sorted({factor * 2**power for power in range(12) for factor in (1, 3)})
# In the order in which they are tried.
LADDERS: dict[str, list[Any]] = {
    "local_steps": COUNTS[1:],
    "rank": [2**power for power in range(7)],
    "batch_size": [2**power for power in range(13)],
    "lr": RATES,
    "outer_lr": [0.01, 0.02, 0.04, 0.07, 0.1, 0.2, 0.4, 0.7, 1.0, 1.4, 2.0],
    "outer_momentum": [0.0, 0.3, 0.5, 0.7, 0.9],
    "decay_epochs": [*map(float, COUNTS)],
    "momentum": [0.0, 0.5, 0.8, 0.9, 0.95],
    "warmup_steps": [0, 3, 10, 30, 90, 270, 810],
    "averaging": [0.0, 0.1, 0.2, 0.4],
    "outer_epsilon": RATES,
    "plain_steps": [0, 2, 6, 18],
    "accumulation": [1, 2, 4, 8],
}
# The settings that only some methods have.
OWN_SETTINGS = {
    "powersgd": {"rank", "plain_steps", "accumulation"},
    "local_sgd": {"local_steps"},
    "diloco": {"local_steps", "outer_lr", "outer_momentum"},
    "fedadam": {"local_steps", "outer_lr", "outer_momentum", "outer_epsilon"},
}
REPEAT = "--repeat"
SGD_RATES = (0.04, 0.1, 0.2)
PATIENCE = 4  # times a task's guess at its epochs
ROWS_AT_ONCE = 250
FAR_LOSS = 1.04  # times the target, on that many rows


def neighbours(recipe: Recipe, method: str) -> Iterator[Recipe]:
    foreign = set().union(*OWN_SETTINGS.values()) - OWN_SETTINGS.get(method, set())
    for key in (each for each in LADDERS if each not in foreign):
        value = getattr(recipe, key)
        if key == "decay_epochs" and not value:
            continue  # `Tuner` starts a decay, since it knows how long the run is
        above = [rung for rung in LADDERS[key] if rung > value][:1]
        below = [rung for rung in LADDERS[key] if rung < value][-1:]
        for rung in above + below:
            moved = replace(recipe, **{key: rung})
            if key == "batch_size" and "local_steps" not in foreign:  # a round keeps its rows
                moved = replace(moved, local_steps=max(2, recipe.local_steps * value // rung))
            yield moved
    if recipe.decay_epochs:
        yield replace(recipe, decay_epochs=0.0)
    if recipe.optimizer == "adam":
        yield from (replace(recipe, optimizer="sgd", lr=lr, momentum=0.9) for lr in SGD_RATES)


class Judge:
    """It tells whether weights are on target, and mostly from a few of the test rows.

    The rows that were lately wrong come first, and scoring ends at the first error too many.
    Where the target is a loss, all rows are scored only once a sample of them comes near it.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._test = problem, problem.parts[0].test
        self._wrong = np.zeros(len(self._test))

    def reaches(self, weights: Vector) -> bool:
        problem, test, errors = self._problem, self._test, 0
        target = problem.config.target_accuracy
        if not target or len(problem.parts) > 1 or not problem.schema.has_one_class_a_row:
            return not self._is_far(weights) and problem.is_on_target(*problem.score(weights))
        for rows in np.array_split(np.argsort(-self._wrong), ceil(len(test) / ROWS_AT_ONCE)):
            inputs, labels = problem.schema.batch(test, rows)
            wrong = problem.model.scores(weights, inputs).argmax(axis=1) != labels
            self._wrong[rows] = self._wrong[rows] / 2 + wrong
            errors += int(wrong.sum())
            if (len(test) - errors) / len(test) < target:
                return False
        return True

    def _is_far(self, weights: Vector) -> bool:
        problem, target = self._problem, self._problem.config.target_loss
        if not target or len(problem.parts) > 1 or len(self._test) < 4 * ROWS_AT_ONCE:
            return False
        sample = self._test.take(np.linspace(0, len(self._test) - 1, ROWS_AT_ONCE, dtype=int))
        totals = HeldOut(problem.model, replace(problem.parts[0], test=sample)).totals(weights)
        return bool(totals[LOSS] / totals[ROWS] > FAR_LOSS * target)


def run_twin(trial: Trial) -> Tried:
    judge = Judge(problem_of(trial))
    for steps, weights in snapshots(trial):
        if not np.isfinite(weights).all():
            break
        if judge.reaches(weights):
            return Tried(steps, True)
    return Tried(trial.limit_steps, False)


class Tuner:
    """The search for one peer's recipe on one task."""

    def __init__(self, task: str, peer: str, data: str, fashion: str) -> None:
        self._name, self._task, self._method = task, TASKS[task], PEERS[peer].method
        self._trial = self._task.trial(peer, Recipe(), data, fashion)
        self._rows = problem_of(self._trial).rows
        self._estimate = cache(lambda recipe: Estimate(replace(self._trial, recipe=recipe)))

    def perform(self, trial: Trial) -> None:
        tried = run_twin(trial)
        grid.record_trial((self._name, self._method, trial.recipe), tried)
        seconds = self._estimate(trial.recipe).seconds(tried.steps)
        verdict = "reached at" if tried.reached else "given up at"
        print(f"{self._name} {trial.name} {trial.recipe}: {verdict} {seconds:.3g} s", flush=True)

    def next_trial(self) -> Trial | None:
        """Its limit is the last step at which it could still beat the best."""
        tried = self._tried()
        best, to_beat = self._best(tried)
        for recipe in self._candidates(best, tried):
            limit = self._estimate(recipe).steps_within(to_beat, self._most_steps(recipe))
            before = tried.get(recipe, Tried(0, False))
            if not before.reached and before.steps < limit:
                return replace(self._trial, recipe=recipe, limit_steps=limit)
        return None

    def repeat(self, recipe: Recipe) -> None:
        """A trial that was given up gets as many steps as it had."""
        steps, reached = self._tried()[recipe]
        limit = max(steps, self._most_steps(recipe)) if reached else steps
        self.perform(replace(self._trial, recipe=recipe, limit_steps=limit))

    def publish(self) -> None:
        tried = self._tried()
        best, seconds = self._best(tried)
        if best:
            settled = not self.next_trial()
            winner = Winner(best, tried[best].steps, float(f"{seconds:.4g}"), len(tried), settled)
            grid.write_winners(grid.read_winners() | {(self._name, self._trial.name): winner})

    def _most_steps(self, recipe: Recipe) -> int:
        samples = replace(self._trial, recipe=recipe).samples(1)
        return ceil(PATIENCE * self._task.epochs * self._rows / samples)

    def _tried(self) -> dict[Recipe, Tried]:
        own, trials = (self._name, self._method), grid.read_trials()
        return {key[2]: tried for key, tried in trials.items() if key[:2] == own}

    def _best(self, tried: dict[Recipe, Tried]) -> tuple[Recipe | None, float]:
        reached = ((recipe, each.steps) for recipe, each in tried.items() if each.reached)
        timed = ((recipe, self._estimate(recipe).seconds(steps)) for recipe, steps in reached)
        return min(timed, key=lambda pair: pair[1], default=(None, inf))

    def _candidates(self, best: Recipe | None, tried: dict[Recipe, Tried]) -> list[Recipe]:
        """Moves that have seldom been tried come first, so that a search cut short is broad."""
        if not best:
            constant = replace(self._start(), decay_epochs=0.0)
            return [self._start(), constant, *neighbours(constant, self._method)]
        moves = list(neighbours(best, self._method))
        if not best.decay_epochs:
            epochs = replace(self._trial, recipe=best).samples(tried[best].steps) / self._rows
            decay = next(rung for rung in LADDERS["decay_epochs"] if rung >= epochs)
            moves.insert(0, replace(best, decay_epochs=decay))

        def failures(move: Recipe) -> int:
            """Of the trials that had the value to which it moves."""
            key = next(key for key in vars(move) if getattr(move, key) != getattr(best, key))
            return sum(getattr(recipe, key) == getattr(move, key) for recipe in tried)

        return sorted(moves, key=failures)

    def _start(self) -> Recipe:
        task, method = self._task, self._method
        recipe = Recipe(lr=task.lr, batch_size=task.batch_size, warmup_steps=10, momentum=0.8)
        recipe = replace(recipe, decay_epochs=float(task.epochs))
        if method == "powersgd":
            return replace(recipe, rank=8)
        if method == "ddp":
            return replace(recipe, batch_size=4 * task.batch_size, decay_epochs=2.0 * task.epochs)
        recipe = replace(recipe, lr=task.lr / 2, batch_size=task.batch_size // 2, momentum=0.9)
        if method == "torch":
            return replace(recipe, decay_epochs=task.epochs / 2)
        steps = task.epochs * self._rows / replace(self._trial, recipe=recipe).samples(task.rounds)
        recipe = replace(recipe, local_steps=next(each for each in COUNTS[1:] if each >= steps))
        if method == "diloco":
            return replace(recipe, outer_lr=1.0, outer_momentum=0.5)
        if method == "fedadam":
            return replace(recipe, outer_lr=0.2, outer_momentum=0.3, outer_epsilon=0.02)
        return recipe


def tune(task: str, peers: list[str], data: str, fashion: str) -> None:
    """The peers take turns, so that a tuning cut short has served them all."""
    tuners = {peer: Tuner(task, peer, data, fashion) for peer in PEERS}
    for tuner in tuners.values():
        tuner.publish()
    while any(tuners[peer].next_trial() for peer in peers):
        for peer in peers:
            if trial := tuners[peer].next_trial():
                tuners[peer].perform(trial)
                for other in (each for each in PEERS if PEERS[each].method == trial.peer.method):
                    tuners[other].publish()


def repeat(task: str, peers: list[str], data: str, fashion: str) -> None:
    tuners = {peer: Tuner(task, peer, data, fashion) for peer in PEERS}
    for its_task, method, recipe in grid.earlier_trials():
        if its_task == task and method in (PEERS[peer].method for peer in peers):
            sharing = [tuners[peer] for peer in PEERS if PEERS[peer].method == method]
            sharing[0].repeat(recipe)
            for tuner in sharing:
                tuner.publish()


def main(data: str = "", fashion: str = "", *names: str) -> None:
    require(fashion, "Give the folder of the data sets, and that of Fashion-MNIST.")
    tasks, peers = chosen(tuple(name for name in names if name != REPEAT), TASKS, PEERS)
    for task in tasks:
        (repeat if REPEAT in names else tune)(task, peers, data, fashion)


if __name__ == "__main__":
    prepare_process()
    try:
        with threadpool_limits(1), np.errstate(all="ignore"):
            main(*sys.argv[1:])
    except EddlError as error:
        sys.exit(report(error))
