import io

import numpy as np
import pandas as pd
import pytest

from eddl import BadInput, Results
from eddl.nn import ModelSettings
from eddl.nn.interface import Task
from eddl.nn.models import model_for

RANDOM = np.random.default_rng(0)
WEAR, HEAT, NOISE = RANDOM.normal(size=(3, 400))
KIND = RANDOM.choice(["steel", "brass"], 400)
LIFE = 1e9 + 100 * WEAR - 50 * HEAT + 80 * (KIND == "steel") + 10 * NOISE
TABLE = pd.DataFrame({"wear": WEAR, "heat": HEAT, "kind": KIND, "life": LIFE})
QUICK = ("data.task=regression", "model=mlp", "model.hidden=[16]", "batch_size=16", "workers=4")
METHODS = {
    **dict.fromkeys(("sync", "async", "ssp", "gosgd"), ("epochs=15",)),
    **dict.fromkeys(("auto", "diloco"), ("epochs=30", "lr=0.01")),
    **dict.fromkeys(("fedavg", "fedprox", "scaffold", "fedadam"), ("rounds=30", "lr=0.03")),
    "fedbuff": ("epochs=50", "lr=0.03"),
    "lrs": ("epochs=15", "topology=1-2-4"),
    "edgegossip": ("epochs=15", "step_ms=[10,10,40,40]", "method.aggregation_ratio=4"),
    "adaptive_tau": (
        "method.budget_seconds=0.3",
        "step_ms=10",
        "data.partition=dirichlet",
        "data.alpha=3",
    ),
}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_it(trained, method):
    results = trained(TABLE, *QUICK, f"method={method}", *METHODS[method])
    assert results.accuracy is None and results.summary["metrics"]["r2"] > 0.85
    assert results.curve.r2.iloc[-1] > 0.8 and results.curve.accuracy.isna().all()


@pytest.mark.parametrize("name", ["mlp", "svm"])
def test_the_gradient_is_that_of_the_loss(name):
    settings = ModelSettings(name, [5] if name == "mlp" else [], bias=name == "svm")
    model = model_for(settings, Task((3,), 2, is_regression=True, target_shape=(2,)))
    weights, inputs, targets = (
        RANDOM.normal(size=size).astype("f") for size in (model.size, (6, 3), (6, 2))
    )
    gradient, spare = np.empty((2, model.size), "f")
    model.gradient(weights, inputs, targets, gradient)
    steps = 0.001 * np.eye(model.size, dtype="f")
    losses = [
        [model.gradient(weights + s * step, inputs, targets, spare) for s in (1, -1)]
        for step in steps
    ]
    np.testing.assert_allclose(gradient, -np.diff(losses)[:, 0] / 0.002, atol=0.01, rtol=0.01)


def test_the_figures_are_those_of_the_predictions(eddl, trained, tmp_path):
    TABLE[300:].to_csv(test := tmp_path / "test.csv", index=False)
    results = trained(TABLE[:300], *QUICK, f"data.test_path={test}", "epochs=20")
    errors = pd.read_csv(io.StringIO(eddl("predict", results.folder, test))).value - LIFE[300:]
    values = [each["value"] for each in eddl.json("predict", results.folder, test)]
    assert np.allclose(values - LIFE[300:], errors, atol=0.5)
    errors = values - LIFE[300:]
    expected = {
        "r2": 1 - np.mean(errors**2) / LIFE[300:].var(),
        "rmse": np.mean(errors**2) ** 0.5,
        "mae": np.abs(errors).mean(),
    }
    assert eddl.json("evaluate", results.folder, test)["metrics"] == pytest.approx(expected, 1e-4)
    assert {key: results.summary["metrics"][key] for key in expected} == pytest.approx(
        expected, 1e-4
    )
    assert "rmse" in eddl("evaluate", results.folder, test)
    assert "range" in eddl("data", "inspect", test, "--task", "regression")


