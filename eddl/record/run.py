"""Open a run: read its data, claim its folder, and find the point from which it starts."""

import os.path
import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from h5py import is_hdf5

from eddl.config import Config
from eddl.config.small_tables import fitted
from eddl.data import Dataset, Schema
from eddl.data.load import load_dataset
from eddl.data.scaling import with_scaling
from eddl.devices.energy import cluster_watts
from eddl.devices.memory import shortfalls
from eddl.devices.workload import Workload, count_workload
from eddl.errors import EddlError, require, require_extra
from eddl.nn import Model, state_dicts
from eddl.nn.buffers import Constants, checksums, constants_of, with_constants
from eddl.nn.models import Weightless, model_for, takes_tokens
from eddl.node.ledger import Holdings, Ledger
from eddl.protocols import try_parts
from eddl.record import resuming
from eddl.record.display import Display, describe_end, describe_start, describe_warnings, say
from eddl.record.folder import LOG_ONLY, RunFolder
from eddl.record.hdf5 import (
    MOST_CONSTANT_BYTES,
    Checkpoint,
    Identity,
    migrate_history,
)
from eddl.record.journal import Events, Journal
from eddl.record.model import SavedModel
from eddl.record.scoring import NodeScorer, Scorer
from eddl.record.summary import describe_run

if TYPE_CHECKING:
    from eddl.runtimes.recovery import Restart


def resumed_schema(config: Config) -> Schema | None:
    stored = config.resume and RunFolder(config.out or "").agreed_schema()
    return Schema.from_dict(stored) if stored else None


def require_tracker(config: Config) -> None:
    if config.tensorboard:
        require_extra("tensorboard", "tensorboard", "tensorboard=true")


def suited(dataset: Dataset, config: Config) -> Dataset:
    """With whole numbers as tokens if the model asks for those. Settings must fit the data."""
    if dataset.vocabulary and takes_tokens(config.model, dataset.as_tokens().schema):
        dataset = dataset.as_tokens()
    schema, method = dataset.schema, config.method
    require(
        len(schema.shape) == 3 or not (config.data.flip or config.data.shift),
        f"data.flip and data.shift need images, but an entry has the shape {schema.shape}.",
    )
    require(
        config.data.shift < min(schema.shape[-2:]) or not config.data.shift,
        f"data.shift={config.data.shift} would move all of an image out of sight. Lower it.",
    )
    has_no_mean = schema.tokens or (schema.classes and schema.target_shape)
    require(
        not (has_no_mean and method.balance and method.selection == "points"),
        "method.selection=points averages entries, and the mean of tokens is no token. "
        "Set method.selection=random.",
    )
    return dataset


