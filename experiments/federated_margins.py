"""How far `auto` is ahead of the tuned federated baselines, on the seeds that tuned nothing.

python experiments/federated_margins.py [RESULTS_FOLDER]
"""

import sys
from collections.abc import Iterator
from math import inf, nan
from pathlib import Path

import pandas as pd

from eddl.errors import EddlError, report
from eddl.sweep import load

RESULTS = Path(__file__).resolve().parent.parent / "results"
TUNING_SEED = 0


def cost_to_reach(scores: pd.DataFrame, accuracy: float) -> tuple[float, float]:
    """The seconds and the bytes up to the first score that is as high."""
    reached = scores[scores["accuracy"] >= accuracy].sort_values("at")
    if reached.empty:
        return inf, inf
    first = reached.iloc[0]
    return first["at"], first["bytes_up"] + first["bytes_down"]


def margins(rows: pd.DataFrame) -> Iterator[dict[str, object]]:
    """A baseline is charged only until it first reaches the accuracy that it ends at."""
    rows = rows[rows["seed"] != TUNING_SEED]
    results, scores = (rows[rows["shows"] == kind] for kind in ("result", "score"))
    unsplit = results[results["partition"].isna()]
    pooled = unsplit.groupby(["data", "seed"])["accuracy"].mean().to_dict()
    for (data, partition, seed), runs in results.groupby(["data", "partition", "seed"]):
        if not {"auto", "fedavg"} <= {*runs["method"]}:  # `only=` has left a part out
            continue
        auto = runs[runs["method"] == "auto"].iloc[0]
        best = runs[runs["method"] != "auto"].sort_values("accuracy").iloc[-1]
        ours, theirs = (
            cost_to_reach(scores[scores["run"] == each["run"]], best["accuracy"])
            for each in (auto, best)
        )
        yield {
            "data": data,
            "partition": partition,
            "seed": seed,
            "best baseline": best["method"],
            "its %": 100 * best["accuracy"],
            "fedavg %": 100 * runs[runs["method"] == "fedavg"]["accuracy"].max(),
            "auto %": 100 * auto["accuracy"],
            "pooled %": 100 * pooled.get((data, seed), nan),
            "times sooner": theirs[0] / ours[0],
            "times fewer bytes": theirs[1] / ours[1],
        }


def main(results: str | Path = RESULTS) -> int:
    try:
        found = pd.DataFrame(margins(load("federated", results)))
    except EddlError as error:
        return report(error)
    print(found.to_string(index=False, float_format="{:.1f}".format))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
