"""The files that hold a run's state and results: checkpoint.h5, run.h5 and model.h5.

Each has the root attributes `format`, such as `eddl-model`, and `format_version`. Numbers have the
same types on every machine, so a folder can move between 32-bit and 64-bit systems.

Beside `weights` and `schema`, a checkpoint has `optimizer/` (with the state of the leader's parts),
`applied` (the spans of samples that are trained), `holdings` (each node's rank and rows, if the
spans are divided among nodes) and `events`. It has a module's `constants/`, or only their
`checksums` if they are in constants.h5. The first `progress["jobs"]` jobs and the first `scores`
scores in history/ led to it. Version 2 of a model has more keys in its schema than version 1.
"""

import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import nan
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote_plus as quote
from urllib.parse import unquote_plus as unquote

import h5py
import numpy as np
from numpy.typing import NDArray

from eddl.errors import BadInput, require
from eddl.nn import Vector
from eddl.parts import Arrays
from eddl.record.files import replacing, require_known_version
from eddl.record.journal import BLOCK_ROWS, Event, Journal

VERSIONS = {"model": 2, "run": 1, "checkpoint": 2, "constants": 1}
MOST_CONSTANT_BYTES = 64_000  # in each checkpoint. More, such as frozen weights, are stored once.
SIGNATURE = b"\x89HDF\r\n\x1a\n"


HISTORY = "history"  # the folder of the journal's tables, beside these files


@contextmanager
def new_hdf5(path: Path, kind: str) -> Iterator[h5py.File]:
    with replacing(path) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(format=f"eddl-{kind}", format_version=VERSIONS[kind])
        yield file


@contextmanager
def open_hdf5(
    path: Path,
    kind: str,
    content: bytes | None = None,
    remedy: str = "Restore it, or start anew with another out.",
) -> Iterator[h5py.File]:
    try:
        with path.open("rb") if content is None else io.BytesIO(content) as stream:
            require(
                SIGNATURE.startswith(stream.read(len(SIGNATURE))),
                f"{path} is not an EDDL {kind}, which is an HDF5 file. EDDL reads no PyTorch, "
                f"ONNX or other format in its place. {remedy}",
            )
        with h5py.File(
            path if content is None else io.BytesIO(content), "r", locking=False
        ) as file:
            require(file.attrs.get("format") == f"eddl-{kind}", f"{path} is not an EDDL {kind}.")
            require_known_version(path, file.attrs["format_version"], VERSIONS[kind])
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"{path} is missing, truncated or damaged. {remedy}") from error


class Progress(NamedTuple):
    """How far a run had come at one moment."""

    seconds: float = 0.0
    samples: int = 0
    jobs: int = 0
    leader_bytes: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    rounds: int = 0  # the model's version


@dataclass(frozen=True)
class Identity:
    """What all checkpoints of a run have in common."""

    data_sha256: str
    run_id: str = ""  # tells runs apart whose folders have one name, on different hosts
    schema: dict[str, Any] | None = None
    rows: int | None = None  # of an epoch
    constants: Arrays = field(default_factory=dict)
    holdings: dict[int, int] = field(default_factory=dict)  # if the ledger is divided among nodes
    checksums: dict[str, int] = field(default_factory=dict)  # of constants that are stored apart


@dataclass(frozen=True)
class Checkpoint:
    """All that a run needs to go on. Its history is the first rows of the journal's tables."""

    identity: Identity
    weights: Vector
    optimizer: Arrays = field(default_factory=dict)
    version: int = 0
    applied: list[range] = field(default_factory=list)
    progress: Progress = field(default_factory=Progress)
    scores: int = 0
    events: list[Event] = field(default_factory=list)
    event_counts: dict[str, int] = field(default_factory=dict)

    @property
    def table_rows(self) -> dict[str, int]:
        return {"jobs": self.progress.jobs, "curve": self.scores}


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    identity = checkpoint.identity
    with new_hdf5(path, "checkpoint") as file:
        file.create_dataset("weights", data=checkpoint.weights, fletcher32=True)
        for name, values in checkpoint.optimizer.items():
            file.create_dataset(f"optimizer/{quote(name)}", data=values, fletcher32=values.size > 1)
        _put_constants(file, {} if identity.checksums else identity.constants)
        file["checksums"] = json.dumps(identity.checksums)
        spans = [(span.start, span.stop) for span in checkpoint.applied]
        file["applied"] = np.array(spans, np.int64).reshape(-1, 2)
        file["schema"] = json.dumps(identity.schema)
        file["events"] = json.dumps(checkpoint.events)
        file["holdings"] = np.array(list(identity.holdings.items()), np.int64).reshape(-1, 2)
        file.attrs.update(
            version=np.int64(checkpoint.version),
            progress=json.dumps(checkpoint.progress._asdict()),
            scores=np.int64(checkpoint.scores),
            event_counts=json.dumps(checkpoint.event_counts),
            data_sha256=identity.data_sha256,
            run_id=identity.run_id,
            train_rows=np.int64(identity.rows or 0),
        )


