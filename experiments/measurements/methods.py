"""EDDL's methods against each other: the federated ones, and those of the papers."""

import pandas as pd
from federated_margins import TUNING_SEED, margins
from pages import listed

from eddl.studies.figures.methods import best_curves, scores_of
from measurements.numbers import number, percent, span, tenths, whole
from measurements.section import Blocks, Image, Section

DATA = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST"}
PARTITIONS = {"dirichlet": "Dirichlet", "shards": "shards"}


def federated(rows: pd.DataFrame) -> Blocks:
    found = pd.DataFrame(margins(rows))
    tuning = rows[(rows["seed"] == TUNING_SEED) & (rows["method"] != "auto")]
    tried = tuning.groupby(["data", "partition"])["run"].nunique()
    yield (
        "This simulates a 784-200-200-10 network on 16 nodes that keep their own rows, at 10 Mbps "
        "and `step_ms=100`. The rows are divided by a Dirichlet distribution with α = 0.3, or into "
        "two shards for each node. The six federated baselines train for 30 epochs, with one local "
        f"epoch in a job and no compression. Together they had {span(tried, whole)} settings tried "
        f"for each data set and partition, on seed {TUNING_SEED}. `auto` has its defaults, and so "
        "10 epochs."
    )
    yield Image("federated", "Test error against time and traffic, for each method")
    yield (
        "FedAvg and the best baseline then ran on seeds that tuned nothing. The table gives the "
        "final accuracy in percent, as a range over "
        f"{span(found.groupby(['data', 'partition']).size(), whole)} such seeds. Its last two "
        "columns compare the time and the bytes with which `auto` and the best baseline first "
        "reach the accuracy at which that baseline ends. They are 0 if `auto` never does."
    )
    yield [
        [
            *("Data", "Tuned FedAvg", "Best baseline", "`auto`", "`auto`, pooled rows"),
            *("Times as fast", "Times fewer bytes"),
        ],
        *(
            [
                f"{DATA[str(data)]}, {PARTITIONS[str(partition)]}",
                span(runs["fedavg %"], tenths),
                f"{span(runs['its %'], tenths)} "
                f"({listed([f'`{name}`' for name in runs['best baseline'].unique()])})",
                *(span(runs[column], tenths) for column in ("auto %", "pooled %")),
                *(span(runs[column], tenths) for column in ("times sooner", "times fewer bytes")),
            ]
            for (data, partition), runs in found.groupby(["data", "partition"])
        ),
    ]
    yield (
        "A plain `step_ms` charges nothing for compression, which favours `auto`. Its rules for "
        "rows that stay on their nodes were chosen on these two data sets, with other seeds. "
        "`python experiments/federated_margins.py` prints each seed's figures."
    )


def federated_headline(rows: pd.DataFrame) -> str:
    sooner = pd.DataFrame(margins(rows))["times sooner"]
    return (
        "On non-IID MNIST and Fashion-MNIST (16 simulated nodes, 10 Mbps), `auto` reaches the best "
        f"tuned federated baseline's accuracy {span(sooner, whole)} times as fast. The baselines "
        "do not compress, and `auto`'s time to compress is not counted."
    )


def papers_methods(rows: pd.DataFrame) -> Blocks:
    scores = scores_of(rows)
    tried = scores[scores["method"] != "auto"].groupby("method")["lr"].nunique()
    yield (
        "This simulates every method of the papers on 8 ODROIDs at the EDDL paper's pace, with "
        "PerNet on the synthetic data and half-duplex links of 100 Mbps. A straggler is 5 times "
        "slower than the other workers. `auto` brings its own optimiser and rates. Each other "
        f"method uses SGD and is tried at {span(tried, whole)} learning rates, which rise by "
        "factors of about 3 until the next one diverges. The one with the highest mean accuracy "
        "over the run is shown."
    )
    yield Image("methods", "Accuracy against time for each method")
    ends = best_curves(scores).sort_values("at").drop_duplicates("run", keep="last")
    counts = sorted(ends["stragglers"].unique())
    cells = {
        (row["stragglers"], row["method"]): f"{percent(row['accuracy'])} in {number(row['at'])} s"
        + (f", `lr={row['lr']:g}`" if row["lr"] else "")
        for row in ends.to_dict("records")
    }
    yield [
        ["Method", *(f"{count or 'No'} stragglers" for count in counts)],
        *(
            [f"`{method}`", *(cells.get((count, method), "") for count in counts)]
            for method in rows["method"].unique()
        ),
    ]
    yield (
        "A cell gives the final accuracy and time. Each run trains for 15 epochs, apart from "
        "`adaptive_tau`, which has a budget of 300 s. "
        "This pace charges nothing for compression, which favours `auto`."
    )


SECTIONS = (
    Section("Federated methods against `auto`", ("federated",), federated, federated_headline),
    Section("The papers' methods side by side", ("methods",), papers_methods),
)
