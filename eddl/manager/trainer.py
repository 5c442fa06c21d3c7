"""Start a training task once enough new entries have come, and judge its model."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from eddl.config import Config
from eddl.data import Dataset
from eddl.data.load import load_dataset
from eddl.errors import EddlError, explain, printable, report
from eddl.manager.folder import ManagerFolder, Task
from eddl.record.model import SavedModel
from eddl.use.classifier import Classifier
from eddl.use.training import BackgroundTraining

POLL_SECONDS = 0.5
RETRY_SECONDS = 30


class Trainer(threading.Thread):
    """The thread that runs the manager's training tasks, one at a time."""

    def __init__(
        self, folder: ManagerFolder, settings: Sequence[str], config: Config, every: int
    ) -> None:
        super().__init__(name="trainer", daemon=True)
        self.every = every
        self.is_asked = False  # to train now, however few entries are new
        self._folder, self._settings, self._config = folder, settings, config
        self._stopping = threading.Event()
        self._failures_count_from = len(folder.tasks)  # a restart may have mended their cause

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self.join()

    def new_entries(self, entries: int) -> int:
        """Those that no task has taken up."""
        taken = (
            task.entries
            for place, task in enumerate(self._folder.tasks)
            if task.status in ("served", "worse")
            or (task.status in ("running", "failed") and place >= self._failures_count_from)
        )
        return entries - max(taken, default=0)

    def run(self) -> None:
        wait = 0.0
        while not self._stopping.wait(wait):
            wait = POLL_SECONDS
            try:
                self._poll()
            except Exception as error:  # such as a full disk. Serving goes on.
                report(explain(error, self._config.traceback))
                wait = RETRY_SECONDS

    def _poll(self) -> None:
        folder = self._folder
        for task in folder.tasks:
            if task.status == "running":  # when the manager was killed
                folder.record(replace(task, status="interrupted"))
        contents = folder.refresh()
        entries = contents.entries
        if not (self.is_asked or self.new_entries(entries) >= self.every):
            return
        number = max((task.number for task in folder.tasks), default=0) + 1
        task = Task(number, entries, withdrawals=len(contents.withdrawals))
        while folder.run_of(task).exists():
            task = replace(task, number=task.number + 1)
        folder.record(task)
        self.is_asked = False
        print(f"Task {task.number} trains on {entries:,} entries.", flush=True)
        try:
            task = self._train(task)
        except Exception as error:
            task = replace(task, status="failed", error=str(explain(error, self._config.traceback)))
        print(printable(_describe(folder.record(task))), flush=True)

    def _train(self, task: Task) -> Task:
        folder = self._folder
        dataset = load_dataset(replace(self._config.data, first=task.entries))
        settings, served = [*self._settings, f"data.first={task.entries}"], folder.served
        before = self._accuracy(served, dataset) if served else None
        if served and before is not None:
            saved = SavedModel.read(folder.run_of(served))
            if not saved.misfit(self._config.model, dataset.schema):
                task = replace(task, warm_start=served.number)
            settings.append(f"init={saved.path if task.warm_start else 'null'}")
        training = BackgroundTraining(settings, folder.run_of(task))
        try:
            while training.is_running:
                if self._stopping.wait(POLL_SECONDS) or self._is_withdrawn():
                    return replace(task, status="interrupted")
        finally:
            training.stop()
        if training.error:
            raise EddlError(training.error)
        model = Classifier(folder.run_of(task), self._config.model.module)
        accuracy = model.accuracy_on(dataset.schema, dataset.test)
        status = "worse" if before is not None and accuracy < before else "served"
        return replace(task, status=status, accuracy=accuracy, accuracy_before=before)

    def _is_withdrawn(self) -> bool:
        """Of the running task. A store that is busy for minutes is no reason to end it."""
        with suppress(EddlError):
            self._folder.refresh()
        return self._folder.tasks[-1].status == "withdrawn"

    def _accuracy(self, task: Task, dataset: Dataset) -> float | None:
        """None if its model is gone or unusable, so that any new one is better."""
        try:
            model = Classifier(self._folder.run_of(task), self._config.model.module)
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
