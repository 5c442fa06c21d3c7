"""Run a peer in a fresh testbed, as a point of the sweep runner."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from benchmark import measure

from eddl.cluster.testbed import run_in_testbed
from eddl.config.run import ClusterSettings, Config
from eddl.data import Dataset, DataSettings
from eddl.errors import EddlError
from eddl.plugins import Point, Procedure
from eddl.sweep.cache import key_for
from eddl.sweep.sources import Sources
from eddl.sweep.training import data_digest
from peers.trial import Trial

EXPERIMENTS = Path(__file__).resolve().parents[1]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
OUTCOME = "outcome.json"


def version(dataset: Dataset) -> str:
    """A hash of the data, the peers' code, EDDL's, and the libraries that they import."""
    sources = Sources()
    sources.add_module(__package__)
    return key_for([data_digest(dataset, {})], sources)


class Peer(Procedure):
    """One trial of a peer. Its only row is the outcome."""

    def __init__(self, trial: str) -> None:
        self._trial = Trial.from_json(trial)

    def perform(self, point: Point, folder: Path) -> None:
        trial, out = self._trial, folder / OUTCOME
        command = [sys.executable, "-P", "-m", "peers.nodes", trial.to_json(), str(out)]
        path = os.pathsep.join(filter(None, [str(EXPERIMENTS), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, **ONE_THREAD, "PYTHONPATH": path}
        if run_in_testbed(trial.cluster.net, trial.nodes, command, environment):
            raise EddlError(f"A node of {trial.peer} failed.")

    def rows(self, point: Point, folder: Path) -> list[dict[str, Any]]:
        return [json.loads((folder / OUTCOME).read_text())]


def run_peer(trial: Trial) -> dict[str, Any]:
    config = Config(data=DataSettings(**trial.data), cluster=ClusterSettings("testbed"))
    options = {"trial": trial.to_json()}
    point = Point(config, procedure_name=f"{__name__}:Peer", procedure_options=options)
    folder = measure(point, f"{trial.peer} {trial.recipe} {trial.cluster} seed={trial.seed}")
    return point.procedure.rows(point, folder)[0]
