"""A rank's part of a checkpoint: what its codec still owes the model, and its own parts' state.

That can be as large as the model, so it stays on the rank's own disk and never crosses the slow
link. A rank that cannot find it goes on without.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from eddl.codecs.wire import NO_VALUES
from eddl.errors import EddlError
from eddl.node.compression import Residual
from eddl.node.node import Node
from eddl.parts import Arrays, load_state, state_of
from eddl.record.files import FORMAT_VERSION, replacing

DAMAGE = (OSError, ValueError, TypeError, KeyError, EOFError, BadZipFile, RuntimeError)


class NodeState(NamedTuple):
    """What one rank saves."""

    residual: Residual | None
    parts: Arrays


class NodeStore:
    """A node's state on disk, saved with each checkpoint and restored on resuming."""

    def __init__(self, node: Node, version: int) -> None:
        """`version` is the model's as the run starts."""
        self._node = node
        self._place = str(node.config.out), node.rank
        self._writer = ThreadPoolExecutor(1, "node state")
        size = node.context.network.size
        stored = load_node_state(*self._place, version, size) if version else None
        self.restored = stored is not None
        if stored:
            load_state(node.parts, stored.parts)
            if node.compression:
                node.compression.uplink.residual = stored.residual

    def save(self, version: int) -> None:
        codecs = self._node.compression
        state = NodeState(codecs.uplink.residual if codecs else None, state_of(self._node.parts))
        if state.residual or state.parts:
            self._writer.submit(save_node_state, *self._place, version, state)

    def settle(self) -> None:
        self._writer.shutdown()


def save_node_state(out: str, rank: int, version: int, state: NodeState) -> None:
    """`version` is that of the checkpoint's model."""
    path, residual = _path(out, rank), state.residual or Residual(NO_VALUES, False)
    header = np.array([FORMAT_VERSION, version, residual.is_gradient], "<i8")
    with suppress(OSError, EddlError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file, ZipFile(file, "w") as archive:
            for name, array in {"header": header, **state.parts}.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, allow_pickle=False)
            # NumPy would copy it 16 MB at a time, which a board with a large model cannot spare.
            with archive.open("values.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(residual.values))
                member.write(residual.values.data)


def load_node_state(out: str, rank: int, version: int, size: int) -> NodeState | None:
    with suppress(*DAMAGE), _path(out, rank).open("rb") as stream, np.load(stream) as file:
        parts = dict(file)
        format_version, saved_at, is_gradient = parts.pop("header").tolist()
        values = parts.pop("values").astype(np.float32)
        if (format_version, saved_at) == (FORMAT_VERSION, version) and values.size in (0, size):
            return NodeState(Residual(values, bool(is_gradient)) if values.size else None, parts)
    return None


def _path(out: str, rank: int) -> Path:
    return Path(out, "residuals", f"{rank}.npz")
