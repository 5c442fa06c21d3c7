"""Finished runs, each in a folder named after all that decides its result."""

import fcntl
import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path

import eddl
from eddl.errors import BadInput
from eddl.record.files import write_atomically
from eddl.record.model import SavedModel
from eddl.sweep.point import TRAINING, Point

PACKAGE = Path(eddl.__file__).parent
OUTSIDE_A_RUN = ("cli", "manager", "serving", "sweep", "use", "watch")
FINISHED = "point.json"


@cache
def code_version(procedure: str = TRAINING) -> str:
    """A hash of the source that can affect a run. conf/ counts through the resolved config."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        name = path.relative_to(PACKAGE)
        measures = procedure != TRAINING and name.as_posix().startswith(f"sweep/{procedure}")
        if measures or name.parts[0] not in OUTSIDE_A_RUN:
            digest.update(name.as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:12]


@cache
def key_of(point: Point) -> str:
    """Files count by their content, not by their path."""
    config = asdict(point.config)
    config["data"]["path"] = point.work.data_sha256
    config["traceback"] = False
    if point.config.init:
        start = SavedModel.read(point.config.init).path.read_bytes()
        config["init"] = hashlib.sha256(start).hexdigest()
    if point.config.hostfile:
        config["hostfile"] = Path(point.config.hostfile).expanduser().read_text()
    # Training sees a label only through the config, so sweeps with other labels share its runs.
    labels = {} if point.procedure_name == TRAINING else dict(point.labels)
    identity = [config, labels, point.procedure_name, code_version(point.procedure_name)]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


class Cache:
    def __init__(self, runs: Path) -> None:
        self.path = runs / "cache"

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInput(
                f"Cannot make the folder {self.path}: {error.strerror}. Set runs=FOLDER."
            ) from error

    def folder(self, point: Point) -> Path:
        return self.path / key_of(point)

    def has(self, point: Point) -> bool:
        return (self.folder(point) / FINISHED).exists()

    @contextmanager
    def locked(self, point: Point) -> Iterator[None]:
        """Waits while another sweep runs the same point."""
        with self.folder(point).with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def renew(self, point: Point) -> Path:
        """An unfinished run starts over: a timing that spans a restart is not a steady one."""
        folder = self.folder(point)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder

    def seal(self, point: Point) -> None:
        about = {"arguments": point.arguments, "code": code_version(point.procedure_name)}
        write_atomically(self.folder(point) / FINISHED, json.dumps(about).encode())

    def forget(self, point: Point) -> None:
        (self.folder(point) / FINISHED).unlink(missing_ok=True)
