import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from launching import HANG_SECONDS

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

    def __call__(self, *arguments, code=0, env=None):
        done = subprocess.run(
            self.command(*arguments), capture_output=True, text=True, timeout=HANG_SECONDS, env=env
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def load(self, name):
        return load(name, self.results)

    def finished(self):
        """Each finished run, with the time it was written."""
        paths = (self.folder / "runs" / "cache").glob("*/point.json")
        return {path.parent.name: path.stat().st_mtime_ns for path in paths}


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("lab"))
