"""Each rule against its paper's formulas, in double precision and on the same batches."""

import ast
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from eddl import plugins
from eddl.algorithms import federated


def gradient(run, rank, weights, batch):
    own, out = run.held[rank], np.empty(len(weights), np.float32)
    run.network.gradient(np.float32(weights), own.features[batch], own.labels[batch], out)
    return np.float64(out)


def sgd(run, rank, w, batches, extra=lambda w: 0, lr=0.1):
    for batch in batches:
        w = w - lr * (gradient(run, rank, w, batch) + extra(w))
    return w


def mean(run, jobs, results):
    return np.average(results, 0, [len(run.held[rank]) for rank, *_ in jobs])


def assert_ends_at(run, weights):
    assert np.abs(weights - run.first_weights).max() > 0.03
    np.testing.assert_allclose(run.model.weights, weights, atol=2e-5)


@pytest.mark.parametrize("more", ["", "method.fraction=0.5", "method.local_steps=3"])
def test_fedavg(federation, more):
    run = federation(f"method=fedavg {more}")
    w = run.first_weights
    for jobs in run.rounds.values():
        w = mean(run, jobs, [sgd(run, rank, w, batches) for rank, _, batches in jobs])
    assert_ends_at(run, w)


@pytest.mark.parametrize("fraction", [1, 0.5])
def test_scaffold(federation, fraction):
    run = federation(f"method=scaffold method.fraction={fraction}")
    w, c, own = run.first_weights, 0, defaultdict(int)
    for jobs in run.rounds.values():
        ends, changes = [], []
        for rank, _, batches in jobs:
            ends.append(sgd(run, rank, w, batches, lambda _, shift=c - own[rank]: shift))
            changes.append((w - ends[-1]) / (len(batches) * 0.1) - c)
            own[rank] = own[rank] + changes[-1]
        w, c = mean(run, jobs, ends), c + sum(changes) / 4
    assert_ends_at(run, w)


def test_fedadam(federation):
    run = federation("method=fedadam")
    w, m, v = run.first_weights, 0, 1e-6
    for jobs in run.rounds.values():
        change = mean(run, jobs, [sgd(run, rank, w, batches) for rank, _, batches in jobs]) - w
        m, v = 0.9 * m + 0.1 * change, 0.99 * v + 0.01 * change**2
        w = w + 0.01 * m / (np.sqrt(v) + 1e-3)
    assert_ends_at(run, w)


def test_fedbuff(federation):
    run = federation("method=fedbuff method.aggregation_options.buffer=3 rounds=8")
    versions = [run.first_weights]
    for jobs in run.rounds.values():
        assert len(jobs) == 3
        step = 0
        for rank, stale, batches in jobs:
            start = versions[-1 - stale]
            step = step + (sgd(run, rank, start, batches) - start) / np.sqrt(1 + stale) / 3
        versions.append(versions[-1] + step)
    assert max(job.staleness for job in run.jobs) > 1
    assert_ends_at(run, versions[8])


def test_diloco(federation):
    run = federation("method=diloco")
    w, velocity, moments = run.first_weights, 0, defaultdict(lambda: (0, 0, 0))
    for jobs in run.rounds.values():
        ends = []
        for rank, _, batches in jobs:
            x, (m, v, t) = w, moments[rank]
            for batch in batches:
                g, t = gradient(run, rank, x, batch), t + 1
                m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
                x = x - 1e-3 * (0.01 * x + m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8))
            moments[rank] = m, v, t
            ends.append(x)
        change = mean(run, jobs, ends) - w
        velocity = 0.9 * velocity + change
        w = w + 0.7 * (change + 0.9 * velocity)
    assert_ends_at(run, w)


def test_the_parts_import_only_what_a_user_can():
    tree = ast.parse(Path(federated.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    used = {name.name for node in imports if node.module.startswith("eddl") for name in node.names}
    assert used and used <= set(plugins.__all__)


@pytest.mark.parametrize(
    ("method", "parts"),
    [
        ("fedprox", "method.local_rule={}:Proximal"),
        ("scaffold", "method.local_rule={0}:Scaffold method.aggregation={0}:Scaffold"),
        ("fedadam", "method.outer={}:OuterAdam"),
        ("fedbuff", "method.aggregation={}:Buffered"),
    ],
)
def test_a_part_does_the_same_when_it_is_named_as_a_plug_in(federation, method, parts):
    built_in = federation(f"method={method}").model.weights
    named = federation(f"method={method} {parts.format(federated.__name__)}").model.weights
    assert np.array_equal(built_in, named)
