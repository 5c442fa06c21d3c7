"""What aggregated points really cost, on one core and one peer's data, and what is charged."""

import json
import time
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from eddl.algorithms import effort
from eddl.data.shards import load_all
from eddl.nn import build_model
from eddl.protocols.gossip.points import PIPELINES, Samples, averaged, divided
from eddl.record.files import write_atomically
from eddl.sweep.point import Point, Row

TIMES = "times.json"
REPEATS, TIMED_STEPS = 3, 20


def programs(point: Point) -> dict[str, str]:
    return {}


def seconds(point: Point) -> float:
    return 3.0


def perform(point: Point, folder: Path) -> None:
    config, method = point.config, point.config.method
    data, parts = load_all(config.data, config.holders, config.seed)
    table = Samples(data.schema, parts[config.holders[0]])
    model = build_model(config.model, data.schema.shape, len(data.schema.classes))
    weights, random = model.initial_weights(config.seed), np.random.default_rng(config.seed)
    ratio, labels = method.aggregation_ratio, table.entries.labels
    batch = np.arange(min(config.batch_size, len(labels)))

    def step() -> None:
        gradient = np.empty_like(weights)
        model.gradient(weights, data.schema.inputs(table.entries, batch), labels[batch], gradient)
        optimizer.step(weights.copy(), gradient)

    optimizer = config.build_global_model(model).optimizer
    with threadpool_limits(1):
        reduce = partial(PIPELINES[method.pipeline].reduce, table, ratio, random)
        divide = partial(divided, reduce(), labels, method.pipeline, ratio, random)
        average = partial(averaged, table, divide())
        points = average()
        stages: dict[str, Callable[[], object]] = {
            "reducing": reduce,
            "dividing": divide,
            "averaging": average,
        }
        times = {f"{name}_seconds": _median_seconds(work, REPEATS) for name, work in stages.items()}
        times["scoring_seconds"] = _median_seconds(partial(points.losses, model, weights), REPEATS)
        sample_seconds = _median_seconds(step, TIMED_STEPS) / len(batch)
    step_ms = effort.reference_step_ms(config.model.name, model.size)
    charged = effort.building_samples(len(labels), prod(data.schema.shape), step_ms)
    times |= {
        "epoch_seconds": sample_seconds * len(labels),
        "charged_building_seconds": sample_seconds * charged,
        "charged_scoring_seconds": sample_seconds * effort.FORWARD_SHARE * len(points.labels),
    }
    write_atomically(folder / TIMES, json.dumps(times).encode())


def rows(point: Point, folder: Path) -> list[Row]:
    method = point.config.method
    about = {"pipeline": method.pipeline, "aggregation_ratio": method.aggregation_ratio}
    return [about | json.loads((folder / TIMES).read_text())]


def _median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times))
