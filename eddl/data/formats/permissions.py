"""Read the permissions that Android apps ask for, from lists of names or from APKs.

Of an APK, only the manifest is unpacked.
"""

import zipfile
from array import array
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from eddl.data.files import DAMAGE, damaged, visible_files
from eddl.data.settings import DataSettings
from eddl.data.source import MOST_LINE_BYTES, Purpose, Source, require_within
from eddl.data.table.blocks import Table, sparse_table
from eddl.data.table.cells import tidy
from eddl.data.table.collector import read_entries
from eddl.data.table.names import is_permission, name_key
from eddl.errors import require, require_extra

MANIFEST = "AndroidManifest.xml"
_TAGS = ("uses-permission", "uses-permission-sdk-23", "uses-permission-sdk-m")
_NAME = "{http://schemas.android.com/apk/res/android}name"


class Lists:
    """A collector of each entry's list of permissions."""

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._columns, self._ends = array("i"), array("i", [0])

    def add(self, names: Iterable[str]) -> None:
        places = self._places
        self._columns.extend(places.setdefault(name, len(places)) for name in names if name.strip())
        self._ends.append(len(self._columns))

    def table(
        self, labels: Mapping[str, Sequence[str]], ids: Mapping[str, Sequence[str]], path: Path
    ) -> Table:
        """The features are in name order, so that the order of the entries does not matter."""
        spellings = [tidy(name) for name in self._places]
        fullest = {name_key(name): name for name in sorted(spellings, key=_fullness)}
        names = sorted(fullest.values())
        places = {name_key(name): place for place, name in enumerate(names)}
        moved = np.array([places[name_key(name)] for name in spellings], np.int32)
        columns = moved[np.asarray(self._columns)]
        ones = np.ones(len(columns), bool)  # so a name that is listed twice still counts as 1
        return sparse_table(names, (ones, columns, self._ends), labels, path, ids=ids)


def _fullness(name: str) -> tuple[int, bool, str]:
    return len(name), is_permission(name), name


def apk_files(path: Path) -> list[Path]:
    """The file itself, or all in the folder and below."""
    found = visible_files(path, "**/*") if path.is_dir() else [path]
    return [file for file in found if file.suffix.lower() == ".apk"]


def class_of(file: Path, path: Path) -> str:
    return "" if path in (file, file.parent) else file.relative_to(path).parts[0]


def read_apks(files: list[Path], path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    """One file or a folder of them. In a folder of folders, each is a class."""
    require_extra("androguard", "apk", "Reading an APK")
    lists = Lists()
    for file in files:
        lists.add(_permissions(file))
    classes = [class_of(file, path) for file in files]
    require(
        any(classes) or purpose.label != "needed",
        f"Nothing says which class {path} is of. Put the APKs in one folder a class, "
        "and name the folder above those.",
    )
    names = [file.name if file == path else str(file.relative_to(path)) for file in files]
    table = lists.table({"label": classes} if any(classes) else {}, {"file": names}, path)
    return read_entries(table, settings, purpose)


def _permissions(path: Path) -> list[str]:
    from androguard.core.axml import AXMLPrinter
    from loguru import logger

    logger.disable("androguard")
    try:
        with zipfile.ZipFile(path) as archive:
            size = archive.getinfo(MANIFEST).file_size
            require_within(size, MOST_LINE_BYTES, "bytes in a manifest", path)
            content = archive.read(MANIFEST)
    except (*DAMAGE, KeyError) as error:
        raise damaged(path, str(error)) from error
    try:
        printer = AXMLPrinter(content)
        manifest = printer.get_xml_obj() if printer.is_valid() else None
    except Exception:  # androguard has no error of its own for every flaw
        manifest = None
    if manifest is None or manifest.tag != "manifest":
        raise damaged(path, "its manifest is unreadable")
    return [each.get(_NAME) or each.get("name") or "" for each in manifest if each.tag in _TAGS]
