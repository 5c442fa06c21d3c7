import csv
import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from apps import PERMISSIONS, apps, json_lines

import eddl as package
from eddl.data import DataSettings
from eddl.data.load import load_dataset

FORMAT_1 = Path(__file__).parent.parent / "record" / "format-1"


@pytest.fixture(scope="module")
def run(simulated, small):
    return simulated(*small)


@pytest.fixture(scope="module")
def detector(simulated, tmp_path_factory):
    path = tmp_path_factory.mktemp("apps") / "apps.jsonl"
    path.write_text(json_lines(apps(400)))
    return simulated("data=file", f"data.path={path}", "model=mlp", "batch_size=16")


def probabilities(report):
    return [list(each["probabilities"].values()) for each in report]


def test_evaluate_agrees_with_training(eddl, run, table):
    data = load_dataset(DataSettings("file", str(table)))
    held_out = pd.DataFrame(data.test.features, columns=data.schema.feature_names)
    truth = [data.schema.classes[label] for label in data.test.labels]
    held_out.assign(label=truth).to_csv("test.csv", index=False)
    report, summary = eddl.json("evaluate", run, "test.csv"), package.Results(run).summary
    assert report["metrics"].items() < summary["metrics"].items()
    assert f"{summary['accuracy']:.2%}" in eddl("evaluate", run, "test.csv")
    rows = pd.read_csv(io.StringIO(eddl("predict", run / "model.h5", "test.csv")))
    assert (rows["class"] == truth).mean() == summary["accuracy"]
    assert np.allclose(rows.filter(like="p(").sum(axis=1), 1, atol=1e-5)


TWINS = {
    "reordered": lambda t: t[t.columns[::-1]].to_csv(index=False),
    "no label": lambda t: t.drop(columns="label").to_csv(index=False),
    "empty label": lambda t: t.assign(label=None).to_csv(index=False),
    "more columns": lambda t: t.assign(age=3, app="x").to_csv(sep=";", decimal=","),
    "capitals": lambda t: t.rename(columns=str.upper).to_csv(index=False),
    "no header": lambda t: t.to_csv(index=False, header=False),
    "no header or label": lambda t: t.drop(columns="label").to_csv(index=False, header=False),
    "json": lambda t: t.to_json(orient="records"),
}


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("save", TWINS.values(), ids=TWINS)
def test_features_are_matched_by_name(eddl, run, table, save, rows):
    Path("twin").write_text(save(pd.read_csv(table)[:rows]))
    expected = probabilities(eddl.json("predict", run, table))[:rows]
    assert np.allclose(probabilities(eddl.json("predict", run, "twin")), expected, atol=1e-6)


def test_what_does_not_fit_is_named(eddl, run, table):
    rows = pd.read_csv(table)
    rows.drop(columns="f3").to_csv("short.csv", index=False)
    assert "lacks 1 of the 12 features that are needed: 'f3'" in eddl.refuses(
        "predict", run, "short.csv"
    )
    rows.drop(columns="label").to_csv("numbered.csv", header=False)
    assert "no header and 13 columns" in eddl.refuses("predict", run, "numbered.csv")
    rows.drop(columns="label").to_csv("bare.csv", index=False)
    assert "has no label" in eddl.refuses("evaluate", run, "bare.csv")
    rows.assign(label=7).to_csv("other.csv", index=False)
    assert "are not the model's" in eddl.refuses("evaluate", run, "other.csv")
    Path("lists.jsonl").write_text(json_lines(apps(2)))
    assert "none of the features" in eddl.refuses("predict", run, "lists.jsonl")
    assert "would be overwritten" in eddl.refuses("predict", run, "bare.csv", "--out", "bare.csv")
    assert "no model at" in eddl.refuses("predict", "absent", table)
    assert "which is an HDF5 file" in eddl.refuses("predict", table, run / "model.h5")
    assert "not an EDDL model" in eddl.refuses("predict", run / "run.h5", table)


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_pytorch_checkpoint_is_refused_with_the_remedy(eddl, table, command):
    with zipfile.ZipFile("model.pt", "w") as archive:  # as torch.save writes it
        archive.writestr("model/data.pkl", "")
    message = eddl.refuses(command, "model.pt", table)
    assert "model.pt is not an EDDL model" in message and "reads no PyTorch" in message
    assert "Name a model.h5" in message and "damaged" not in message


def test_columns_without_names_are_not_shifted(eddl, simulated, tmp_path):
    flags = pd.DataFrame(
        np.random.default_rng(0).integers(2, size=(60, 5)), columns=[*"abcd", "label"]
    )
    flags.to_csv(named := tmp_path / "named.csv", index=False)
    flags.to_csv(bare := tmp_path / "bare.csv", index=False, header=False)
    flags.to_csv("wider.csv", header=False)
    flags.drop(columns="label").to_csv("numbered.csv", header=False)
    flags[["label", *"abcd"]].to_csv("first.csv", index=False, header=False)
    runs = [simulated("data=file", f"data.path={path}", "model=svm") for path in (named, bare)]
    for run in runs:
        for file in ("wider.csv", "numbered.csv"):
            assert "not clear which" in eddl.refuses("predict", run, file)
    assert "--label NUMBER" in eddl.refuses("evaluate", runs[0], "first.csv")
    expected = eddl("predict", runs[0], named)
    assert (
        eddl("predict", runs[0], "first.csv", "--label", "1")
        == eddl("predict", runs[1], bare)
        == expected
    )


