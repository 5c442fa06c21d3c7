"""Start a training task once enough new entries have come, and judge its model."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from eddl.config import Config
from eddl.data import Dataset
from eddl.data.load import load_dataset
from eddl.errors import EddlError, explain, printable, report
from eddl.manager.home import Home, Task
from eddl.record.model import SavedModel
from eddl.serving.training import Training
from eddl.use.classifier import Classifier

POLL_SECONDS = 0.5
RETRY_SECONDS = 30


class Trainer(threading.Thread):
    def __init__(self, home: Home, settings: Sequence[str], config: Config, every: int) -> None:
        super().__init__(name="trainer", daemon=True)
        self.every = every
        self.is_asked = False  # to train now, however few entries are new
        self._home, self._settings, self._config = home, settings, config
        self._stopping = threading.Event()
        self._failures_count_from = len(home.tasks)  # a restart may have mended their cause

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def new_entries(self, entries: int) -> int:
        """Those that no task has taken up."""
        taken = (
            task.entries
            for place, task in enumerate(self._home.tasks)
            if task.status in ("served", "worse")
            or (task.status in ("running", "failed") and place >= self._failures_count_from)
        )
        return entries - max(taken, default=0)

    def run(self) -> None:
        wait = 0.0
        while not self._stopping.wait(wait):
            wait = POLL_SECONDS
            try:
                self._look()
            except Exception as error:  # such as a full disk. Serving goes on.
                report(explain(error, self._config.traceback))
                wait = RETRY_SECONDS

    def _look(self) -> None:
        home = self._home
        for task in home.tasks:
            if task.status == "running":  # when the manager was killed
                home.record(replace(task, status="interrupted"))
        contents = home.refresh()
        entries = contents.entries
        if not (self.is_asked or self.new_entries(entries) >= self.every):
            return
        number = max((task.number for task in home.tasks), default=0) + 1
        task = Task(number, entries, withdrawals=len(contents.withdrawals))
        while home.run_of(task).exists():
            task = replace(task, number=task.number + 1)
        home.record(task)
        self.is_asked = False
        print(f"Task {task.number} trains on {entries:,} entries.", flush=True)
        try:
            task = self._perform(task)
        except Exception as error:
            task = replace(task, status="failed", error=str(explain(error, self._config.traceback)))
        print(printable(_describe(home.record(task))), flush=True)

    def _perform(self, task: Task) -> Task:
        home = self._home
        dataset = load_dataset(replace(self._config.data, first=task.entries))
        settings, served = [*self._settings, f"data.first={task.entries}"], home.served
        before = self._accuracy(served, dataset) if served else None
        if served and before is not None:
            saved = SavedModel.read(home.run_of(served))
            if not saved.misfit(self._config.model, dataset.schema):
                task = replace(task, warm_start=served.number)
            settings.append(f"init={saved.path if task.warm_start else 'null'}")
        training = Training(settings, home.run_of(task))
        try:
            while training.is_running:
                if self._stopping.wait(POLL_SECONDS) or self._is_withdrawn():
                    return replace(task, status="interrupted")
        finally:
            training.stop()
        if training.error:
            raise EddlError(training.error)
        model = Classifier(home.run_of(task), self._config.model.module)
        accuracy = model.accuracy_on(dataset.schema, dataset.test)
        status = "worse" if before is not None and accuracy < before else "served"
        return replace(task, status=status, accuracy=accuracy, accuracy_before=before)

    def _is_withdrawn(self) -> bool:
        """Of the running task. A store that is busy for minutes is no reason to end it."""
        with suppress(EddlError):
            self._home.refresh()
        return self._home.tasks[-1].status == "withdrawn"

    def _accuracy(self, task: Task, dataset: Dataset) -> float | None:
        """None if its model is gone or unusable, so that any new one is better."""
        try:
            model = Classifier(self._home.run_of(task), self._config.model.module)
        except EddlError as error:
            report(error)
            return None
        return model.accuracy_on(dataset.schema, dataset.test)


def _describe(task: Task) -> str:
    if task.status == "withdrawn":
        return f"Task {task.number} is given up, since some of its entries were withdrawn."
    if task.accuracy is None:
        return f"Task {task.number} {'failed: ' + task.error if task.error else 'was interrupted.'}"
    before = "" if task.accuracy_before is None else f", against {task.accuracy_before:.2%} before"
    verdict = "It is now served." if task.status == "served" else "The old model stays."
    return f"Task {task.number} scores {task.accuracy:.2%}{before}. {verdict}"
