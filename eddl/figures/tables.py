"""Finding and reading a sweep's table."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from eddl.errors import BadInput, require
from eddl.sweep import ROOT

RESULTS = ROOT / "results"
NUMBERS = (
    *("workers", "stragglers", "mbps", "batch_size", "seed", "epochs", "accuracy"),
    *("train_seconds", "compute_seconds", "sync_seconds", "buc"),
)
UNSHAPED = 0  # stands for an empty mbps, which could not be selected
FLAGS = ("synthetic", "emulated_devices", "extrapolated", "reached", "clean")
TEXTS = ("topology", "final_topology", "run", "commit")  # that may look like numbers


def command(table: Path, sweep: str) -> str:
    """What makes a table. A tag in its name stands for overrides."""
    overrides = " with the same overrides" if table.stem.startswith(f"{sweep}.") else ""
    return f"`python experiments/run.py sweep={sweep}`{overrides}"


def read(table: Path, sweep: str | None, needs: Collection[str] = ()) -> pd.DataFrame:
    """The finished rows. A row that several scales share is kept once."""
    make = command(table, sweep or "FILE")
    require(table.exists(), f"There are no results at {table}. Make them: run {make}.")
    try:
        rows = parse(table, needs)
    except (OSError, ValueError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise BadInput(f"Cannot use {table}: {reason}. To make it again, run {make}.") from error
    require(len(rows), f"{table} has no rows. Make them: run {make}.")
    if sweep and "sweep" in rows:
        found = ", ".join(map(str, rows["sweep"].dropna().unique()))
        require(found == sweep, f"{table} is from sweep={found}, not {sweep}. Run {make}.")
    if "status" in rows:
        errors = rows["error"].dropna() if "error" in rows else pd.Series()
        first = f" The first said: {str(errors.iloc[0]).splitlines()[0]}" if len(errors) else ""
        rows = rows[rows["status"] == "finished"]
        require(len(rows), f"Every run in {table} failed. Fix the cause, then run {make}.{first}")
    return rows.drop_duplicates([column for column in rows.columns if column != "scale"])


def parse(table: Path, needs: Collection[str] = ()) -> pd.DataFrame:
    """Every row, with its numbers and flags typed. A damaged table raises ValueError."""
    rows = pd.read_csv(table, dtype=dict.fromkeys(TEXTS, str))
    if missing := [column for column in needs if column not in rows]:
        raise ValueError(f"it lacks the columns {', '.join(missing)}")
    if "status" in rows and rows["status"].isna().any():
        raise ValueError("a row is cut short")
    for column in rows.columns.intersection(list(NUMBERS)):
        try:
            rows[column] = pd.to_numeric(rows[column])
        except ValueError:
            raise ValueError(f"{column} holds something other than numbers") from None
    if "mbps" in rows:
        rows["mbps"] = rows["mbps"].fillna(UNSHAPED)
    for column in rows.columns.intersection(list(FLAGS)):
        rows[column] = rows[column].astype(str).str.lower().isin(["true", "1", "1.0"])
    return rows
