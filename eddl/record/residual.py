"""A rank's part of a checkpoint: what its codec still owes the model.

It is as large as the model, so it stays on the rank's own disk and never crosses the slow link.
It is also only a few updates' leftovers, so a rank that cannot find it goes on without.
"""

from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from eddl.codecs.feedback import Residual
from eddl.errors import EddlError
from eddl.record.files import FORMAT_VERSION, replacing

DAMAGE = (OSError, ValueError, TypeError, KeyError, EOFError, BadZipFile, RuntimeError)


def save_residual(out: str, rank: int, version: int, residual: Residual | None) -> None:
    """`version` is that of the checkpoint's model."""
    if residual is None:
        return
    path = _path(out, rank)
    header = np.array([FORMAT_VERSION, version, residual.is_gradient], "<i8")
    with suppress(OSError, EddlError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            np.savez(file, header=header, values=residual.values)


def load_residual(out: str, rank: int, version: int, size: int) -> Residual | None:
    with suppress(*DAMAGE), _path(out, rank).open("rb") as stream, np.load(stream) as file:
        format_version, saved_at, is_gradient = file["header"].tolist()
        values = file["values"].astype(np.float32)
        if (format_version, saved_at, values.shape) == (FORMAT_VERSION, version, (size,)):
            return Residual(values, bool(is_gradient))
    return None


def _path(out: str, rank: int) -> Path:
    return Path(out, "residuals", f"{rank}.npz")
