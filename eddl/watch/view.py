"""One run, as the page shows it."""

import threading
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import pandas as pd

from eddl.config import Config
from eddl.config.run import from_stored
from eddl.errors import EddlError, explain
from eddl.record.folder import LOG_ONLY, RunFolder
from eddl.sweep.training import read_history
from eddl.watch import series
from eddl.watch.samples import Samples

EVENTS_SHOWN = 40
# A killed run leaves no word of it, so one that has long been silent is only said to be that.
SILENT_SECONDS = 30


class View:
    """The state of a run for the page, read from its folder at each request."""

    def __init__(self, folder: Path, data_path: str | None = None) -> None:
        self.title = str(folder)
        self._folder, self._data_path = RunFolder(folder), data_path
        self._samples: Samples | str | None = None  # or why there are none
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._mark_watched(is_running=False)

    def state(self, until: float = 1.0) -> dict[str, Any]:
        """`until` is where in the run the timeline ends."""
        with self._lock:
            if not (summary := self._folder.read_summary()):
                return {"title": self.title, "status": "waiting"}
            return self._state(summary, until)

    def _state(self, summary: dict[str, Any], until: float) -> dict[str, Any]:
        config, events = from_stored(Config, summary["config"]), self._folder.read_events()
        stages = [event["kind"] for event in events if event["kind"] in LOG_ONLY]
        is_running = stages[-1:] == ["started"]
        self._mark_watched(is_running)
        status = "running" if is_running else summary["status"]
        silence = time.time() - self._folder.summary.stat().st_mtime
        if is_running and silence > SILENT_SECONDS + config.checkpoint_seconds:
            status = "silent"
        labels = {
            "simulated time": summary["clock"] == "virtual",
            "emulated devices": summary["emulated_devices"],
            "synthetic data": summary["data"]["synthetic"],
        }
        state = {
            "title": self.title,
            "status": status,
            "error": summary.get("error"),
            "labels": [label for label, applies in labels.items() if applies],
            "about": f"{config.method.name}, {config.model.name} on {_name(config)}",
            "seconds": summary["train_seconds"],
            "epochs": summary["samples_trained"] / summary["train_rows"],
            "accuracy": summary["accuracy"],
            "is_regression": config.data.is_regression,
            "r2": summary["metrics"].get("r2"),
            "leader_bytes": summary["leader_bytes"],
            "train_rows": summary["train_rows"],
            "topology": series.topology(config, list(events)),
            "series": series.estimates(list(events)),
            "events": [each for each in events if each["kind"] != "round"][-EVENTS_SHOWN:],
            "holdings": summary["data"].get("holdings"),
        }
        if self._folder.history.exists():
            jobs, curve = _history(self._folder.path, self._folder.history.stat().st_mtime_ns)
            state["series"] |= series.loss_and_buc(jobs)
            state["series"]["accuracy"] = series.points(curve.seconds, curve.accuracy)
            state["series"]["r2"] = series.points(curve.seconds, curve.r2) if "r2" in curve else []
            state["timeline"] = series.timeline(jobs, until)
        return state | self._sampled(config, summary, is_running)

    def _sampled(self, config: Config, summary: dict[str, Any], is_running: bool) -> dict[str, Any]:
        if self._samples is None:
            try:
                self._samples = Samples(config, summary["data"]["sha256"], self._data_path)
            except EddlError as error:
                self._samples = f"{error} If the data is elsewhere, add --data PATH."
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


def _name(config: Config) -> str:
    return Path(config.data.path or "").name if config.data.name == "file" else config.data.name


@lru_cache(maxsize=1)
def _history(folder: Path, changed_at: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    return read_history(folder, "jobs"), read_history(folder, "curve")
