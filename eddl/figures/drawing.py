"""From a sweep's table to its figures, and from a figure to a PDF, a PNG and a caption."""

import io
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from eddl.config.overrides import KEYS, groups
from eddl.errors import EddlError, require
from eddl.figures import caption, origin, tables

# Without these, the same table would give other bytes on another day or Matplotlib.
METADATA = {
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "png": {"Software": None},
}

Files = dict[str, bytes]  # by suffix


@dataclass(frozen=True)
class SweepFigure:
    """How to draw and caption the rows that `select` takes from a table with the columns `needs`.

    A sweep's module has one as `FIGURE`, which is written as TABLE.png. It may have more in
    `FIGURES`, a dictionary by name. Each of those is written as TABLE.NAME.png, provided that
    the table has its columns and `select` leaves a row.
    """

    draw: Callable[[pd.DataFrame], Figure]
    needs: Collection[str]
    note: Callable[[pd.DataFrame], str] = caption.conditions  # the caption, less the commit
    apart: Collection[str] = ()  # other settings that it keeps apart, if the table varies them
    select: Callable[[pd.DataFrame], pd.DataFrame] = lambda rows: rows

    def files(self, table: pd.DataFrame) -> Files:
        """Its images and its caption, or nothing if the table has nothing for it."""
        if not {*self.needs} <= {*table} or (rows := self.select(table)).empty:
            return {}
        averaged = _averaged(rows, {*self.needs, *self.apart})
        return captioned(self.draw(rows), self.note(rows) + averaged, rows)


def save_all(
    table: Path, sweep: str, overview: SweepFigure, others: Mapping[str, SweepFigure]
) -> Iterator[Path]:
    """Write a table's figures into figures/ beside it.

    If the table has nothing for the overview, the first other figure takes its name too. The
    overview of SWEEP.TAG.csv is SWEEP.TAG.overview.png if TAG is also the name of a figure.
    """
    rows, folder = tables.read(table, sweep, overview.needs), table.parent / "figures"
    own = overview.files(rows)
    more = {name: own if each is overview else each.files(rows) for name, each in others.items()}
    first = next(filter(None, (own, *more.values())), {})
    require(first, f"{table} has no rows to draw. Make them: run {tables.command(table, sweep)}.")
    is_taken = table.stem.removeprefix(f"{sweep}.") in others
    yield from write_all(first, folder, f"{table.stem}.overview" if is_taken else table.stem)
    for name, files in more.items():
        yield from write_all(files, folder, f"{table.stem}.{name}")


def _averaged(rows: pd.DataFrame, shown: Collection[str]) -> str:
    """An override can add an axis that the figure has no place for."""
    settings = {*KEYS, *groups(), "mbps", "duplex"} - {*shown, "cluster", "seed", "epochs"}
    mixed = [column for column in rows if column in settings and rows[column].nunique() > 1]
    return f" Averaged over {', '.join(map(str, mixed))}." if mixed else ""


def captioned(figure: Figure, note: str, rows: pd.DataFrame) -> Files:
    """The figure's images, and a caption that ends in the commit which made `rows`."""
    text = " ".join(f"{note} {origin.commit(rows)}".split())
    return images(figure) | {"txt": f"{text}\n".encode()}


def images(figure: Figure) -> Files:
    files = {}
    for kind, metadata in METADATA.items():
        image = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the figure shows a box for it
            figure.savefig(image, format=kind, metadata=metadata)
        figure.set_layout_engine(None)  # it is laid out, and with any engine it is drawn twice
        files[kind] = image.getvalue()
    return files


def save(figure: Figure, folder: Path, name: str) -> list[Path]:
    return write_all(images(figure), folder, name)


def write_all(files: Files, folder: Path, name: str) -> list[Path]:
    return [write(folder / f"{name}.{kind}", content) for kind, content in files.items()]


def write(path: Path, content: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise EddlError(
            f"Cannot write {path}: {error.strerror}. Use a folder that you can write."
        ) from error
    return path
