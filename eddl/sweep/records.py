"""The settings, results and curve of each run of a sweep, in a file beside its table.

With them a table can be compared where its runs' folders are not at hand.
"""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from eddl.errors import BadInput
from eddl.record.files import require_known_version, write_atomically
from eddl.record.folder import RunFolder
from eddl.record.hdf5 import read_table

SUFFIX, VERSION = ".runs.jsonl", 1
OF_A_SUMMARY = (
    *("config", "clock", "emulated_devices", "metrics", "train_seconds", "rounds", "joules"),
    *("leader_bytes", "bytes_up", "bytes_down", "topology", "warnings"),
)

Record = dict[str, Any]


def record_of(folder: Path, summary: Mapping[str, Any]) -> Record:
    try:
        curve = read_table(RunFolder(folder).history, "curve")
    except BadInput as error:
        raise BadInput(f"{folder} has no readable run.h5.") from error
    data = {key: summary["data"][key] for key in ("synthetic", "sha256")}
    return {
        "summary": {key: summary.get(key) for key in OF_A_SUMMARY} | {"data": data},
        "curve": {
            name: [value if np.isfinite(value) else None for value in column.tolist()]
            for name, column in curve.items()
        },
    }


def stored_records(table: Path) -> dict[str, Record]:
    """By the run's key. A table has what is needed most, so a damaged line is passed over."""
    path, records = table.with_suffix(SUFFIX), {}
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, KeyError, TypeError):
            record = json.loads(line)
            require_known_version(path, record["format_version"], VERSION)
            records[record["run"]] = record
    return records


def store_records(table: Path, new: Mapping[str, Record], runs: Collection[str]) -> None:
    """Only those of `runs` stay."""
    records = stored_records(table) | dict(new)
    lines = (
        json.dumps({**record, "run": run, "format_version": VERSION}) + "\n"
        for run, record in records.items()
        if run in runs
    )
    write_atomically(table.with_suffix(SUFFIX), "".join(lines).encode())
