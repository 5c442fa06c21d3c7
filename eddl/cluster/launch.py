"""Start a run's ranks where `cluster` says. `cluster=local` is here too."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib import import_module

from eddl.cluster.backend import Backend, Command
from eddl.cluster.mpirun import find_mpirun
from eddl.cluster.supervisor import RESUME, Supervisor
from eddl.config import Config
from eddl.errors import EddlError


def rank_arguments(config: Config, columns: int | None = None) -> list[str]:
    """What makes Python one rank of a run."""
    composed = json.dumps({"config": asdict(config), "columns": columns})
    return ["-m", "eddl.cli.train", "--composed", composed]


def launch(config: Config, python_arguments: list[str]) -> int:
    """Run Python with these arguments on every rank, and return the run's exit code."""
    if config.cluster.name == "local":
        code = Supervisor(config, LocalBackend(config), python_arguments).run()
    else:
        code = import_module(f"eddl.cluster.{config.cluster.name}").launch(config, python_arguments)
    if code not in (0, 1, 2):
        raise EddlError(f"A rank was killed or crashed (mpirun ended with status {code}). {RESUME}")
    return code


class LocalBackend(Backend):
    """`cluster=local`: every rank on this machine, or in Slurm's allocation, unshaped."""

    def __init__(self, config: Config) -> None:
        super().__init__(range(config.workers + 1))
        self._mpirun = find_mpirun()
        self._mpirun.require_temporary_folder()

    @contextmanager
    def job(self, hosts: Sequence[int], program: Sequence[str]) -> Iterator[Command]:
        # A task of srun keeps to its machine, since another step would wait for this one's cores.
        environment = self._mpirun.environment("SLURM_STEP_NUM_TASKS" not in os.environ)
        yield [*self._mpirun.command(len(hosts)), *program], environment
