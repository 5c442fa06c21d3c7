"""The manager's folder: its store, its token, and the list of its training tasks.

Version 1 of tasks.json lacks each task's `withdrawals`, and opens too.
"""

import fcntl
import json
import os
import secrets
import threading
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from eddl.data.store import Contents, contents_of
from eddl.errors import BadInput, require
from eddl.record.files import write_atomically

FORMAT_VERSION = 2
LEAST_TOKEN_CHARACTERS = 16


@dataclass(frozen=True)
class Task:
    """One training of the manager's, and how it ended."""

    number: int
    entries: int  # it trains on this many, the store's oldest
    status: str = "running"  # then served, worse, failed, interrupted or withdrawn
    warm_start: int | None = None  # the task whose model it began with
    accuracy: float | None = None
    accuracy_before: float | None = None  # of the model then served, on the same held-out entries
    error: str | None = None
    withdrawals: int = 0  # how many the store had had when it began


class ManagerFolder:
    """The manager's folder, which is locked from here until this process ends."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.store = self.path / "entries.db"
        self.token_file = self.path / "token"
        self._tasks_file = self.path / "tasks.json"
        try:
            path.mkdir(parents=True, exist_ok=True)
            fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise BadInput(f"Another manager is using {path}. Stop it first.") from error
        except OSError as error:
            raise BadInput(f"Cannot make the folder {path}: {error.strerror}.") from error
        self.tasks = self._read_tasks()
        self._withdrawals: tuple[int, ...] = ()
        self._lock = threading.Lock()

    @property
    def served(self) -> Task | None:
        """A withdrawal may lead back to a task whose run has been deleted, which is passed over."""
        served = (task for task in reversed(self.tasks) if task.status == "served")
        return next((task for task in served if self.run_of(task).exists()), None)

    def run_of(self, task: Task) -> Path:
        return self.path / "runs" / str(task.number)

    def refresh(self) -> Contents:
        """What the store holds. A task that has lost entries to a withdrawal is marked so."""
        with self._lock:
            contents = contents_of(self.store)
            if contents.withdrawals != self._withdrawals:
                self._write(self.tasks, contents.withdrawals)
        return contents

    def record(self, task: Task) -> Task:
        """Gives it as it was recorded."""
        with self._lock:
            others = (each for each in self.tasks if each.number != task.number)
            self._write([*others, task], self._withdrawals)
            return self.tasks[-1]

    def _write(self, tasks: Iterable[Task], withdrawals: tuple[int, ...]) -> None:
        """Any thread may read `tasks`, which is replaced and never changed."""
        marked = tuple(
            replace(task, status="withdrawn")
            if any(before < task.entries for before in withdrawals[task.withdrawals :])
            else task
            for task in tasks
        )
        if marked != self.tasks:
            content = {"format_version": FORMAT_VERSION, "tasks": list(map(asdict, marked))}
            write_atomically(self._tasks_file, json.dumps(content, indent=2).encode())
        self.tasks, self._withdrawals = marked, withdrawals

    def token(self) -> str:
        """$EDDL_TOKEN, or the folder's, which is made on first use."""
        token, origin = os.environ.get("EDDL_TOKEN"), "EDDL_TOKEN"
        if token is None:
            if not (self.token_file.exists() and self.token_file.stat().st_size):
                self.token_file.touch(mode=0o600)
                self.token_file.write_text(f"{secrets.token_urlsafe(24)}\n")
            token, origin = self.token_file.read_text("utf-8-sig").strip(), str(self.token_file)
        require(
            len(token) >= LEAST_TOKEN_CHARACTERS and token.isascii() and token.isprintable(),
            f"The token in {origin} must have {LEAST_TOKEN_CHARACTERS} ASCII characters or more.",
        )
        return token

    def _read_tasks(self) -> tuple[Task, ...]:
        if not self._tasks_file.exists():
            return ()
        try:
            stored = json.loads(self._tasks_file.read_bytes())
            require(
                stored["format_version"] <= FORMAT_VERSION,
                f"{self._tasks_file} is from a newer EDDL. Upgrade EDDL to open it.",
            )
            return tuple(Task(**task) for task in stored["tasks"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BadInput(
                f"{self._tasks_file} is damaged. Restore it, or delete it to train anew."
            ) from error
