"""Saves a rank's residual with each of the leader's checkpoints, and restores it on resuming."""

from concurrent.futures import ThreadPoolExecutor

from eddl.config import Config
from eddl.record.residual import load_residual, save_residual
from eddl.roles.courier import Courier


class Keeper:
    def __init__(self, node: Courier, config: Config, size: int, version: int) -> None:
        """`version` is the model's as the run starts."""
        self.restored = False
        self._uplink, self._place = node.uplink, (str(config.out), node.rank)
        self._writer = ThreadPoolExecutor(1, "residual")
        if self._uplink and version:
            self._uplink.residual = load_residual(*self._place, version, size)
            self.restored = self._uplink.residual is not None

    def save(self, version: int) -> None:
        if self._uplink:
            self._writer.submit(save_residual, *self._place, version, self._uplink.residual)

    def settle(self) -> None:
        self._writer.shutdown()
