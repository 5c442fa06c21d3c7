"""A section of the page: its text and tables, then its commands and its provenance."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd
from pages import listed, provenance, table, wrap

from eddl.errors import BadInput
from eddl.sweep import load
from eddl.sweep.published import manifest

published = cache(manifest)


@dataclass(frozen=True)
class Image:
    """A figure in results/figures, by its name without a suffix."""

    name: str
    description: str


Block = str | Sequence[Sequence[str]] | Image  # a paragraph, a table's lines, or a figure
Blocks = Iterator[Block]


@dataclass(frozen=True)
class Section:
    """What some tables show. `write` and `headline` get their finished rows, in order."""

    title: str
    tables: tuple[str, ...]
    write: Callable[..., Blocks]
    headline: Callable[..., str] | None = None  # its sentence in the README

    def markdown(self, results: Path) -> Iterator[str]:
        yield f"### {self.title}"
        if missing := self._missing(results):
            yield wrap(f"This is not measured: there is no {listed(missing)}. To measure it, run:")
            yield _commands(self.tables)
            return
        try:
            blocks = list(self.write(*self._finished(results)))
        except (LookupError, ValueError) as error:
            raise BadInput(
                f"The section '{self.title}' cannot use {listed(self.tables)} in {results}: "
                f"{error!r}. Make the table again."
            ) from error
        for block in blocks:
            yield from _markdown(block, results)
        yield _commands(self.tables)
        yield wrap(_sources({name: load(name, results) for name in self.tables}))

    def summary(self, results: Path) -> str:
        """Its sentence in the README. It has none while a table is missing."""
        if not self.headline or self._missing(results):
            return ""
        return self.headline(*self._finished(results))

    def _missing(self, results: Path) -> list[str]:
        names = (name for name in self.tables if not (results / f"{name}.csv").exists())
        return [f"`results/{name}.csv`" for name in names]

    def _finished(self, results: Path) -> list[pd.DataFrame]:
        return [rows[~_failed(rows)] for rows in (load(name, results) for name in self.tables)]


def _failed(rows: pd.DataFrame) -> "pd.Series[bool]":
    return rows.reindex(columns=["status"])["status"] == "failed"


def _markdown(block: Block, results: Path) -> Iterator[str]:
    if isinstance(block, str):
        yield wrap(block)
    elif not isinstance(block, Image):
        yield table(block)
    elif (results / "figures" / f"{block.name}.png").exists():
        yield f"![{block.description}](../results/figures/{block.name}.png)"
        if (caption := results / "figures" / f"{block.name}.txt").exists():
            yield wrap(" ".join(caption.read_text(encoding="utf-8").split()))


def _commands(names: Sequence[str]) -> str:
    commands = dict.fromkeys(each for name in names for each in published()[name]["commands"])
    lines = (
        " \\\n    ".join(textwrap.wrap(each, 94, break_long_words=False, break_on_hyphens=False))
        for each in commands
    )
    return "\n".join(["```sh", *lines, "```"])


def _sources(tables: dict[str, pd.DataFrame]) -> str:
    """Tables that have the same provenance share a sentence."""
    files: dict[str, list[str]] = {}
    for name, rows in tables.items():
        failed = _failed(rows).sum()
        left_out = f" Of its runs, {failed} failed and are left out." if failed else ""
        files.setdefault(provenance(rows) + left_out, []).append(f"`results/{name}.csv`")
    return " ".join(f"The data is in {listed(names)}. {text}" for text, names in files.items())
