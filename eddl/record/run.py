"""A run as its leader keeps it: from reading the data, or a checkpoint, to the stored results."""

import secrets
import shlex
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from eddl.config import Config
from eddl.data import Dataset, Schema
from eddl.data.load import load_dataset
from eddl.errors import EddlError, explain, require
from eddl.nn import Model, Vector, build_model
from eddl.nn.buffers import Constants, constants_of, with_constants
from eddl.nn.models import Weightless
from eddl.node.ledger import ENDLESS, Holdings, Ledger
from eddl.protocols import try_parts
from eddl.record import resuming
from eddl.record.display import Display, describe_end, describe_start, describe_warnings, say
from eddl.record.folder import RunFolder
from eddl.record.hdf5 import (
    Checkpoint,
    Identity,
    Progress,
    migrate_history,
    write_checkpoint,
    write_history,
    write_model,
)
from eddl.record.journal import Event, Events, Journal
from eddl.record.model import SavedModel
from eddl.record.recorder import Meter, Recorder
from eddl.record.scoring import Scorer, measure, predict
from eddl.record.summary import describe_run, doubts, summarise

if TYPE_CHECKING:
    from eddl.runtimes.recovery import Restart

LOG_ONLY = ("started", "finished", "interrupted", "failed")


def resumed_schema(config: Config) -> Schema | None:
    stored = config.resume and RunFolder(config.out or "").agreed_schema()
    return Schema.from_dict(stored) if stored else None


