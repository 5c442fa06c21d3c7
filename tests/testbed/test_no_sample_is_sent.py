"""By tc's own counters, from the moment the testbed is built."""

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
