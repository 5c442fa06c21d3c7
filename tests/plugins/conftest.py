import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def users_parts(monkeypatch, tmp_path):
    """This process imports them from here, and the ranks from their working folder."""
    monkeypatch.syspath_prepend(HERE)
    shutil.copy(HERE / "users_parts.py", tmp_path)
