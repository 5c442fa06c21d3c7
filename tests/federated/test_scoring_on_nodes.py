"""Each node scores its own held-out rows."""

import numpy as np
import pandas as pd
import pytest

from eddl import Results
from eddl.data import DataSettings
from eddl.data.shards import load_all
from eddl.node.held_out import predict
from eddl.record.model import SavedModel

SMALL = ("data=file", "model=mlp", "model.hidden=[8]", "batch_size=16", "workers=3", "step_ms=20")


@pytest.fixture(scope="module")
def path(tmp_path_factory, table):
    """Rank 0 has no file, rank 1 has one class, and the others are unequal."""
    folder, whole = tmp_path_factory.mktemp("nodes"), pd.read_csv(table)
    alone = (whole.label == "spyware") & (whole.index < 150)
    for rank, rows in enumerate([whole[alone], whole[~alone][:90], whole[~alone][90:]], 1):
        rows.to_csv(folder / f"{rank}.csv", index=False)
    return f"{folder}/{{rank}}.csv"


def hits_by_node(folder, path):
    saved, (_, parts) = SavedModel.read(folder), load_all(DataSettings("file", path), [1, 2, 3], 0)
    network = saved.network(None)
    return [predict(network, saved.weights, own) == own.test.labels for own in parts.values()]


@pytest.mark.parametrize(
    "method",
    ["fedavg", "fedavg method.fraction=0.3", "fedbuff", "auto", "lrs topology=1-1-3", "gosgd",
     "adaptive_tau method.budget_seconds=2"],
)  # fmt: skip
def test_the_figures_are_those_of_the_saved_model(simulated, path, method):
    run = Results(simulated(*SMALL, f"data.path={path}", *f"method={method}".split()))
    hits, summary = hits_by_node(run.folder, path), run.summary
    assert summary["node_accuracy"] == pytest.approx([each.mean() for each in hits])
    assert summary["accuracy"] == pytest.approx(np.concatenate(hits).mean())
    assert summary["data"]["test_rows"] == sum(map(len, hits))
    assert len(run.curve) > 2 and run.curve.seconds.is_monotonic_increasing


def test_under_fedavg_each_point_of_the_curve_is_exact(simulated, path):
    settings = (*SMALL, f"data.path={path}", "method=fedavg", "lr=0.02")
    ends = [Results(simulated(*settings, f"rounds={n}")).summary["accuracy"] for n in range(1, 6)]
    assert len(set(ends)) > 2
    assert Results(simulated(*settings, "rounds=5")).curve.accuracy.tolist() == ends
    summary = Results(simulated(*settings, "rounds=50", f"target_accuracy={max(ends)}")).summary
    assert summary["rounds_to_target"] == summary["rounds"] == 1 + np.argmax(ends)


def test_a_lost_node_has_no_figure_and_the_run_says_so(simulated, path):
    kill = "faults=[{kind:kill,rank:2,at:0.05}]"
    run = Results(simulated(*SMALL, f"data.path={path}", "method=fedavg", kill))
    first, _, third = hits_by_node(run.folder, path)
    assert run.summary["node_accuracy"] == pytest.approx([first.mean(), None, third.mean()])
    assert any("Ranks [2] did not score" in warning for warning in run.summary["warnings"])


def test_a_partition_divides_the_test_rows_as_it_does_the_training_rows(simulated, table):
    settings = (f"data.path={table}", "data.partition=by_class", "method=fedavg")
    run = Results(simulated(*SMALL, *settings))
    dataset, _ = load_all(DataSettings("file", str(table)), [1], 0)
    saved, labels = SavedModel.read(run.folder), dataset.test.labels
    hits = predict(saved.network(None), saved.weights, dataset) == labels
    assert run.summary["node_accuracy"] == [hits[labels == label].mean() for label in range(3)]


@pytest.mark.parametrize("method", ["fedavg", "scaffold method.fraction=0.7"])
def test_real_ranks_give_the_simulator_s_figures(train, simulated, path, method):
    settings = (*SMALL, f"data.path={path}", *f"method={method}".split(), "rounds=6", "threads=1")
    real, expected = train(*settings).succeeds().summary, Results(simulated(*settings)).summary
    for key in ("weights_sha256", "node_accuracy", "metrics", "rounds", "bytes_up"):
        assert real[key] == expected[key]
