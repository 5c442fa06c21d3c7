"""Run a peer in a fresh testbed. Outcomes are kept while the code and the data stay the same."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from eddl.cluster.testbed import run_in_testbed
from eddl.data import Dataset, DataSettings
from eddl.data.load import load_dataset
from eddl.sweep.cache import key_for
from eddl.sweep.sources import Sources
from eddl.sweep.work import data_digest
from peers.trial import Trial

EXPERIMENTS = Path(__file__).resolve().parents[1]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def version(dataset: Dataset, *more: str) -> str:
    """A hash of the data, the peers' code, EDDL's, and the libraries that they import."""
    sources = Sources()
    sources.add_module(__package__)
    return key_for([data_digest(dataset, {}), *more], sources)


def run_peer(trial: Trial, folder: Path) -> dict[str, Any]:
    key = version(load_dataset(DataSettings(**trial.data)), trial.to_json())
    out = folder / f"{trial.peer}-{key}.json"
    if not out.exists():
        print(trial.peer, trial.recipe, trial.cluster, f"seed={trial.seed}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        aside = out.with_suffix(".part")
        command = [sys.executable, "-P", "-m", "peers.nodes", trial.to_json(), str(aside)]
        path = os.pathsep.join(filter(None, [str(EXPERIMENTS), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, **ONE_THREAD, "PYTHONPATH": path}
        if run_in_testbed(trial.cluster.net, trial.nodes, command, environment):
            raise SystemExit(f"The run of {trial.peer} failed. See the messages above.")
        aside.rename(out)
    return dict(json.loads(out.read_text()))
