"""Measure this machine as a device that other runs can emulate."""

import platform
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import psutil
from threadpoolctl import threadpool_info, threadpool_limits

from eddl import __version__
from eddl.algorithms.aggregation import Async, Update
from eddl.algorithms.effort import STEP_SAMPLES
from eddl.config import Config
from eddl.config.devices import DeviceSettings
from eddl.config.method import MethodSettings
from eddl.devices.rates import measure_rates, median_seconds
from eddl.devices.workload import PAPERS_MODELS, papers_model
from eddl.runtimes.host import describe_host, keep_freed_memory

SECONDS, TURNS = 1.0, 9  # for each figure
UPDATE_VALUES = 750_000  # about PerNet's
LEAST_UNCERTAINTY = 2.0  # other models than those timed here can be off by about this much


def measure_device(name: str) -> dict[str, Any]:
    """Its rates, and the times of two models, which show how far the rates can be trusted."""
    keep_freed_memory()
    host = describe_host()
    pools = (pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
    cores = min([host["fast_cores"], *pools])
    device = measure_rates(cores, SECONDS / TURNS, TURNS)
    with threadpool_limits(cores):
        times = {model: _step_ms(model, device) for model in PAPERS_MODELS}
    errors = (max(pair) / min(pair) for pair in times.values())
    device = replace(
        device,
        name=name,
        step_ms={model: round(taken, 2) for model, (taken, _) in times.items()},
        aggregate_ms_per_mb=round(_aggregate_ms() / (UPDATE_VALUES * 4 / 1e6), 3),
        memory_mb=round(psutil.virtual_memory().total / 1e6),
        uncertainty=round(max(LEAST_UNCERTAINTY, *errors), 2),
        basis=(
            f"Measured by EDDL {__version__} on {platform.node()} ({host['machine']}, NumPy "
            f"{host['numpy']}), as medians. Runs follow the rates. step_ms and "
            "aggregate_ms_per_mb are for comparison: a gradient of 128 samples, and the mixing of "
            "one async update. For energy, add idle_watts and loaded_watts from a power meter."
        ),
    )
    return {key: value for key, value in asdict(device).items() if key != "mix"}


def _step_ms(name: str, device: DeviceSettings) -> tuple[float, float]:
    """As it is measured, and as the rates predict it."""
    (shape, classes), (model, workload) = PAPERS_MODELS[name], papers_model(name)
    random = np.random.default_rng(0)
    inputs = random.random((STEP_SAMPLES, *shape), np.float32)
    labels = random.integers(classes, size=STEP_SAMPLES, dtype=np.int32)
    weights, out = model.initial_weights(0), np.empty(model.size, np.float32)
    taken = median_seconds(lambda: model.gradient(weights, inputs, labels, out), SECONDS)
    rates = workload.rates(Config(device=device), rank=1)
    return 1000 * taken, 1000 * rates.seconds(model.count(inputs, labels).cost)


def _aggregate_ms() -> float:
    values = np.ones(UPDATE_VALUES, np.float32)
    aggregator, update = Async(MethodSettings(), STEP_SAMPLES), Update(1, values.copy(), values)
    return 1000 * median_seconds(lambda: aggregator.combine(values, [update]), SECONDS)
