"""Quantities that both a figure and a claim derive from a table."""

from itertools import pairwise

import numpy as np
import pandas as pd

from eddl.figures import origin
from eddl.figures.curves import Curve, Point, select

EQUAL_MARGIN = 0.005  # of accuracy


def with_batch_seconds(rows: pd.DataFrame) -> pd.DataFrame:
    batch = rows["compute_seconds"] + rows["sync_seconds"]
    return rows.assign(batch_seconds=batch, sync_share=rows["sync_seconds"] / batch)


def with_layout(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds whether the cluster is flat, split as it was told (fixed), or planned."""
    asked = rows["topology"].fillna("")
    layout = pd.Series("fixed", index=rows.index)
    layout[asked == "auto"] = "planned"
    layout[asked.str.fullmatch(r"(1-\d+)?")] = "flat"
    return rows.assign(layout=layout)


def scored(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that have an accuracy, at the bandwidth that has most of them."""
    rows = rows.dropna(subset="accuracy")
    return select(rows, mbps=rows["mbps"].mode().iloc[0]) if len(rows) else rows


def matched_epochs(rows: pd.DataFrame) -> tuple[int, int] | None:
    """Epochs of sync and of async in the ratio 2:3, where the paper finds equal accuracy."""
    epochs = origin.values(rows, "epochs")
    pairs = [(int(two), int(three)) for three in epochs for two in epochs if 3 * two == 2 * three]
    return pairs[-1] if pairs else None


def time_ratios(rows: pd.DataFrame) -> pd.DataFrame:
    """Async's rows, with the `ratio` of their time to sync's at the matched epochs."""
    sync_epochs, async_epochs = matched_epochs(rows) or (None, None)
    keys = ["cluster", "mbps", "workers", "seed"]
    sync = select(rows, method="sync", epochs=sync_epochs).sort_values("extrapolated")
    pairs = select(rows, method="async", epochs=async_epochs).merge(
        sync.drop_duplicates(keys)[[*keys, "train_seconds"]], on=keys, suffixes=("", "_of_sync")
    )
    return pairs.assign(ratio=pairs["train_seconds"] / pairs["train_seconds_of_sync"])


def inflection_size(ratios: Curve) -> int | None:
    """The cluster size from which async stays the faster."""
    size = None
    for workers in sorted(ratios, reverse=True):
        if not Point(1).exceeds(ratios[workers]):
            break
        size = workers
    return size


def saturation_size(buc: Curve) -> int | None:
    """The first size after which BUC does not rise: the paper's rule."""
    sizes = (size for size, larger in pairwise(buc) if buc[larger].mean <= buc[size].mean)
    return next(sizes, None)


def equal_accuracy(runs: pd.DataFrame) -> float:
    """Just below what sync scores after two thirds of its epochs, as the paper's sync-20 does."""
    sync = select(runs, case="sync").dropna(subset="accuracy")
    scores = sync[sync["epochs"] <= 2 * sync["epochs"].max() / 3].groupby("epochs")["accuracy"]
    return float(scores.mean().iloc[-1]) - EQUAL_MARGIN if len(scores) else np.nan


def times_to(accuracy: float, runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each seed. A run that never `reached` the accuracy counts with its whole time."""
    by_seed = runs.groupby("seed")
    seconds = pd.Series({seed: seconds_to(accuracy, run) for seed, run in by_seed})
    taken = seconds.fillna(by_seed["train_seconds"].max())
    return pd.DataFrame({"reached": seconds.notna(), "train_seconds": taken})


def seconds_to(accuracy: float, run: pd.DataFrame) -> float:
    """When a run first scored this, on a line between two scores. NaN if it never did."""
    run = run.dropna(subset="accuracy").sort_values("epochs")
    reached = np.flatnonzero(run["accuracy"] >= accuracy)
    if not len(reached):
        return np.nan
    around = run.iloc[max(0, reached[0] - 1) : reached[0] + 1]
    return float(np.interp(accuracy, around["accuracy"], around["train_seconds"]))
