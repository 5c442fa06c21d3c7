"""The peers' arithmetic in one process, with no network: what tuning runs."""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch.distributed as dist

from eddl.data import Dataset
from eddl.nn import Vector
from peers.ddp import distribute
from peers.learner import Learner
from peers.referee import Average, snapshot_due
from peers.trial import Cluster, Trial


def snapshots(trial: Trial, dataset: Dataset) -> Iterator[tuple[int, Vector]]:
    """The steps so far and the global model, whenever the real peer would be scored."""
    stride, average = trial.recipe.local_steps, Average(trial.recipe.averaging)
    learners = _clients(trial, dataset) if trial.peer == "fedavg" else [_folded(trial, dataset)]
    for steps in range(stride, trial.limit_steps + 1, stride):
        for learner in learners:
            for _ in range(stride):
                learner.step()
        if len(learners) > 1:
            mean = np.mean([learner.weights() for learner in learners], axis=0)
            for learner in learners:
                learner.load(mean)
        if snapshot_due(trial.samples(steps - stride), trial.samples(steps), dataset):
            yield steps, average.add(learners[0].weights())


def _clients(trial: Trial, dataset: Dataset) -> list[Learner]:
    unpaced = replace(trial, cluster=Cluster(trial.cluster.workers))
    return [Learner(unpaced, dataset, worker) for worker in range(trial.cluster.workers)]


def _folded(trial: Trial, dataset: Dataset) -> Learner:
    """DDP is one worker with all the batches. So is PowerSGD, which is linear in the gradients."""
    learner = Learner(replace(trial, cluster=Cluster(1), batch_size=trial.samples(1)), dataset, 0)
    if trial.peer == "powersgd":
        if not dist.is_initialized():
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
            store = dist.HashStore()  # type: ignore[attr-defined]
            dist.init_process_group("gloo", store=store, rank=0, world_size=1)
        distribute(learner, trial)
    return learner
