"""What a profile of this machine predicts, against what the machine takes: results/costs.csv.

    python experiments/costs.py           the models that the constants were not fitted on
    python experiments/costs.py fitted    those that they were, in results/costs.fitted.csv

It takes about six minutes, and needs PyTorch and an idle machine. All work is on one thread.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import benchmark
import numpy as np
import yaml
from threadpoolctl import threadpool_limits

import eddl
from eddl.algorithms.aggregation import Update
from eddl.cli.compose import configure
from eddl.cluster.doctor.profile import measure_device
from eddl.codecs import CODECS
from eddl.config import Config
from eddl.cost import Meter, charge_passes
from eddl.devices.rates import median_seconds
from eddl.devices.workload import Workload
from eddl.nn import Model, build_model
from eddl.node.compression import Compression, Origin, Uplink

REPEATS, TURNS = 3, 5
WORKERS = 8
RATIO = 120

Row = dict[str, Any]


def rows_of(shape: list[int], steps: int, batch: int, *settings: str) -> tuple[str, ...]:
    options = f"data.loader_options={{shape:{shape},rows:{steps * batch * 5 // 4}}}"
    return "data.loader=cost_models:random_rows", options, f"batch_size={batch}", *settings


def module(name: str) -> tuple[str, str]:
    return "model=torch", f"model.module=cost_models:{name}"


IMAGE = [3, 32, 32]
CHARACTERS = f"task={benchmark.ROOT / 'examples/characters/task.yaml'}"
STEPS = {
    "fitted": {
        "PerNet, NumPy": rows_of([427], 100, 128),
        "PerNet with Adam, NumPy": rows_of([784], 100, 128, "optimizer=adam"),
        "LeNet-5, NumPy": rows_of([1, 28, 28], 100, 128, "model=lenet"),
        "Linear SVM, NumPy": rows_of([100], 400, 32, "model=svm"),
        "MLP 400-300×4, PyTorch": rows_of([400], 150, 128, *module("dense")),
        "AlexNet, PyTorch": rows_of(IMAGE, 8, 32, "model=alexnet"),
        "SqueezeNet, PyTorch": rows_of(IMAGE, 8, 32, "model=squeezenet"),
        "MobileNetV2, PyTorch": rows_of(IMAGE, 8, 16, "model=mobilenet_v2"),
    },
    "held_out": {
        "MLP 86-32, NumPy": rows_of([86], 400, 64, "model=mlp", "model.hidden=[32]"),
        "MLP 600-200-200, NumPy": rows_of([600], 200, 32, "model=mlp", "model.hidden=[200,200]"),
        "MLP 1000-2500-2500 with Adam, NumPy": rows_of(
            [1000], 20, 128, "model=mlp", "model.hidden=[2500,2500]", "optimizer=adam"
        ),
        "LeNet-5 on 3×48×48, NumPy": rows_of([3, 48, 48], 50, 64, "model=lenet"),
        "MLP 200-512×4, PyTorch": rows_of(
            [200], 100, 96, *module("dense"), "model.arguments.width=512"
        ),
        "Three convolutions, PyTorch": rows_of(IMAGE, 30, 64, *module("convolutional")),
        "ResNet with batch norm, PyTorch": rows_of(IMAGE, 10, 32, *module("resnet")),
        "Transformer with AdamW, PyTorch": (CHARACTERS, "data.path=text.txt", "batch_size=8"),
    },
}
# The shape of an entry, and the settings, of the models for the codecs and the leader's round.
VECTORS = {
    "fitted": {
        "PerNet": (427, ["model=pernet"]),
        "MLP 300-128-128-64": (300, ["model=mlp", "model.hidden=[128,128,64]"]),
        "MLP 600-200-200": (600, ["model=mlp", "model.hidden=[200,200]"]),
        "MLP 784-1024-512": (784, ["model=mlp", "model.hidden=[1024,512]"]),
        "MLP 3000-1500-100": (3000, ["model=mlp", "model.hidden=[1500,100]"]),
        "MLP 500-400-300": (500, ["model=mlp", "model.hidden=[400,300]"]),
        "MLP 1200-1000-800-200": (1200, ["model=mlp", "model.hidden=[1000,800,200]"]),
    },
    "held_out": {
        "MLP 300-500-200": (300, ["model=mlp", "model.hidden=[500,200]"]),
        "MLP 900-1100-600": (900, ["model=mlp", "model.hidden=[1100,600]"]),
    },
}


def step_rows(models: dict[str, tuple[str, ...]], profile: str) -> Iterator[Row]:
    """The median over the jobs of a real rank, each of which is a gradient and an update.

    It is from the quickest of several runs, since other tenants of a shared machine slow it by up
    to 40% for minutes at a time. The models take turns, so that each has runs far apart.
    """

    def train(name: str, *more: str) -> eddl.Results:
        common = ("method=async", "workers=0", "epochs=1", "threads=1", "lr=1e-4")
        with redirect_stdout(None):
            return eddl.train(*models[name], *common, *more)

    def seconds(run: eddl.Results) -> float:
        return float(run.jobs["compute_seconds"].median())

    turns = [{name: seconds(train(name)) for name in models} for _ in range(TURNS)]
    for name in models:
        predicted = train(name, "cluster=sim", f"device={profile}")
        real = [turn[name] for turn in turns]
        times = row("step", name, predicted.summary["parameters"], min(real), seconds(predicted))
        yield times | {"slowest_run_ms": 1000 * max(real)}


def row(work: str, model: str, parameters: int, real: float, predicted: float) -> Row:
    times = {"real_ms": 1000 * real, "predicted_ms": 1000 * predicted}
    error = {"error_percent": 100 * (predicted / real - 1)}
    return {"work": work, "model": model, "parameters": parameters, **times, **error}


def times_of(
    work: Callable[[], object], config: Config, size: int, rank: int = 1
) -> tuple[float, float]:
    real, meter = median(median_seconds(work, 0.3) for _ in range(REPEATS)), Meter(4 * size)
    meter.run(work)
    return real, Workload(size).rates(config, rank).seconds(meter.cost)


def codec_rows(name: str, network: Model, config: Config) -> Iterator[Row]:
    """As a worker uses it, with the error feedback. So packing also decodes."""
    weights, random = network.initial_weights(0), np.random.default_rng(0)
    values = weights + 1e-3 * random.standard_normal(network.size, np.float32)
    for kind, build in CODECS.items():
        uplink = Uplink(build(network.blocks), build(network.blocks), Origin(weights))
        pack = partial(uplink.pack, values, values.nbytes // RATIO)
        works: dict[str, Callable[[], object]] = {
            "pack": pack,
            "unpack": partial(uplink.unpack, pack(), 0, False),
        }
        for direction, work in works.items():
            yield row(
                f"{kind} {direction}", name, network.size, *times_of(work, config, len(values))
            )


def leaders_round(config: Config, network: Model) -> Callable[[], None]:
    """From the workers' updates to their next jobs."""
    model, random = config.build_global_model(network), np.random.default_rng(0)
    aggregator, budget = model.aggregators[config.method.aggregation], 4 * network.size // RATIO
    codecs = Compression(*config.build_codecs(network, 0), Origin(model.weights))
    sent: list[Any] = [*1e-3 * random.standard_normal((WORKERS, network.size), np.float32)]
    if config.method.is_coded:
        sent = [codecs.up.encode(each, budget) for each in sent]

    def coded_round() -> None:
        model.advance_by(codecs.downlink.mean_of(sent, [1] * WORKERS))
        for rank in range(WORKERS):
            codecs.downlink.pack(rank, model.weights, budget)

    def gradient_round() -> None:
        base = model.weights
        updates = (Update(rank, each, base, round_weight=WORKERS) for rank, each in enumerate(sent))
        gradient = aggregator.combine(base, [*map(aggregator.add, updates)])
        charge_passes(2)
        model.optimizer.step(weights := base.copy(), gradient)
        model.advance(weights)

    return coded_round if config.method.is_coded else gradient_round


def vector_rows(models: dict[str, tuple[int, list[str]]], profile: str) -> Iterator[Row]:
    for name, (features, settings) in models.items():
        for method in ("auto", "sync"):
            config = configure(
                [*settings, f"method={method}", f"workers={WORKERS}", f"device={profile}"]
            )
            network = build_model(config.model, (features,), 10)
            times = times_of(leaders_round(config, network), config, network.size, rank=0)
            yield row(f"leader's round, {method}", name, network.size, *times)
        yield from codec_rows(name, network, config)


def main(which: str = "held_out") -> None:
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parent)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        letters = np.random.default_rng(0).integers(32, 97, 80_000, np.uint8)
        Path("text.txt").write_bytes(letters.tobytes())
        Path("host.yaml").write_text(text := yaml.safe_dump(measure_device("host")))
        rows = [*vector_rows(VECTORS[which], "host.yaml")]
        rows = [*step_rows(STEPS[which], "host.yaml"), *rows]
    print(text)
    rows = [each | {"blas": benchmark.blas_kernel()} for each in rows]
    benchmark.publish("costs.fitted" if which == "fitted" else "costs", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
