"""copy.zip: the checkpoint, the config and the log, as a second host keeps them."""

import io
import zlib
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from eddl.errors import BadInput
from eddl.record.files import write_atomically

DAMAGE = (OSError, BadZipFile, KeyError, EOFError, ValueError, RuntimeError, zlib.error)


def copy_path(out: str | Path) -> Path:
    return Path(out, "copy.zip")


def bundle(paths: Sequence[Path]) -> bytes:
    image = io.BytesIO()
    with ZipFile(image, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for path in paths:
            archive.writestr(path.name, path.read_bytes())
    return image.getvalue()


def restore(copy: Path, paths: Sequence[Path], unless_present: Sequence[Path]) -> None:
    """Nothing is written unless all of it can be read."""
    wanted = [*(path for path in unless_present if not path.exists()), *paths]
    try:
        with ZipFile(copy) as archive:
            contents = {path: archive.read(path.name) for path in wanted}
    except DAMAGE as error:
        raise BadInput(
            f"{copy} is truncated or damaged. Restore it, or start anew with another out."
        ) from error
    for path, content in contents.items():
        write_atomically(path, content)
