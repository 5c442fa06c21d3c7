"""Where a table's numbers come from, in words."""

from typing import Any

import pandas as pd

PLACES = {
    "testbed": "on the tc testbed",
    "hosts": "on real hosts",
    "local": "on one machine",
}


def values(rows: pd.DataFrame, column: str) -> list[Any]:
    """The distinct values in order. A column that the table lacks has none."""
    return sorted(rows[column].dropna().unique().tolist()) if column in rows else []


def sources(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rows of each kind of cluster, measured ones first. They are never averaged together."""
    if "cluster" not in rows:
        return {"measured": rows}
    names = {"sim": "simulator", "hosts": "real hosts", "local": "one machine"}
    clusters = sorted(values(rows, "cluster"), key=lambda cluster: cluster == "sim")
    return {names.get(name, name): rows[rows["cluster"] == name] for name in clusters}


def finest(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of the source that has the most cluster sizes."""
    return max(sources(rows).values(), key=lambda part: part["workers"].nunique())


def link(mbps: float) -> str:
    return f"{mbps:g} Mbps" if mbps else "unshaped links"


def simulated(rows: pd.DataFrame) -> bool:
    return values(rows, "clock") == ["virtual"]


def describe(rows: pd.DataFrame, if_measured: str = "", if_simulated: str = "") -> str:
    """Measured or simulated, on which devices, and on which data."""
    sentences = [_source(part, if_measured, if_simulated) for part in sources(rows).values()]
    if True in values(rows, "emulated_devices"):
        devices = ", ".join(name for name in values(rows, "device") if name != "native")
        sentences.append(f"Devices are emulated ({devices})" if devices else "Devices are emulated")
    elif "emulated_devices" in rows:
        sentences.append("Devices are not emulated")
    if data := ", ".join(name for name in values(rows, "data") if name != "synthetic"):
        sentences.append(f"Data: {data}")
    if True in values(rows, "synthetic"):
        sentences.append("Synthetic data")
    if models := values(rows, "model"):
        sentences.append(f"Model: {', '.join(models)}")
    if len(seeds := values(rows, "seed")) > 1:
        sentences.append(f"Error bars: standard deviation over up to {len(seeds)} seeds")
    return ". ".join(sentences) + "."


def commit(rows: pd.DataFrame) -> str:
    """The code that made the rows, if the table records it."""
    commits = sorted({str(each)[:7] for each in values(rows, "commit")})
    if not commits:
        return ""
    changed = "" if values(rows, "clean") == [True] else ", with uncommitted changes"
    noun = "commits" if len(commits) > 1 else "commit"
    return f"The results are from {noun} {', '.join(commits)}{changed}."


def _source(rows: pd.DataFrame, if_measured: str, if_simulated: str) -> str:
    places = [PLACES.get(name, f"on {name}") for name in values(rows, "cluster")]
    measured = " ".join(["Measured", *places]) + if_measured
    text = f"Simulated{if_simulated}" if simulated(rows) else measured
    if True in (extrapolated := values(rows, "extrapolated")):
        some = "some " if False in extrapolated else ""
        text += f", with {some}training times extrapolated from steady rounds"
    return text
