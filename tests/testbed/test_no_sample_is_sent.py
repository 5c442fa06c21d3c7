"""By tc's own counters, from the moment the testbed is built."""

import numpy as np
import pytest

MODEL_BYTES = 4 * 784


def sent_bytes(summary, *stages):
    return sum(node["sent_bytes"] for stage in stages for node in summary["net"][stage])


@pytest.fixture
def svm(real_data):
    data = ("data=mnist", f"data.path={real_data / 'mnist'}", "data.even_odd=true")
    return *data, "model=svm", "cluster=testbed", "batch_size=100"


def test_only_models_cross_the_wire(train, svm):
    settings = ("method=adaptive_tau", "method.budget_seconds=2", "net.delay_ms=20")
    run = train(*svm, *settings, "data.partition=by_class").succeeds()
    # Down go the weights, and up the weights and a gradient.
    models = 3 * MODEL_BYTES * sum(run.summary["jobs_per_worker"])
    assert run.summary["leader_bytes"] < 1.05 * models
    assert sent_bytes(run.summary, "counters_at_start", "counters") < 1.5 * models + 500_000


def test_the_same_count_shows_the_entries_that_sync_relays(train, svm):
    run = train(*svm, "stop_after_jobs=1").succeeds()
    assert sent_bytes(run.summary, "counters_at_start") > 10_000_000


@pytest.mark.parametrize("method", ["auto", "lrs"])
def test_no_row_is_sent_under_a_method_that_would_relay_them(train, tmp_path, method):
    """The rows are noise, so they would take their whole size."""
    rows = np.random.default_rng(0).integers(256, size=(4, 12_000, 500), dtype=np.uint8)
    for rank, own in enumerate([rows.reshape(-1, 500), *rows]):
        np.savez(tmp_path / f"rows-{rank}.npz", x=own, y=own[:, 0] // 64)
    data = {
        "auto": ("data.path=rows-0.npz", "data.partition=dirichlet"),
        "lrs": ("data.path=rows-{rank}.npz", "topology=1-2-4"),
    }
    settings = ("data=file", "model=svm", "cluster=testbed", "workers=4", "epochs=1")
    summary = train(*settings, f"method={method}", *data[method]).succeeds().summary
    assert summary["train_rows"] >= 38_400
    beyond = summary["samples_trained"] - summary["train_rows"]
    assert 0 <= beyond <= (0.1 * summary["train_rows"] if method == "auto" else 0)
    models = summary["bytes_up"] + summary["bytes_down"]
    beside_models = sent_bytes(summary, "counters_at_start", "counters") - models
    assert 0 < beside_models < rows[0].nbytes / 2
