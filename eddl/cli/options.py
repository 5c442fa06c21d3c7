"""What several of `eddl`'s commands share."""

import argparse
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from eddl.errors import BadInput, printable

Commands: TypeAlias = "argparse._SubParsersAction[Any]"

_SETTING = re.compile(r"\bdata\.(label|columns|drop|categorical|encoding|task)\b(=?)")


def add_command(commands: Commands, name: str, about: str) -> argparse.ArgumentParser:
    description = f"{about[0].upper()}{about[1:]}."
    parser: argparse.ArgumentParser = commands.add_parser(name, help=about, description=description)
    return parser


def with_options(message: str) -> str:
    """The readers name settings as eddl-train takes them, but here they are options."""
    return _SETTING.sub(lambda match: f"--{match[1]}{' ' if match[2] else ''}", message)


@contextmanager
def options_in_errors() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(with_options(str(error))) from error


def remark(notes: Iterable[str]) -> None:
    for note in notes:
        print(printable(f"note: {with_options(note)}"), file=sys.stderr)
