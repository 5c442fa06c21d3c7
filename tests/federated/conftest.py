from collections import defaultdict
from dataclasses import asdict

import pytest
from bench import Bench

from eddl.cli.compose import configure
from eddl.node.node import Learner


class Federation(Bench):
    """A finished run on unequal nodes, with the batches of each of its jobs."""

    def __init__(self, settings, monkeypatch):
        common = "workers=4 rounds=5 batch_size=8 method.local_epochs=2 data.partition=dirichlet"
        config = asdict(configure([*common.split(), *settings.split()]))
        chosen = ("method", "optimizer", "workers", "rounds", "batch_size", "lr", "data")
        paces = [100, 170, 290, 410][: config["workers"]]
        super().__init__(200, hidden=[6], step_ms=paces, **{key: config[key] for key in chosen})
        self.first_weights, step = self.model.weights.copy(), Learner.step
        batches = defaultdict(list)

        def noting(learner, weights, batch):
            batches[learner._rank].append(batch - learner._first_row)
            return step(learner, weights, batch)

        monkeypatch.setattr(Learner, "step", noting)
        self.run()
        self.rounds = defaultdict(list)  # when applied → the rank, staleness and batches of each
        for job in self.jobs:
            own = []
            while sum(map(len, own)) < job.samples:
                own.append(batches[job.worker].pop(0))
            self.rounds[job.applied_at].append((job.worker, job.staleness, own))


@pytest.fixture
def federation(monkeypatch):
    return lambda settings: Federation(settings, monkeypatch)
