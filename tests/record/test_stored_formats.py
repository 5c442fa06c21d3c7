"""Runs that earlier versions of EDDL stored must always open and resume."""

import hashlib
import shutil
from pathlib import Path

from eddl.record.hdf5 import open_hdf5

FORMAT_1 = Path(__file__).with_name("format-1")


def test_format_1_opens():
    with open_hdf5(FORMAT_1 / "run" / "model.h5", "model") as file:
        digest = hashlib.sha256(file["weights"][:].tobytes()).hexdigest()
    assert digest in (FORMAT_1 / "run" / "summary.json").read_text()
    with open_hdf5(FORMAT_1 / "run" / "run.h5", "run") as file:
        assert file["jobs/samples"][:].sum() == 2 * 48


def test_format_1_resumes(train, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    assert "Nothing is left to resume" in train("resume=true").succeeds().stdout
    resumed = train("resume=true", "epochs=4").succeeds()
    assert resumed.summary["samples_trained"] == 4 * 48
    assert [event["kind"] for event in resumed.summary["events"]] == ["resumed"]
    settings = ("data=file", "data.path=apps.csv", "model=mlp", "model.hidden=[4]", "batch_size=8")
    whole = train(*settings, "epochs=4", out="whole").succeeds()
    assert abs(resumed.weights - whole.weights).max() < 1e-5
