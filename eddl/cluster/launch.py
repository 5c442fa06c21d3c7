"""Start a run's ranks."""

from importlib import import_module

from eddl.config import Config
from eddl.errors import EddlError


def launch(config: Config, python_arguments: list[str]) -> int:
    """Run Python with these arguments on every rank, and return the run's exit code."""
    place = import_module(f"eddl.cluster.{config.cluster.name}")
    code: int = place.launch(config, python_arguments)
    if code not in (0, 1, 2):
        raise EddlError(
            f"A rank was killed or crashed (mpirun ended with status {code}). If training had "
            "begun, resume=true continues from the last checkpoint."
        )
    return code
