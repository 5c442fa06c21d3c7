"""The code and files that settings lead to, found without running any of it."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import PackageNotFoundError, distribution, packages_distributions
from importlib.util import find_spec
from os.path import expanduser, isdir, isfile
from pathlib import Path
from typing import Any

import eddl

_REFERENCE = re.compile(r"([^\W\d][\w.]*):[\w.]+")  # package.module:Name
_IMPORTERS = {"importlib", "pkgutil", "runpy", "__import__"}
_INSTALLED = {"site-packages", "dist-packages"}


class Sources:
    """Modules with all that they import, and the files that they or the settings name.

    A library that is installed counts by its version, and any other package by its files.
    """

    def __init__(self, *folders: str | None) -> None:
        """Modules may also lie in these folders, or in the working folder."""
        self._folders = [*map(Path, filter(None, folders)), Path.cwd()]
        self.digests: dict[str, str] = {}
        self.contents: set[str] = set()  # the digests of files, without libraries' versions
        self.code: set[Path] = set()
        self._seen: set[tuple[str, bool]] = set()

    def add_settings(self, values: Any) -> None:
        """Any text among them may be a `package.module:Name`, or a path."""
        if isinstance(values, str):
            path = expanduser(values)  # noqa: PTH111 (leaves an unknown ~name alone)
            if "/" in path and isdir(path) and not Path.cwd().is_relative_to(Path(path).resolve()):  # noqa: PTH112
                for file in Path(path).rglob("*"):
                    self._add_file(str(file), file)
            self._add_text(values, *self._folders)
        elif isinstance(values, Mapping | list):
            for each in values.values() if isinstance(values, Mapping) else values:
                self.add_settings(each)

    def add_module(self, name: str, is_named: bool = True) -> None:
        """One that a setting names counts by its files even if it is installed."""
        top = name.partition(".")[0]
        if (top, is_named) in self._seen or top == eddl.__name__:
            return
        self._seen.add((top, is_named))
        if top in sys.stdlib_module_names or not (spec := self._find(top)):
            return
        places = [Path(each) for each in spec.submodule_search_locations or [spec.origin or ""]]
        if not is_named and all(_INSTALLED & {*place.parts} for place in places):
            # Debian's packages do not list their modules.
            self.digests |= {each: version_of(each) for each in _libraries().get(top, [top])}
            return
        for place in places:
            files = [*place.rglob("*.py"), *place.rglob("*.so")] if place.is_dir() else [place]
            self._add_code(files, place.parent)

    def _find(self, top: str) -> ModuleSpec | None:
        """As a rank does, which looks among the installed packages first."""
        with suppress(ValueError):  # it is loaded, and came from no file
            if (spec := find_spec(top)) and spec.origin:  # a module wins over a bare folder
                return spec
            return PathFinder.find_spec(top, [*sys.path, *map(str, self._folders)]) or spec
        return None

    def _add_code(self, files: Iterable[Path], root: Path) -> None:
        for file in sorted({*files} - self.code):
            self.code.add(file)
            self._add_file(file.relative_to(root).as_posix(), file)
            for kind, text in _mentions(file):
                if kind == "text":
                    self._add_text(text, Path.cwd(), file.parent)
                elif text in _IMPORTERS and not _INSTALLED & {*file.parts}:
                    # It may import a name that it computes, so take all that lies near.
                    self._add_code([*root.glob("*.py"), *root.glob("*/*.py")], root)
                elif kind == "import":
                    self.add_module(text, is_named=False)

    def _add_text(self, text: str, *folders: Path) -> None:
        if reference := _REFERENCE.fullmatch(text):
            self.add_module(reference[1])
        for place, folder in enumerate(folders):
            self._add_file(f"{place} {text}", folder / expanduser(text))  # noqa: PTH111

    def _add_file(self, name: str, path: Path) -> None:
        # Unlike Path's method, this takes text that is too long to be a path.
        if isfile(path) and not path.is_relative_to("/proc"):  # noqa: PTH113
            with suppress(OSError):  # then a run cannot read it either
                self.digests[name] = digest_of(path)
                self.contents.add(self.digests[name])


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def version_of(library: str) -> str:
    """With a hash of its list of files, since a user's own may change and keep its version."""
    try:
        found = distribution(library)
    except PackageNotFoundError:
        return ""
    files = found.read_text("RECORD") or ""
    return f"{found.version} {hashlib.sha256(files.encode()).hexdigest()}"


@cache
def _libraries() -> Mapping[str, list[str]]:
    return packages_distributions()


def _mentions(file: Path) -> Iterator[tuple[str, str]]:
    """Its imports, also those within functions, and its names and texts."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (("import", each.name.partition(".")[0]) for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield "import", node.module.partition(".")[0]
        elif isinstance(node, ast.Name):
            yield "name", node.id
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield "text", node.value
