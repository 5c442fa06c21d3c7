"""Time one training step of eddl.nn and of PyTorch, side by side on one thread.

    python experiments/step_time.py [--out FILE]    writes results/step_time.csv

A step is forward, backward and SGD with momentum and weight decay, on 128 random entries.
PyTorch is tried in each eager variant below, and is represented by its fastest.
"""

import argparse
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle, pairwise, product
from pathlib import Path

import benchmark
import numpy as np
import pandas as pd
import threadpoolctl
import torch
import torch_twins

from eddl.nn import Model, ModelSettings, OptimizerSettings, build_model, build_optimizer
from eddl.nn.interface import Labels, Shape, Tensor
from eddl.sweep.provenance import provenance

BATCH_SIZE = 128
CASES = {
    "pernet": (torch_twins.pernet, (427,), 71),
    "lenet": (torch_twins.lenet, (1, 28, 28), 10),
}
SGD = OptimizerSettings()
AUDITION_ROUNDS = 4
FINALISTS = 3
STEPS_PER_TURN = 4

Batches = list[tuple[Tensor, Labels]]


@dataclass
class Contender:
    step: Callable[[], None]
    flush_denormals: bool = False


def eddl_step(model: Model, batches: Batches) -> Callable[[], None]:
    weights = model.initial_weights(0)
    gradient = np.empty_like(weights)
    optimizer = build_optimizer(SGD, SGD.default_lr, model.size)
    feed = cycle(batches)

    def step() -> None:
        model.gradient(weights, *next(feed), gradient)
        optimizer.step(weights, gradient)

    return step


def torch_step(
    twin: torch.nn.Module, batches: Batches, layout: str, sgd: str, set_to_none: bool
) -> Callable[[], None]:
    tensors = [(torch.tensor(inputs), torch.tensor(labels).long()) for inputs, labels in batches]
    # The inputs are converted here, off the clock.
    if layout == "channels_last":
        for parameter in twin.parameters():
            if parameter.dim() == 4:
                parameter.data = parameter.data.to(memory_format=torch.channels_last)
        tensors = [(x.to(memory_format=torch.channels_last), y) for x, y in tensors]
    elif layout == "mkldnn":
        tensors = [(x.to_mkldnn(), y) for x, y in tensors]
    optimizer = torch_twins.optimizer(
        twin.parameters(), SGD, SGD.default_lr, foreach=sgd == "foreach", fused=sgd == "fused"
    )
    feed = cycle(tensors)

    def step() -> None:
        inputs, labels = next(feed)
        optimizer.zero_grad(set_to_none)
        torch.autograd.backward(torch.nn.functional.cross_entropy(twin(inputs).to_dense(), labels))
        optimizer.step()

    return step


def torch_variants(name: str, model: Model, batches: Batches) -> Iterator[tuple[str, Contender]]:
    build_twin, shape, classes = CASES[name]
    layouts = ["contiguous"]
    layouts += ["channels_last"] if len(shape) == 3 else []
    layouts += ["mkldnn"] if torch.backends.mkldnn.is_available() else []  # type: ignore[no-untyped-call]
    for layout, sgd, set_to_none, flush in product(
        layouts, ["loop", "foreach", "fused"], [True, False], [True, False]
    ):
        twin = build_twin(shape, classes)
        torch_twins.load(twin, model.initial_weights(0))
        if layout == "mkldnn":  # its pooling needs its own output for the backward pass
            for before, relu in pairwise(twin):
                if isinstance(before, torch.nn.MaxPool2d) and isinstance(relu, torch.nn.ReLU):
                    relu.inplace = False
        label = [layout, sgd] + ["set_to_none"] * set_to_none + ["flush_denormal"] * flush
        yield " ".join(label), Contender(torch_step(twin, batches, layout, sgd, set_to_none), flush)


def race(contenders: Mapping[str, Contender], rounds: int) -> dict[str, list[float]]:
    """Milliseconds of CPU time for each step. Short turns spread any disturbance over all."""
    step_ms: dict[str, list[float]] = {label: [] for label in contenders}
    for _, (label, contender) in product(range(rounds), contenders.items()):
        # The flag belongs to the thread, so left on it would help NumPy too.
        torch.set_flush_denormal(contender.flush_denormals)
        contender.step()  # refills the caches after the other contenders' turns
        for _ in range(STEPS_PER_TURN):
            start = time.thread_time()
            contender.step()
            step_ms[label].append(1000 * (time.thread_time() - start))
    return step_ms


def random_batches(shape: Shape, classes: int) -> Batches:
    random = np.random.default_rng(0)
    inputs = random.random((8, BATCH_SIZE, *shape), np.float32)
    labels = random.integers(classes, size=(8, BATCH_SIZE), dtype=np.int32)
    return list(zip(inputs, labels, strict=True))


def compare(name: str, rounds: int) -> dict[str, object]:
    _, shape, classes = CASES[name]
    model = build_model(ModelSettings(name), shape, classes)
    batches = random_batches(shape, classes)
    variants = dict(torch_variants(name, model, batches))
    audition = race(variants, AUDITION_ROUNDS)
    finalists = sorted(variants, key=lambda label: float(np.median(audition[label])))[:FINALISTS]
    contenders = {label: variants[label] for label in finalists}
    step_ms = race({"eddl": Contender(eddl_step(model, batches)), **contenders}, rounds)
    best = min(finalists, key=lambda label: float(np.median(step_ms[label])))
    row: dict[str, object] = {"model": name, "batch_size": BATCH_SIZE, "steps": len(step_ms[best])}
    for system, times in {"eddl": step_ms["eddl"], "torch": step_ms[best]}.items():
        for column, quantile in {"ms": 0.5, "q1_ms": 0.25, "q3_ms": 0.75}.items():
            row[f"{system}_{column}"] = round(float(np.quantile(times, quantile)), 2)
    row["ratio"] = round(float(np.median(step_ms["eddl"]) / np.median(step_ms[best])), 3)
    return row | {"torch_variant": best}


def libraries() -> dict[str, str]:
    blas = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    keys = "internal_api", "version", "architecture"
    return {
        "python": platform.python_version(),
        "numpy": np.__version__,
        "blas": "; ".join(" ".join(pool.get(key) or "" for key in keys) for pool in blas),
        "torch": torch.__version__,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, help="write this file in place of the usual table")
    parser.add_argument("--rounds", type=int, default=50, help="turns for each finalist")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    torch.set_num_threads(1)
    # After a block this large is freed, glibc keeps freed memory for reuse. PyTorch allocates
    # in every step, and would otherwise pay for page faults.
    np.empty(31 << 20, np.uint8)
    with threadpoolctl.threadpool_limits(1):
        rows = [compare(name, arguments.rounds) | libraries() for name in CASES]
    if arguments.out:
        arguments.out.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(rows).assign(**provenance()).to_csv(arguments.out, index=False)
    else:
        benchmark.publish("step_time", rows)
    summary = "{model}: {eddl_ms} ms, PyTorch {torch_ms} ms ({torch_variant}), ratio {ratio}"
    for row in rows:
        print(summary.format_map(row))


if __name__ == "__main__":
    main()
