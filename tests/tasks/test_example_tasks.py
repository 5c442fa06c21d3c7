"""The example tasks, run from a copy outside the checkout."""

import gzip
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import eddl
from eddl import BadInput
from eddl.cli.compose import configure

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def task(tmp_path):
    def task(name):
        shutil.copytree(EXAMPLES / name, tmp_path / "elsewhere" / name)
        return f"task={tmp_path / 'elsewhere' / name / 'task.yaml'}"

    return task


def test_the_command_overrides_a_task_and_a_group_replaces_its_parts(tmp_path):
    (path := tmp_path / "task.yaml").write_text(
        "epochs: 3\nlr: 0.5\nmodel: mlp\nmodel.hidden: [7]\ndata:\n  seed: 4\n"
    )
    config = configure([f"task={path}", "lr=0.25"])
    assert (config.epochs, config.lr, config.model.hidden, config.data.seed) == (3, 0.25, [7], 4)
    assert configure([f"task={path}", "model=svm"]).model.hidden == []
    assert not configure([f"task={path}", "rounds=2"]).without_effect


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        ("[1]", "must hold settings"),
        ("epoch: 3", "mean epochs"),
        ("a: [", "line 1"),
    ],
)
def test_a_bad_task(tmp_path, content, message):
    if content:
        (tmp_path / "task.yaml").write_text(content)
    with pytest.raises(BadInput, match=message):
        configure([f"task={tmp_path / 'task.yaml'}"])


def test_spoken_digits_learn_and_no_recording_leaves_its_node(train, task, real_data, tmp_path):
    with tarfile.open(real_data / "spoken-digits" / "recordings.tar.gz") as archive:
        (tmp_path / "wavs").mkdir()
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / "wavs" / Path(member.name).name).write_bytes(
                archive.extractfile(member).read()
            )
    settings = (task("spoken_digits"), "data.path=wavs", "cluster=testbed", "net.mbps=10")
    summary = train(*settings, "epochs=15").succeeds().summary
    assert summary["data"]["test_rows"] == 300 and summary["accuracy"] > 0.9
    assert [sum(each["classes"].values()) for each in summary["data"]["holdings"]] == [450] * 6
    counters = [*summary["net"]["counters_at_start"], *summary["net"]["counters"]]
    beside_models = (
        sum(n["sent_bytes"] for n in counters) - summary["bytes_up"] - summary["bytes_down"]
    )
    assert beside_models < sum(file.stat().st_size for file in tmp_path.glob("wavs/*")) / 3


@pytest.mark.needs_64_bit
def test_characters_learn_and_export(train, task, real_data, tmp_path, monkeypatch, capfd):
    pytest.importorskip("torch")
    runtime = pytest.importorskip("onnxruntime")
    text = gzip.decompress((real_data / "text" / "shakespeare.txt.gz").read_bytes())
    (tmp_path / "plays.txt").write_bytes(text[:100_000])
    run = train(task("characters"), "data.path=plays.txt", "epochs=2").succeeds()
    metrics = run.summary["metrics"]
    assert metrics["test_loss"] < 2.7 and not run.summary["warnings"]
    assert metrics["bits_per_character"] == pytest.approx(metrics["test_loss"] / np.log(2), 1e-4)

    monkeypatch.syspath_prepend(tmp_path / "elsewhere" / "characters")
    model = eddl.Classifier(run.path, "characters:Transformer")
    model.export(tmp_path / "model.onnx")
    assert not capfd.readouterr().out
    tokens = np.random.default_rng(0).integers(len(model.classes), size=(3, 64))
    [outputs] = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"features": tokens})
    np.testing.assert_allclose(outputs, model.predict(tokens).probabilities, atol=1e-5)


@pytest.mark.needs_64_bit
def test_fine_tuning_moves_only_the_head(train, task, tmp_path, monkeypatch):
    """The weights are random and local, so that no test needs the hub."""
    pytest.importorskip("torch")
    from safetensors.torch import save_file

    setting = task("fine_tune")
    monkeypatch.syspath_prepend(tmp_path / "elsewhere" / "fine_tune")
    from fine_tune import ResNet18

    save_file(ResNet18(32).state_dict(), tmp_path / "resnet.safetensors")
    for number in range(40):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40 + number, 30), (250 * (number % 2), number, 0)).save(
            folder / f"{number}.jpg"
        )
    local = ("model.arguments.weights=resnet.safetensors", "model.arguments.side=32")
    summary = train(setting, "data.path=photos", *local, "batch_size=4").succeeds().summary
    assert (summary["parameters"], summary["constant_bytes_sent"]) == (2 * 513, 0)
    assert summary["leader_bytes"] / sum(summary["jobs_per_worker"]) < 1.1 * 2 * 4 * 2 * 513