class Run:
    """A run as rank 0 holds it: its data, model, ledger, history and folder."""

    def __init__(
        self,
        config: Config,
        columns: int | None,
        restart: "Restart | None" = None,
        run_id: str | None = None,
        dataset: Dataset | None = None,
    ) -> None:
        """Bad input is found before the folder is touched."""
        self.restart = restart
        if not restart:
            require_tracker(config)
        dataset = suited(dataset or load_dataset(config.data), config)
        given, (config, notes) = config, fitted(config, dataset)
        if config.data != given.data:
            scaled = with_scaling(dataset.schema, dataset.train, config.data)
            dataset = replace(dataset, schema=scaled)
        self.config, self.dataset = config, replace(dataset, notes=(*dataset.notes, *notes))
        self._constants: Constants = {}
        network = self._build_real_network()
        self.parameters, self._constants = network.size, constants_of(network)
        if config.plugins:
            try_parts(config, network, 0)
        self.workload = Workload(self.parameters)
        if config.device.is_emulated or (config.cluster.name == "sim" and not config.step_ms):
            self.workload = count_workload(config, self._build_real_network(), dataset)
        self.model = config.build_global_model(self.build_network())
        if config.init and not (config.resume and RunFolder(config.out or "").standing):
            self._start_from(Path(os.path.expanduser(config.init)), network)  # noqa: PTH111
        self.folder = RunFolder.claim(config.out, config.resume)
        if config.resume:
            self._find_checkpoint(run_id)
        self.config = replace(config, out=str(self.folder.path))
        self.summary = self.folder.read_summary() if config.resume else None
        self.start, warnings = self._starting_point(run_id)
        held = self.start.identity.holdings
        holdings = Holdings(held, self.dataset.class_shares) if held else None
        if self.model.drift and self.dataset.holdings:
            self.model.drift.expect(self.dataset.holdings.values())
        self.ledger = Ledger.of_run(config, self.model, self.dataset.rows, holdings)
        self.ledger.load(self.start.applied)
        self.about = describe_run(
            self.config, self.dataset, self.start.identity.data_sha256, self.parameters
        )
        self.about["warnings"] += [*warnings, *shortfalls(config, self.workload, dataset)]
        self._joules_before = self.summary and self.summary.get("joules")
        self.journal = Journal(self.folder.journal)
        self.display = Display(self.ledger.rows, config.length, columns)
        self.scorer = (NodeScorer if self.dataset.pooled else Scorer)(
            self.build_network, self.dataset, self.journal.curve, config.is_on_target
        )
        require(
            self.folder.checkpoint.exists() or self.is_finished or not self.folder.model.exists(),
            f"{self.folder.checkpoint} is missing, so the run cannot go on. Choose another out.",
        )
        if not (self.is_finished or restart):
            say(describe_start(self.about, config.length))

    def _start_from(self, path: Path, network: Model) -> None:
        """A state dict, or an earlier run's model."""
        if path.suffix in state_dicts.SUFFIXES and not is_hdf5(path):
            self.model.weights, notes = state_dicts.start_from(path, network, self.model.weights)
            self.dataset = replace(self.dataset, notes=(*self.dataset.notes, *notes))
        else:
            start = self.config.model, self.dataset.schema, network, self.config.seed
            self.model.weights = SavedModel.read(path).start_for(*start)
        self._constants = constants_of(network)

    def build_network(self) -> Model:
        return Weightless() if self.config.cluster.timing_only else self._build_real_network()

    def _build_real_network(self) -> Model:
        return with_constants(model_for(self.config.model, self.dataset.schema), self._constants)

    @property
    def resumed_seconds(self) -> float:
        return self.start.progress.seconds

    @property
    def is_finished(self) -> bool:
        """Whether an earlier run in this folder already did all that is asked."""
        return self.folder.model.exists() and resuming.is_finished(self.config, self.summary)

    def recall(self) -> int:
        assert self.summary
        unused = describe_warnings(resuming.unused_settings(self.config, self.summary))
        say("\n".join(["Nothing is left to resume.", describe_end(self.summary), *unused]))
        return 0

    def open_journal(self) -> None:
        """Go on from the history that led to the checkpoint."""
        journal, start = self.journal, self.start
        if start.progress.jobs:
            migrate_history(self.folder.checkpoint, journal)
        for name, table in journal.tables.items():
            table.keep(start.table_rows[name])
        if len(journal.jobs) < start.progress.jobs:
            self.about["warnings"].append(
                f"{self.folder.journal} had only {len(journal.jobs):,} of the checkpoint's "
                f"{start.progress.jobs:,} jobs. The model has them all, but run.h5 lacks the rest."
            )
            self.start = replace(start, progress=start.progress._replace(jobs=len(journal.jobs)))
        journal.events = Events(start.events, start.event_counts)
        if self.restart:
            self._recall_events()

    def _recall_events(self) -> None:
        """The work since the checkpoint is undone, but what happened meanwhile did happen."""
        known = self.start.events
        for line in self.folder.stream_events():
            event = {key: line[key] for key in line if key not in ("clock", "format_version")}
            recent = event["at"] >= self.resumed_seconds and event["kind"] not in LOG_ONLY
            if recent and event not in known:
                self.journal.events.append(event)

    def sign_off(self, busy_shares: dict[int, float]) -> None:
        """Add what became known as the workers left, and show the summary."""
        assert self.summary
        self.summary.update(self.about)
        if self.config.device.has_rates:
            # Work that was under way at the end counts whole.
            busy_shares = {rank: min(1.0, share) for rank, share in busy_shares.items()}
            watts, seconds = cluster_watts(self.config, busy_shares), self.summary["train_seconds"]
            # An interrupted part has no figure of its own, and is taken to have drawn as much.
            seconds -= self.resumed_seconds if self._joules_before else 0
            self.summary["joules"] = watts and (self._joules_before or 0) + watts * seconds
            self.summary["busy_shares"] = [busy_shares[rank] for rank in sorted(busy_shares)]
        with suppress(EddlError):  # the results themselves are stored
            self.folder.write_summary(self.summary)
        say(describe_end(self.summary))

    def _find_checkpoint(self, run_id: str | None) -> None:
        """After a restart this may be another host, and the folder's name be taken there."""
        standing, copy = self.folder.standing, self.folder.copy
        if standing and run_id not in (None, standing.run_id):
            self.folder = RunFolder.claim(f"{self.folder.path}-{run_id}", resume=True)
            self.folder.copy = copy
        # The testbed's nodes share a disk, which a lost host must seem to have taken with it.
        pretend = self.config.cluster.name == "testbed"
        self.folder.recover(run_id, bool(pretend and self.restart and self.restart.from_copy))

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
        if sum(each.nbytes for each in self._constants.values()) > MOST_CONSTANT_BYTES:
            identity = replace(identity, checksums=checksums(self._constants))
        if not (self.config.resume and self.folder.checkpoint.exists()):
            self.folder.constants.unlink(missing_ok=True)  # of a start that saved nothing
            return Checkpoint(identity, self.model.weights), []
        start, warnings = resuming.resume(self.folder, self.config, identity)
        self.model.weights, self.model.version = start.weights, start.version
        self.model.load(start.optimizer)
        self._constants = start.identity.constants
        return start, warnings
