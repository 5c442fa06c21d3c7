"""PyTorch's DistributedDataParallel on gloo: plain, with the float16 hook, or with PowerSGD."""

import os
from datetime import timedelta

import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook import PowerSGDState, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

from eddl.cluster.testbed.nodes import FOLDER, INTERFACE
from eddl.data import Dataset
from peers.learner import Learner
from peers.referee import Referee
from peers.trial import Trial

ONE_BUCKET_MB = 1024
PATIENCE = timedelta(minutes=5)


def distribute(learner: Learner, trial: Trial) -> None:
    """All nodes made the same first weights, so they are not broadcast."""
    # PowerSGD chains three all-reduces a bucket. One bucket needs the fewest.
    bucket_mb = ONE_BUCKET_MB if trial.peer == "powersgd" else None
    learner.model = model = DistributedDataParallel(
        learner.model, init_sync=False, gradient_as_bucket_view=True, bucket_cap_mb=bucket_mb
    )
    if trial.peer == "ddp_fp16":
        model.register_comm_hook(None, fp16_compress_hook)
    if trial.peer == "powersgd":
        state = PowerSGDState(
            None,
            matrix_approximation_rank=trial.recipe.rank,
            start_powerSGD_iter=trial.recipe.plain_steps,
            use_error_feedback=True,
            warm_start=True,
            orthogonalization_epsilon=1e-8,
        )
        model.register_comm_hook(state, powerSGD_hook)


def run_node(trial: Trial, dataset: Dataset, node: int, referee: Referee) -> None:
    """Trains until the process is ended."""
    learner = Learner(trial, dataset, node)
    if trial.peer == "torch":
        referee.prepare()
    else:
        os.environ["GLOO_SOCKET_IFNAME"] = INTERFACE
        dist.init_process_group("gloo", f"file://{FOLDER}/rendezvous", PATIENCE, trial.nodes, node)
        distribute(learner, trial)
        dist.barrier()
        if node == 0:
            referee.prepare()
        dist.barrier()
    referee.start()
    while True:
        learner.step()
        if node == 0:
            referee.observe(learner.steps, learner.weights)