class Run:
    """A run as rank 0 stores it: its data, model and ledger, its checkpoints and its results."""

    def __init__(
        self,
        config: Config,
        columns: int | None,
        restart: "Restart | None" = None,
        run_id: str | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        """Bad input is found before the folder is touched."""
        self.stopped_by: str | None = None  # why it ended early, unless it was asked to
        self._restart = restart
        self.dataset = dataset or load_dataset(config.data)
        self.config = config
        self._constants: Constants = {}
        network = self._build_real_network()
        self.parameters, self._constants = network.size, constants_of(network)
        if config.plugins:
            try_parts(config, network, 0)
        self.model = config.build_global_model(self.build_network())
        if config.init and not (config.resume and RunFolder(config.out or "").standing):
            saved = SavedModel.read(config.init)
            start = config.model, self.dataset.schema, self.build_network(), config.seed
            self.model.weights = saved.start_for(*start)
            self._constants = saved.constants or self._constants
        self.folder = RunFolder.claim(config.out, config.resume)
        if config.resume:
            self._find_checkpoint(run_id)
        self.config = replace(config, out=str(self.folder.path))
        self._summary = self.folder.read_summary() if config.resume else None
        self._start, warnings = self._starting_point(run_id)
        self.id = self._start.identity.run_id
        # Under some protocols the ledger only counts, and they say when the run is over.
        epochs = ENDLESS if config.method.keeps_data_on_nodes else config.epochs
        held = self._start.identity.holdings
        self.ledger = Ledger(
            self.dataset.rows, epochs, self._start.applied, Holdings(held) if held else None
        )
        self.about = describe_run(
            self.config, self.dataset, self._start.identity.data_sha256, self.parameters
        )
        self.about["warnings"] += warnings
        self._journal = Journal(self.folder.journal)
        self._seconds_to_target: float | None = None  # if it was reached before this start
        self._display = Display(self.ledger.rows, config.epochs, columns, config.method.budget)
        self._scorer = Scorer(
            self.build_network, self.dataset, self._journal.curve, config.target_accuracy
        )
        self._recorder: Recorder | None = None
        require(
            self.folder.checkpoint.exists() or self.is_finished or not self.folder.model.exists(),
            f"{self.folder.checkpoint} is missing, so the run cannot go on. Choose another out.",
        )
        if not (self.is_finished or restart):
            say(describe_start(self.about))

    def build_network(self) -> Model:
        return Weightless() if self.config.cluster.timing_only else self._build_real_network()

    def _build_real_network(self) -> Model:
        schema = self.dataset.schema
        network = build_model(self.config.model, schema.shape, len(schema.classes))
        return with_constants(network, self._constants)

    @property
    def resumed_seconds(self) -> float:
        return self._start.progress.seconds

    @property
    def is_finished(self) -> bool:
        """Whether an earlier run in this folder already did all that is asked."""
        return self.folder.model.exists() and resuming.is_finished(self.config, self._summary)

    def recall(self) -> int:
        assert self._summary
        unused = describe_warnings(resuming.unused_settings(self.config, self._summary))
        say("\n".join(["Nothing is left to resume.", describe_end(self._summary), *unused]))
        return 0

    def begin(
        self, meter: Meter, clock: str, setting: dict[str, Any], seconds: float | None = None
    ) -> Recorder:
        """Start the clock. `setting` joins the results, as it stands when they are written."""
        seconds = self.resumed_seconds if seconds is None else seconds
        self.about.update(setting, clock=clock)
        self._open_journal()
        self._log({"at": seconds, "kind": "started"})
        jobs_done = self._journal.jobs_by_worker(self._start.progress.jobs)
        self._write_standing_summary(self.about, self._start, jobs_done)
        self.folder.write_config(self.config)
        if clock == "wall":
            self._scorer.work_in_background()
        self._recorder = Recorder(
            self.config,
            self.model,
            self.ledger,
            self._start,
            self._journal,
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

    def _open_journal(self) -> None:
        """Go on from the history that led to the checkpoint."""
        journal, start = self._journal, self._start
        if start.progress.jobs:
            migrate_history(self.folder.checkpoint, journal)
        for name, table in journal.tables.items():
            table.keep(start.table_rows[name])
        if len(journal.jobs) < start.progress.jobs:
            self.about["warnings"].append(
                f"{self.folder.journal} had only {len(journal.jobs):,} of the checkpoint's "
                f"{start.progress.jobs:,} jobs. The model has them all, but run.h5 lacks the rest."
            )
            self._start = replace(start, progress=start.progress._replace(jobs=len(journal.jobs)))
        if target := self.config.target_accuracy:
            self._seconds_to_target = journal.seconds_to(target)
        journal.events = Events(start.events, start.event_counts)
        if self._restart:
            self._recall_events()

    def _recall_events(self) -> None:
        """The work since the checkpoint is undone, but what happened meanwhile did happen."""
        known = self._start.events
        for line in self.folder.stream_events():
            event = {key: line[key] for key in line if key not in ("clock", "format_version")}
            recent = event["at"] >= self.resumed_seconds and event["kind"] not in LOG_ONLY
            if recent and event not in known:
                self._journal.events.append(event)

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
            summary = self._final_summary("failed", self._recorder)
            self.folder.write_summary({**summary, "error": str(failure), **self.about})
            self._log({"at": self._recorder.progress.seconds, "kind": "failed"})
        return failure

    def sign_off(self) -> None:
        """Add what became known as the workers left, and show the summary."""
        assert self._summary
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

    def _starting_point(self, run_id: str | None) -> tuple[Checkpoint, list[str]]:
        """With any warnings about going on from there."""
        held = {} if self.config.method.keeps_data_on_nodes else self.dataset.holdings or {}
        identity = Identity(
            self.dataset.fingerprint(),
            secrets.token_hex(4) if run_id is None else run_id,
            self.dataset.schema.to_dict(),
            self.dataset.rows,
            self._constants,
            {rank: int(counts.sum()) for rank, counts in held.items()},
        )
        if not (self.config.resume and self.folder.checkpoint.exists()):
            return Checkpoint(identity, self.model.weights), []
        start, warnings = resuming.resume(self.folder, self.config, identity)
        self.model.weights, self.model.version = start.weights, start.version
        self.model.load(start.optimizer)
        self._constants = start.identity.constants
        return start, warnings

    def _save(self, about: dict[str, Any], saved: Checkpoint, jobs: Mapping[int, int]) -> None:
        for table in self._journal.tables.values():
            table.sync()
        write_checkpoint(self.folder.checkpoint, saved)
        self._write_standing_summary(about, saved, jobs)
        write_history(
            self.folder.history, self._journal, saved.table_rows, saved.events, about, whole=False
        )

    def _write_standing_summary(
        self, about: dict[str, Any], saved: Checkpoint, jobs: Mapping[int, int]
    ) -> None:
        """What holds if the run is killed now. Open MPI 5 kills its ranks 0.25 s after Ctrl-C."""
        outcome = self._outcome(saved.weights, saved.progress, jobs, saved.events)
        self.folder.write_summary({"status": "interrupted", **outcome, **about})

    def _outcome(
        self, weights: Vector, progress: Progress, jobs: Mapping[int, int], events: list[Event]
    ) -> dict[str, Any]:
        outcome = summarise(self.config, weights, progress, jobs, events, self.ledger.rows)
        now = self._scorer.reached.progress.seconds if self._scorer.reached else None
        earlier = self._seconds_to_target
        return outcome | {"seconds_to_target": now if earlier is None else earlier}

    def _log(self, event: dict[str, Any]) -> None:
        self.folder.log({**event, "clock": self.about["clock"]})

    def _store(self, recorder: Recorder) -> EddlError | None:
        done = self.ledger.complete or recorder.has_enough_jobs or recorder.is_finished
        timing_only = self.config.cluster.timing_only
        details = {"weights_sha256": None} if timing_only else self._store_model(recorder, done)
        status = "finished" if done or self._scorer.reached else "interrupted"
        summary: dict[str, Any] = self._final_summary(status, recorder) | details
        progress, journal = (self._scorer.reached or recorder).progress, self._journal
        if status == "finished":
            self.about["warnings"] += doubts(self.config, self.dataset, summary, journal.events)
        rows = {"jobs": progress.jobs, "curve": len(journal.curve)}
        write_history(self.folder.history, journal, rows, summary["events"], self.about)
        self._log({"at": progress.seconds, "kind": status})
        self._summary = summary | self.about
        self.folder.write_summary(self._summary)
        if status == "finished":
            return None
        if timing_only:
            return EddlError(f"{self.stopped_by or 'Interrupted.'} The timings are saved.")
        again = shlex.quote(f"out={self.folder.path}")
        outcome = f"{self.stopped_by} The run is" if self.stopped_by else "Interrupted, and"
        return EddlError(f"{outcome} saved. Continue with: eddl-train {again} resume=true")

    def _store_model(self, recorder: Recorder, done: bool) -> dict[str, Any]:
        """Returns the model's metrics, as the summary has them."""
        if not done and not self._scorer.reached:
            recorder.save_now()  # before scoring, for which mpirun may leave no time
        recorder.snapshot()
        self._scorer.catch_up()
        recorder.save_now()
        predicted = predict(self.build_network(), self._final_weights, self.dataset)
        benign, unseen = self.dataset.schema.benign, self.dataset.unseen()
        metrics = measure(self.dataset.test.labels, predicted, benign, unseen)
        write_model(self.folder.model, self._final_weights, self._start.identity, self.about)
        return {"accuracy": metrics["accuracy"], "metrics": metrics}

    @property
    def _final_weights(self) -> Vector:
        return self._scorer.reached.weights if self._scorer.reached else self.model.result

    def _final_summary(self, status: str, recorder: Recorder) -> dict[str, Any]:
        """A run that reached its target ends at that snapshot, though training ran on a little."""
        progress = (self._scorer.reached or recorder).progress
        jobs, events = self._journal.jobs_by_worker(progress.jobs), list(self._journal.events)
        return {
            "status": status,
            "clock": self.about["clock"],
            **self._outcome(self._final_weights, progress, jobs, events),
            "scoring_pause_seconds": recorder.scoring_pause_seconds,
        }
