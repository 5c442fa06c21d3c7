"""A sweep's CSV file. Each row has what describes a point, and what its procedure measured."""

import fcntl
import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import pandas as pd

from eddl.config.overrides import as_text
from eddl.errors import BadInput, require
from eddl.record.files import write_atomically, writing
from eddl.record.folder import RunFolder
from eddl.sweep.cache import FOLDERS, code_version, key_of, provenance_in
from eddl.sweep.procedure import Point, Row
from eddl.sweep.provenance import PROVENANCE, provenance, rounding
from eddl.sweep.published import is_publishing
from eddl.sweep.records import Record, record_of, store_records
from eddl.sweep.training import BYTES

COLUMNS = (
    *("sweep", "scale", "part", "case", "cluster", "clock", "data", "synthetic", "model", "device"),
    *("emulated_devices", "method", "topology", "final_topology", "dispatch", "workers"),
    *("stragglers", "mbps", "duplex", "batch_size", "seed", "epochs", "train_seconds"),
    *("extrapolated", "seconds_to_target", "accuracy", "recall", "precision"),
    *("detection_accuracy", "macro_f1", "unseen_accuracy", "train_rows", "test_rows"),
    *("compute_seconds", "sync_seconds", "buc"),
    *("samples_per_second", *BYTES, "warnings", "status", "error", "run", "code"),
    *PROVENANCE,
)
TARGETS = ("target_accuracy", "target_loss")
EARLY, EARLY_SCORES = ("early_loss", "early_samples", "early_seconds"), 2

Cells = dict[str, str]


class Outcome(NamedTuple):
    """What a point adds to its table."""

    rows: list[Cells]
    record: Record | None = None  # of its run, if it trained
    error: str | None = None


def measured(point: Point, folder: Path) -> Outcome:
    summary = RunFolder(folder).read_summary()
    warnings = summary["warnings"] if summary else []
    outcome: Row = {"status": "finished", "warnings": " ".join(warnings)}
    if summary and point.is_ordinary:
        outcome["model"] = summary["config"]["model"]["name"]  # a small table may have chosen it
    if summary and (point.config.device.has_rates or point.config.time_scale != 1):
        outcome |= {"joules": summary["joules"], "time_scale": summary["time_scale"]}
    if summary and point.config.has_target:
        seconds = summary["seconds_to_target"]
        outcome |= {"seconds_to_target": seconds, "reached": seconds is not None}
        outcome |= {key: aim for key in TARGETS if (aim := getattr(point.config, key)) is not None}
    record = record_of(folder, summary) if summary else None
    if is_publishing():  # what experiments/verify.py needs. A user's settings may hold secrets.
        outcome |= {"settings": shlex.join(point.arguments), "rounding": rounding()}
        outcome |= early_score(record["curve"]) if record else {}
    described = provenance_in(folder) | _describe(point) | outcome
    rows = [_public(point, {**described, **row}) for row in point.procedure.rows(point, folder)]
    labels = {key: as_text(value) for key, value in point.labels.items()}
    return Outcome(rows, record and record | {"labels": labels})


def early_score(curve: Mapping[Any, list[Any]]) -> Row:
    """The better of a run's first two scores, by which a short rerun can check the row."""
    scores = zip(curve["test_loss"], curve["samples"], curve["seconds"], strict=True)
    first = [each for each in scores if each[0] is not None][:EARLY_SCORES]
    return dict(zip(EARLY, min(first), strict=True)) if first else {}


def warnings_in(folder: Path) -> list[str]:
    """A procedure that trains nothing has none."""
    summary = RunFolder(folder).read_summary()
    return list(summary["warnings"]) if summary else []


def failed(point: Point, error: str) -> Outcome:
    row = provenance() | _describe(point) | {"status": "failed", "error": error.partition("\n")[0]}
    return Outcome([_public(point, row)], error=error)


def _describe(point: Point) -> Row:
    config, work = point.config, point.work
    asked = config.topology or config.method.default_topology
    grouped = asked == "auto" or not config.first_topology().is_flat
    shown_below = ("net.duplex", None if isinstance(config.net.mbps, list) else "net.mbps")
    return {
        **{key: text for key, text in point.varied.items() if key not in shown_below},
        "part": point.part,
        "case": point.case,
        "cluster": config.cluster.name,
        "clock": point.clock,
        "data": PurePath(config.data.path or "").name
        if config.data.name == "file"
        else config.data.name,
        "synthetic": work.synthetic,
        "model": config.model.name,
        "device": config.device.name,
        "emulated_devices": point.clock == "virtual" or config.is_emulated,
        "method": config.method.name,
        "topology": asked if grouped else None,
        "dispatch": config.dispatch,
        "workers": config.workers,
        "stragglers": 0,
        "mbps": config.net.rate_of(0),
        **({} if config.net.name == "none" else {"net": config.net.name}),
        "duplex": config.net.duplex,
        "batch_size": config.batch_size,
        "seed": config.seed,
        "epochs": config.epochs,
        "extrapolated": False,
        "train_rows": work.train_rows,
        "test_rows": work.test_rows,
        "run": key_of(point),
        "code": code_version(),
        **point.labels,
    }


def _public(point: Point, row: Row) -> Cells:
    def without_folders(text: str) -> str:
        for path in (point.config.data.path or "", point.config.hostfile or ""):
            if "/" in path:  # these may hold spaces
                text = text.replace(path, PurePath(path).name)
        return FOLDERS.sub("", text)

    return {key: without_folders(v) if isinstance(v, str) else _cell(v) for key, v in row.items()}


def stored_rows(path: Path) -> list[Cells]:
    """As text, so that rows which are kept do not change by a digit."""
    if not path.exists():
        return []
    remedy = "Move it away, or choose another name."
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False).fillna("")
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} is not a sweep's table. {remedy}") from error
    require(
        {"scale", "part", "clock", "run"} <= {*table}, f"{path} is not a sweep's table. {remedy}"
    )
    return [dict(zip(table.columns, row, strict=True)) for row in table.to_numpy()]


def store(
    path: Path, outcomes: list[Outcome], about: Cells, replaces: Callable[[Cells], bool]
) -> None:
    """Each new row also gets `about`."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # another process may be storing other parts
        cells = [row for row in stored_rows(path) if not replaces(row)]
        cells += [row | about for each in outcomes for row in each.rows]
        records = {
            each.rows[0]["run"]: each.record for each in outcomes if each.record and each.rows
        }
        store_records(path, records, {row["run"] for row in cells})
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
