"""What happened in a run, and the files that hold it: run.h5, checkpoint.h5 and model.h5."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_type_hints

import h5py
import numpy as np
from numpy.typing import NDArray

from eddl.nn import Vector
from eddl.record.hdf5 import new_hdf5, open_hdf5
from eddl.roles.records import JobRecord


class Progress(NamedTuple):
    """How far a run had come at one moment."""

    seconds: float = 0.0
    samples: int = 0
    jobs: int = 0
    leader_bytes: int = 0


class Score(NamedTuple):
    """A point of the learning curve."""

    seconds: float
    samples: int
    leader_bytes: int
    train_loss: float
    accuracy: float


Row = TypeVar("Row", JobRecord, Score)


@dataclass
class History:
    jobs: list[JobRecord] = field(default_factory=list)
    curve: list[Score] = field(default_factory=list)
    events: list[dict[str, Any]] = field(default_factory=list)

    def until(self, progress: Progress) -> "History":
        """A copy without what came later."""
        return History(
            self.jobs[: progress.jobs],
            [score for score in self.curve if score.samples <= progress.samples],
            list(self.events),
        )


@dataclass(frozen=True)
class Checkpoint:
    """All that a run needs to go on, with the history that led to it."""

    weights: Vector
    optimizer: dict[str, NDArray[Any]]
    version: int
    applied: list[range]
    progress: Progress
    history: History
    data_sha256: str
    run_id: str = ""  # tells runs apart whose folders have one name, on different hosts
    schema: dict[str, Any] | None = None  # if it was agreed among nodes with files of their own


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    with new_hdf5(path, "checkpoint") as file:
        file.create_dataset("weights", data=checkpoint.weights, fletcher32=True)
        for name, values in checkpoint.optimizer.items():
            file.create_dataset(f"optimizer/{name}", data=values, fletcher32=True)
        spans = [(span.start, span.stop) for span in checkpoint.applied]
        file["applied"] = np.array(spans, np.int64).reshape(-1, 2)
        file.attrs.update(version=checkpoint.version, data_sha256=checkpoint.data_sha256)
        file.attrs["run_id"] = checkpoint.run_id
        if checkpoint.schema:
            file["schema"] = json.dumps(checkpoint.schema)
        file.attrs["progress"] = json.dumps(checkpoint.progress._asdict())
        _put_history(file, checkpoint.history)


def read_checkpoint(path: Path) -> Checkpoint:
    with open_hdf5(path, "checkpoint") as file:
        return Checkpoint(
            weights=file["weights"][:],
            optimizer={name: values[:] for name, values in file["optimizer"].items()},
            version=int(file.attrs["version"]),
            applied=[range(*span) for span in file["applied"][:].tolist()],
            progress=Progress(**json.loads(file.attrs["progress"])),
            history=History(
                _get_table(file["jobs"], JobRecord),
                _get_table(file["curve"], Score),
                json.loads(file["events"][()]),
            ),
            data_sha256=file.attrs["data_sha256"],
            run_id=file.attrs.get("run_id", ""),
            schema=_schema(file),
        )


def read_schema(path: Path, content: bytes | None = None) -> dict[str, Any] | None:
    with open_hdf5(path, "checkpoint", content) as file:
        return _schema(file)


def _schema(file: h5py.File) -> dict[str, Any] | None:
    return dict(json.loads(file["schema"][()])) if "schema" in file else None


class Standing(NamedTuple):
    run_id: str
    samples: int


def read_standing(path: Path, content: bytes | None = None) -> Standing:
    """Of the checkpoint at `path`, or of one that came from there."""
    with open_hdf5(path, "checkpoint", content) as file:
        return Standing(file.attrs.get("run_id", ""), json.loads(file.attrs["progress"])["samples"])


def write_history(path: Path, history: History, about: dict[str, Any]) -> None:
    with new_hdf5(path, "run") as file:
        _put_about(file, about)
        _put_history(file, history)


def write_model(path: Path, weights: Vector, schema: dict[str, Any], about: dict[str, Any]) -> None:
    with new_hdf5(path, "model") as file:
        _put_about(file, about)
        file["schema"] = json.dumps(schema)
        file.create_dataset("weights", data=weights, fletcher32=True)


def _put_about(file: h5py.File, about: dict[str, Any]) -> None:
    file.attrs.update(clock=about["clock"], synthetic=about["data"]["synthetic"])
    file["about"] = json.dumps(about)


def _put_history(file: h5py.File, history: History) -> None:
    _put_table(file.create_group("jobs"), JobRecord, history.jobs)
    _put_table(file.create_group("curve"), Score, history.curve)
    file["events"] = json.dumps(history.events)


def _put_table(group: h5py.Group, kind: type[Row], rows: Sequence[Row]) -> None:
    for index, (name, number) in enumerate(get_type_hints(kind).items()):
        group[name] = np.array([row[index] for row in rows], number)


def _get_table(group: h5py.Group, kind: type[Row]) -> list[Row]:
    """New columns go at the end and have defaults, so a file may lack the last ones."""
    columns = [group[name][:].tolist() for name in takewhile(group.__contains__, kind._fields)]
    return [kind(*values) for values in zip(*columns, strict=True)]
