"""`data.loader`: rows that come from a function of the user's."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from eddl import Results
from eddl.cli.compose import configure
from eddl.data.load import load_dataset
from eddl.errors import BadInput, EddlError
from eddl.watch.samples import Samples

MODULE = """
import json, os, sys
import numpy as np

def load(rows=150, seed=0):
    labels = np.arange(rows) % 3
    noise = np.random.default_rng(seed).normal(size=(rows, 3))
    return 4 * np.eye(3)[labels] + noise, np.array(["benign", "adware", "spyware"])[labels]

def own(rank, workers):
    with open("calls", "a") as calls:
        print(json.dumps([rank, workers, os.getpid()]), file=calls)
    return load(30 * (rank + 1), seed=rank)

def from_file(path):
    with np.load(path) as file:
        return file["a"], file["b"]

def fails_on_two(rank):
    return load(150 // (2 - rank))

def given(value):
    import pandas as pd, scipy.sparse
    x, y = load()
    return eval(value)
"""
QUICK = ("model=mlp", "model.hidden=[8]", "batch_size=8", "lr=0.1", "epochs=4")


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("mine.py").write_text(MODULE)
    yield
    sys.modules.pop("mine", None)


@pytest.fixture
def simulate(simulated):
    """Uncached, since each test has a module of its own."""
    return lambda *settings: simulated.__wrapped__(*QUICK, *settings)


def summary_of(run):
    return json.loads((run / "summary.json").read_text())


def calls():
    return sorted(map(json.loads, Path("calls").read_text().splitlines()))


def loaded(value):
    settings = ["data.loader=mine:given", f'data.loader_options.value="{value}"']
    return load_dataset(configure(settings).data)


@pytest.mark.parametrize("plus", ["", "+"])
def test_a_loader_alone_trains_with_its_options(simulate, plus):
    summary = summary_of(simulate("data.loader=mine:load", f"{plus}data.loader_options.rows=300"))
    assert (summary["train_rows"], summary["data"]["name"]) == (240, "mine:load")
    assert summary["accuracy"] > 0.9 and not summary["data"]["synthetic"]


def test_a_loader_beside_a_method_s_file_is_partitioned(simulate):
    Path("idea").mkdir()
    Path("mine.py").rename("idea/mine.py")
    Path("idea/method.yaml").write_text("aggregation: async\n")
    run = simulate("method=idea/method.yaml", "data.loader=mine:load", "data.partition=uniform")
    assert [node["rank"] for node in summary_of(run)["data"]["holdings"]] == [1, 2]


def test_a_test_split_is_kept():
    dataset = loaded("(x[:100], y[:100]), (x[100:], y[100:])")
    features = sys.modules["mine"].load()[0].astype(np.float32)
    np.testing.assert_array_equal(dataset.train.features, features[:100])
    np.testing.assert_array_equal(dataset.test.features, features[100:])
    assert dataset.schema.classes[dataset.schema.benign] == "benign"


@pytest.mark.parametrize(
    "value",
    [
        "x.tolist(), y.tolist()",
        "pd.DataFrame(x), pd.Series(y)",
        "scipy.sparse.csr_array(x), y.astype(bytes)",
    ],
)
def test_other_containers_give_the_same(value):
    assert loaded(value).fingerprint() == loaded("x, y").fingerprint()


def test_column_names_and_images():
    named = loaded("pd.DataFrame(x, columns=list('abc')), np.arange(150) % 3").schema
    assert (named.feature_names, named.classes) == (("a", "b", "c"), ("0", "1", "2"))
    assert loaded("np.ones((150, 8, 8), np.uint8), y").schema.shape == (1, 8, 8)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("None", "NoneType, not a pair"),
        ("x, y, y", "3 values, not a pair"),
        ("x, y[1:]", "150 rows of features, but 149 labels"),
        ("x[:0], y[:0]", "no rows"),
        ("y, x", "no array of numbers"),
        ("x, None", "no array of numbers"),
        ("x * np.nan, y", r"NaN .* features\[0\]"),
        ("x, [0, 1, np.nan] * 50", r"NaN.* labels\[2\]"),
        ("x, ['a', None, 'b'] * 50", r"None.* labels\[1\]"),
        ("x, [1] * 150", "only one class"),
        ("(x, y), (x[:, 1:], y)", "test rows of another shape"),
        ("sys.exit(3)", r"called sys.exit\(3\)"),
        ("1 / 0", r"raised ZeroDivisionError.*\n.*mine.py.* in given"),
    ],
)
def test_a_bad_result_names_the_loader_its_rank_and_the_cause(value, cause):
    with pytest.raises(EddlError, match=f"^data.loader=mine:given on rank 0 .*{cause}") as caught:
        loaded(value)
    assert "plugin.py" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("data.loader=absent:load", "Rank 0: data.loader=absent:load cannot be imported"),
        ("data.loader=mine.load", "package.module:function"),
        ("data.loader=mine:np", "is not a function"),
        ("data.loader=mine:load data=mnist", "does not apply to data=mnist"),
        ("data.loader=mine:load data.path=a.npz", "no parameter called path"),
        ("data.loader=mine:from_file", "missing a required argument: 'path'"),
        ("data.loader=mine:load data.loader_options.row=3", "unexpected keyword argument 'row'"),
        ("data.loader=mine:own data.partition=uniform", "needs data.partition=own"),
    ],
)
def test_a_bad_setting(settings, message):
    with pytest.raises(BadInput, match=message):
        load_dataset(configure(settings.split()).data)


def test_options_without_a_loader_get_a_warning():
    assert "data.loader_options" in configure(["data.loader_options.rows=3"]).without_effect


def test_a_loader_that_takes_the_rank_is_called_once_for_each(simulate):
    summary = summary_of(simulate("data.loader=mine:own", "workers=3"))
    assert [call[:2] for call in calls()] == [[1, 3], [2, 3], [3, 3]]
    assert summary["train_rows"] == 48 + 72 + 96
    with pytest.raises(EddlError, match="mine:fails_on_two on rank 2 raised ZeroDivisionError"):
        simulate("data.loader=mine:fails_on_two")


def test_each_node_s_path_goes_to_the_loader(simulate):
    for rank in (1, 2):
        np.savez(f"part{rank}.npz", a=np.eye(2)[[0, 1] * 10 * rank], b=[0, 1] * 10 * rank)
    run = simulate("data=file", "data.loader=mine:from_file", "data.path=part{rank}.npz")
    assert summary_of(run)["train_rows"] == 16 + 32


@pytest.mark.parametrize("name", ["mine:load", "mine:own"])
def test_a_stored_run_imports_no_loader_unless_it_is_named_again(simulate, eddl, name):
    run = simulate(f"data.loader={name}")
    before = configure([f"data.loader={name}"])
    np.savez("rows.npz", X=np.eye(3), y=["benign", "adware", "spyware"])
    del sys.modules["mine"]
    Results(run)
    eddl("predict", run, "rows.npz")
    eddl("evaluate", run, "rows.npz")
    with pytest.raises(BadInput, match="loader of your own"):
        Samples(before, "", None)
    with pytest.raises(BadInput, match="name it again"):
        configure([f"out={run}", "resume=true"])
    assert "mine" not in sys.modules
    again = configure([f"out={run}", "resume=true", f"data.loader={name}"])
    assert again.data == before.data


def test_under_mpirun_each_rank_calls_the_loader_itself(train):
    run = train(*QUICK, "data.loader=mine:own").succeeds()
    assert [call[:2] for call in calls()] == [[1, 2], [2, 2]]
    assert len({pid for *_, pid in calls()}) == 2
    assert run.summary["train_rows"] == 48 + 72
    failed = train(*QUICK, "data.loader=mine:fails_on_two", out="other")
    assert failed.wait() == 1 and "mine:fails_on_two on rank 2 raised" in failed.stderr
