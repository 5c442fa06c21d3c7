"""The work of a run's training step, which rank 0 counts once for all devices.

Where a profile has only `step_ms`, PerNet and LeNet-5 with their published widths take its times as
they stand. Any other model takes PerNet's time, or LeNet-5's for a changed LeNet, scaled by its
work.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from eddl.algorithms.effort import STEP_SAMPLES
from eddl.config import Config
from eddl.cost import FREE, Cost, Meter, scalars
from eddl.data import Dataset, Entries, Schema
from eddl.devices.rates import X86_CORE, Rates, host_core, median_seconds
from eddl.errors import BadInput
from eddl.nn import Model, ModelSettings, build_model
from eddl.nn.buffers import constants_of
from eddl.nn.interface import Labels, StepCount, Tensor
from eddl.nn.noise import seeded

COUNTED_ROWS = 8  # and twice as many. A step's work is taken to be linear in its rows.
TOLERATED_VARIATION = 0.1  # of a step's work, from one batch to another
WORKERS_VECTORS, LEADERS_VECTORS = 4, 6  # as long as the model, that compete for the cache

# Model → the shape of an entry, and the classes, for which a profile's `step_ms` holds.
PAPERS_MODELS = {"pernet": ((427,), 71), "lenet": ((1, 28, 28), 10)}
PAPERS_RANGE = 2  # on other data, such a model keeps its time while its work is within this factor


@dataclass(frozen=True)
class Workload:
    """What a device must know of a run's model and data."""

    parameters: int
    fixed: Cost = FREE  # of a gradient, with the gathering of its batch
    per_row: Cost = FREE
    held_bytes_a_row: float = 0.0
    constant_bytes: int = 0
    host_second: Cost = FREE  # what rank 0's machine does in a second, if anything is measured
    pace_scales: dict[str, float] = field(default_factory=dict)  # for a profile's `step_ms`
    doubt: str | None = None  # why it is incomplete

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Workload":
        costs = {key: Cost(**values[key]) for key in ("fixed", "per_row", "host_second")}
        return cls(**{**values, **costs})

    def gradient(self, rows: int) -> Cost:
        return self.fixed + self.per_row * rows if rows else FREE

    def rates(self, config: Config, rank: int, trains: bool = False) -> Rates:
        """A leader without a codec has one core, as `share_of_cores` has it on a real board."""
        leads = bool(rank == 0 and config.workers and not trains)
        threads = config.threads or (1 if leads and not config.method.is_coded else None)
        activations = 0 if leads else self.held_bytes_a_row * config.batch_size
        used = (LEADERS_VECTORS if leads else WORKERS_VECTORS) * 4 * self.parameters + activations
        return Rates.of(config.device.of(rank), threads, used / 1e6)

    @property
    def assumed_step_ms(self) -> float:
        return 1000 * Rates.of(X86_CORE).seconds(self.gradient(STEP_SAMPLES))


def count_workload(config: Config, network: Model, dataset: Dataset) -> Workload:
    """`network` takes some steps, so it should be a spare one."""
    workload = _counted(network, dataset.schema, dataset.train)
    device = config.device
    if device.has_rates:
        workload = _with_reading(workload, config, dataset)
    paced = (each for each in map(device.of, config.ranks) if not each.gflops)
    scaled = {each.paced_as(config.model.name) for each in paced} & PAPERS_MODELS.keys()
    if workload.doubt and not config.step_ms and (device.has_rates or scaled):
        raise BadInput(
            f"The work of model.module={config.model.module} cannot be counted, since "
            f"{workload.doubt}. So device={device.name} has no time for it. State that work with "
            "eddl.plugins.charge in the module's forward, or set step_ms to a time you measured."
        )
    scales = {name: _pace_scale(config.model, workload, name) for name in map(str, scaled)}
    return replace(workload, pace_scales=scales)


def _counted(network: Model, schema: Schema, entries: Entries | None = None) -> Workload:
    random = np.random.default_rng(0)
    small, other, large = (
        network.count(*_batch(schema, entries, times * COUNTED_ROWS, random)) for times in (1, 1, 2)
    )
    per_row = (large.cost + small.cost * -1) * (1 / COUNTED_ROWS)
    gathering = Cost(cached_bytes=24 * prod(schema.shape)) + scalars(0.2 * prod(schema.shape))
    return Workload(
        network.size,
        small.cost + per_row * -COUNTED_ROWS + Cost(calls=40),
        per_row + gathering,
        max(0, large.held_bytes - small.held_bytes) / COUNTED_ROWS,
        sum(each.nbytes for each in constants_of(network).values()),
        doubt=small.doubt or large.doubt or _varies(small, other, large),
    )


def _batch(
    schema: Schema, entries: Entries | None, rows: int, random: "np.random.Generator"
) -> tuple[Tensor, Labels]:
    """It is made up if rank 0 has no rows."""
    if entries:
        with seeded(0):
            return schema.batch(entries, random.integers(len(entries), size=rows))
    shape = rows, *schema.shape
    inputs: Any = (
        random.integers(schema.tokens, size=shape)
        if schema.tokens
        else random.random(shape, np.float32)
    )
    kind = np.float32 if schema.is_regression else np.int32
    return inputs, np.zeros((rows, *schema.target_shape), kind)


def _varies(*counts: StepCount) -> str | None:
    """Two batches of one size, and a larger one."""
    first, second, larger = (Rates.of(X86_CORE).seconds(each.cost) for each in counts)
    is_steady = abs(second - first) <= TOLERATED_VARIATION * first and larger >= first
    return None if is_steady else "that work changes from batch to batch"


def _with_reading(workload: Workload, config: Config, dataset: Dataset) -> Workload:
    """With what a user's code costs, and augmentation."""
    values, entries, more = prod(dataset.schema.shape), dataset.train, FREE
    if config.data.flip or config.data.shift:
        more += Cost(cached_bytes=24 * values) + scalars(0.5 * values)
    stated = Meter()
    if entries.is_lazy and len(entries):
        read = partial(entries.read, range(min(len(entries), COUNTED_ROWS)))
        with seeded(0):
            rows = len(stated.run(read)[1])
            if stated.cost == FREE:
                more += _host_second() * (median_seconds(read, 0.05) / rows)
            else:
                more += Cost(calls=40)  # checking and stacking an item
    return replace(
        workload,
        per_row=workload.per_row + more,
        host_second=_host_second() if config.plugins else FREE,
    )


def _host_second() -> Cost:
    """Code of unknown kind is taken to be bound by each of the three rates for a third."""
    rates = Rates.of(host_core(), used_mb=COUNTED_ROWS)
    return Cost(1 / rates.flop, 1 / rates.byte, 1 / rates.call) * (1 / 3)


def papers_model(name: str) -> tuple[Model, Workload]:
    shape, classes = PAPERS_MODELS[name]
    model = build_model(ModelSettings(name), shape, classes)
    return model, _counted(model, Schema(shape, (), "", tuple(map(str, range(classes)))))


def _pace_scale(model: ModelSettings, workload: Workload, papers: str) -> float:
    scale = workload.assumed_step_ms / papers_model(papers)[1].assumed_step_ms
    is_papers = model.name == papers and model.has_published_widths
    return 1.0 if is_papers and 1 / PAPERS_RANGE <= scale <= PAPERS_RANGE else scale
