"""The run as a second host keeps it: copy.zip, and in copy/ the files that only grow.

A copy travels as a zip archive. It has the checkpoint and the config, and whatever the host still
lacks of each growing file, with the offset as that entry's comment.
"""

import io
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from eddl.errors import BadInput
from eddl.record.files import write_at, write_atomically

DAMAGE = (OSError, BadZipFile, KeyError, EOFError, ValueError, RuntimeError, zlib.error)
GROWING = re.compile(r"events\.jsonl|history/\w+\.\w+")
CHECKPOINT = "checkpoint.h5"
MOST_BYTES = 1 << 20  # of one growing file in one archive


def copy_path(out: str | Path) -> Path:
    return Path(out, "copy.zip")


def bundle(folder: Path, files: Sequence[Path], offsets: Mapping[str, int]) -> bytes:
    """While much history is still to go, the archive has only a part of that, and no `files`."""
    # These are read first, so that the history reaches at least as far as the checkpoint.
    contents = {path.name: path.read_bytes() for path in files}
    image, is_whole = io.BytesIO(), True
    with ZipFile(image, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name in growing_files(folder):
            entry, offset = ZipInfo(name), offsets.get(name, 0)
            with (folder / name).open("rb") as file:
                file.seek(offset)
                added = file.read(MOST_BYTES)
            entry.comment = b"%d" % offset
            archive.writestr(entry, added, ZIP_DEFLATED, compresslevel=1)
            is_whole &= len(added) < MOST_BYTES
        for name, content in contents.items() if is_whole else ():
            archive.writestr(name, content)
    return image.getvalue()


def ends_of(content: bytes) -> dict[str, int]:
    """The length of each file in the archive, once that has arrived."""
    with ZipFile(io.BytesIO(content)) as archive:
        return {e.filename: int(e.comment or 0) + e.file_size for e in archive.infolist()}


def keep(out: Path, content: bytes) -> None:
    """On the second host."""
    with ZipFile(io.BytesIO(content)) as archive:
        _extend(out / "copy", archive)
        if CHECKPOINT in archive.namelist():
            write_atomically(copy_path(out), content)


def unbundle(copy: Path, paths: Sequence[Path]) -> dict[Path, bytes]:
    try:
        with ZipFile(copy) as archive:
            return {path: archive.read(path.name) for path in paths}
    except DAMAGE as error:
        raise BadInput(
            f"{copy} is truncated or damaged. Restore it, or delete it to go on without."
        ) from error


def restore_history(copy: Path, folder: Path) -> None:
    """Put the copy's history into the folder, and its log too unless the folder has one."""
    kept = copy.with_name("copy")
    with ZipFile(copy) as archive:
        _extend(kept, archive)
    for name in growing_files(kept):
        if name.startswith("history/") or not (folder / name).exists():
            write_at(folder / name, 0, (kept / name).read_bytes(), sync=True)


def growing_files(folder: Path) -> list[str]:
    paths = [*folder.glob("events.jsonl"), *folder.glob("history/*")]
    return sorted(filter(GROWING.fullmatch, (p.relative_to(folder).as_posix() for p in paths)))


def _extend(folder: Path, archive: ZipFile) -> None:
    """A piece is left out if the one before it is missing."""
    for entry in archive.infolist():
        path, offset = folder / entry.filename, int(entry.comment or 0)
        if GROWING.fullmatch(entry.filename):
            size = path.stat().st_size if path.exists() else 0
            if offset <= size:
                write_at(path, offset, archive.read(entry), sync=True)
