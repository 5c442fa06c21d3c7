"""`eddl-train` in the background."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from eddl.cluster.processes import die_with_parent

STOP_SECONDS = 45  # longer than a launcher gives its ranks to save and leave


class Training:
    """Start it from a thread that outlives it: it is stopped when that thread ends."""

    def __init__(self, settings: Sequence[str], out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self._log = out / "output.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "eddl.cli.train", *settings, f"out={out}"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=die_with_parent,
            )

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
