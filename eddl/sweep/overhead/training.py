"""Inside the testbed: a training run that goes on until it is told to stop."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence

from eddl.cluster.testbed import Links
from eddl.config import Config
from eddl.errors import BadInput, EddlError
from eddl.record.folder import RunFolder

POLL_SECONDS = 0.1
PATIENCE_SECONDS = 600


class Training:
    def __init__(self, config: Config, command: Sequence[str]) -> None:
        """Returns once the leader's clock runs."""
        self._folder = RunFolder(str(config.out))
        self._links = Links(config)
        self._log = self._folder.path / "training.log"
        with self._log.open("w") as log:
            self._job = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        self._wait(self._folder.config.exists, "begin")
        self.began = self._folder.config.stat().st_mtime  # written as the clock starts
        self._model_bytes: int = 4 * (self._folder.read_summary() or {})["parameters"]

    def await_updates(self) -> None:
        """Until every worker has sent a model's worth of bytes, from now."""

        def sent() -> list[int]:
            return [node["sent_bytes"] for node in self._links.counters()[1:]]

        goals = [count + self._model_bytes for count in sent()]
        self._wait(lambda: all(map(int.__ge__, sent(), goals)), "get an update from each worker")

    def stop(self) -> None:
        self._require_running()
        self._job.send_signal(signal.SIGUSR1)
        try:
            self._job.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise EddlError(f"Training did not stop. See {self._log}.") from error
        if not self._folder.model.exists():
            raise self._failure()

    def _wait(self, condition: Callable[[], bool], aim: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            self._require_running()
            if time.monotonic() > deadline:
                raise EddlError(f"Training did not {aim} in {PATIENCE_SECONDS} s. See {self._log}.")
            time.sleep(POLL_SECONDS)

    def _require_running(self) -> None:
        if self._job.poll() == os.EX_TEMPFAIL:
            sys.exit(os.EX_TEMPFAIL)  # no rank has run, so the testbed is built anew
        if self._job.returncode is not None:
            raise self._failure()

    def _failure(self) -> EddlError:
        lines = self._log.read_text(errors="replace").splitlines()
        said = [line.removeprefix("eddl: ") for line in lines if line.startswith("eddl: ")]
        kind = BadInput if self._job.returncode == BadInput.exit_code else EddlError
        return kind(said[0] if said else f"Training ended early. See {self._log}.")
