"""The figures that a sweep ends in, and the command line of the scripts in plots/."""

import argparse
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from eddl.comparison.comparison import compare
from eddl.config.overrides import SWEEPS
from eddl.errors import BadInput, EddlError, printable, report, require
from eddl.figures import style, tables
from eddl.figures.drawing import captioned, save, save_all, write_all
from eddl.record.display import say

OWN = "eddl.studies.figures"


def has_own(sweep: str) -> bool:
    return (
        sweep.isidentifier()
        and (SWEEPS / f"{sweep}.yaml").exists()
        and bool(find_spec(f"{OWN}.{sweep}"))
    )


def draw(table: Path, sweep: str | None) -> None:
    """Into figures/ beside the table: a built-in sweep's own figures, or else a comparison."""
    with style.applied():
        if sweep:
            module = import_module(f"{OWN}.{sweep}")
            _announce(save_all(table, sweep, module.FIGURE, getattr(module, "FIGURES", {})))
        else:
            comparison = compare(table)
            figure = comparison.overview()
            for note in comparison.left_out:
                say(printable(f"note: {note}"))
            _announce(save(figure, table.parent / "figures", table.stem))


def draw_users(table: Path, name: str) -> None:
    """A user's file may be a changed copy of a built-in sweep, or only share its name."""
    if has_own(name):
        with suppress(BadInput, LookupError, ValueError):
            return draw(table, name)
    try:
        draw(table, None)
    except BadInput:  # as with a procedure that trains nothing
        say(f"note: {table} has no times or curves to draw.")
    else:
        say(f"For each plot and a LaTeX table: eddl compare {shlex.quote(str(table))} --out FOLDER")


def main(sweep: str | None = None) -> int:
    """With no `sweep`, any sweep's table will do."""
    try:
        draw(_table_asked_for(f"sweep={sweep}" if sweep else "any sweep", sweep), sweep)
    except EddlError as error:
        return report(error)
    return 0


def draw_benchmark(
    table: str,
    make: str,
    draw: Callable[[pd.DataFrame], Figure],
    name: str,
    note: Callable[[pd.DataFrame], str],
) -> int:
    """Draw the table that the command `make` writes, as the figure `name`. Gives the exit code.

    A table's tag goes into the figure's name, so TABLE.rerun.csv gives NAME.rerun.png.
    """
    path = _table_asked_for(f"`{make}`", table)
    try:
        require(path.exists(), f"There are no results at {path}. Make them: run `{make}`.")
        try:
            rows = tables.parse(path)
            with style.applied():
                files = captioned(draw(rows), note(rows), rows)
        except (OSError, ValueError, LookupError, NameError) as error:
            raise BadInput(f"{path} is not a table of `{make}`.") from error
        _announce(write_all(files, path.parent / "figures", name + "".join(path.suffixes[:-1])))
    except EddlError as error:
        return report(error)
    return 0


def _table_asked_for(whose: str, published: str | None) -> Path:
    parser = argparse.ArgumentParser(
        description=f"Draw a table of {whose}, as PDF and PNG, into figures/ beside it."
    )
    if published:
        default, about = tables.RESULTS / f"{published}.csv", f"default: results/{published}.csv"
        parser.add_argument("table", nargs="?", type=Path, default=default, help=about)
    else:
        parser.add_argument("table", type=Path)
    return Path(parser.parse_args().table)


def _announce(paths: Iterable[Path]) -> None:
    for path in paths:
        say(f"Wrote {path}")
