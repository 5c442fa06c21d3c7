"""`cluster=hosts`: the machines in a hostfile, over ssh."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from eddl.config import Config


def launch(config: "Config", python_arguments: list[str]) -> int:
    # Hosts run single modules of this package, and a slow board should load no more than those.
    from eddl.cluster.hosts import backend

    return backend.launch(config, python_arguments)
