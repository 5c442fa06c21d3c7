"""Run eddl-train as a user does, under a real mpirun, and read what it leaves."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import h5py
import psutil
import pytest

from eddl.cluster.job import prepare_mpirun, remove_scratch

BIN = Path(sys.executable).parent
EDDL_TRAIN = BIN / "eddl-train"
HANG_SECONDS = 180  # only a guard: no test depends on how fast the machine is
FOREVER = "epochs=100000"
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


@dataclass(frozen=True)
class Mpi:
    """An installed MPI: the wheel's, or one of Debian's."""

    vendor: str
    launcher: str
    library: str | None = None

    def mpirun(self, ranks):
        if not shutil.which(self.launcher):
            pytest.skip(f"{self.launcher} is missing: apt install mpich openmpi-bin")
        options = ["--oversubscribe"] if self.vendor == "Open MPI" else []
        return [self.launcher, *options, "-n", str(ranks)]

    def environment(self):
        """What makes mpi4py load it."""
        if not self.library:
            return {}
        path = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", self.library)
        if not path.exists():
            pytest.skip(f"{path} is missing: apt install mpich openmpi-bin")
        return {"MPI4PY_LIBMPI": str(path)}


# There is no wheel for 32-bit systems, where the default MPI is Debian's MPICH.
BUNDLED = any(Path(sys.prefix, "lib").glob("libmpi.*40*"))
WHEEL = Mpi("Open MPI" if BUNDLED else "MPICH", shutil.which("mpirun", path=BIN) or "mpirun")
MPICH = Mpi("MPICH", "mpirun.mpich", "libmpich.so.12") if BUNDLED else WHEEL
DEBIAN_OPEN_MPI = Mpi("Open MPI", "mpirun.openmpi", "libmpi.so.40")


def wait_until(condition, what):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Results:
    """A run's folder, read without EDDL's help."""

    def __init__(self, path):
        self.path = path

    @property
    def summary(self):
        return json.loads((self.path / "summary.json").read_text())

    @property
    def weights(self):
        with h5py.File(self.path / "model.h5") as file:
            return file["weights"][:]

    @property
    def checkpoint_samples(self):
        with h5py.File(self.path / "checkpoint.h5") as file:
            return json.loads(file.attrs["progress"])["samples"]

    def table(self, name):
        with h5py.File(self.path / "run.h5") as file:
            return {column: values[:] for column, values in file[name].items()}

    def positions(self):
        """In the stream of epochs, of every entry that was trained."""
        jobs = self.table("jobs")
        spans = zip(jobs["position"], jobs["samples"], strict=True)
        return sorted(p for first, samples in spans for p in range(first, first + samples))

    def logged(self, *kinds):
        """From the log, which is written as things happen."""
        path = self.path / "events.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [event for event in map(json.loads, lines) if event["kind"] in kinds]

    def trained_each_entry_once(self):
        summary = self.summary
        assert self.positions() == list(range(summary["config"]["epochs"] * summary["train_rows"]))
        return self

    def files(self):
        paths = filter(Path.is_file, self.path.rglob("*"))
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in paths}


class Training(Results):
    """A command in progress. Its output goes to files, so that it never waits for a reader."""

    def __init__(self, command, folder, out, environment, terminal=None):
        super().__init__(folder / out)
        self._logs = [folder / f"{name}-{id(self)}.txt" for name in ("stdout", "stderr")]
        self._seen = set()
        environment = {**os.environ, **AS_ROOT, **environment}
        with self._logs[0].open("w") as stdout, self._logs[1].open("w") as stderr:
            self.process = psutil.Popen(
                list(map(str, command)),
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=terminal or stdout,
                stderr=stderr,
                start_new_session=True,
                preexec_fn=lambda: prepare_mpirun(environment),  # ends even if pytest is killed
            )

    @property
    def stdout(self):
        return self._logs[0].read_text()

    @property
    def stderr(self):
        return self._logs[1].read_text()

    def descendants(self):
        with suppress(psutil.NoSuchProcess):
            self._seen.update(self.process.children(recursive=True))
        return list(filter(is_alive, self._seen))

    def rank(self, number):
        for process in self.descendants():
            variables = process.environ()
            if variables.get("OMPI_COMM_WORLD_RANK", variables.get("PMI_RANK")) == str(number):
                return process
        raise AssertionError(f"rank {number} is not running")

    def until(self, condition, what):
        wait_until(lambda: condition() or self.process.poll() is not None, what)
        assert self.process.poll() is None, f"ended before {what}: {self.stderr}"
        self.descendants()
        return self

    def until_checkpoint(self):
        return self.until((self.path / "run.h5").exists, "a checkpoint")

    def until_event(self, kind, rank, count=1):
        def seen():
            return sum(event.get("rank") == rank for event in self.logged(kind)) >= count

        return self.until(seen, f"a {kind} of rank {rank}")

    def press_ctrl_c(self):
        """A terminal signals the whole foreground group."""
        os.killpg(self.process.pid, signal.SIGINT)

    def wait(self):
        """The exit code, once no process of the run is left."""
        wait_until(lambda: self.process.poll() is not None, "the command to end")
        wait_until(lambda: not self.descendants(), "the ranks to end")
        return self.process.returncode

    def succeeds(self):
        assert self.wait() == 0, self.stdout + self.stderr
        assert self.summary["status"] == "finished"
        return self

    def fails(self, code, pattern):
        """EDDL gives one message. A user's own mpirun may add its output."""
        assert self.wait() == code, self.stderr
        messages = [line for line in self.stderr.splitlines() if line.startswith("eddl: ")]
        assert len(messages) == 1, self.stderr
        assert re.search(pattern, messages[0]), messages[0]
        assert "Traceback" not in self.stdout + self.stderr
        if Path(self.process.args[0]) == EDDL_TRAIN:
            assert self.stderr == f"{messages[0]}\n"
        return self

    def kill(self):
        for process in [*self.descendants(), self.process]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        for process in [*self._seen, self.process]:
            if not psutil.pid_exists(process.pid):
                remove_scratch(os.environ, process.pid)


class Trainer:
    """Starts runs in one folder, and leaves none of them behind."""

    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def __call__(
        self, *settings, under=(), program=(EDDL_TRAIN,), out="run", env=(), terminal=None
    ):
        """`under` is the user's mpirun. Without it, eddl-train starts the ranks itself."""
        command = [*under, *program, *settings, *([f"out={out}"] if out else [])]
        self._started.append(Training(command, self.folder, out or "", dict(env), terminal))
        return self._started[-1]

    def close(self):
        for training in self._started:
            training.kill()
