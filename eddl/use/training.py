"""Run `eddl-train` from Python, to its end or in the background, and read a run's folder."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.cluster.processes import start_child
from eddl.config.overrides import as_text
from eddl.errors import BadInput, EddlError, require
from eddl.record.folder import RunFolder, new_folder
from eddl.sweep.training import read_history
from eddl.use.classifier import Classifier

EDDL_TRAIN = (sys.executable, "-m", "eddl.cli.train")
STOP_SECONDS = 45  # longer than a launcher gives its ranks to save and leave


class Results:
    """What a run has left in its folder."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        files = RunFolder(Path(folder))
        self.folder, summary = files.path, files.read_summary()
        require(summary, f"{folder} has no readable summary.json. Name a run's folder.")
        self.summary: dict[str, Any] = summary or {}

    def __repr__(self) -> str:
        return f"<Results in {self.folder}: {self.summary['status']}, accuracy {self.accuracy}>"

    @property
    def accuracy(self) -> float | None:
        accuracy: float | None = self.summary["accuracy"]
        return accuracy

    @property
    def curve(self) -> pd.DataFrame:
        return read_history(self.folder, "curve")

    @property
    def jobs(self) -> pd.DataFrame:
        return read_history(self.folder, "jobs")

    def model(self, module: str | None = None) -> Classifier:
        return Classifier(self.folder, module)


def train(*settings: str, **more: object) -> Results:
    """Run `eddl-train` with these settings, as in `train("data=mnist", epochs=5)`.

    Raises BadInput or EddlError with its message. An interrupt saves the run first.
    """
    arguments = [*settings, *(f"{key}={_text(value)}" for key, value in more.items())]
    outs = [each.partition("=")[2] for each in arguments if each.lstrip("+").startswith("out=")]
    out = Path(outs[-1].strip("'\"")) if outs else new_folder()
    try:
        _run([*arguments, f"out={out}"])
    finally:
        with suppress(OSError):
            if not outs:
                out.rmdir()  # if nothing came of it
    return Results(out)


def _text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return str(value)
    return as_text(list(value) if isinstance(value, tuple) else value)


def _run(arguments: Sequence[str]) -> None:
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        start_child([*EDDL_TRAIN, *arguments], stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        try:
            for line in process.stdout or ():
                print(line, end="", flush=True)  # a notebook shows only what Python prints
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            print(process.communicate()[0], end="")
            raise
        code = process.wait()
        errors.seek(0)
        message = errors.read().strip().removeprefix("eddl: ")
    if code:
        raise (BadInput if code == 2 else EddlError)(message or f"Training ended with {code}.")
    if message:
        print(message, file=sys.stderr)


class BackgroundTraining:
    """An `eddl-train` in the background, whose output goes to a log in the run's folder.

    Start it from a thread that outlives it: it is stopped when that thread ends.
    """

    def __init__(self, settings: Sequence[str], out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self._log = out / "output.log"
        with self._log.open("w") as log:
            command = [*EDDL_TRAIN, *settings, f"out={out}"]
            self._process = start_child(command, stdout=log, stderr=log)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def error(self) -> str | None:
        if not (code := self._process.poll()):
            return None
        lines = self._log.read_text(errors="replace").splitlines()
        messages = (line.removeprefix("eddl: ") for line in lines if line.startswith("eddl: "))
        return next(messages, f"Training was killed or crashed, with status {code}.")

    def stop(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        self._process.kill()
        self._process.wait()
