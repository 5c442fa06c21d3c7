"""A sweep's CSV file: one row for each run and each reported number of epochs."""

import fcntl
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import eddl
from eddl.errors import BadInput, require
from eddl.record.files import write_atomically, writing

_BESIDE = Path(eddl.__file__).parent.parent
ROOT = _BESIDE if (_BESIDE / "experiments" / "run.py").exists() else Path()  # a checkout, or here

COLUMNS = (
    *("sweep", "scale", "part", "case", "cluster", "clock", "data", "synthetic", "model", "device"),
    *("emulated_devices", "method", "topology", "final_topology", "dispatch", "workers"),
    *("stragglers", "mbps", "duplex", "batch_size", "seed", "epochs", "train_seconds"),
    *("extrapolated", "seconds_to_target", "accuracy", "recall", "precision"),
    *("detection_accuracy", "macro_f1", "unseen_accuracy", "train_rows", "test_rows"),
    *("compute_seconds", "sync_seconds", "buc"),
    *("samples_per_second", "leader_bytes", "warnings", "status", "error", "run", "code"),
)
TEXTS = ("part", "case", "topology", "final_topology", "warnings", "error", "run", "code")

Cells = dict[str, str]


def load(name: str, results: str | Path | None = None) -> pd.DataFrame:
    """The table of a sweep, such as "lrs", or "lrs.mnist" for one that was run with name=mnist."""
    path = Path(name) if name.endswith(".csv") else Path(results or ROOT / "results", f"{name}.csv")
    sweep, _, tag = path.stem.partition(".")
    option = {"": "", "toy": " scale=toy"}.get(tag, f" name={tag}")
    require(
        path.is_file(),
        f"{path} does not exist. Make it with: python experiments/run.py sweep={sweep}{option}",
    )
    return pd.read_csv(path, dtype=dict.fromkeys(TEXTS, str))


def stored_rows(path: Path) -> list[Cells]:
    """As text, so that rows which are kept do not change by a digit."""
    if not path.exists():
        return []
    remedy = "Move it away, or choose another name."
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} is not a sweep's table. {remedy}") from error
    require({"scale", "part", "clock"} <= {*table}, f"{path} is not a sweep's table. {remedy}")
    return [dict(zip(table.columns, row, strict=True)) for row in table.to_numpy()]


def store(path: Path, rows: list[dict[str, Any]], replaces: Callable[[Cells], bool]) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # another process may be storing other parts
        cells = [row for row in stored_rows(path) if not replaces(row)]
        cells += [{key: _cell(value) for key, value in row.items()} for row in rows]
        cells.sort(key=lambda row: (row["scale"], row["part"]))
        columns = dict.fromkeys([*COLUMNS, *sorted({key for row in cells for key in row})])
        table = pd.DataFrame(cells, columns=list(columns))
        write_atomically(path, table.to_csv(index=False).encode())
    finally:
        os.close(folder)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:.6g}"
    return "" if value is None else str(value)