def read_checkpoint(path: Path) -> Checkpoint:
    with open_hdf5(path, "checkpoint") as file:
        about = file.attrs
        return Checkpoint(
            Identity(
                data_sha256=about["data_sha256"],
                run_id=about.get("run_id", ""),
                schema=stored_schema(file),
                rows=int(about.get("train_rows", 0)) or None,
                constants={name: each[...] for name, each in file.get("constants", {}).items()},
                holdings=dict(file["holdings"][:].tolist()) if "holdings" in file else {},
                checksums=json.loads(file["checksums"][()]) if "checksums" in file else {},
            ),
            weights=file["weights"][:],
            optimizer={unquote(n): each[...] for n, each in file.get("optimizer", {}).items()},
            version=int(about["version"]),
            applied=[range(*span) for span in file["applied"][:].tolist()],
            progress=Progress(**json.loads(about["progress"])),
            scores=len(file["curve/seconds"]) if "curve" in file else int(about["scores"]),
            events=json.loads(file["events"][()]),
            event_counts=json.loads(about.get("event_counts", "{}")),
        )


def write_large_constants(path: Path, identity: Identity) -> None:
    if identity.checksums and not path.exists():
        with new_hdf5(path, "constants") as file:
            _put_constants(file, identity.constants)


def read_large_constants(path: Path) -> Arrays:
    with open_hdf5(path, "constants") as file:
        return {name: each[...] for name, each in file["constants"].items()}


def migrate_history(path: Path, journal: Journal) -> None:
    """A checkpoint of version 1 holds the tables itself, so they move to the journal."""
    with open_hdf5(path, "checkpoint") as file:
        for name, table in journal.tables.items() if "jobs" in file else ():
            table.keep(0)
            table.append(*_rows(file[name], table.dtype))


def _rows(group: h5py.Group, kinds: np.dtype[np.void]) -> list[Any]:
    """It lacks the columns that came later."""
    rows = np.zeros(len(next(iter(group.values()))), kinds)
    for name in kinds.names or ():
        rows[name] = group[name][:] if name in group else nan if kinds[name].kind == "f" else 0
    return list(rows.tolist())


def read_schema(path: Path, content: bytes | None = None) -> dict[str, Any] | None:
    with open_hdf5(path, "checkpoint", content) as file:
        return stored_schema(file)


def stored_schema(file: h5py.File) -> dict[str, Any] | None:
    return dict(json.loads(file["schema"][()])) if "schema" in file else None


class Standing(NamedTuple):
    """Which run a checkpoint is of, and how far it had come."""

    run_id: str
    samples: int


def read_standing(path: Path, content: bytes | None = None) -> Standing:
    """Of the checkpoint at `path`, or of one that came from there."""
    with open_hdf5(path, "checkpoint", content) as file:
        return Standing(file.attrs.get("run_id", ""), json.loads(file.attrs["progress"])["samples"])


def write_history(
    path: Path,
    journal: Journal,
    rows: Mapping[str, int],
    events: list[Event],
    about: dict[str, Any],
    whole: bool = True,
) -> None:
    """Unless it is to be `whole`, its columns only point to the journal's files."""
    with new_hdf5(path, "run") as file:
        _put_about(file, about)
        file["events"] = json.dumps(events)
        for name, table in journal.tables.items():
            group, count = file.create_group(name), rows[name]
            for column, source in table.files.items():
                link = (
                    None if whole or not count else [(os.fsencode(source.absolute()), 0, 8 * count)]
                )
                group.create_dataset(column, (count,), table.dtype[column], external=link)
            for index, block in enumerate(table.blocks(0, count) if whole else ()):
                for column in table.files:
                    group[column][index * BLOCK_ROWS : (index + 1) * BLOCK_ROWS] = block[column]


def read_table(path: Path, name: str) -> Arrays:
    """The columns of a table in run.h5, even if an unfinished run's folder has moved."""

    def read(column: str, dataset: h5py.Dataset) -> NDArray[Any]:
        if not dataset.external:
            return np.asarray(dataset[:])
        source = path.parent / HISTORY / f"{name}.{column}"
        return np.fromfile(source, dataset.dtype, len(dataset)).reshape(dataset.shape)

    with open_hdf5(path, "run") as file:
        return {column: read(column, dataset) for column, dataset in file[name].items()}


def write_model(path: Path, weights: Vector, identity: Identity, about: dict[str, Any]) -> None:
    with new_hdf5(path, "model") as file:
        _put_about(file, about)
        file["schema"] = json.dumps(identity.schema)
        file.create_dataset("weights", data=weights, fletcher32=True)
        _put_constants(file, identity.constants)


def _put_about(file: h5py.File, about: dict[str, Any]) -> None:
    file.attrs.update(clock=about["clock"], synthetic=about["data"]["synthetic"])
    file["about"] = json.dumps(about)


def _put_constants(file: h5py.File, constants: Arrays) -> None:
    for name, values in constants.items():
        file[f"constants/{name}"] = values
