"""The study of EdgeGossip: its runs, the cost of its aggregated points, and its predictor."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from statistics import median
from timeit import repeat

import numpy as np
from threadpoolctl import threadpool_limits

from eddl.algorithms import effort
from eddl.cluster.processes import die_with_parent
from eddl.config import Config
from eddl.config.method import MethodSettings
from eddl.data import Entries, Schema
from eddl.data.load import load_dataset
from eddl.data.shards import load_all
from eddl.errors import require
from eddl.nn import build_model
from eddl.node.port import Contention
from eddl.protocols.gossip.points import PIPELINES, Samples, averaged, divided
from eddl.protocols.gossip.selection import Predictor
from eddl.record.files import write_atomically
from eddl.runtimes.device import SHORTEST_SECONDS, Gauge
from eddl.sweep.procedure import Point, Procedure, Row
from eddl.sweep.training import BYTES, epochs_trained, read_history, read_summary

TIMES = "times.json"
REPEATS, TIMED_STEPS = 3, 20
WINDOWS = "windows.json"
WORKLOADS = ("count", "sort", "send")
WINDOW_SECONDS = SHORTEST_SECONDS + 0.01
WINDOWS_PER_PHASE = 3


class Gossip(Procedure):
    """A run of a gossip method, and when it first scored the accuracy of the label `mark`.

    With `curve`, a row for each `score` and its time `at` comes before the run's own row.
    """

    def __init__(self, curve: bool = False) -> None:
        self._has_curve = curve

    def rows(self, point: Point, folder: Path) -> list[Row]:
        method, summary = point.config.method, read_summary(folder)
        curve = read_history(folder, "curve")
        # A run that stops at its target ends before its peers have compared their weights.
        end: Row = next(
            (each for each in summary["events"][::-1] if each["kind"] == "agreement"), {}
        )
        uses_points = method.balance and method.selection == "points"
        about = {
            "selection": _selection_of(method),
            "by_class": method.by_class if uses_points else None,
            "pipeline": method.pipeline if uses_points else None,
            "aggregation_ratio": method.aggregation_ratio if uses_points else None,
            "epochs": point.config.epochs if end else epochs_trained(summary),
        }
        marked = curve[curve.accuracy >= point.labels.get("mark", 1)]
        result = {
            "seconds_to_mark": marked.seconds.min(),
            **{k: summary[k] for k in ("train_seconds", "accuracy", "samples_trained", *BYTES)},
            **{k: end.get(k) for k in ("building_seconds", "scoring_seconds", "spread")},
        }
        pairs = zip(curve.seconds, curve.accuracy, strict=True) if self._has_curve else ()
        return [*(about | {"at": at, "score": score} for at, score in pairs), about | result]


def _selection_of(method: MethodSettings) -> str:
    """What a slow peer trains: all, random, points (drawn by loss), top or top_by_class."""
    if not method.balance:
        return "all"
    if method.selection == "points" and method.sampling == "top":
        return "top_by_class" if method.by_class else "top"
    return method.selection


class PointsCost(Procedure):
    """What aggregated points really cost, on one core and one peer's data, and what is charged."""

    def seconds(self, point: Point) -> float:
        return 3.0

    def perform(self, point: Point, folder: Path) -> None:
        config, method = point.config, point.config.method
        data, parts = load_all(config.data, config.holders, config.seed)
        table = Samples(data.schema, parts[config.holders[0]].train)
        model = build_model(config.model, data.schema.shape, len(data.schema.classes))
        weights, random = model.initial_weights(config.seed), np.random.default_rng(config.seed)
        ratio, labels = method.aggregation_ratio, table.entries.labels
        with threadpool_limits(1):
            reduce = partial(PIPELINES[method.pipeline].reduce, table, ratio, random)
            divide = partial(divided, reduce(), labels, method.pipeline, ratio, random)
            average = partial(averaged, table, divide())
            points = average()
            times = {
                "reducing_seconds": _median_seconds(reduce),
                "dividing_seconds": _median_seconds(divide),
                "averaging_seconds": _median_seconds(average),
                "scoring_seconds": _median_seconds(partial(points.losses, model, weights)),
            }
            step = _training_step(config, data.schema, table.entries)
            sample_seconds = _median_seconds(step, TIMED_STEPS) / config.batch_size
        step_ms = effort.reference_step_ms(config.model.name, model.size)
        charged = effort.building_samples(len(labels), prod(data.schema.shape), step_ms)
        times |= {
            "epoch_seconds": sample_seconds * len(labels),
            "charged_building_seconds": sample_seconds * charged,
            "charged_scoring_seconds": sample_seconds * effort.FORWARD_SHARE * len(points.labels),
        }
        write_atomically(folder / TIMES, json.dumps(times).encode())

    def rows(self, point: Point, folder: Path) -> list[Row]:
        method = point.config.method
        about = {"pipeline": method.pipeline, "aggregation_ratio": method.aggregation_ratio}
        return [about | json.loads((folder / TIMES).read_text())]


class PredictorAccuracy(Procedure):
    """The performance predictor's error, while real programs compete with training for one core."""

    def programs(self, point: Point) -> dict[str, str]:
        require(sys.platform == "linux", "procedure: predictor pins programs to a core, on Linux.")
        return {}

    def seconds(self, point: Point) -> float:
        return float(point.labels["phases"] * (WINDOWS_PER_PHASE * WINDOW_SECONDS + 0.2) + 2)

    def perform(self, point: Point, folder: Path) -> None:
        config, random = point.config, np.random.default_rng(point.config.seed)
        data = load_dataset(config.data)
        step = _training_step(config, data.schema, data.train)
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

    def rows(self, point: Point, folder: Path) -> list[Row]:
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
                load = {f"competing_{name}": value for name, value in contention._asdict().items()}
                result.append({"window": index, "workload": workload, **load, **errors})
            predictor.record(contention, actual)
        return result


def _training_step(config: Config, schema: Schema, entries: Entries) -> Callable[[], None]:
    """A function that trains a new model on one more random batch."""
    network = build_model(config.model, schema.shape, len(schema.classes))
    model, random = config.build_global_model(network), np.random.default_rng(config.seed)

    def step() -> None:
        batch, gradient = (
            random.integers(len(entries), size=config.batch_size),
            model.weights.copy(),
        )
        inputs = schema.inputs(entries, batch)
        network.gradient(model.weights, inputs, entries.labels[batch], gradient)
        model.optimizer.step(model.weights, gradient)

    return step


def _median_seconds(work: Callable[[], object], repeats: int = REPEATS) -> float:
    return median(repeat(work, repeat=repeats, number=1))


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
