"""A run's folder: who may write to it, its config and its event log."""

import fcntl
import json
import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from eddl.config import Config
from eddl.errors import BadInput, require
from eddl.record.copy import CHECKPOINT, bundle, copy_path, restore_history, unbundle
from eddl.record.files import FORMAT_VERSION, require_known_version, write_atomically, writing
from eddl.record.hdf5 import HISTORY, Standing, read_schema, read_standing

WATCHED_SECONDS = 10
LOG_ONLY = ("started", "finished", "interrupted", "failed")


class RunFolder:
    """The paths of a run's files, and the reading and writing of its small ones."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(os.path.expanduser(path))  # noqa: PTH111 (leaves an unknown ~name alone)
        self.config = self.path / "config.yaml"
        self.checkpoint = self.path / CHECKPOINT
        self.history = self.path / "run.h5"
        self.journal = self.path / HISTORY
        self.model = self.path / "model.h5"
        self.constants = self.path / "constants.h5"
        self.events = self.path / "events.jsonl"
        self.summary = self.path / "summary.json"
        self.tensorboard = self.path / "tensorboard"
        self.copy = copy_path(self.path)
        self.watched = self.path / ".watched"  # touched while a page shows the run
        self.restarting = self.path / ".restarting"  # while eddl-train starts the ranks anew
        self.release: Callable[[], object] = lambda: None

    @classmethod
    def claim(cls, out: str | None, resume: bool) -> "RunFolder":
        """Create the folder, and hold it until it is released."""
        try:
            folder = cls(out or new_folder())
            folder.path.mkdir(parents=True, exist_ok=True)
            lock = os.open(folder.path, os.O_RDONLY)
            folder.release = weakref.finalize(folder, os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise BadInput(f"Another run is using {out}. Stop it or choose another out.") from error
        except OSError as error:
            raise BadInput(
                f"Cannot make the folder {out or 'runs'}: {error.strerror}. Choose another out."
            ) from error
        if not resume:
            folder.require_unused()
        return folder

    @staticmethod
    def all_in(path: Path) -> list[Path]:
        """The folder itself if it is a run's, or else the runs up to three folders below it."""
        found: set[Path] = set()
        for depth in range(4):
            files = (path.glob("*/" * depth + name) for name in ("events.jsonl", "summary.json"))
            folders = {file.parent for each in files for file in each}
            found |= {each for each in folders if found.isdisjoint(each.parents)}
            if path in found:
                break
        return sorted(found)

    def require_unused(self) -> None:
        require(
            not any(
                path.exists() for path in (self.checkpoint, self.model, self.history, self.copy)
            ),
            f"{self.path} already holds a run. Add resume=true to continue it, "
            "or choose another out.",
        )
        # A run that saved nothing may be started over, but files of another origin stay.
        for path in (self.config, self.summary):
            require(
                self.events.exists() or not path.exists(),
                f"{path} would be overwritten. Choose another out.",
            )

    @property
    def standing(self) -> Standing | None:
        return read_standing(self.checkpoint) if self.checkpoint.exists() else None

    def agreed_schema(self) -> dict[str, Any] | None:
        if self.checkpoint.exists():
            return read_schema(self.checkpoint)
        if self.copy.exists():
            return read_schema(self.copy, unbundle(self.copy, [self.checkpoint])[self.checkpoint])
        return None

    def is_training(self, events: Iterable[Mapping[str, Any]] | None = None) -> bool:
        """By the log, in which a run that was killed is still going."""
        kinds = (event["kind"] for event in (self.stream_events() if events is None else events))
        return [kind for kind in kinds if kind in LOG_ONLY][-1:] == ["started"]

    def is_watched(self) -> bool:
        with suppress(OSError):
            return abs(time.time() - self.watched.stat().st_mtime) < WATCHED_SECONDS
        return False

    def recover(self, run_id: str | None = None, even_if_older: bool = False) -> None:
        """Take the checkpoint from the copy that this host was sent, if that is further on."""
        if not self.copy.exists():
            return
        contents = unbundle(self.copy, [self.config, self.checkpoint])
        own, copied = self.standing, read_standing(self.copy, contents[self.checkpoint])
        if (own.run_id if own else run_id) not in (None, copied.run_id):
            return
        if not own or own.samples < copied.samples or even_if_older:
            restore_history(self.copy, self.path)
            for path, content in contents.items():
                if path == self.checkpoint or not path.exists():
                    write_atomically(path, content)

    def bundle(self, offsets: Mapping[str, int] | None = None) -> bytes:
        """For a second host, which has the growing files up to these offsets."""
        return bundle(self.path, [self.checkpoint, self.config], offsets or {})

    def read_events(self) -> list[dict[str, Any]]:
        return list(self.stream_events())

    def stream_events(self) -> Iterator[dict[str, Any]]:
        with suppress(OSError), self.events.open("rb") as file:
            for line in file:
                with suppress(ValueError):  # a torn line
                    yield json.loads(line)

    def write_config(self, config: Config) -> None:
        content = {"format_version": FORMAT_VERSION, **asdict(config)}
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        write_atomically(self.config, text.encode())

    def read_config(self) -> dict[str, Any]:
        require(self.config.is_file(), f"{self.path} holds no run to resume. Check out=.")
        try:
            stored: dict[str, Any] = yaml.safe_load(self.config.read_bytes())
            require_known_version(self.config, stored.pop("format_version"))
        except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
            raise BadInput(f"{self.config} is not the config of an EDDL run.") from error
        return stored

    def write_summary(self, summary: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **summary}, indent=2, allow_nan=False)
        write_atomically(self.summary, f"{text}\n".encode())

    def read_summary(self) -> dict[str, Any] | None:
        """None if it is missing or damaged: resuming writes it anew from the checkpoint."""
        try:
            summary: dict[str, Any] = json.loads(self.summary.read_bytes())
            require_known_version(self.summary, summary["format_version"])
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return summary

    def log(self, event: dict[str, Any]) -> None:
        line = json.dumps({**event, "format_version": FORMAT_VERSION}).encode() + b"\n"
        with writing(self.events), self.events.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            torn = file.read() not in (b"", b"\n")  # by a power cut or a full disk
            file.write(b"\n" * torn + line)


def new_folder() -> Path:
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for attempt in count():
        path = Path("runs", f"{stamp}_{attempt}" if attempt else stamp)
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path
