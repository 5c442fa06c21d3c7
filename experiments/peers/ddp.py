"""The peers on torch.distributed and gloo: DDP with its hooks, local SGD and DiLoCo."""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook import PowerSGDState, powerSGD_hook
from torch.distributed.algorithms.model_averaging.averagers import PeriodicModelAverager
from torch.nn.parallel import DistributedDataParallel

from eddl.cluster.testbed.nodes import FOLDER, INTERFACE
from eddl.nn import Vector
from peers.learner import Learner
from peers.referee import Referee, snapshot_due
from peers.trial import Recipe, Trial

ONE_BUCKET_MB = 1024
SETTLING_PASSES = 2  # in which DDP lays its buckets out, and lays them out anew
PATIENCE = timedelta(minutes=30)

Round = Callable[[], None]


class Group:
    """All nodes, as PowerSGD's hook sees them. Its work between all-reduces keeps the pace too.

    It rounds to float16 only for the wire. PyTorch's own wrapper would multiply in float16 as well,
    which is many times slower on a CPU.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def size(self) -> int:
        return dist.get_world_size()

    def allreduce(self, tensors: list[torch.Tensor], options: Any) -> "Group":
        learner, [values] = self._learner, tensors
        board, pace, step = learner.board, learner.pace, learner.steps
        sent = values.half() if learner.trial.peer.value_bytes == 2 else values
        pace.send()
        dist.all_reduce(sent, options.reduceOp)
        self._reduced = [values.copy_(sent)]
        pace.resume(board.least_all_reduce)
        pace.charge(board.exchange(step) / len(board.all_reduces(step)))
        return self

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        """Of the last all-reduce, which has ended."""
        future = torch.futures.Future[list[torch.Tensor]]()
        future.set_result(self._reduced)
        return future


def distribute(learner: Learner, bucket_mb: int | None = None) -> DistributedDataParallel:
    """All nodes made the same first weights and constants, so neither is broadcast."""
    learner.model = model = DistributedDataParallel(
        learner.model,
        init_sync=False,
        forward_sync_buffers=False,
        gradient_as_bucket_view=True,
        bucket_cap_mb=bucket_mb,
    )
    return model


def compress(learner: Learner, group: Any = None) -> None:
    """Put the learner under DDP with PowerSGD.

    PyTorch sends the first two gradients whole, because its buckets may still move. Two passes that
    send and learn nothing settle them before the clock starts, so the recipe may ask for none.
    """
    recipe, is_settled = learner.trial.recipe, False
    state = PowerSGDState(
        group,
        matrix_approximation_rank=recipe.rank,
        use_error_feedback=True,
        warm_start=True,
        orthogonalization_epsilon=1e-8,
    )
    state.start_powerSGD_iter = recipe.plain_steps

    def hook(state: PowerSGDState, bucket: GradBucket) -> torch.futures.Future[torch.Tensor]:
        return (powerSGD_hook if is_settled else noop_hook)(state, bucket)

    # PowerSGD chains three all-reduces a bucket. One bucket needs the fewest.
    distribute(learner, ONE_BUCKET_MB).register_comm_hook(state, hook)
    for _ in range(SETTLING_PASSES):
        learner.gradient()
    is_settled = True


def data_parallel(learner: Learner) -> Round:
    pace, peer = learner.pace, learner.trial.peer
    if peer.method == "powersgd":
        compress(learner, Group(learner))
        return learner.step
    if peer.value_bytes == 2:
        distribute(learner).register_comm_hook(None, fp16_compress_hook)
    else:
        distribute(learner)

    def before_last_gradient(_: torch.Tensor) -> None:
        """A wait after backward() would hide all of DDP's traffic, and one before it none."""
        if learner.model.require_backward_grad_sync:
            pace.send()

    next(learner.model.parameters()).register_hook(before_last_gradient)  # type: ignore[no-untyped-call]

    def step() -> None:
        learner.gradient()
        resume(learner)
        learner.update()

    return step


def resume(learner: Learner) -> None:
    """After an all-reduce of the whole model."""
    learner.pace.resume(learner.board.least_all_reduce)
    learner.pace.charge(learner.board.exchange(learner.steps))


def local_sgd(learner: Learner) -> Round:
    """PyTorch's periodic averaging. Left to itself, it would also average after the first step."""
    period = learner.trial.recipe.local_steps
    averager = PeriodicModelAverager(period, warmup_steps=period - 1)

    def train() -> None:
        for step in range(1, period + 1):
            learner.step()
            if step == period:
                learner.pace.send()
            averager.average_parameters(learner.model.parameters())
        resume(learner)

    return train


class OuterStep:
    """DiLoCo's: Nesterov's momentum on the workers' mean change (Douillard et al., 2023)."""

    def __init__(self, weights: Vector, recipe: Recipe) -> None:
        self.weights, momentum = torch.tensor(weights), recipe.outer_momentum
        self._optimizer = torch.optim.SGD(
            [self.weights], recipe.outer_lr, momentum, nesterov=momentum > 0, fused=True
        )

    def change(self, local: Vector) -> torch.Tensor:
        return self.weights - torch.from_numpy(local)

    def apply(self, mean_change: torch.Tensor) -> Vector:
        self.weights.grad = mean_change
        self._optimizer.step()
        return self.weights.numpy()


def diloco(learner: Learner) -> Round:
    """The changes travel as float16, as in OpenDiLoCo (Jaghouar et al., 2024)."""
    outer = OuterStep(learner.weights(), learner.trial.recipe)

    def train() -> None:
        for _ in range(learner.trial.recipe.local_steps):
            learner.step()
        change = outer.change(learner.weights()).half()
        learner.pace.send()
        dist.all_reduce(change)
        resume(learner)
        learner.load(outer.apply(change.float() / dist.get_world_size()))

    return train


ROUNDS: dict[str, Callable[[Learner], Round]] = {
    "ddp": data_parallel,
    "powersgd": data_parallel,
    "local_sgd": local_sgd,
    "diloco": diloco,
    "torch": lambda learner: learner.step,
}


def run_node(trial: Trial, node: int, referee: Referee) -> None:
    """Trains until the process is ended."""
    learner = Learner(trial, [node])
    learner.gradient()  # claims memory before the clock starts, as EDDL's workers do
    os.environ["GLOO_SOCKET_IFNAME"] = INTERFACE
    dist.init_process_group("gloo", f"file://{FOLDER}/rendezvous", PATIENCE, trial.nodes, node)
    train, pace = ROUNDS[trial.peer.method](learner), learner.pace
    dist.barrier()
    if node == 0:
        referee.prepare()
    dist.barrier()
    referee.start()
    pace.start()
    # Unpaced nodes would have the cores for a whole round while the referee's clock stands still.
    is_held = trial.recipe.local_steps > 1 and not trial.cluster.device
    while True:
        train()
        if node == 0 and referee.is_due(learner.steps):
            weights = learner.weights()
            pace.wait()
            pace.charge(referee.observe(learner.steps, weights, pace.late_seconds))
        if is_held and snapshot_due(trial, learner.steps):
            dist.barrier()
