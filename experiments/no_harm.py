"""Whether more workers ever make method=auto worse or later than one: results/no_harm.csv.

    pip install scikit-learn
    python experiments/no_harm.py DATA_FOLDER

DATA_FOLDER is the one that docs/development.md describes. All runs are simulated.
"""

import sys
from itertools import product
from pathlib import Path
from typing import Any

import benchmark
import pandas as pd
from sklearn import datasets

from eddl.cli.compose import configure
from eddl.sweep.cache import Cache
from eddl.sweep.procedure import Point
from eddl.sweep.processes import execute

WORKERS = (1, 2, 4, 8, 16, 32, 64)
SEEDS = (3, 4, 5)  # the limit on the workers was chosen on seeds 0 to 2
COMMON = "cluster=sim method=auto step_ms=100 net.mbps=10 score_every_epochs=1000"


def saved(name: str, features: Any, labels: Any) -> str:
    """The settings that read it."""
    path = benchmark.data_file(f"{name}.csv")
    pd.DataFrame(features).add_prefix("x").assign(label=labels).to_csv(path, index=False)
    return f"data=file data.path={path} data.label=label"


def cases(data: Path) -> dict[str, str]:
    made = datasets.make_classification(10_000, 20, n_informative=10, n_classes=4, random_state=1)
    table, images = saved("synthetic", *made), data / "cifar10/cifar-10-binary-subset.tar.gz"
    small = {
        name: f"{saved(name, *getattr(datasets, f'load_{name}')(return_X_y=True))} model=mlp"
        for name in ("wine", "iris", "breast_cancer")
    }
    return small | {
        "batch norm": f"{table} model=torch model.module=deep_network:Network epochs=3",
        "latency": f"{table} model=mlp model.hidden=[64,64] net.latency_ms=300 epochs=5",
        "cifar10 subset": f"data=cifar10 data.path={images} model=lenet net.mbps=100",
    }


def main(data: str) -> None:
    names: dict[Point, str] = {}
    for (name, settings), workers, seed in product(cases(Path(data)).items(), WORKERS, SEEDS):
        arguments = tuple(f"{COMMON} {settings} workers={workers} seed={seed}".split())
        names[Point(configure(arguments), arguments)] = name

    def ended(point: Point, seconds: float, error: str | None) -> None:
        if error:
            sys.exit(f"{' '.join(point.arguments)} failed: {error}")

    cache, rows = Cache(benchmark.RUNS), []
    execute(list(names), cache, ended)
    for point, name in names.items():
        summary = benchmark.summary(cache.folder(point))
        key = {"case": name, "workers": point.config.workers, "seed": point.config.seed}
        rows.append(
            key | {each: summary[each] for each in ("topology", "accuracy", "train_seconds")}
        )
    benchmark.publish("no_harm", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
