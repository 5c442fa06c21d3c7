"""A run's history while it grows: tables that are appended to on disk, and the latest events.

Memory, and the cost of a checkpoint, are the same on the last day of a run as on the first.
"""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from heapq import merge
from math import nan
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import NDArray

from eddl.node.protocol import JobRecord
from eddl.record.files import sync_folder, write_at, writing

BLOCK_ROWS = 4096  # that are held in memory, or read at a time
EVENTS_OF_A_KIND = 1000

Event = dict[str, Any]
Rows = NDArray[np.void]


class Score(NamedTuple):
    """A point of the learning curve."""

    seconds: float
    samples: int
    leader_bytes: int
    train_loss: float
    accuracy: float
    bytes_up: int = 0
    bytes_down: int = 0
    rounds: int = 0
    test_loss: float = nan
    r2: float = nan  # in regression, where the accuracy is NaN


class Table:
    """Rows of numbers, with a file for each column: 8 little-endian bytes a row, and no header.

    Any thread may append or read.
    """

    def __init__(self, folder: Path, name: str, row: type) -> None:
        types = {column: {int: "<i8", float: "<f8"}[t] for column, t in get_type_hints(row).items()}
        self.dtype = np.dtype(list(types.items()))
        self.files = {column: folder / f"{name}.{column}" for column in types}
        self._defaults: dict[str, float] = getattr(row, "_field_defaults", {})
        self._folder = folder
        self._stored = 0
        self._recent: list[tuple[float, ...]] = []
        self._lock = Lock()

    def __len__(self) -> int:
        with self._lock:
            return self._stored + len(self._recent)

    def append(self, *rows: tuple[float, ...]) -> None:
        with self._lock:
            self._recent += rows
        if len(self._recent) >= BLOCK_ROWS:
            self.flush()

    def flush(self) -> None:
        with self._lock:
            rows = np.array(self._recent, self.dtype)
            for column, path in self.files.items() if len(rows) else ():
                write_at(path, 8 * self._stored, rows[column].tobytes())
            self._stored, self._recent = self._stored + len(rows), []

    def sync(self) -> None:
        """Make all rows so far outlast a power cut."""
        self.flush()
        for path in self.files.values() if self._stored else ():
            with writing(path), path.open("rb") as file:
                os.fsync(file.fileno())
        sync_folder(self._folder)

    def keep(self, rows: int) -> None:
        """Go on after this many of the rows on disk, or as many as there are."""
        self.flush()
        for column, value in self._defaults.items() if rows else ():
            if not self.files[column].exists():  # the run is older than this column
                write_at(self.files[column], 0, np.full(rows, value, self.dtype[column]).tobytes())
        sizes = (path.stat().st_size if path.exists() else 0 for path in self.files.values())
        with self._lock:
            self._stored = min(rows, *(size // 8 for size in sizes))
            for path in filter(Path.exists, self.files.values()):
                write_at(path, 8 * self._stored, b"")

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[Rows]:
        stop = len(self) if stop is None else stop
        for first in range(start, stop, BLOCK_ROWS):
            yield self._read(first, min(stop, first + BLOCK_ROWS))

    def _read(self, start: int, stop: int) -> Rows:
        with self._lock:
            stored = np.empty(max(0, min(stop, self._stored) - start), self.dtype)
            for column, path in self.files.items() if len(stored) else ():
                stored[column] = np.fromfile(path, self.dtype[column], len(stored), "", 8 * start)
            recent = self._recent[max(0, start - self._stored) : max(0, stop - self._stored)]
        return np.concatenate([stored, np.array(recent, self.dtype)])


class Events:
    """The latest events of each kind, in the order in which they came. The log has them all."""

    def __init__(
        self, events: Iterable[Event] = (), counts: Mapping[str, int] | None = None
    ) -> None:
        self.counts: Counter[str] = Counter()  # by kind, with those that were dropped
        self._latest: dict[str, deque[tuple[int, Event]]] = defaultdict(
            partial(deque, maxlen=EVENTS_OF_A_KIND)
        )
        for event in events:
            self.append(event)
        self.counts |= Counter(counts)

    def append(self, event: Event) -> None:
        self._latest[event["kind"]].append((self.counts.total(), event))
        self.counts[event["kind"]] += 1

    def __iter__(self) -> Iterator[Event]:
        return (event for _, event in merge(*self._latest.values()))


class Journal:
    """The jobs, the learning curve and the events of one run."""

    def __init__(self, folder: Path) -> None:
        self.jobs = Table(folder, "jobs", JobRecord)
        self.curve = Table(folder, "curve", Score)
        self.tables = {"jobs": self.jobs, "curve": self.curve}
        self.events = Events()

    def jobs_by_worker(self, jobs: int) -> Counter[int]:
        """Among the first `jobs`."""
        counts: Counter[int] = Counter()
        for block in self.jobs.blocks(0, jobs):
            counts.update(block["worker"].tolist())
        return counts

    def mean_loss(self, first_job: int) -> float:
        total = samples = 0.0
        for block in self.jobs.blocks(first_job):
            total += float((block["loss"] * block["samples"]).sum())
            samples += float(block["samples"].sum())
        return total / samples

    def scores_until(self, samples: int) -> int:
        return sum(int((block["samples"] <= samples).sum()) for block in self.curve.blocks())

    def first_on_target(self, is_on_target: Callable[[Any, Any, Any], Any]) -> Score | None:
        for block in self.curve.blocks():
            if len(
                reached := block[is_on_target(block["accuracy"], block["r2"], block["test_loss"])]
            ):
                return Score._make(reached[0].tolist())
        return None