def test_lists_cannot_stand_in_for_other_features(simulated, tmp_path):
    rows = pd.DataFrame({"NFC": [0, 1] * 10, "exec": [0, 0, 1, 1] * 5, "label": [0, 1] * 10})
    rows.assign(size=[3, 9] * 10).to_csv(path := tmp_path / "apps.csv", index=False)
    settings = "data=file", f"data.path={path}", "model=svm"
    with pytest.raises(package.BadInput, match="also needs 'size'"):
        package.Classifier(simulated(*settings)).predict([["NFC"]])
    assert (
        "'exec'"
        in package.Classifier(simulated(*settings, "data.drop=size")).predict([["NFC"]]).notes[0]
    )


def test_a_gap_does_not_depend_on_the_other_rows(run, table):
    rows, model = pd.read_csv(table), package.Classifier(run)
    rows.loc[0, "f0"] = np.nan
    alone, among = (model.predict(each) for each in (rows[:1], rows))
    assert np.allclose(alone.probabilities[0], among.probabilities[0], atol=1e-6)
    assert "mean of training" in alone.notes[0]


def test_lists_tables_and_arrays_agree(detector):
    model, records = package.Classifier(detector), apps(10, seed=1)
    flags = np.array([[name in each["permissions"] for name in PERMISSIONS] for each in records])
    short = [name.rpartition(".")[2] for name in PERMISSIONS]
    expected = model.predict(records)
    lists = [[*each["permissions"], "org.example.OWN"] for each in records]
    for data in (
        lists,
        flags,
        flags.tolist(),
        pd.DataFrame(flags),
        pd.DataFrame(flags, columns=short),
    ):
        assert np.array_equal(model.predict(data).probabilities, expected.probabilities)
    assert expected.to_frame()["package"][0] == "org.example.app1_0"
    assert len(model.predict([[]]).predicted) == len(model.predict(flags[0]).predicted) == 1
    assert model.evaluate(apps(200, seed=2)).accuracy > 0.9


def test_csv_output_holds_no_formula(eddl, detector):
    names = ["=1+1", "@x", "a;=2", "-3", 'say "hi",\nthere', "\x1b[2J"]
    Path("a.jsonl").write_text(json_lines({"app": name, "permissions": []} for name in names))
    eddl("predict", detector, "a.jsonl", "--out", "out.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [row["app"] for row in rows] == [
        "'=1+1",
        "'@x",
        "a;'=2",
        "-3",
        'say "hi", there',
        r"\x1b[2J",
    ]


def edited(run, name, change):
    shutil.copy(run / "model.h5", "edited.h5")
    with h5py.File("edited.h5", "r+") as file:
        content = json.loads(file.pop(name)[()])
        change(content)
        file[name] = json.dumps(content)
    return "edited.h5"


def test_a_model_file_runs_no_code(eddl, run, table):
    Path("planted.py").write_text("open('ran', 'w').close()\n")
    settings = {"name": "torch", "hidden": [], "module": "planted:Net"}
    model = edited(run, "about", lambda about: about["config"]["model"].update(settings))
    for command in (["predict", model, table], ["evaluate", model, table], ["export", model]):
        assert "add --module planted:Net" in eddl.refuses(*command)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("about", lambda about: about["config"]["model"].update(hidden=[10**9, 10**9])),
        ("about", lambda about: about.pop("config")),
        ("schema", lambda schema: schema["feature_names"].pop()),
        ("schema", lambda schema: schema["classes"].append("more")),
        ("schema", lambda schema: schema["scale"].pop()),
    ],
)
def test_a_model_that_contradicts_itself(eddl, run, table, name, change):
    assert "edited.h5" in eddl.refuses("predict", edited(run, name, change), table)


def test_format_1_predicts_without_mpi():
    program = (
        "import sys; sys.modules['mpi4py'] = None\nfrom eddl.cli.main import main; sys.exit(main())"
    )
    words = ["evaluate", FORMAT_1 / "run", FORMAT_1 / "apps.csv", "--json"]
    report = json.loads(subprocess.check_output([sys.executable, "-c", program, *words]))
    assert report["rows"] == 60
    assert len(package.Results(FORMAT_1 / "run").jobs)


def test_real_apps_without_labels(eddl, simulated, real_data):
    path = real_data / "as-saved" / "id-column.csv"
    run = simulated("data=file", f"data.path={path}", "model=mlp", "batch_size=16")
    predicted = [
        e["class"] for e in eddl.json("predict", run, real_data / "as-saved" / "unlabelled.csv")
    ]
    assert (len(predicted), set(predicted)) == (220, {"0", "1"})
    whole = real_data / "permissions" / "naticusdroid.csv.gz"
    assert eddl.json("evaluate", run, whole)["accuracy"] > 0.93


def test_training_from_python(small, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(package.BadInput, match="epoch is not a setting"):
        package.train(*small, epoch=2)
    results = package.train(*small, epochs=2, step_ms=(1, 2))
    assert [results.folder] == list(Path("runs").iterdir())
    assert results.jobs.samples.sum() == 600
    assert results.curve.accuracy.iloc[-1] == results.accuracy
    assert results.model().classes == ("adware", "benign", "spyware")
    assert "accuracy" in capsys.readouterr().out.lower()
