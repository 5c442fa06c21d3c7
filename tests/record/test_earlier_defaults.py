"""Stored runs keep the columns, the scaling and the weights' layout that they began with.

The first release made the runs in format-1/table, and wrote down what it then gave for them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from launching import Results

import eddl
from eddl.cli.compose import configure
from eddl.runtimes.sim.simulation import simulate

HERE = Path(__file__).parent


@pytest.fixture
def stored(tmp_path, monkeypatch):
    def stored(folder):
        shutil.copytree(HERE / folder, tmp_path, dirs_exist_ok=True)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("eddl.runtimes.sim.simulation.StopSignal", lambda: Quiet)

    return stored


class Quiet:
    received = False


@pytest.mark.parametrize("was_interrupted", [False, True])
@pytest.mark.parametrize("name", ["svm", pytest.param("frozen", marks=pytest.mark.long)])
def test_a_run_of_the_first_release_predicts_and_resumes_as_it_did(stored, name, was_interrupted):
    if name == "frozen":
        pytest.importorskip("torch")
    stored("format-1/table")
    expected = json.loads(Path("expected.json").read_text())[name]
    model = eddl.Classifier(name, "frozen:network")
    assert model.features == ("x", "ts", "bytes")
    probabilities = model.predict("table.csv").probabilities[:8, 0]
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-6)
    if was_interrupted:  # so nothing says which columns it had
        Path(name, "model.h5").unlink()
    assert simulate(configure([f"out={name}", "resume=true", "epochs=4"])) == 0
    resumed = Results(Path(name))
    np.testing.assert_allclose(resumed.weights, expected["weights_after_4_epochs"], atol=1e-6)
    assert "resumed with" not in " ".join(resumed.summary["warnings"])


def test_a_model_with_categories_and_a_numeric_label_opens_and_resumes(stored):
    stored("format-3")
    results = eddl.Results("run")
    assert results.model().features == ("x", "link", "ts", "bytes")
    assert np.isfinite(results.model().evaluate("table.csv").metrics["rmse"])
    before = results.curve.r2.tolist()
    assert simulate(configure(["out=run", "resume=true", "epochs=4"])) == 0
    assert eddl.Results("run").curve.r2.tolist()[:2] == before
