"""The performance predictor's error, while real programs compete with training for one core."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from eddl.cluster.processes import die_with_parent
from eddl.data.load import load_dataset
from eddl.errors import require
from eddl.nn import build_model
from eddl.node.port import Contention
from eddl.protocols.gossip.selection import Predictor
from eddl.record.files import write_atomically
from eddl.runtimes.gauge import SHORTEST_SECONDS, Gauge
from eddl.sweep.point import Point, Row

WINDOWS = "windows.json"
WORKLOADS = ("count", "sort", "send")
WINDOW_SECONDS = SHORTEST_SECONDS + 0.01
WINDOWS_PER_PHASE = 3


def programs(point: Point) -> dict[str, str]:
    require(sys.platform == "linux", "procedure: predictor pins programs to a core, on Linux.")
    return {}


def seconds(point: Point) -> float:
    return float(point.labels["phases"] * (WINDOWS_PER_PHASE * WINDOW_SECONDS + 0.2) + 2)


def perform(point: Point, folder: Path) -> None:
    config, random = point.config, np.random.default_rng(point.config.seed)
    data = load_dataset(config.data)
    network = build_model(config.model, data.schema.shape, len(data.schema.classes))
    model = config.build_global_model(network)

    def step() -> None:
        batch, gradient = (
            random.integers(len(data.train), size=config.batch_size),
            model.weights.copy(),
        )
        network.gradient(
            model.weights, data.schema.inputs(data.train, batch), data.train.labels[batch], gradient
        )
        model.optimizer.step(model.weights, gradient)

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # the competitors inherit it
    windows = []
    with threadpool_limits(1):
        step()
        for phase in range(point.labels["phases"]):
            workload, duty = WORKLOADS[phase % len(WORKLOADS)], random.uniform(0.05, 1)
            with _competing(workload, duty, folder):
                for _ in range(WINDOWS_PER_PHASE):
                    contention, step_seconds = _window(step)
                    windows.append([workload, contention, step_seconds / config.batch_size])
    write_atomically(folder / WINDOWS, json.dumps(windows).encode())


def rows(point: Point, folder: Path) -> list[Row]:
    """Each window is predicted from the earlier ones alone. The first third only teaches."""
    windows, predictor, result = json.loads((folder / WINDOWS).read_text()), Predictor(), []
    for index, (workload, measured, actual) in enumerate(windows):
        contention = Contention(*measured)
        if index >= max(1, len(windows) // 3):
            _, before, last = windows[index - 1]
            guesses = {
                "error_given_load": predictor.seconds_per_sample(contention),
                "error_ahead": predictor.seconds_per_sample(Contention(*before)),
                "error_of_last_time": last,
            }
            errors = {name: abs(guess / actual - 1) for name, guess in guesses.items()}
            result.append({"window": index, "workload": workload, **contention._asdict(), **errors})
        predictor.record(contention, actual)
    return result


def _window(step: Callable[[], None]) -> tuple[Contention, float]:
    gauge, began, steps = Gauge([os.getpid()]), time.monotonic(), 0
    while (seconds := time.monotonic() - began) < WINDOW_SECONDS:
        step()
        steps += 1
    return gauge.read(), seconds / steps


@contextmanager
def _competing(workload: str, duty: float, folder: Path) -> Iterator[None]:
    command = [sys.executable, "-I", str(Path(__file__).with_name("competitor.py"))]
    arguments = [workload, str(duty), str(folder)]
    with subprocess.Popen(
        [*command, *arguments], stdout=subprocess.PIPE, preexec_fn=die_with_parent
    ) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield
        finally:
            process.kill()
