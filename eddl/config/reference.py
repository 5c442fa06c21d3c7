"""Every setting with its default and its meaning, which is the docstring of its field.

python -m eddl.config.reference > docs/settings.md
"""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from eddl.config import Config
from eddl.config.effect import BY_KEY
from eddl.config.overrides import CONF, KEYS, as_text, group_values, groups, value_at

OPENING = """\
# Settings

A setting is given as `key=value`, to `eddl-train` or to a sweep. `group=option` chooses several at
once, and `group.key=value` then changes one of them. The defaults here are those with no option
chosen. [Training](training.md#settings-in-files) has the ways to keep settings in files.

`python -m eddl.config.reference` writes this page from the schema in the source.
"""
TASK = "A YAML file of settings. Those on the command line win over it."


class Setting(NamedTuple):
    key: str
    default: str
    meaning: str

    @property
    def group(self) -> str:
        return self.key.rpartition(".")[0]


def settings() -> list[Setting]:
    """Those outside any group come first."""
    found = [*_settings_of(Config, ""), Setting("task", "null", TASK)]
    return sorted(found, key=lambda each: (each.group, each.key != f"{each.group}.name", each.key))


def options(group: str) -> dict[str, str]:
    """Each one's meaning is the first comment in its file."""
    texts = {name: (CONF / group / f"{name}.yaml").read_text() for name in groups().get(group, ())}
    return {
        name: text.removeprefix("# @package _global_\n").splitlines()[0].lstrip("# ")
        for name, text in texts.items()
    }


def _settings_of(kind: Any, prefix: str) -> Iterator[Setting]:
    meanings = {name: text for base in kind.__mro__[:-1] for name, text in _docstrings(base)}
    for field in fields(kind):
        key = prefix + field.name
        if is_dataclass(field.type):
            yield from _settings_of(field.type, f"{key}.")
        elif key in KEYS:
            meaning = meanings[field.name]
            if known := field.metadata.get("known"):
                meaning += f" It is one of {', '.join(f'`{name}`' for name in known)}."
            if key in BY_KEY:
                meaning += f" It applies only {BY_KEY[key].needs}."
            default = value_at(group_values(()), key)
            yield Setting(key, as_text(default) or '""', meaning)


def _docstrings(kind: type) -> Iterator[tuple[str, str]]:
    [definition] = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, " ".join(text.split())


def page() -> str:
    lines = [OPENING]
    for group, members in groupby(settings(), lambda each: each.group):
        lines.append(f"## `{group}`\n" if group else "## The run\n")
        if choices := options(group):
            lines += [f"| `{group}=` | Meaning |", "|---|---|"]
            lines += [*(f"| `{name}` | {about} |" for name, about in choices.items()), ""]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        lines += [*(f"| `{key}` | `{default}` | {text} |" for key, default, text in members), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
