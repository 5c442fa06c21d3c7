from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def torch_twins_importable(monkeypatch):
    """The tests check against the very networks that the benchmark times."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in a worker. Spinning threads also crawl when the cores are busy."""
    with threadpool_limits(1):
        yield
