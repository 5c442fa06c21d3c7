from pathlib import Path

import pandas as pd
import pytest

import eddl

HERE = Path(__file__).parent


@pytest.fixture
def trained(simulated, tmp_path):
    """From a table and settings to the results of a simulated run. The table is in `table.csv`."""

    def trained(table, *settings):
        path = tmp_path / "table.csv"
        text = table.to_csv(index=False) if isinstance(table, pd.DataFrame) else table
        path.write_text(text)
        run = simulated.__wrapped__("data=file", f"data.path={path}", "step_ms=1", *settings)
        return eddl.Results(run)

    return trained


@pytest.fixture(autouse=True)
def own_modules(monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    monkeypatch.setenv("PYTHONPATH", str(HERE))
