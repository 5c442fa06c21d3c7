"""ONNX Runtime must agree with `eddl predict`."""

import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from eddl import Classifier
from eddl.data import DataSettings
from eddl.data.load import load_source


def assert_agree(eddl, run, path, features, *options):
    eddl("export", run, "phone.onnx", *options)
    session = pytest.importorskip("onnxruntime").InferenceSession("phone.onnx")
    (theirs,) = session.run(["probabilities"], {"features": np.asarray(features, np.float32)})
    ours = eddl.json("predict", run, path, *options)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    expected = [[each["probabilities"][name] for name in classes] for each in ours]
    assert np.abs(theirs - expected).max() < 1e-5
    assert np.ptp(theirs, axis=0).max() > 0.01  # or agreeing would say little


def test_pernet_on_real_apps(eddl, simulated, real_data):
    path = real_data / "as-saved" / "id-column.csv"
    run = simulated("data=file", f"data.path={path}", "epochs=2")
    assert_agree(eddl, run, path, pd.read_csv(path).iloc[:, 1:-1])


@pytest.mark.parametrize("name", ["mnist", "cifar10"])
def test_lenet_on_real_images(eddl, simulated, real_data, tmp_path, name):
    entries = load_source(DataSettings("file", str(real_data / name))).test.take(np.arange(500))
    np.savez(path := tmp_path / "images.npz", X=entries.features, y=entries.labels)
    run = simulated("data=file", f"data.path={path}", "model=lenet", "epochs=2", "batch_size=32")
    assert_agree(eddl, run, path, entries.features)


@pytest.mark.parametrize(("model", "classes"), [("mlp", 3), ("svm", 3), ("svm", 2)])
def test_scaling_is_built_in(eddl, simulated, table, tmp_path, model, classes):
    rows = pd.read_csv(table)
    rows = rows[rows.label.isin(rows.label[:classes])].assign(f0=lambda rows: 1000 + 50 * rows.f0)
    rows.to_csv(path := tmp_path / "train.csv", index=False)
    run = simulated("data=file", f"data.path={path}", f"model={model}")
    rows.iloc[0, 0] = 1e6  # which is clipped
    rows.to_csv("new.csv", index=False)
    assert_agree(eddl, run, "new.csv", rows.drop(columns="label"))


def test_a_pytorch_module_that_the_user_names(eddl, simulated, table, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "exported.py").write_text(
        "from torch import nn\n"
        "def net(in_features, num_classes):\n"
        "    body = nn.Linear(in_features, 8), nn.BatchNorm1d(8), nn.ReLU()\n"
        "    return nn.Sequential(*body, nn.Linear(8, num_classes))\n"
    )
    run = simulated("data=file", f"data.path={table}", "model=torch", "model.module=exported:net")
    features = pd.read_csv(table).drop(columns="label")
    assert_agree(eddl, run, table, features, "--module", "exported:net")


def test_a_name_that_promises_another_format_gets_a_warning(eddl, simulated, small, table):
    run = simulated(*small, "epochs=1")
    for words, warning in [
        (("export", run, "m.pt"), "m.pt holds ONNX, though its name ends in .pt"),
        (("export", run, "m.h5"), "m.h5 holds ONNX"),
        (("export", run, "m.ONNX"), ""),
        (("predict", run, table, "--out", "p.json"), "p.json holds CSV"),
        (("predict", run, table, "--out", "p.csv", "--json"), "p.csv holds JSON"),
        (("predict", run, table, "--out", "p.csv"), ""),
    ]:
        eddl(*words)
        assert warning in eddl.stderr and ("warning:" in eddl.stderr) == bool(warning)
    assert onnx.load_from_string(Path("m.pt").read_bytes()).producer_name == "eddl"
    with pytest.warns(UserWarning, match="holds ONNX"):
        Classifier(run).export("m.tflite")
