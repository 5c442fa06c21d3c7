"""The Slurm commands of docs/sweeps.md, on Debian's Slurm with two nodes."""

import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from launching import BIN, MPICH

from eddl.cluster.testbed import isolate

pytestmark = pytest.mark.needs_64_bit
CLUSTER = (
    sys.executable,
    isolate.__file__,
    shutil.which("bash"),
    Path(__file__).parent / "cluster.sh",
)


@pytest.fixture
def slurm(train):
    if not shutil.which("slurmd") or os.geteuid():
        pytest.skip("needs root, and apt install slurmctld slurmd slurm-client libpmix-dev")

    def slurm(*command, env=(), **more):
        path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        return train(under=CLUSTER, program=command, env={**path, **dict(env)}, **more)

    return slurm


def hosts(run):
    return [rank["host"] for rank in run.summary["ranks"]]


@pytest.mark.parametrize(
    "launch",
    [
        "srun -N2 -n3 --mpi=pmix eddl-train",
        "srun -N2 -n3 --mpi=pmi2 eddl-train",
        "salloc -N2 -n3 mpirun --bind-to none eddl-train",
        "salloc -N2 -n3 eddl-train",
    ],
)
def test_one_training_spans_the_allocation(slurm, small, launch):
    env = MPICH.environment() if "pmi2" in launch else {}
    run = slurm(*launch.split(), *small, "epochs=1", env=env).succeeds().trained_each_entry_once()
    assert sorted(hosts(run)) == ["n1", "n1", "n2"]


def test_the_testbed_ignores_the_allocation(slurm, small):
    launch = "srun -n1 --mpi=pmix eddl-train cluster=testbed workers=1"
    assert hosts(slurm(*launch.split(), *small, "epochs=1").succeeds()) == ["node0", "node1"]


def test_a_job_array_ends_in_one_table_and_its_figure(slurm, small, tmp_path):
    settings = " ".join(f"'{each}'" for each in small)
    (tmp_path / "array.sh").write_text(
        f"#!/bin/sh\neddl sweep cluster=sim step_ms=10 epochs=1 workers=1,2 seeds=2 {settings} "
        "name=x shard=$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT\n"
    )
    job = slurm("sbatch", "--wait", "--array=1-2", "array.sh", out=None)
    assert job.wait() == 0, [path.read_text() for path in tmp_path.glob("slurm-*.out")]
    table = pd.read_csv(tmp_path / "results" / "multirun.x.csv")
    assert list(zip(table.seed, table.workers, strict=True)) == [(0, 1), (0, 2), (1, 1), (1, 2)]
    assert (tmp_path / "results" / "figures" / "multirun.x.png").exists()
