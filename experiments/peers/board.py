"""A peer's node as an emulated board: what its work costs, and the wait that makes it last so long.

A gradient costs what EDDL counts for the same layers. The rest is counted from each peer's source,
and leans in its favour: optimisers are fused, and no copy is charged that a transfer could hide.
"""

import time
from math import prod

from eddl.cost import FREE, Cost, product, scalars
from peers.problem import problem_of
from peers.trial import Trial

OPERATOR = Cost(calls=16)
PACED_SAMPLES = 128  # that `step_ms` is for
LEAST_COMPRESSION = 2  # below which PowerSGD sends a matrix whole


class Board:
    """The seconds that each part of a peer's work takes. Without a device, most are 0."""

    def __init__(self, trial: Trial, worker: int = 0) -> None:
        self._trial, problem = trial, problem_of(trial)
        self._matrices = [(shape[0], prod(shape[1:])) for shape in problem.shapes]
        self._size = problem.model.size
        self._vector = vector = Cost(bytes=4 * self._size)  # one pass over the model
        recipe, cluster = trial.recipe, trial.cluster
        self._rates = problem.workload.rates(problem.config, 1) if cluster.device else None
        self._latency = cluster.net.latency_ms / 1000

        one = cluster.step_ms_of(worker) / 1000 * recipe.batch_size / PACED_SAMPLES
        if self._rates:
            one = self._seconds(problem.workload.gradient(recipe.batch_size))
        adding = self._seconds(vector * (3 * (recipe.accumulation - 1)))
        self.gradient = recipe.accumulation * one + adding
        self.optimizer = self._seconds(vector * (7 if recipe.optimizer == "adam" else 5))
        # Flower copies a model twice each way, and the client once more into or out of PyTorch.
        self.clients_round = self._seconds(vector * 12) + 2 * self._latency
        # Each update is unpacked, scaled and added, and the mean is packed.
        passes = 7 * cluster.workers + 2 + (12 if trial.peer.method == "fedadam" else 0)
        self.servers_round = self._seconds(vector * passes)
        # Each value goes twice round gloo's ring, and no hop can begin before the last has ended.
        self.least_all_reduce = 2 * (cluster.workers - 1) * self._latency

    def _seconds(self, cost: Cost) -> float:
        return self._rates.seconds(cost) if self._rates else 0.0

    def compresses(self, step: int) -> bool:
        """Steps count from 0."""
        return self._trial.peer.method == "powersgd" and step >= self._trial.recipe.plain_steps

    def all_reduces(self, step: int) -> list[int]:
        """The bytes of each that follows this step. PowerSGD's carry what is whole, P and Q."""
        counts, rank = [self._size], self._trial.recipe.rank
        if self.compresses(step):
            rows, columns = map(sum, zip((0, 0), *self._compressed(), strict=True))
            whole = self._size - sum(map(prod, self._compressed()))
            counts = [whole, rank * rows, rank * columns]
        return [self._trial.peer.value_bytes * count for count in counts]

    def exchange(self, step: int) -> float:
        """The work around those all-reduces."""
        peer, vector = self._trial.peer, self._vector
        # Dividing by the workers, and any casts to float16 and back.
        work = vector * (2 if peer.value_bytes == 4 else 4)
        if peer.method == "local_sgd":
            work += vector * 2  # gathering the weights
        elif peer.method == "diloco":
            work += vector * 8  # the change, a fused outer step, and the copy back
        elif self.compresses(step):
            work = self._power_sgd()
        # In a ring, the kernel copies each value out and in twice, and it is added once.
        passes = 11 * (1 - 1 / self._trial.cluster.workers)
        return self._seconds(work + Cost(bytes=passes * sum(self.all_reduces(step))))

    def _compressed(self) -> list[tuple[int, int]]:
        rank = self._trial.recipe.rank
        return [
            each for each in self._matrices if LEAST_COMPRESSION * rank * sum(each) < prod(each)
        ]

    def _power_sgd(self) -> Cost:
        """Ten passes keep the error. Three products and an orthogonalisation serve each matrix."""
        rank, work = self._trial.recipe.rank, FREE
        for rows, columns in self._compressed():
            work += product(rows, columns, rank) * 3 + OPERATOR * 12
            work += scalars(0.35 * (rows + columns) * rank**2)
        return work + self._vector * 10


class Pace:
    """Holds a node's messages back until its board would have them ready, as EDDL's ranks do.

    Work is charged against a deadline, so a host that is ahead on the whole adds nothing to it,
    however long a node waits for a core.
    """

    def __init__(self, time_scale: float) -> None:
        self._time_scale = time_scale
        self.start()

    def start(self) -> None:
        self.late_seconds = 0.0  # by which the host sent later than the board would have
        self._due = self._sent_at = time.monotonic()

    def charge(self, seconds: float) -> None:
        self._due += seconds * self._time_scale

    def wait(self) -> None:
        if (seconds := self._due - time.monotonic()) > 0:
            time.sleep(seconds)

    def send(self) -> None:
        """Call it just before an exchange."""
        self.wait()
        self._sent_at = time.monotonic()
        self.late_seconds += (self._sent_at - self._due) / self._time_scale

    def resume(self, least_seconds: float = 0) -> None:
        """Call it just after the exchange, which is taken to have lasted at least so long."""
        self._due = max(time.monotonic(), self._sent_at + least_seconds * self._time_scale)
