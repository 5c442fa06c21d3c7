"""Runs that earlier versions of EDDL stored must always open and resume."""

import hashlib
import shutil
from pathlib import Path

import pytest

import eddl
from eddl.record.hdf5 import open_hdf5

pytestmark = pytest.mark.parametrize(
    "stored", [Path(__file__).with_name(f"format-{version}") for version in (1, 2)], ids=["1", "2"]
)


def test_it_opens(stored):
    with open_hdf5(stored / "run" / "model.h5", "model") as file:
        digest = hashlib.sha256(file["weights"][:].tobytes()).hexdigest()
    assert digest in (stored / "run" / "summary.json").read_text()
    with open_hdf5(stored / "run" / "run.h5", "run") as file:
        assert file["jobs/samples"][:].sum() == 2 * 48


def test_it_resumes_with_its_whole_history(train, tmp_path, stored):
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    before = eddl.Results(stored / "run")
    assert "Nothing is left to resume" in train("resume=true").succeeds().stdout
    resumed = train("resume=true", "epochs=4").succeeds().trained_each_entry_once()
    assert [event["kind"] for event in resumed.summary["events"]] == ["resumed"]
    for name, table in {"jobs": before.jobs, "curve": before.curve}.items():
        for column, values in table.items():
            assert resumed.table(name)[column][: len(values)].tolist() == values.tolist()
    settings = ("data=file", "data.path=apps.csv", "model=mlp", "model.hidden=[4]", "batch_size=8")
    whole = train(*settings, "epochs=4", out="whole").succeeds()
    assert abs(resumed.weights - whole.weights).max() < 1e-5
