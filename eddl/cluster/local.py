"""`cluster=local`: every rank on this machine, unshaped."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from eddl.cluster.ground import Command, Ground
from eddl.cluster.mpirun import find_mpirun
from eddl.cluster.supervisor import Supervisor
from eddl.config import Config


def launch(config: Config, python_arguments: list[str]) -> int:
    return Supervisor(config, ThisMachine(config), python_arguments).run()


class ThisMachine(Ground):
    def __init__(self, config: Config) -> None:
        super().__init__(range(config.workers + 1))
        self._mpirun = find_mpirun()
        self._mpirun.require_temporary_folder()

    @contextmanager
    def job(self, hosts: Sequence[int], python_arguments: Sequence[str]) -> Iterator[Command]:
        options = [*self._mpirun.command(len(hosts)), *self._mpirun.surviving_deaths()]
        yield [*options, sys.executable, "-P", *python_arguments], self._mpirun.environment()
