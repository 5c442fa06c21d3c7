import json
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from launching import HANG_SECONDS
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

from eddl.cli import sweep
from eddl.sweep import load

ROOT = Path(__file__).parents[2]


@dataclass
class Lab:
    """Runs experiments/run.py, with its results and runs in one folder."""

    folder: Path

    @property
    def results(self):
        return self.folder / "results"

    def command(self, *arguments):
        places = (f"results={self.results}", f"runs={self.folder / 'runs'}")
        return [sys.executable, ROOT / "experiments" / "run.py", *places, *arguments]

    def __call__(self, *arguments, code=0):
        done = subprocess.run(
            self.command(*arguments), capture_output=True, text=True, timeout=HANG_SECONDS
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def summary(self, run):
        return json.loads((self.folder / "runs" / "cache" / run / "summary.json").read_text())

    def load(self, name):
        return load(name, self.results)

    def finished(self):
        """Each finished run, with the time it was written."""
        paths = (self.folder / "runs" / "cache").glob("*/point.json")
        return {path.parent.name: path.stat().st_mtime_ns for path in paths}


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture
def plan(tmp_path, capsys, monkeypatch):
    """For commands that run no point. In this process, what Hydra has composed is shared."""
    monkeypatch.setattr(sweep, "interrupt_on_stop", lambda: None)  # pytest keeps its signals

    def plan(*arguments, code=0):
        ended, output = sweep.main(arguments, tmp_path), capsys.readouterr()
        assert ended == code, output.err
        assert not list(tmp_path.iterdir())
        return output

    return plan


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("lab"))


# What each figure must show: the rows, what tells its series apart, x, and each y.
# Where x is a list, it names categories, and only the values are compared.
PERCENT = "100 * accuracy"
SERIES = {
    "ablation": ("", [], ["case"], ["train_seconds", "leader_bytes / 1e6"]),
    "adaptive_tau": (
        "part == 'cases' and shows == 'result'",
        ["data.partition"],
        "fixed_tau",
        ["loss", PERCENT],
    ),
    "assumptions": (
        "part == 'time' and mbps == 100 and workers == workers.max()",
        ["method"],
        ["duplex", "net.sends", "step_ms"],
        ["sync_seconds / (compute_seconds + sync_seconds)"],
    ),
    "batch_size": ("", ["batch_size"], "workers", ["train_seconds", PERCENT]),
    "batch_time": (
        "",
        ["method", "mbps"],
        "workers",
        ["compute_seconds + sync_seconds", "sync_seconds / (compute_seconds + sync_seconds)"],
    ),
    "buc": ("", ["method", "mbps"], "workers", ["buc"]),
    "churn": ("clock == 'wall'", ["method", "case"], "at", [PERCENT, "samples_per_second"]),
    "edgegossip": (
        "",
        ["selection"],
        ["part", "case", "pipeline", "aggregation_ratio"],
        ["train_seconds", PERCENT],
    ),
    "federated": (
        "shows == 'score' and method == 'auto' and seed == 0",
        ["data", "partition"],
        "at",
        [f"100 - {PERCENT}"],
    ),
    "federated_tables": (
        "shows == 'score'",
        ["part", "case", "method", "lr"],
        "rounds",
        [f"100 - {PERCENT}"],
    ),
    "generator": ("", ["community", "data.disguised"], "data.distinctness", [PERCENT]),
    "leader": ("part == 'time'", ["method", "leader"], ["case"], ["train_seconds"]),
    "lrs": ("", ["method", "is_planned"], "workers", ["train_seconds", PERCENT]),
    "methods": ("seed == 0 and method == 'auto'", ["stragglers"], "at", [f"100 - {PERCENT}"]),
    "motivation": ("", ["scenario"], ["community"], [PERCENT, "100 * recall"]),
    "overhead": ("", ["node", "workload"], ["batch_size", "workers"], ["100 * slowdown"]),
    "static_dynamic": ("", ["dispatch", "mbps"], "stragglers", ["train_seconds"]),
    "sync_async": (
        "part != 'to_accuracy'",
        ["method", "mbps", "epochs"],
        "workers",
        ["train_seconds", f"{PERCENT} / (mbps == 100)"],  # only those links' accuracy is drawn
    ),
    "synchrony": ("", ["case", "mbps"], ["stragglers"], ["train_seconds"]),
}


class Plotter:
    """Runs a plot script in this process, which saves seconds of imports, and keeps its figure."""

    def __init__(self, monkeypatch, capfd):
        self._monkeypatch, self._capfd, self._figures = monkeypatch, capfd, []
        save = Figure.savefig

        def keep(figure, *arguments, **options):
            self._figures.append(figure)
            save(figure, *arguments, **options)

        monkeypatch.setattr(Figure, "savefig", keep)

    @property
    def figure(self):
        """The first of the last script, which is its overview."""
        return self._figures[0]

    @property
    def figures(self):
        return list(dict.fromkeys(self._figures))

    def run(self, name, table, code=0):
        """Gives its standard error."""
        self._figures.clear()
        self._monkeypatch.setattr(sys, "argv", [name, str(table)])
        with pytest.raises(SystemExit) as end:
            runpy.run_path(str(ROOT / "plots" / f"{name}.py"), run_name="__main__")
        error = self._capfd.readouterr().err
        assert end.value.code == code, error
        return error

    def assert_draws(self, name, table):
        """Each series of the table is one line or one set of bars, with all of it in sight."""
        assert not self.run(name, table)
        marks, expected = list(_marks(self.figure)), list(_series(name, table))
        assert expected
        for title, points in expected:
            assert any(_holds(mark, points) for mark in marks), f"{name} lacks {title}: {points}"


def _series(name, table):
    chosen, apart, x, ys = SERIES[name]
    rows = pd.read_csv(table).drop(columns="scale").drop_duplicates()
    rows = (rows.query(chosen) if chosen else rows).assign(is_planned=rows.topology == "auto")
    is_categorical = isinstance(x, list)
    for y in ys:
        known = rows.assign(y=rows.eval(y))
        known = known[np.isfinite(known.y)].dropna(subset=[] if is_categorical else [x])
        for title, series in known.groupby(["cluster", "extrapolated", *apart], dropna=False):
            keys = [*(x if is_categorical else [x]), "seed"]
            by_seed = series.groupby(keys, dropna=False).y.mean()
            means = by_seed.groupby(x, dropna=False).mean()
            yield (y, title), np.c_[means] if is_categorical else np.c_[means.index, means]


def _marks(figure):
    """The points of each line, its coordinates alone, and the lengths of each set of bars."""
    for panel in figure.axes:
        low, high = np.sort([panel.get_xlim(), panel.get_ylim()]).T
        for line in (each for each in panel.lines if each.get_visible()):
            points = line.get_xydata()
            points = points[((low <= points) & (points <= high)).all(axis=1)]
            yield from (points, points[:, :1], points[:, 1:])
        yield from (
            np.c_[bars.datavalues] for bars in panel.containers if type(bars) is BarContainer
        )


def _holds(mark, points):
    is_alike = mark.shape[1] == points.shape[1]
    return is_alike and np.isclose(points[:, None], mark, 1e-6).all(axis=2).any(axis=1).all()


@pytest.fixture
def plotter(monkeypatch, capfd):
    return Plotter(monkeypatch, capfd)
