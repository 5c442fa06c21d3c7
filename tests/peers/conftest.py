from pathlib import Path

import pytest
from testbed.conftest import namespaces  # noqa: F401
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def experiments_importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    with threadpool_limits(1):
        yield
