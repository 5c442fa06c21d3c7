"""copy.zip: the checkpoint, the config and the log, as a second host keeps them."""

import io
import zlib
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from eddl.errors import BadInput

DAMAGE = (OSError, BadZipFile, KeyError, EOFError, ValueError, RuntimeError, zlib.error)


def copy_path(out: str | Path) -> Path:
    return Path(out, "copy.zip")


def bundle(paths: Sequence[Path]) -> bytes:
    image = io.BytesIO()
    with ZipFile(image, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for path in paths:
            archive.writestr(path.name, path.read_bytes())
    return image.getvalue()


def unbundle(copy: Path, paths: Sequence[Path]) -> dict[Path, bytes]:
    try:
        with ZipFile(copy) as archive:
            return {path: archive.read(path.name) for path in paths}
    except DAMAGE as error:
        raise BadInput(
            f"{copy} is truncated or damaged. Restore it, or delete it to go on without."
        ) from error
