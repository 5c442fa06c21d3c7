"""A run as its leader keeps it: from reading the data, or a checkpoint, to the stored results."""

import secrets
import shlex
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from eddl.config import Config
from eddl.data import Dataset, Schema
from eddl.data.load import load_dataset
from eddl.errors import EddlError, explain, require
from eddl.nn import Model, Vector, build_model
from eddl.nn.hollow import Hollow
from eddl.policies.ledger import Ledger
from eddl.record.display import Display, describe_end, describe_start, say
from eddl.record.folder import RunFolder
from eddl.record.history import (
    Checkpoint,
    History,
    Progress,
    read_checkpoint,
    write_checkpoint,
    write_history,
    write_model,
)
from eddl.record.metrics import measure, predict
from eddl.record.model import SavedModel
from eddl.record.recorder import Meter, Recorder
from eddl.record.restart import Restart
from eddl.record.scorer import Scorer
from eddl.record.summary import describe_run, ramp_warnings, summarise

ENDLESS = 2**32
LOG_ONLY = ("started", "finished", "interrupted", "failed")


def resumed_schema(config: Config) -> Schema | None:
    stored = config.resume and RunFolder(config.out or "").agreed_schema()
    return Schema.from_dict(stored) if stored else None


class Run:
    def __init__(
        self,
        config: Config,
        columns: int | None,
        restart: Restart | None = None,
        run_id: str | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        """Bad input is found before the folder is touched."""
        self.stopped_by: str | None = None  # why it ended early, unless it was asked to
        self._restart = restart
        self.dataset = dataset or load_dataset(config.data)
        self.config = config
        self.parameters = self._build_real_network().size
        self.model = config.build_global_model(self.build_network())
        if config.init and not (config.resume and RunFolder(config.out or "").standing):
            start = config.model, self.dataset.schema, self.build_network(), config.seed
            self.model.weights = SavedModel.read(config.init).start_for(*start)
        self.folder = RunFolder.claim(config.out, config.resume)
        if config.resume:
            self._find_checkpoint(run_id)
        self.config = replace(config, out=str(self.folder.path))
        self._start = self._starting_point(run_id)
        self.id = self._start.run_id
        # Where nodes keep their data the ledger only counts, and the method says when it is over.
        epochs = ENDLESS if config.method.keeps_data_on_nodes else config.epochs
        self.ledger = Ledger(self.dataset.rows, epochs, self._start.applied)
        require(
            all(span.stop <= self.ledger.total for span in self.ledger.applied),
            f"The run in {config.out} is already past epochs={config.epochs}. Ask for more.",
        )
        self.about = describe_run(
            self.config, self.dataset, self._start.data_sha256, self.parameters
        )
        self._summary = self.folder.read_summary() if config.resume else None
        self._display = Display(self.ledger.rows, config.epochs, columns, config.method.budget)
        self._scorer = Scorer(
            self.build_network, self.dataset, self._start.history.curve, config.target_accuracy
        )
        self._recorder: Recorder | None = None
        require(
            self.folder.checkpoint.exists() or self.is_finished or not self.folder.model.exists(),
            f"{self.folder.checkpoint} is missing, so the run cannot go on. Choose another out.",
        )
        if not (self.is_finished or restart):
            say(describe_start(self.about))

    def build_network(self) -> Model:
        return Hollow() if self.config.cluster.timing_only else self._build_real_network()

    def _build_real_network(self) -> Model:
        schema = self.dataset.schema
        return build_model(self.config.model, schema.shape, len(schema.classes))

    @property
    def resumed_seconds(self) -> float:
        return self._start.progress.seconds

    @property
    def is_finished(self) -> bool:
        """Whether an earlier run in this folder already did all that is asked."""
        if not self._summary or self._summary["status"] != "finished":
            return False
        earlier = self._summary["config"]
        is_as_long = earlier["method"].get("budget_seconds") == self.config.method.budget_seconds
        return (
            self.folder.model.exists()
            and (is_as_long or not self.config.method.budget)
            and all(
                earlier.get(key) == getattr(self.config, key)
                for key in ("epochs", "target_accuracy", "stop_after_jobs")
            )
        )

    def recall(self) -> int:
        assert self._summary
        say(f"Nothing is left to resume.\n{describe_end(self._summary)}")
        return 0

    def begin(
        self, meter: Meter, clock: str, setting: dict[str, Any], seconds: float | None = None
    ) -> Recorder:
        """Start the clock. `setting` joins the results, as it stands when they are written."""
        seconds = self.resumed_seconds if seconds is None else seconds
        self.about.update(setting, clock=clock)
        if self._restart:
            self._recall_events()
        self._log({"at": seconds, "kind": "started"})
        self._write_standing_summary(self.about, self._start)
        self.folder.write_config(self.config)
        if clock == "wall":
            self._scorer.work_in_background()
        self._recorder = Recorder(
            self.config,
            self.model,
            self.ledger,
            self._start,
            meter,
            self._scorer,
            self._display,
            partial(self._save, deepcopy(self.about)),  # it runs on another thread
            self._log,
        )
        self._recorder.is_watched = self.folder.is_watched
        meter.set_clock(seconds)
        if self._restart:
            self._restart.log(self._recorder, self.resumed_seconds)
        elif self._start.progress.samples:
            self._recorder.event("resumed", workers=self.config.workers)
        return self._recorder

    def _recall_events(self) -> None:
        """The work since the checkpoint is undone, but what happened meanwhile did happen."""
        known = self._start.history.events
        for line in self.folder.read_events():
            event = {key: line[key] for key in line if key not in ("clock", "format_version")}
            recent = event["at"] >= self.resumed_seconds and event["kind"] not in LOG_ONLY
            if recent and event not in known:
                known.append(event)

    def conclude(self, failure: EddlError | None) -> EddlError | None:
        """Store the results. Returns what to tell the user if the run did not finish."""
        self._display.close()
        if not self._recorder:
            return failure
        self._recorder.settle()
        if not failure:
            try:
                return self._store(self._recorder)
            except Exception as error:
                failure = explain(error, self.config.traceback)
        with suppress(EddlError):  # the disk may be what failed
            self._write_summary("failed", self._recorder, error=str(failure))
            self._log({"at": self._recorder.progress.seconds, "kind": "failed"})
        return failure

    def sign_off(self) -> None:
        """Add what became known as the workers left, and show the summary."""
        assert self._summary
        self.about["warnings"] += ramp_warnings(self.config, self._summary["events"])
        self._summary.update(self.about)
        with suppress(EddlError):  # the results themselves are stored
            self.folder.write_summary(self._summary)
        say(describe_end(self._summary))

    def _find_checkpoint(self, run_id: str | None) -> None:
        """After a restart this may be another host, and the folder's name be taken there."""
        standing, copy = self.folder.standing, self.folder.copy
        if standing and run_id not in (None, standing.run_id):
            self.folder = RunFolder.claim(f"{self.folder.path}-{run_id}", resume=True)
            self.folder.copy = copy
        # The testbed's nodes share a disk, which a lost host must seem to have taken with it.
        pretend = self.config.cluster.name == "testbed"
        self.folder.recover(run_id, bool(pretend and self._restart and self._restart.from_copy))

    def _starting_point(self, run_id: str | None) -> Checkpoint:
        data_sha256 = self.dataset.fingerprint()
        if not (self.config.resume and self.folder.checkpoint.exists()):
            origin = data_sha256, secrets.token_hex(4) if run_id is None else run_id
            schema = self.dataset.schema.to_dict() if self.dataset.pooled else None
            return Checkpoint(self.model.weights, {}, 0, [], Progress(), History(), *origin, schema)
        checkpoint = read_checkpoint(self.folder.checkpoint)
        require(
            checkpoint.data_sha256 == data_sha256,
            f"The data differs from what the run in {self.config.out} began with. "
            "Resume on the same data, or choose another out.",
        )
        self.model.weights, self.model.version = checkpoint.weights, checkpoint.version
        self.model.load(checkpoint.optimizer)
        return checkpoint

    def _save(self, about: dict[str, Any], checkpoint: Checkpoint) -> None:
        write_checkpoint(self.folder.checkpoint, checkpoint)
        self._write_standing_summary(about, checkpoint)
        write_history(self.folder.history, checkpoint.history, about)

    def _write_standing_summary(self, about: dict[str, Any], saved: Checkpoint) -> None:
        """What holds if the run is killed now. Open MPI 5 kills its ranks 0.25 s after Ctrl-C."""
        outcome = summarise(
            self.config, saved.weights, saved.progress, saved.history, self.ledger.rows
        )
        self.folder.write_summary({"status": "interrupted", **outcome, **about})

    def _log(self, event: dict[str, Any]) -> None:
        self.folder.log({**event, "clock": self.about["clock"]})

    def _store_timings(self, recorder: Recorder) -> EddlError | None:
        done = self.ledger.complete or recorder.has_enough_jobs or recorder.is_finished
        status = "finished" if done else "interrupted"
        write_history(self.folder.history, recorder.history, self.about)
        self._log({"at": recorder.progress.seconds, "kind": status})
        self._write_summary(status, recorder, weights_sha256=None)
        return (
            None
            if done
            else EddlError(f"{self.stopped_by or 'Interrupted.'} The timings are saved.")
        )

    def _store(self, recorder: Recorder) -> EddlError | None:
        if self.config.cluster.timing_only:
            return self._store_timings(recorder)
        done = self.ledger.complete or recorder.has_enough_jobs or recorder.is_finished
        if not done and not self._scorer.reached:
            recorder.save_now()  # before scoring, for which mpirun may leave no time
        recorder.snapshot()
        self._scorer.catch_up()
        recorder.save_now()
        status = "finished" if done or self._scorer.reached else "interrupted"
        weights = self._final_weights
        predicted = predict(self.build_network(), weights, self.dataset)
        schema, unseen = self.dataset.schema, self.dataset.unseen()
        metrics = measure(self.dataset.test.labels, predicted, schema.benign, unseen)
        write_model(self.folder.model, weights, schema.to_dict(), self.about)
        progress = (self._scorer.reached or recorder).progress
        write_history(self.folder.history, recorder.history.until(progress), self.about)
        self._log({"at": progress.seconds, "kind": status})
        self._write_summary(status, recorder, accuracy=metrics["accuracy"], metrics=metrics)
        if status == "finished":
            return None
        again = shlex.quote(f"out={self.folder.path}")
        outcome = f"{self.stopped_by} The run is" if self.stopped_by else "Interrupted, and"
        return EddlError(f"{outcome} saved. Continue with: eddl-train {again} resume=true")

    @property
    def _final_weights(self) -> Vector:
        return self._scorer.reached.weights if self._scorer.reached else self.model.result

    def _write_summary(self, status: str, recorder: Recorder, **details: Any) -> None:
        """A run that reached its target ends at that snapshot, though training ran on a little."""
        weights = self._final_weights
        progress = (self._scorer.reached or recorder).progress
        history = recorder.history.until(progress)
        self._summary = {
            "status": status,
            "clock": self.about["clock"],
            **summarise(self.config, weights, progress, history, self.ledger.rows),
            "scoring_pause_seconds": recorder.scoring_pause_seconds,
            **details,
            **self.about,
        }
        self.folder.write_summary(self._summary)
