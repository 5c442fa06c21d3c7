"""Whole runs on the testbed, each beside the simulated run of the same settings."""

import pandas as pd

from claims.claim import Exhibit
from claims.evidence import Tables
from claims.points import span
from eddl.figures.curves import final, select
from eddl.studies.figures.paper import BATCH_SIZE
from eddl.studies.figures.sync_async import main_study

TABLES = ("sync_async", "batch_time", "buc", "lrs", "static_dynamic", "batch_size")
SETTINGS = ["method", "topology", "workers", "mbps", "dispatch", "stragglers", "batch_size"]
HEADER = ["Run", "Time", "Simulated", "Error", "Accuracy", "Simulated", "Error"]


def twins(found: Tables) -> pd.DataFrame:
    """A row for each whole run, with the simulator's time and accuracy in `..._simulated`.

    Sweeps share runs, so a run is listed once and its twin may come from any of the tables.
    """
    tables = [final(main_study(found[name])) for name in TABLES if name in found]
    if not tables:
        return pd.DataFrame()
    rows = pd.concat(tables).fillna({"topology": ""})
    keys = [*SETTINGS, "epochs", "seed"]
    simulated = select(rows, cluster="sim").groupby(keys)[["train_seconds", "accuracy"]].mean()
    whole = select(rows, scale="whole").drop_duplicates(["run", "train_seconds"])
    return whole.join(simulated.add_suffix("_simulated"), on=keys)


def name_of(run: "pd.Series[float]") -> str:
    words = [f"{run['method']} {run['topology']}".strip(), f"{run['workers']:g} workers"]
    words.append(f"{run['mbps']:g} Mbps")
    if run["stragglers"]:
        words.append(f"{run['stragglers']:g} stragglers, {run['dispatch']}")
    if run["batch_size"] != BATCH_SIZE:
        words.append(f"batch {run['batch_size']:g}")
    return ", ".join(words)


def beside_simulated(found: Tables) -> Exhibit:
    runs = twins(found)
    if runs.empty:
        return Exhibit("", [HEADER])
    runs["time_error"] = runs["train_seconds_simulated"] / runs["train_seconds"] - 1
    runs["accuracy_error"] = 100 * (runs["accuracy_simulated"] - runs["accuracy"])
    forms = {
        "train_seconds": "{:.0f} s",
        "train_seconds_simulated": "{:.0f} s",
        "time_error": "{:+.1%}",
        "accuracy": "{:.1%}",
        "accuracy_simulated": "{:.1%}",
        "accuracy_error": "{:+z.1f}",
    }
    lines = [
        [name_of(run), *("" if pd.isna(run[y]) else f.format(run[y]) for y, f in forms.items())]
        for _, run in runs.iterrows()
    ]
    caption = (
        f"Each of these runs trained for all {runs['epochs'].max():g} epochs over MPI and links "
        f"shaped by `tc`, with devices and links sped up {span(1 / runs['time_scale'], '.3g')} "
        "times. The times are those of the emulated devices. The simulated run has the same "
        "settings and seed, and its error is in percent of the time or in points of accuracy. "
        "A cell is empty where the simulator ran no such point, or only its timing. Equal workers "
        "tend to report in the same order in both, and then the weights are the same. The host's "
        "own handling of messages is not sped up, which matters most on the fastest links."
    )
    return Exhibit(caption, [HEADER, *lines])
