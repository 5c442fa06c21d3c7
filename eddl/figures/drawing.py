"""From a sweep's table to its figure, and from a figure to a PDF and a PNG."""

import io
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from eddl.config.overrides import KEYS, groups
from eddl.errors import EddlError
from eddl.figures import origin, style, tables

# Without these, the same table would give other bytes on another day or Matplotlib.
METADATA = {
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "png": {"Software": None},
}


@dataclass(frozen=True)
class SweepFigure:
    """How to draw a table that has the columns in `needs`, with `note` under it."""

    draw: Callable[[pd.DataFrame], Figure]
    needs: Collection[str]
    note: Callable[[pd.DataFrame], str] = origin.describe
    apart: Collection[str] = ()  # other settings that it keeps apart, if the table varies them

    def of(self, table: Path, sweep: str) -> Figure:
        rows = tables.read(table, sweep, self.needs)
        figure = self.draw(rows)
        shown = rows if "train_seconds" in self.needs else rows.assign(extrapolated=False)
        style.footnote(figure, self.note(shown) + _averaged(rows, {*self.needs, *self.apart}))
        return figure


def _averaged(rows: pd.DataFrame, shown: Collection[str]) -> str:
    """An override can add an axis that the figure has no place for."""
    settings = {*KEYS, *groups(), "mbps", "duplex"} - {*shown, "cluster", "seed", "epochs"}
    mixed = [column for column in rows if column in settings and rows[column].nunique() > 1]
    return f" Averaged over {', '.join(map(str, mixed))}." if mixed else ""


def save(figure: Figure, folder: Path, name: str) -> list[Path]:
    paths = []
    for kind, metadata in METADATA.items():
        image = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the figure shows a box for it
            figure.savefig(image, format=kind, metadata=metadata)
        figure.set_layout_engine(None)  # it is laid out, and with any engine it is drawn twice
        paths.append(write(folder / f"{name}.{kind}", image.getvalue()))
    return paths


def write(path: Path, content: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise EddlError(
            f"Cannot write {path}: {error.strerror}. Use a folder that you can write."
        ) from error
    return path
