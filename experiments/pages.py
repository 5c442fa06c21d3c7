"""Markdown for the generated pages: tables, wrapped paragraphs, and where a table came from."""

import textwrap
from collections.abc import Sequence

import pandas as pd


def table(lines: Sequence[Sequence[str]]) -> str:
    """A Markdown table whose first line is its header."""
    header, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([header, "|" + "---|" * len(lines[0]), *body])


def wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def listed(items: Sequence[str]) -> str:
    """The items as in a sentence: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def provenance(frame: pd.DataFrame) -> str:
    """One sentence with the commits, dates, CPU and MPI of a table's rows."""
    columns = frame.reindex(columns=["commit", "clean", "date", "cpu", "mpi"])
    recorded = columns.dropna(subset=["commit", "date"]).astype("string").fillna("unknown")
    if recorded.empty:
        return "Its commit, date and machine are not recorded."
    commits = [f"`{commit[:7]}`" for commit in recorded["commit"].unique()]
    days = recorded["date"].str[:10]
    first, last = days.min(), days.max()
    sentence = (
        f"It was made {f'on {first}' if first == last else f'from {first} to {last}'} "
        f"at {'commit' if len(commits) == 1 else 'commits'} {listed(commits)}"
        f"{'' if recorded['clean'].eq('True').all() else ' with uncommitted changes'}, "
        f"on {listed(list(recorded['cpu'].unique()))}"
    )
    if libraries := [each for each in recorded["mpi"].unique() if each not in ("none", "unknown")]:
        sentence += f", with {listed(libraries)}"
    if unrecorded := len(frame) - len(recorded):
        sentence += f", apart from {unrecorded} of its {len(frame)} rows, which have no such record"
    return f"{sentence}."
