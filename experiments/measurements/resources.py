"""The time, memory and writes that EDDL takes on one machine."""

import pandas as pd
from pages import listed

from measurements.numbers import number, percent, whole
from measurements.section import Blocks, Section

MODELS = {"pernet": "PerNet", "lenet": "LeNet-5"}
RUNS = {
    "synthetic": "PerNet, synthetic data, 4 workers, 10 epochs",
    "naticusdroid": "PerNet, 70% of NATICUSdroid, 4 workers, 10 epochs",
    "mnist lenet": "LeNet-5, MNIST, 2 workers, 5 epochs",
    "mnist pernet async": "PerNet, MNIST, async, 2 workers, 2 epochs",
    "auto, 10 million parameters": "`auto`, an MLP of 10 million parameters (40 MB), synthetic "
    "data, 2 workers, 2 epochs",
    "auto, 141 MB of data": "`auto`, a small MLP, 141 MB of random rows, 2 workers, 1 epoch",
}


def step_time(rows: pd.DataFrame) -> Blocks:
    first = rows.iloc[0]
    yield (
        "A step is the forward pass, the backward pass and SGD with momentum, for a batch of "
        f"{first['batch_size']} on one thread. EDDL's NumPy code takes turns with the fastest of "
        f"PyTorch's eager variants, and each time is the median of {first['steps']} steps."
    )
    yield [
        ["Model", "EDDL, ms", "PyTorch, ms", "Ratio"],
        *(
            [
                MODELS[row["model"]],
                *(number(row[each]) for each in ("eddl_ms", "torch_ms")),
                f"{row['ratio']:.2f}",
            ]
            for row in rows.to_dict("records")
        ),
    ]
    yield (
        "Most of a PerNet step is matrix products, so the ratios depend on the CPU and on the "
        f"BLAS kernel. These are for NumPy {first['numpy']} with `{first['blas']}`, and PyTorch "
        f"{first['torch']} with MKL's fast kernels, as in the "
        "[unpaced race](#eight-workers-on-one-machine)."
    )


def step_time_headline(rows: pd.DataFrame) -> str:
    ratios = [f"{row['ratio']:.2f} ({MODELS[row['model']]})" for row in rows.to_dict("records")]
    return (
        f"On one thread with the {rows['blas'].iloc[0].split()[-1]} BLAS kernel, a NumPy training "
        f"step takes {listed(ratios)} of PyTorch's time."
    )


def footprint(rows: pd.DataFrame) -> Blocks:
    yield (
        "These runs have the default settings and real ranks on one machine. Unseen rows are the "
        "test rows that have no identical row in the training set."
    )
    yield [
        ["Run", "Accuracy", "On unseen rows", "A worker's peak MB", "The leader's peak MB"],
        *(
            [
                RUNS[row["case"]],
                *(percent(row[each]) for each in ("accuracy", "unseen_accuracy")),
                *(whole(row[each]) for each in ("worker_peak_mb", "leader_peak_mb")),
            ]
            for row in rows[rows["case"] != "waiting"].to_dict("records")
        ),
    ]
    waiting = rows[rows["case"] == "waiting"].iloc[0]
    yield (
        f"Over a paced round of {whole(waiting['train_seconds'])} s that is nearly all waiting, "
        f"the leader uses {percent(waiting['leader_cpu_share'])} of a core. A worker uses at most "
        f"{percent(waiting['worker_cpu_share'])}, its batch included."
    )


def long_runs(rows: pd.DataFrame) -> Blocks:
    is_gossip = rows["method"] == "gosgd"
    yield (
        "This asks whether memory and writes grow as a run goes on. It simulates a tiny MLP on 4 "
        "workers. The bytes are all that the process wrote from one checkpoint to the next, as the "
        "median of the last five. Most are the history of the jobs in between, so a faster machine "
        "writes more."
    )
    yield [
        ["Method", "Jobs", "Peak MB", "kB written for a checkpoint"],
        *(
            [
                *(f"`{row['method']}`", whole(row["jobs"])),
                *(number(row["peak_mb"]), whole(row["kb_a_checkpoint"])),
            ]
            for row in rows[~is_gossip].to_dict("records")
        ),
    ]
    peaks = [
        f"{number(row['peak_mb'])} MB "
        + ("on unshaped links" if pd.isna(row["mbps"]) else f"at {row['mbps']:g} Mbps")
        for row in rows[is_gossip].to_dict("records")
    ]
    yield (
        "It also simulates two GoSGD peers that push a model of 3 MB after half of their steps. "
        f"That run peaks at {listed(peaks)}."
    )


def importing(rows: pd.DataFrame) -> Blocks:
    yield (
        "This times `eddl data import` on 330,000 synthetic rows of 427 flags each. The file is a "
        "CSV unless the table says otherwise."
    )
    yield [
        ["Flags saved as", "File, MB", "Seconds", "Peak MB"],
        *(
            [row["form"], *(number(row[each]) for each in ("file_mb", "seconds", "peak_memory_mb"))]
            for row in rows.to_dict("records")
        ),
    ]
    yield "A flag takes one byte in memory. With one column of fractions, every cell takes four."


SECTIONS = (
    Section("A training step", ("step_time",), step_time, step_time_headline),
    Section("Accuracy and footprint", ("footprint",), footprint),
    Section("Long runs", ("long_runs",), long_runs),
    Section("Importing a table", ("import_table",), importing),
)
