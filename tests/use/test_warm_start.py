import numpy as np
import pandas as pd
import pytest

from eddl import BadInput, Classifier, Results
from eddl.config.overrides import groups

STILL = ("lr=1e-12", "epochs=1")  # so the result is the starting point


@pytest.mark.parametrize("method", groups()["method"])
def test_every_method_starts_from_the_model(simulated, small, table, method):
    first = simulated(*small)
    budget = ["method.budget_seconds=0.05"] * (method == "adaptive_tau")
    second = simulated(*small, *STILL, *budget, "seed=1", f"method={method}", f"init={first}")
    before, after = (Classifier(run).predict(table).probabilities for run in (first, second))
    assert np.abs(before - after).max() < 0.02
    assert Results(second).accuracy > 0.8


@pytest.mark.parametrize(
    "model", [("model=mlp",), ("model=mlp", "model.hidden=[8]"), ("model=svm",)]
)
def test_features_and_classes_are_matched_by_name(simulated, table, tmp_path, model):
    rows = pd.read_csv(table)
    rows = (rows.iloc[:, :-1] > 0).astype(int).assign(label=rows.label)
    rows[rows.label != "adware"].drop(columns="f0").to_csv(old := tmp_path / "old.csv", index=False)
    rows[rows.columns[::-1]].to_csv(new := tmp_path / "new.csv", index=False)
    first = simulated("data=file", f"data.path={old}", *model, "batch_size=16")
    second = simulated("data=file", f"data.path={new}", *model, *STILL, f"init={first}")
    before, after = (Classifier(run).predict(new).to_frame() for run in (first, second))
    odds = [each["p(benign)"] / each["p(spyware)"] for each in (before, after)]
    assert np.allclose(*odds, rtol=1e-3)
    assert "p(adware)" in after


def test_a_model_that_does_not_fit(simulated, small):
    first = simulated(*small)
    with pytest.raises(BadInput, match=r"it has model.hidden=\[128, 64\]"):
        simulated(*small, "model.hidden=[8]", f"init={first}")
    with pytest.raises(BadInput, match="none of the data's features"):
        simulated("model=mlp", "model.hidden=[128,64]", f"init={first}")
