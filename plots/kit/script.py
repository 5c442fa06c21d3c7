"""The command line of every plot script: a table in, a PDF and a PNG out."""

import argparse
import io
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from eddl.config.overrides import KEYS, groups
from eddl.errors import EddlError, report, require
from kit import origin, style, tables

# Without these, the same table would give other bytes on another day or Matplotlib.
METADATA = {
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "png": {"Software": None},
}


def run(
    sweep: str | None,
    draw: Callable[[pd.DataFrame], Figure],
    needs: Collection[str] = (),
    note: Callable[[pd.DataFrame], str] = origin.describe,
    arguments: Sequence[str] | None = None,
    apart: Collection[str] = (),
) -> int:
    """Draw a table that has the columns in `needs`, with `note` under it. Gives the exit code.

    `apart` names other settings that the figure keeps apart, if the table varies them. With no
    `sweep`, any sweep's table will do, and the figure must keep all settings apart.
    """
    whose = f"sweep={sweep}" if sweep else "any sweep"
    parser = argparse.ArgumentParser(
        description=f"Draw a table of {whose}, as PDF and PNG, into figures/ beside it."
    )
    if sweep:
        default, about = tables.RESULTS / f"{sweep}.csv", f"default: results/{sweep}.csv"
        parser.add_argument("table", nargs="?", type=Path, default=default, help=about)
    else:
        parser.add_argument("table", type=Path)
    table = parser.parse_args(arguments).table
    try:
        rows = tables.read(table, sweep, needs)
        figure = draw(rows)
        shown = rows if "train_seconds" in needs else rows.assign(extrapolated=False)
        style.footnote(figure, note(shown) + (_averaged(rows, {*needs, *apart}) if sweep else ""))
        _save_all(figure, table.parent, table.stem)
    except EddlError as error:
        return report(error)
    return 0


def run_benchmark(table: str, make: str, draw: Callable[[pd.DataFrame], Figure], name: str) -> int:
    """Draw the table that the command `make` writes, as the figure `name`. Gives the exit code."""
    path = tables.RESULTS / f"{table}.csv"
    try:
        require(path.exists(), f"There are no results at {path}. Make them: run `{make}`.")
        _save_all(draw(pd.read_csv(path)), tables.RESULTS, name)
    except EddlError as error:
        return report(error)
    return 0


def _save_all(figure: Figure, results: Path, name: str) -> None:
    for kind in METADATA:
        print(save(figure, results / "figures" / f"{name}.{kind}"))


def _averaged(rows: pd.DataFrame, shown: Collection[str]) -> str:
    """An override can add an axis that the figure has no place for."""
    settings = {*KEYS, *groups(), "mbps", "duplex"} - {*shown, "cluster", "seed", "epochs"}
    mixed = [column for column in rows if column in settings and rows[column].nunique() > 1]
    return f" Averaged over {', '.join(map(str, mixed))}." if mixed else ""


def save(figure: Figure, path: Path) -> Path:
    kind = path.suffix.lstrip(".")
    image = io.BytesIO()
    figure.savefig(image, format=kind, metadata=METADATA[kind])
    try:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(image.getvalue())
    except OSError as error:
        raise EddlError(
            f"Cannot write {path}: {error.strerror}. Copy the table to a folder that you can write."
        ) from error
    return path
