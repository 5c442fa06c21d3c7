"""One run, as the page shows it."""

import threading
import time
from contextlib import suppress
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.comparison.runs import data_name
from eddl.config import Config
from eddl.config.run import from_stored
from eddl.errors import EddlError, explain
from eddl.record.folder import RunFolder
from eddl.sweep.training import read_history
from eddl.watch import series
from eddl.watch.samples import Samples

# A killed run leaves no word of it, so one that has long been silent is only said to be that.
SILENT_SECONDS = 30
RESTART_SECONDS = 600  # after which the mark is taken to be that of a killed launcher


class View:
    """The state of a run for the page, read from its folder at each request."""

    def __init__(self, folder: Path, data_path: str | None = None) -> None:
        self.title = str(folder)
        self.config: Config | None = None
        self._folder, self._data_path = RunFolder(folder), data_path
        self._samples: Samples | str = ""  # or why there are none
        self._sampled_for: object = None  # the folder may come to hold another run
        self._lock = threading.Lock()

    def close(self) -> None:
        self._mark_watched(is_running=False)

    def outline(self) -> dict[str, Any]:
        """What a page of several runs shows of each."""
        with self._lock:
            return self._outline(*self._read())

    def state(self, until: float = 1.0, with_samples: bool = True) -> dict[str, Any]:
        """`until` is where in the run the timeline ends. Samples need the data, which is slow."""
        with self._lock:
            summary, events, is_marked = self._read()
            state = self._outline(summary, events, is_marked)
            if not (summary and self.config):
                return state
            state["series"] |= series.estimates(events, summary["train_seconds"])
            state |= series.latest_events(events) | {
                "topology": series.topology(self.config, events),
                "holdings": summary["data"].get("holdings"),
            }
            if not (jobs := self._table("jobs")).empty:
                state["series"] |= series.loss_and_buc(jobs, self._table("curve"))
                if self.config.cluster.timing_only:
                    state["series"]["loss"] = []
                state["timeline"] = series.timeline(jobs, until)
            is_running = self._folder.is_training(events)
            return state | (self._sampled(self.config, summary, is_running) if with_samples else {})

    def _read(self) -> tuple[dict[str, Any] | None, list[Any], bool]:
        """With whether a restart was marked at any time meanwhile."""
        before = _age(self._folder.restarting)
        summary, events = self._folder.read_summary(), self._folder.read_events()
        return summary, events, min(before, _age(self._folder.restarting)) < RESTART_SECONDS

    def _outline(
        self, summary: dict[str, Any] | None, events: list[Any], is_marked: bool
    ) -> dict[str, Any]:
        self.config = config = from_stored(Config, summary["config"]) if summary else None
        if not (summary and config):
            return {"title": self.title, "status": "waiting"}
        is_running = self._folder.is_training(events)
        self._mark_watched(is_running)
        labels = {
            "simulated time": summary["clock"] == "virtual",
            "emulated devices": summary["emulated_devices"],
            "synthetic data": summary["data"]["synthetic"],
        }
        curve = self._table("curve")
        drawn = {"accuracy": "accuracy", "r2": "r2", "loss": "train_loss"}
        return {
            "title": self.title,
            "status": self._status(summary, events, config, is_marked),
            "error": summary.get("error"),
            "labels": [label for label, applies in labels.items() if applies],
            "about": f"{config.method.name}, {config.model.name} on {data_name(config)}",
            "seconds": summary["train_seconds"],
            "epochs": summary["samples_trained"] / summary["train_rows"],
            "accuracy": summary["accuracy"],
            "is_regression": config.data.is_regression,
            "r2": summary["metrics"].get("r2"),
            "leader_bytes": summary["leader_bytes"],
            "train_rows": summary["train_rows"],
            "series": {
                name: series.points(curve.seconds, curve[column]) if column in curve else []
                for name, column in drawn.items()
            },
        }

    def _status(
        self, summary: dict[str, Any], events: list[Any], config: Config, is_marked: bool
    ) -> str:
        """The summary says `interrupted` all along, and is written after the log's last line."""
        is_open = summary["status"] == "interrupted"
        if is_open and is_marked:
            return "restarting"
        is_ending = is_open and any(each["kind"] in ("finished", "failed") for each in events[-1:])
        if not (is_ending or self._folder.is_training(events)):
            return str(summary["status"])
        is_silent = _age(self._folder.summary) > SILENT_SECONDS + config.checkpoint_seconds
        return "silent" if is_silent else "running"

    def _table(self, name: str) -> pd.DataFrame:
        """It is empty until the first checkpoint."""
        with suppress(FileNotFoundError):
            changed_at = self._folder.history.stat().st_mtime_ns
            return (_jobs if name == "jobs" else _curve)(self._folder.path, changed_at)
        return pd.DataFrame()

    def _sampled(self, config: Config, summary: dict[str, Any], is_running: bool) -> dict[str, Any]:
        if self._sampled_for != (run := (summary["data"]["sha256"], config.data, config.model)):
            try:
                self._samples = Samples(config, summary["data"]["sha256"], self._data_path)
            except EddlError as error:
                self._samples = f"{error} If the data is elsewhere, add --data PATH."
            self._sampled_for = run
        if isinstance(self._samples, str):
            return {"no_samples": self._samples}
        model, checkpoint = self._folder.model, self._folder.checkpoint
        files = [checkpoint] if is_running else [model, checkpoint]
        shown: dict[str, Any] = {"classes": self._samples.classes}
        try:
            if file := next((each for each in files if each.exists()), None):
                shown["samples"] = self._samples.predicted(file)
        except Exception as error:
            shown["no_samples"] = str(explain(error))
        return shown

    def _mark_watched(self, is_running: bool) -> None:
        """Ask the leader for checkpoints, which carry the history, more often."""
        with suppress(OSError):  # the page then moves at the run's own pace
            if is_running:
                self._folder.watched.touch()
            else:
                self._folder.watched.unlink(missing_ok=True)


def _age(path: Path) -> float:
    with suppress(OSError):
        return time.time() - path.stat().st_mtime
    return inf


@lru_cache(maxsize=1)
def _jobs(folder: Path, changed_at: int) -> pd.DataFrame:
    return read_history(folder, "jobs")


@lru_cache(maxsize=32)
def _curve(folder: Path, changed_at: int) -> pd.DataFrame:
    return read_history(folder, "curve")
