"""Measure this machine as a device that other runs can emulate."""

import platform
import statistics
import time
from collections.abc import Callable

import numpy as np

from eddl import __version__
from eddl.algorithms.aggregation import Async, Update
from eddl.algorithms.effort import STEP_SAMPLES
from eddl.config.devices import DeviceSettings
from eddl.config.method import MethodSettings
from eddl.data.population import SCHEMA
from eddl.nn import ModelSettings, build_model
from eddl.runtimes.host import describe_host

# Model → the shape of an entry, and the classes: the synthetic data's, and MNIST's.
WORKLOADS = {"pernet": (SCHEMA.shape, len(SCHEMA.classes)), "lenet": ((1, 28, 28), 10)}
LEAST_REPEATS = 5
LEAST_SECONDS = 1.0
UPDATE_VALUES = 750_000  # about PerNet's


def measure_device(name: str) -> DeviceSettings:
    host = describe_host()
    return DeviceSettings(
        name=name,
        step_ms={model: round(_step_ms(model), 2) for model in WORKLOADS},
        aggregate_ms_per_mb=round(_aggregate_ms() / (UPDATE_VALUES * 4 / 1e6), 3),
        basis=(
            f"Measured by EDDL {__version__} on {platform.node()} ({host['machine']}, "
            f"{host['cores']} cores, NumPy {host['numpy']}), as medians: a gradient of "
            f"{STEP_SAMPLES} samples, shaped as the synthetic data for PerNet and as MNIST for "
            "LeNet, and the mixing of one async update. Assumed: no jitter and no native load."
        ),
    )


def _step_ms(name: str) -> float:
    shape, classes = WORKLOADS[name]
    model, random = build_model(ModelSettings(name), shape, classes), np.random.default_rng(0)
    inputs = random.random((STEP_SAMPLES, *shape), np.float32)
    labels = random.integers(classes, size=STEP_SAMPLES, dtype=np.int32)
    weights = model.initial_weights(0)
    return _median_ms(lambda: model.gradient(weights, inputs, labels, np.empty_like(weights)))


def _aggregate_ms() -> float:
    values = np.ones(UPDATE_VALUES, np.float32)
    aggregator, update = Async(MethodSettings(), STEP_SAMPLES), Update(1, values.copy(), values)
    return _median_ms(lambda: aggregator.combine(values, [update]))


def _median_ms(work: Callable[[], object]) -> float:
    work()  # the first call also allocates
    seconds: list[float] = []
    while len(seconds) < LEAST_REPEATS or sum(seconds) < LEAST_SECONDS:
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1000
