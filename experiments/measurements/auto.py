"""What more workers give method=auto, and what each of its parts gives."""

from math import isnan

import pandas as pd
from pages import listed

from measurements.numbers import median_seconds, percent, span, speedup, tenths, time_to_target
from measurements.race import TASKS, seeds, task_title
from measurements.section import Blocks, Image, Section

CASES = {
    "wine": "Wine, MLP",
    "iris": "Iris, MLP",
    "breast_cancer": "Breast cancer, MLP",
    "batch norm": "Synthetic table, 10 layers with batch norm, 3 epochs",
    "latency": "Synthetic table, MLP, 5 epochs, 300 ms of latency",
    "cifar10 subset": "CIFAR-10 subset, LeNet-5, 10 epochs",
}


def clusters(table: pd.DataFrame) -> dict[tuple[str, int], pd.DataFrame]:
    """The simulated runs by task and workers. Of a run that is there twice, the later counts."""
    runs = table[table["clock"] == "virtual"]
    runs = runs.drop_duplicates(["task", "workers", "seed"], keep="last")
    return {
        (task, workers): runs[(runs["task"] == task) & (runs["workers"] == workers)]
        for task in TASKS
        for workers in sorted(runs["workers"][runs["task"] == task].unique())
    }


def gains(table: pd.DataFrame) -> dict[tuple[str, int], float]:
    """Each cluster's speed-up over one board, where both reached the target."""
    runs = clusters(table)
    found = {
        (task, workers): speedup(rows, runs[task, 0])
        for (task, workers), rows in runs.items()
        if workers and (task, 0) in runs
    }
    return {key: gain for key, gain in found.items() if not isnan(gain)}


def more_boards(table: pd.DataFrame) -> Blocks:
    yield (
        "This simulates `auto` on the tasks, boards and link of [the race](#on-emulated-pi-4s), "
        "with every cost charged. One board alone has the same optimiser. On MNIST and "
        "Fashion-MNIST it takes the better of its defaults and the best of several settings of the "
        "batch size, the learning rate and the averaging. On Shakespeare it has its defaults. Each "
        f"time is the median of seeds {seeds(table)}, with the range in brackets."
    )
    speedups = gains(table)
    yield [
        ["Task", "Workers", "Simulated seconds", "Epochs", "Speed-up over one board"],
        *(
            [
                task_title(task),
                str(workers or "One board"),
                time_to_target(rows),
                tenths(rows["epochs"].median()),
                tenths(speedups[task, workers]) if (task, workers) in speedups else "",
            ]
            for (task, workers), rows in clusters(table).items()
        ),
    ]
    yield (
        "The times leave out the sending of the training rows, which [a plan]"
        "(#a-plan-against-the-testbed) counts. A cluster also has a board for its leader."
    )


def more_boards_headline(table: pd.DataFrame) -> str:
    eight = [gain for (_, workers), gain in gains(table).items() if workers == 8]
    return (
        f"Simulated, eight such workers are {span(eight, tenths)} times as fast as one board, "
        f"on {len(eight)} tasks."
    )


def no_harm(runs: pd.DataFrame) -> Blocks:
    many = f"{runs['workers'][runs['workers'] > 1].min()} to {runs['workers'].max()} workers"
    yield (
        "This asks whether more workers make a short run of `auto` less accurate or slower than "
        "one worker does. The runs are simulated with `step_ms=100` at 10 Mbps, or 100 Mbps for "
        "CIFAR-10. The synthetic table is scikit-learn's `make_classification`, with 10,000 rows, "
        f"20 columns and 4 classes. Each figure is a mean over seeds {seeds(runs)}."
    )
    runs = runs.assign(training=runs["topology"].str.split("-").str[-1].astype(int))
    lines = [["Case", "One worker", many, "Most workers that train"]]
    changes = []
    for case, rows in runs.groupby("case", sort=False):
        means = rows.groupby("workers")[["accuracy", "train_seconds"]].mean()
        one, more = means.iloc[:1], means.iloc[1:]
        cells = (
            f"{span(each['accuracy'], percent)} in {span(each['train_seconds'])} s"
            for each in (one, more)
        )
        lines.append([CASES[str(case)], *cells, str(rows["training"].max())])
        changes.append(
            (
                100 * (one["accuracy"].iloc[0] - more["accuracy"].min()),
                more["train_seconds"].max() / one["train_seconds"].iloc[0],
            )
        )
    yield lines
    loss, time = map(max, zip(*changes, strict=True))
    yield (
        f"At worst, more workers lose {tenths(max(0, loss))} points of accuracy and take "
        f"{time:.2f} times as long. In a short run `auto` leaves workers idle, and its limits for "
        "that were chosen on these same cases, with seeds 0 to 2."
    )


def ablation(mnist: pd.DataFrame, fashion: pd.DataFrame, synthetic: pd.DataFrame) -> Blocks:
    yield (
        "Each run takes one part of `auto` away or replaces it, on 8 simulated Pi 4s on Wi-Fi with "
        "every cost charged. The table gives the simulated seconds to the target. On the real data "
        f"they are the median of seeds {seeds(mnist)}, with the range in brackets."
    )
    yield Image("ablation.mnist", "The ablation on MNIST")
    yield Image("ablation.fashion", "The ablation on Fashion-MNIST")
    tables = {"MNIST": mnist, "Fashion-MNIST": fashion, "the synthetic data": synthetic}
    cases = {
        name: dict(iter(rows.drop_duplicates("run").groupby("case", sort=False)))
        for name, rows in tables.items()
    }
    yield [
        ["Case", task_title("mnist"), task_title("fashion_mnist"), "Synthetic data, PerNet, 96%"],
        *(
            [str(case), *(time_to_target(each.get(case, mnist[:0])) for each in cases.values())]
            for case in cases["MNIST"]
        ),
    ]
    findings = ["The constants of `auto` were chosen on the two real data sets."]
    for name, runs in cases.items():
        to_beat = median_seconds(runs.pop("auto"))
        if level := [
            f'"{case!s}"' for case, rows in runs.items() if median_seconds(rows) <= to_beat
        ]:
            findings.append(f"On {name}, `auto` is no faster than {listed(level)}.")
    yield " ".join(findings)
    yield (
        "A difference within the ranges shows little. The rounding of another BLAS kernel can move "
        "a time as much as another seed does, so `auto`'s row need not match [the same runs above]"
        "(#one-board-against-many)."
    )


SECTIONS = (
    Section("One board against many", ("auto_on_boards",), more_boards, more_boards_headline),
    Section("More workers on a short run", ("no_harm",), no_harm),
    Section(
        "What each part gives",
        ("ablation.mnist", "ablation.fashion", "ablation"),
        ablation,
    ),
)
