from pathlib import Path

import pytest
from testbed.conftest import namespaces  # noqa: F401
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def experiments_importable(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    monkeypatch.setattr("benchmark.RUNS", tmp_path / "runs")
    with threadpool_limits(1):
        yield
