"""A run's life cycle, which is the same under MPI and in the simulator.

It is opened or resumed, trained by a runtime, and concluded with its results or its failure.
"""

import typing
from collections.abc import Callable
from typing import Any, NamedTuple

from eddl.config import Config
from eddl.data import Dataset
from eddl.errors import EddlError, explain, report
from eddl.record.recorder import Meter, Recorder
from eddl.record.run import Run
from eddl.runtimes.conditions import Site, counted_since, schedule_rates
from eddl.runtimes.recovery import Restart


class Setting(NamedTuple):
    """A runtime that is ready to train."""

    meter: Meter
    clock: str  # wall or virtual
    about: dict[str, Any]  # joins the results, as it stands when they are written
    after: Callable[[float, Callable[[], None]], None]
    site: Site | None = None  # if its links can be changed and counted
    seconds: float | None = None  # into training, if that is not the checkpoint's time


class Runtime(typing.Protocol):
    """What moves messages and keeps time for a session."""

    fatal: tuple[type[Exception], ...]  # failures that leave the run as it is, for a restart

    def load_own_data(self, config: Config) -> Dataset:
        """Have each node read its rows, and describe them as a whole."""

    def open(self, run: Run) -> None:
        """The run has its folder, and may turn out to be finished."""

    def prepare(self, run: Run) -> Setting:
        """Bring every rank to where training can begin."""

    def train(self, run: Run, recorder: Recorder) -> str | None:
        """Until the run is complete or should stop. Returns why it gave up, if it did."""

    def save_nodes(self, version: int) -> None:
        """Have each rank save its own part of this version's checkpoint."""

    def close(self, run: Run, has_failed: bool) -> None:
        """Let the ranks go. The results are stored by now."""


def run_session(
    config: Config,
    runtime: Runtime,
    columns: int | None = None,
    restart: Restart | None = None,
    run_id: str | None = None,
) -> int:
    """The exit code. Bad input is raised before the run's folder is touched."""
    dataset = runtime.load_own_data(config) if config.keeps_data_on_nodes else None
    run = Run(config, columns, restart, run_id, dataset)
    try:
        runtime.open(run)
        if run.is_finished:
            return run.recall()
        failure = run.conclude(_train(run, runtime, runtime.prepare(run)))
        code = report(failure) if failure else 0
        runtime.close(run, has_failed=failure is not None)
        if not failure:
            run.sign_off()
        return code
    finally:
        run.folder.release()  # this process may go on to other runs


def _train(run: Run, runtime: Runtime, setting: Setting) -> EddlError | None:
    site, net = setting.site, run.about["net"]
    try:
        counters = site.counters() if site else []
        recorder = run.begin(setting.meter, setting.clock, setting.about, setting.seconds)
        recorder.on_checkpoint = runtime.save_nodes
        if site:
            schedule_rates(run.config, site, setting.meter.now(), setting.after, recorder)
        run.stopped_by = runtime.train(run, recorder)
        if site:
            net.update(counters_at_start=counters, counters=counted_since(counters, site))
        runtime.save_nodes(run.model.version)
    except runtime.fatal:
        raise
    except Exception as error:
        return explain(error, run.config.traceback)
    return None
