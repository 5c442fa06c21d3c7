"""The contract that every method keeps, as a test that you can run on your own.

    python -m eddl.contract method=my_method.yaml [key=value ...]

It trains a small network on a made-up table, in the simulator and once on four real ranks.
"""

import io
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import cached_property
from itertools import count
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from tempfile import TemporaryDirectory

import numpy as np

from eddl.cli.compose import configure
from eddl.errors import EddlError, explain, report
from eddl.record.model import SavedModel
from eddl.runtimes.sim.simulation import simulate
from eddl.use.training import Results

ROWS, WORKERS, EPOCHS = 600, 4, 6
MPI_SECONDS = 300
MOST_ACCURACY_GAP = 0.15  # between runs whose updates arrive in another order


class Breach(EddlError):
    """A method does not keep the contract."""


class Contract:
    """The checks, for one method. Each raises Breach, or the method's own failure.

    Two runs agree if their weights are within 0.0001. Where the result depends on the workers'
    speeds, their accuracies need only be within MOST_ACCURACY_GAP. The same holds after resuming
    with a codec, with Adam or with a model on each node, since those start anew.
    """

    def __init__(self, settings: Sequence[str], folder: Path) -> None:
        self._folder, self._runs = folder, count()
        self._config = config = configure([*settings, f"workers={WORKERS}"])
        table = folder / "table.csv"
        _write_table(table)
        usual = ["data=file", f"data.path={table}", "model=mlp", "model.hidden=[32]"]
        usual += ["batch_size=8", f"workers={WORKERS}", "threads=1"]
        if config.optimizer.name == "sgd":  # a worker's momentum is in no checkpoint
            usual.append("optimizer.momentum=0")
        self._has_adam = config.optimizer.name in ("adam", "adamw")
        if config.lr is None:
            usual.append(f"lr={0.01 if self._has_adam else 0.1}")
        self._settings = [*usual, *settings]
        key, length = ("method.budget_seconds", 2) if config.method.budget else ("epochs", EPOCHS)
        self._whole, self._half = f"{key}={length}", f"{key}={length // 2}"

    @property
    def checks(self) -> dict[str, Callable[[], None]]:
        return {
            "finishes": self.ends,
            "trains each row once an epoch": self.counts_each_entry_once,
            "repeats from a seed": self.repeats,
            "resumes": self.resumes,
            "survives a killed worker": self.survives_a_killed_worker,
            "agrees between MPI and the simulator": self.agrees_with_mpi,
        }

    def ends(self) -> None:
        _require(self._plain.summary["status"] == "finished", "it did not finish")

    def counts_each_entry_once(self) -> None:
        self._require_counted(self._plain)

    def repeats(self) -> None:
        again = self._simulate(self._whole).summary
        for key in ("weights_sha256", "train_seconds", "bytes_up"):
            same = again[key] == self._plain.summary[key]
            _require(same, f"its {key} differed. Draw random numbers from the seed")

    def resumes(self) -> None:
        folder = self._simulate(self._half).folder
        resumed = self._simulate(self._whole, "resume=true", out=folder)
        self._require_counted(resumed)
        config = self._config
        # A codec's mirrors, Adam's moments on a worker and each peer's own model start anew.
        forgets = config.method.is_coded or self._has_adam
        exact = self._ignores_timing and not (forgets or config.method.keeps_data_on_nodes)
        self._require_alike(resumed, exact, "after resuming. Put all of its state in state()")

    def survives_a_killed_worker(self) -> None:
        at = self._plain.summary["train_seconds"] * 0.4
        run = self._simulate(self._whole, f"faults=[{{kind:kill,rank:2,at:{at:.4f}}}]")
        lost = [event["rank"] for event in run.summary["events"] if event["kind"] == "loss"]
        _require(lost == [2], f"rank 2 was killed, but it took {lost} for lost")
        if not self._config.keeps_data_on_nodes:  # or else those rows are gone
            self._require_counted(run)

    def agrees_with_mpi(self) -> None:
        out = self._folder / "mpi"
        command = [sys.executable, "-m", "eddl.cli.train", *self._settings, self._whole]
        with Popen([*command, f"out={out}"], stdout=DEVNULL, stderr=PIPE, text=True) as run:
            try:
                errors = run.communicate(timeout=MPI_SECONDS)[1]
            except TimeoutExpired:
                run.terminate()
                raise Breach(f"it had not ended after {MPI_SECONDS} s") from None
        _require(not run.returncode, errors.strip().removeprefix("eddl: "))
        self._require_counted(Results(out))
        self._require_alike(Results(out), self._ignores_timing, "under MPI")

    @cached_property
    def _plain(self) -> Results:
        return self._simulate(self._whole)

    @cached_property
    def _ignores_timing(self) -> bool:
        """Whether its weights are the same if the workers' speeds are not."""
        others = ("step_ms=[20,35,300,50]", "step_ms=[300,50,20,35]")
        hashes = {self._simulate(self._whole, each).summary["weights_sha256"] for each in others}
        return hashes == {self._plain.summary["weights_sha256"]}

    def _simulate(self, *settings: str, out: Path | None = None) -> Results:
        out, errors = out or self._folder / str(next(self._runs)), io.StringIO()
        config = configure([*self._settings, "cluster=sim", "step_ms=100", *settings, f"out={out}"])
        with redirect_stdout(io.StringIO()), redirect_stderr(errors):
            code = simulate(config)
        _require(not code, errors.getvalue().strip().removeprefix("eddl: "))
        return Results(out)

    def _require_counted(self, run: Results) -> None:
        """A method that runs for a time, or drops entries on purpose, only counts its samples."""
        jobs, method = run.jobs, self._config.method
        total = EPOCHS * run.summary["train_rows"]
        _require(jobs.samples.sum() == run.summary["samples_trained"], "its jobs do not add up")
        if self._config.is_federated:  # its ledger only counts, and its last round stays whole
            starts, stops = np.sort(jobs.position), np.sort(jobs.position + jobs.samples)
            overlaps = (starts[1:] < stops[:-1]).any()
            _require(stops[-1] >= total and not overlaps, "its jobs overlap, or end too early")
            return
        if method.protocol == "gossip":
            _require(method.balance or jobs.samples.sum() == total, "it missed some entries")
            return
        jobs = jobs.sort_values("position")
        ends = [0, *(jobs.position + jobs.samples)]
        in_order = jobs.position.tolist() == ends[:-1] and (method.budget or ends[-1] == total)
        _require(in_order, "its jobs do not hold each entry of each epoch exactly once")

    def _require_alike(self, run: Results, exact: bool, when: str) -> None:
        if exact:
            weights = [SavedModel.read(each.folder).weights for each in (run, self._plain)]
            _require(np.allclose(weights[0], weights[1], atol=1e-4), f"its weights differed {when}")
        gap = abs(run.summary["accuracy"] - self._plain.summary["accuracy"])
        _require(gap <= MOST_ACCURACY_GAP, f"its accuracy differed by {gap:.0%} {when}")


def check(*settings: str, on_kept: Callable[[str], None] = lambda _: None) -> None:
    """Raise EddlError unless the method that these settings give keeps the whole contract."""
    with TemporaryDirectory() as folder:
        for name, test in Contract(settings, Path(folder)).checks.items():
            try:
                test()
            except Breach as error:
                raise Breach(f"The check '{name}' failed: {error}") from error
            on_kept(name)


def _require(condition: object, failure: str) -> None:
    if not condition:
        raise Breach(failure)


def _write_table(path: Path) -> None:
    random, labels = np.random.default_rng(0), np.arange(ROWS) % 4
    features = 2 * random.normal(size=(4, 12))[labels] + random.normal(size=(ROWS, 12))
    header = ",".join([*(f"x{column}" for column in range(12)), "label"])
    np.savetxt(path, np.column_stack([features, labels]), "%.3g", ",", header=header, comments="")


def main() -> int:
    if {"-h", "--help"} & {*sys.argv}:
        print(__doc__, end="")
        return 0
    try:
        check(*sys.argv[1:], on_kept=lambda name: print(f"ok  {name}", flush=True))
    except (Exception, KeyboardInterrupt) as error:
        return report(explain(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
