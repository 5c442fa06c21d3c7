"""The table of a comparison: a row for each group, as numbers and as cells for a reader.

A figure is the mean over a group's runs, with the sample standard deviation. The time to the target
is that of the first score that reaches it, and its mean is over the runs that did.
"""

from collections.abc import Iterator
from math import floor, inf, isnan, log10, nan
from typing import Any

import numpy as np
import pandas as pd

from eddl.comparison.groups import Group, Target
from eddl.comparison.labels import differing, typed
from eddl.comparison.runs import COSTS
from eddl.use.spreadsheet import as_cell

# Each figure's heading, and the unit in which it is shown.
HEADINGS = {
    "accuracy": ("Accuracy (%)", 0.01),
    "r2": ("R²", 1.0),
    "test_loss": ("Test loss", 1.0),
    "train_loss": ("Training loss", 1.0),
    "seconds": ("Time (s)", 1.0),
    "bytes": ("Traffic (MB)", 1e6),
    "rounds": ("Rounds", 1.0),
    "joules": ("Energy (J)", 1.0),
}
FIGURES = ("accuracy", "r2", "test_loss", *COSTS)
SIMULATED, WARNED, EXTRAPOLATED, ABSENT = "†", "‡", "*", "–"


def summarised(groups: list[Group], target: Target | None) -> pd.DataFrame:
    keys = differing([group.settings for group in groups])
    table = pd.DataFrame([_row(group, keys, target) for group in groups])
    return table.dropna(axis="columns", how="all")


def _row(group: Group, keys: list[str], target: Target | None) -> dict[str, Any]:
    first, finals, costs = group.runs[0], group.finals(), group.costs_to(target)
    row: dict[str, Any] = {"label": group.label}
    row |= {typed(key): group.settings.get(key) for key in keys}
    row |= {"runs": len(group.runs), "clock": "simulated" if first.is_simulated else "measured"}
    row |= {"emulated_devices": first.is_emulated, "synthetic": first.data.synthetic}
    for name in FIGURES:
        row |= {f"{name}_mean": finals[name].mean(), f"{name}_sd": finals[name].std()}
    if costs.seconds.notna().any():
        missed, reached = int((costs.seconds == inf).sum()), costs[costs.seconds < inf]
        row |= {"target_of": target.score, "target": target.value} if target else {}
        row |= {"reached": len(reached), "missed": missed}
        for name in COSTS:
            row[f"{name}_to_target_mean"] = reached[name].mean()
            row[f"{name}_to_target_sd"] = reached[name].std()
    row["extrapolated"] = "extrapolated" in group.settings or None
    return row | {"warnings": " ".join(group.warnings()) or None}


def as_csv(table: pd.DataFrame) -> str:
    cells = table.map(lambda value: as_cell(value) if isinstance(value, str) else value)
    return cells.rename(columns=as_cell).to_csv(index=False, float_format="%.10g")


def cells(table: pd.DataFrame, target: Target | None) -> list[list[str]]:
    """The headings, and then each group's label and figures."""
    figures = [name for name in FIGURES if f"{name}_mean" in table]
    headings = ["Settings", "Runs", *(HEADINGS[name][0] for name in figures)]
    if "missed" in table:
        headings.append(f"Time to {target or 'target'} (s)")
    is_mixed, lines = table.clock.nunique() > 1, [headings]
    for _, row in table.iterrows():
        marks = SIMULATED if is_mixed and row.clock == "simulated" else ""
        marks += WARNED if isinstance(row.get("warnings"), str) else ""
        marks += EXTRAPOLATED if row.get("extrapolated") is True else ""
        line = [f"{row.label} {marks}".strip(), str(row.runs)]
        line += [_spread(row, name, HEADINGS[name][1]) for name in figures]
        lines.append([*line, _to_target(row)] if "missed" in table else line)
    return lines


def remarks(table: pd.DataFrame) -> Iterator[str]:
    """What a reader must know to read the cells."""
    if table.runs.max() > 1:
        yield "Mean ± standard deviation over the runs."
    if table.clock.nunique() > 1:
        yield f"{SIMULATED} Simulated. The other rows are measured."
    if "warnings" in table:
        yield f"{WARNED} A run had a warning."
    if "extrapolated" in table:
        yield f"{EXTRAPOLATED} The time is extrapolated from a few jobs."
    if "missed" in table and ((table.missed > 0) & (table.reached > 0)).any():
        yield "Where a count follows a time, the other runs missed the target."


def _to_target(row: "pd.Series[Any]") -> str:
    if not row.reached > 0:
        return "missed" if row.missed > 0 else ABSENT
    count = f" ({row.reached:g} of {row.reached + row.missed:g})" if row.missed else ""
    return _spread(row, "seconds_to_target", 1.0) + count


def _spread(row: "pd.Series[Any]", name: str, unit: float) -> str:
    """A mean to three digits, or four for an accuracy, and its deviation to the same place."""
    mean, sd = (row.get(f"{name}_{part}", nan) / unit for part in ("mean", "sd"))
    if not np.isfinite(mean):
        return ABSENT
    places = 2 if name == "accuracy" else max(0, 2 - floor(log10(abs(mean) or 100)))
    if name == "rounds" and mean == round(mean) and not sd > 0:
        return f"{mean:,.0f}"
    return f"{mean:,.{places}f}" + ("" if isnan(sd) else f" ± {sd:,.{places}f}")
