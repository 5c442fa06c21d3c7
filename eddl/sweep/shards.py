"""A sweep that is spread over several jobs or machines, and gathered into one table.

Each shard writes one file. A point in it is known by all that decides its result on any machine,
so what other settings or other code have left there is never gathered.
"""

import fcntl
import glob
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from eddl.errors import BadInput, require
from eddl.record.files import require_known_version, write_atomically, writing
from eddl.sweep.cache import portable_key_of
from eddl.sweep.procedure import Point
from eddl.sweep.table import Outcome

VERSION = 1


class Shard(NamedTuple):
    """One of `total`, counted from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
        shard = cls(int(found[1]), int(found[2])) if found else cls(0, 0)
        require(
            1 <= shard.number <= shard.total,
            f"shard={text} must be like 2/4, for the second of four. They count from 1.",
        )
        return shard

    def of(self, points: list[Point]) -> list[Point]:
        """A stretch of each part. Seeds vary slowest, so a machine does not get one method only."""
        parts = [list(members) for _, members in groupby(points, lambda point: point.part)]
        return [
            point
            for turn, part in enumerate(parts)  # so that small parts do not all go to the first
            for place, point in enumerate(part)
            if (place * self.total // len(part) + turn) % self.total == self.number - 1
        ]


class Shards:
    """The files of one table's shards."""

    def __init__(self, table: Path) -> None:
        self.folder, self._name = table.parent / "shards", table.stem

    def store(self, shard: Shard, outcomes: Mapping[Point, Outcome]) -> Path:
        points = {portable_key_of(point): each._asdict() for point, each in outcomes.items()}
        path = self.folder / f"{self._name}.{shard.number}-of-{shard.total}.json"
        with writing(path):
            self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps({"format_version": VERSION, "points": points}).encode())
        return path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The last two shards may end together, on two machines."""
        path = self.folder / f".{self._name}.lock"
        with writing(path):
            lock = path.open("w")
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def files(self) -> list[Path]:
        """The newest is last."""
        named = self.folder.glob(f"{glob.escape(self._name)}.*-of-*.json")
        own = (path for path in named if path.stem.rpartition(".")[0] == self._name)
        return sorted(own, key=lambda path: path.stat().st_mtime)

    def outcomes(self, points: list[Point]) -> dict[Point, Outcome]:
        """Of those points that any shard has."""
        found = self.stored()
        return {point: found[key] for point in points if (key := portable_key_of(point)) in found}

    def stored(self) -> dict[str, Outcome]:
        """By portable key. A failure does not replace a result."""
        found: dict[str, Outcome] = {}
        for path in self.files():
            try:
                content = json.loads(path.read_bytes())
                require_known_version(path, content["format_version"], VERSION)
                outcomes = {key: Outcome(**each) for key, each in content["points"].items()}
            except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
                raise BadInput(f"{path} is damaged. Copy it again, or run that shard.") from error
            found |= {k: each for k, each in outcomes.items() if not (each.error and k in found)}
        return found
