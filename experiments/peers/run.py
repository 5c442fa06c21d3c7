"""Run a peer in a fresh testbed. Outcomes are kept, so a benchmark resumes."""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from eddl.cluster.testbed import run_in_testbed
from peers.trial import Trial

EXPERIMENTS = Path(__file__).resolve().parents[1]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def run_peer(trial: Trial, folder: Path) -> dict[str, Any]:
    out = folder / f"{trial.peer}-{hashlib.sha256(trial.to_json().encode()).hexdigest()[:12]}.json"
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
