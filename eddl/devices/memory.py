"""The memory that a rank needs, against its device's. The constants were fitted on x86-64.

The estimate has not been checked on a board.
"""

from collections.abc import Iterator
from math import prod

from eddl.config import Config
from eddl.data import Dataset
from eddl.devices.workload import Workload
from eddl.nn.interface import SCORING_ROWS

WORKER_MB, LEADER_MB = 55, 100  # Python, NumPy and MPI, and on the leader HDF5 too
PYTORCH_MB, PYTORCH_COPIES = 200, 2
SCORING_SHARE = 0.4  # of the activations that training holds for as many rows
USABLE_SHARE = 0.85  # the rest is the system's
WILL_NOT_FIT = "The run will not fit the memory"


def needed_mb(config: Config, workload: Workload, dataset: Dataset, rank: int) -> float:
    trains, leads, is_torch = rank in config.worker_ranks, rank == 0, bool(config.model.module)
    copies = PYTORCH_COPIES * is_torch + (_worker_copies(config) if trains else 0)
    copies += _leader_copies(config) if leads else 0
    constants = workload.constant_bytes * (3 if leads else 1)  # scoring has modules of its own
    rows = 1.3 * config.batch_size * trains + SCORING_SHARE * SCORING_ROWS * leads
    held = copies * 4 * workload.parameters + constants + rows * workload.held_bytes_a_row
    program = (LEADER_MB if leads else WORKER_MB) + PYTORCH_MB * is_torch
    return program + (held + _data_bytes(config, dataset, rank)) / 1e6


def _worker_copies(config: Config) -> float:
    """Of the model: the job's, the gradient, the result and its frame, and then the method's."""
    method = config.method
    takes_jobs = method.protocol == "jobs"
    steps_itself = method.steps_locally or method.aggregation != "sync" or not takes_jobs
    optimizer = {"whitened": 0, "sgd": 2.5}.get(config.optimizer.name, 3.5)
    mirrors = 2 * config.workers if method.protocol == "gossip" else 3.5
    others = 0 if takes_jobs and config.first_topology().is_flat else 4  # models that have come
    rule = 0 if method.local_rule == "none" else 4
    return 3.5 + optimizer * steps_itself + mirrors * method.is_coded + others + rule


def _leader_copies(config: Config) -> float:
    """Its own state and a checkpoint's copy, snapshots, and updates that have come early."""
    method = config.method
    if not config.workers:
        return 6
    if method.is_coded and method.protocol == "jobs" and method.aggregation == "sync":
        return 10.5  # updates wait compressed
    waiting = config.workers / 2 if method.protocol == "jobs" else 2 + config.workers
    return 8 + waiting + 8 * method.is_coded + (0 if method.local_rule == "none" else 4)


def _data_bytes(config: Config, dataset: Dataset, rank: int) -> float:
    if dataset.train.is_lazy:
        return 0
    row = dataset.train.features.itemsize * prod(dataset.schema.shape)
    if config.data.is_own:
        held = (dataset.holdings or {}).get(rank)
        return 0 if held is None else row * int(held.sum())
    reads_it = rank == 0 or config.keeps_data_on_nodes
    return row * (dataset.rows + dataset.test_rows * reads_it)


def shortfalls(config: Config, workload: Workload, dataset: Dataset) -> Iterator[str]:
    """A warning for the leader, and one for the first worker, that would not fit its device."""
    for ranks in (config.ranks[:1], config.ranks[1:]):
        for rank in (rank for rank in ranks if config.device.of(rank).memory_mb):
            device, needed = config.device.of(rank), needed_mb(config, workload, dataset, rank)
            if needed > USABLE_SHARE * (device.memory_mb or 0):
                yield (
                    f"{WILL_NOT_FIT} of {device.name}: rank {rank} needs about {needed:,.0f} MB, "
                    f"and the device has {device.memory_mb:,.0f} MB, of which its system takes "
                    "some. Use a smaller model or batch_size."
                )
                break