def test_nodes_with_files_of_their_own_pool_their_errors(simulated, tmp_path):
    ordered = TABLE.sort_values("life")
    for rank in range(4):
        for split, rows in enumerate(np.split(RANDOM.permutation(100), [80])):
            ordered.iloc[100 * rank + rows].to_csv(
                tmp_path / f"{split}-{rank + 1}.csv", index=False
            )
    paths = f"data.path={tmp_path}/0-{{rank}}.csv", f"data.test_path={tmp_path}/1-{{rank}}.csv"
    results = Results(simulated(*QUICK, "data=file", *paths, "epochs=20", "method=auto", "lr=0.01"))
    tests = [pd.read_csv(tmp_path / f"1-{rank}.csv") for rank in (1, 2, 3, 4)]
    by_node = [results.model().evaluate(each).metrics["rmse"] for each in tests]
    assert results.summary["node_rmse"] == pytest.approx(by_node, 1e-4)
    pooled = results.model().evaluate(pd.concat(tests)).metrics["r2"]
    assert results.summary["metrics"]["r2"] == pytest.approx(pooled, 1e-4) and pooled > 0.9


@pytest.mark.parametrize(
    ("target", "column"), [("target_accuracy=0.9", "r2"), ("target_loss=0.1", "test_loss")]
)
def test_a_target_ends_it(trained, target, column):
    results = trained(TABLE, *QUICK, target, "epochs=50")
    assert results.summary["seconds_to_target"] == results.curve.seconds.iloc[-1]
    reached = results.curve[column] >= 0.9 if column == "r2" else results.curve[column] <= 0.1
    assert reached.tolist() == [False] * (len(reached) - 1) + [True]


def test_noise_gets_a_warning_and_text_an_error(trained):
    summary = trained(TABLE.assign(life=NOISE), *QUICK, "epochs=3").summary
    assert "not clearly better than always giving the mean" in summary["warnings"][0]
    with pytest.raises(BadInput, match=r"row 2, column 'kind': the label '.*' is not a number"):
        trained(TABLE, *QUICK, "data.label=kind")
    with pytest.raises(BadInput, match=r"data\.task=regression"):
        trained(TABLE)


def test_real_ranks_give_the_simulator_s_model(train, tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    settings = (
        *QUICK[:-1],
        "data=file",
        "data.path=table.csv",
        "epochs=3",
        "optimizer.schedule=cosine",
    )
    real, simulated = (train(*settings, f"cluster={c}", out=c).succeeds() for c in ("local", "sim"))
    np.testing.assert_allclose(real.weights, simulated.weights, atol=1e-5)
    assert "R²" in real.stdout


@pytest.mark.parametrize("model", ["mlp", "svm"])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_onnx_has_the_categories_the_scaling_and_the_gaps(trained, tmp_path, model, task):
    runtime = pytest.importorskip("onnxruntime")
    table = pd.DataFrame(
        {"ts": 1.7e9 + 9 * WEAR, "kind": KIND, "bytes": np.exp(4 * HEAT), "site": KIND[::-1]}
    )
    label = LIFE if task == "regression" else LIFE > 1e9
    classifier = trained(
        table.assign(label=label), f"data.task={task}", f"model={model}", "epochs=3"
    ).model()
    classifier.export(path := tmp_path / "model.onnx")
    table.loc[0, "ts"], table.loc[1, "bytes"], table.loc[2, "kind"] = np.nan, np.nan, "gold"
    feed = {
        "features": table[["ts", "bytes"]].to_numpy(),
        "categories": table[["kind", "site"]].to_numpy(object),
    }
    [outputs], prediction = (
        runtime.InferenceSession(path).run(None, feed),
        classifier.predict(table),
    )
    expected = prediction.values if task == "regression" else prediction.probabilities
    np.testing.assert_allclose(
        outputs, expected, atol=0.01 if task == "regression" else 1e-5, rtol=0
    )


def test_training_on_starts_with_the_same_answers_though_the_scaling_is_new(trained):
    first, high = trained(TABLE, "data.task=regression"), TABLE[TABLE.wear > 0.3]
    expected = first.model().predict(high).values
    later = trained(high, "data.task=regression", f"init={first.folder}", "epochs=1", "lr=1e-12")
    np.testing.assert_allclose(later.model().predict(high).values, expected, atol=0.01, rtol=0)


def test_a_wild_label_is_named(trained):
    table = TABLE.assign(life=np.where(np.arange(400) == 6, 999_999, NOISE))
    assert "is 999999 in entry 7" in trained(table, *QUICK, "epochs=1").summary["warnings"][0]
