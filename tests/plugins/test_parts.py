"""Each kind of part as a plug-in, against the built-in that does the same."""

import sys

import h5py
import numpy as np
import pytest
from launching import Results

import eddl
from eddl.cli.compose import configure
from eddl.errors import BadInput

PLAIN_SGD = ("optimizer.momentum=0", "optimizer.weight_decay=0")
STEPS = ("method.local_steps=2", "data.partition=uniform")


@pytest.fixture
def run(simulated, small):
    usual = (*small, "workers=4", "epochs=2", "step_ms=100", *PLAIN_SGD)
    return lambda *settings: Results(simulated(*usual, *settings))


@pytest.mark.parametrize(
    ("own", "built_in", "both"),
    [
        (["method.aggregation=users_parts:Mean"], [], STEPS),
        (["method.group_aggregation=users_parts:Mean"], [], ("topology=1-2-4", *STEPS)),
        (["optimizer.name=users_parts:Plain"], [], ()),
        (["optimizer.name=users_parts:Plain"], [], ("method=gosgd",)),
        (
            ["method.outer=users_parts:Scaled", "+method.outer_options.rate=0.5"],
            ["method.outer_lr=0.5"],
            STEPS,
        ),
        *(
            (["method.codec=users_parts:Half"], ["method.codec=float16"], (method,))
            for method in ("method=sync", "method=async", "method=gosgd")
        ),
    ],
)
def test_a_plug_in_gives_the_weights_of_its_built_in_twin(run, own, built_in, both):
    ours = run(*both, *built_in).weights
    np.testing.assert_allclose(run(*both, *own).weights, ours, atol=2e-6)
    assert not np.allclose(run(*both, *built_in, "lr=0.011").weights, ours, atol=2e-6)


def test_a_buffer_frees_its_workers_and_is_flushed_at_a_loss_and_at_the_end(run):
    buffered = run(
        "method.aggregation=users_parts:Buffered",
        "+method.aggregation_options.size=5",  # more than there are workers
        "faults=[{kind:kill,rank:2,at:0.05}]",
    ).trained_each_entry_once()
    with h5py.File(buffered.path / "checkpoint.h5") as file:
        sizes, workers, staleness = file["optimizer/aggregator_seen"][:].T
    jobs = buffered.table("jobs")
    assert sorted(workers) == sorted(jobs["worker"]) and staleness.max() > 0
    assert sizes.max() == 5 and len(set(sizes)) > 1


@pytest.mark.parametrize("more", [(), ("topology=1-2-4",), ("method.codec=int8",)])
def test_a_rule_and_an_aggregator_exchange_arrays(run, more):
    parts = ("method.aggregation=users_parts:Echo", "method.local_rule=users_parts:Counting")
    run(*parts, *STEPS, *more).trained_each_entry_once()


def test_a_selector_decides_who_works(run):
    chosen = run("method.selector=users_parts:Even").trained_each_entry_once()
    assert set(chosen.table("jobs")["worker"]) == {2, 4}


@pytest.mark.parametrize("method", ["sync", "async", "gosgd", "adaptive_tau"])
def test_every_protocol_applies_the_local_rule(run, method):
    plain = (f"method={method}", *(["method.budget_seconds=1"] * (method == "adaptive_tau")))
    pulled = run(*plain, "method.local_rule=users_parts:Counting")
    assert np.linalg.norm(pulled.weights) < 0.99 * np.linalg.norm(run(*plain).weights)


@pytest.mark.parametrize(
    "text",
    [
        "aggregation: async\nmixing: 0.3\n",
        "\ufeffaggregation: async\r\nmixing: 0.3\r\n",
        "defaults: [async]\nmixing: 0.3\n",
        "method:\n  aggregation: async\n  mixing: 0.3\n",
    ],
)
def test_a_method_is_a_file(tmp_path, text):
    path = tmp_path / "my method (2).yaml"
    path.write_bytes(text.encode())
    method = configure([f"method={path}", "method.staleness_decay=1"]).method
    assert (method.name, method.aggregation) == ("my method (2)", "async")
    assert (method.mixing, method.staleness_decay) == (0.3, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "Cannot read the method .*No such file"),
        ("- a\n", "must hold keys and values"),
        ("# aggregation: async\n", "it sets nothing"),
        ("aggregation: [\n", r"is not a method \(line 2"),
        ("agregation: async\n", "is not a method .*agregation"),
        ("mixing: much\n", "is not a method .*much"),
        ("aggregation: median\n", "median is unknown.*module:Class"),
    ],
)
def test_a_bad_method_file_is_named(tmp_path, text, cause):
    if text:
        (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        configure([f"method={tmp_path / 'm.yaml'}"])


def test_opening_a_run_imports_nothing_that_is_not_named_again(run, table, monkeypatch):
    part = "method.aggregation=users_parts:Mindful"
    folder = run(part).path
    monkeypatch.delitem(sys.modules, "users_parts", raising=False)
    assert eddl.Results(folder).summary["status"] == "finished"
    eddl.Classifier(folder).evaluate(table)
    with pytest.raises(BadInput, match=r"users_parts:Mindful.*name it again"):
        configure([f"out={folder}", "resume=true"])
    assert "users_parts" not in sys.modules
    assert configure([f"out={folder}", "resume=true", part]).plugins
