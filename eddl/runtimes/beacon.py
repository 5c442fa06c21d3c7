"""What passes between a job and the `eddl-train` that supervises it.

The job is told of its attempt in an argument. Rank 0 answers in lines on stderr, which every
mpirun passes on. So silence shows a frozen rank 0, a lost host and a hung mpirun alike.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from threading import Lock, Thread
from typing import Any

from eddl.runtimes.recovery import Restart

MARK = "eddl-beacon "
BEAT_SECONDS = 0.5
MOST_LAUNCH_SECONDS = 10.0


@dataclass(frozen=True)
class Attempt:
    """One launch of a run's ranks, as the supervisor describes it to rank 0."""

    token: str  # by which its processes are found
    hosts: list[int]
    out: str | None = None  # to resume, once an earlier attempt has made it
    restart: Restart | None = None
    seconds: float | None = None  # into training, at `unix_time`
    unix_time: float = 0.0
    faults_done: int | None = None
    run_id: str | None = None
    copied: bool = False  # a second host has a checkpoint, so there must be one

    def text(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def parse(cls, text: str) -> "Attempt":
        values = json.loads(text)
        return cls(**values | {"restart": values["restart"] and Restart(**values["restart"])})


class Beacon:
    """Rank 0's heartbeat to its supervisor. Without an attempt it says nothing."""

    def __init__(self, attempt: Attempt | None = None) -> None:
        self.attempt = attempt
        self.clock: Callable[[], float] | None = None
        self.is_stuck: Callable[[], bool] = lambda: False
        self._state: dict[str, Any] = {}
        self._lock = Lock()
        self._lit_at = time.monotonic()
        # A board may have no idea of the date.
        launch = time.time() - attempt.unix_time if attempt else 0.0
        self._launch_seconds = launch if 0 <= launch <= MOST_LAUNCH_SECONDS else 0.0
        if attempt:
            Thread(target=self._beat, name="beacon", daemon=True).start()

    def seconds_into_training(self) -> float | None:
        """The clock runs on through a restart, which is time that the user waits."""
        if not self.attempt or self.attempt.seconds is None:
            return None
        return self.attempt.seconds + self._launch_seconds + time.monotonic() - self._lit_at

    def say(self, **state: Any) -> None:
        with self._lock, suppress(OSError):
            self._state |= state | ({"at": self.clock()} if self.clock else {})
            if self.attempt:
                os.write(sys.stderr.fileno(), f"{MARK}{json.dumps(self._state)}\n".encode())

    def _beat(self) -> None:
        while "ended" not in self._state and not self.is_stuck():
            self.say()
            time.sleep(BEAT_SECONDS)
