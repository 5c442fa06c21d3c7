"""Tell formats apart by content, and hand each to its reader."""

from pathlib import Path

from eddl.data import cifar, idx
from eddl.data.files import head, visible_files
from eddl.data.settings import DataSettings
from eddl.data.source import Source
from eddl.data.table import read_table
from eddl.errors import BadInput, require


def read(path: Path, settings: DataSettings, one_class_will_do: bool = False) -> Source:
    """Read a table, IDX files or CIFAR-10."""
    source = _read_any(path, settings)
    if not source.schema.feature_names:
        for key in ("label", "columns", "drop", "groups"):
            require(
                getattr(settings, key) is None,
                f"{path} holds images, which have no columns. Leave out data.{key}.",
            )
    labels = source.entries.labels
    require(
        one_class_will_do or labels.min() != labels.max(),
        f"{path} has only one class: '{source.schema.label}' is always "
        f"'{source.schema.classes[labels[0]]}'. Add entries of another class"
        + (", or set data.label=COLUMN." if source.schema.feature_names else "."),
    )
    return source


def _read_any(path: Path, settings: DataSettings) -> Source:
    try:
        if path.is_dir():
            return _read_folder(path)
        # The readers open a file more than once, which a pipe would not survive.
        require(
            path.is_file() or not path.exists(),
            f"{path} is a pipe or a device. Save the data to a file first.",
        )
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    start = head(path)
    require(start, f"{path} is empty. Check how it was saved or copied.")
    if cifar.is_batch(path):
        return cifar.read_batches([path])
    if cifar.is_archive(start):
        return cifar.read_archive(path)
    if idx.is_idx(start):
        return idx.read_idx(idx.siblings(path))
    return read_table(path, settings)


def _read_folder(folder: Path) -> Source:
    # Unpacking an archive usually adds one level.
    for pattern in ("*", "*/*"):
        files = visible_files(folder, pattern)
        batches = [path for path in files if cifar.is_batch(path)]
        images = [] if batches else idx.idx_files(files)
        found = sorted({str(path.parent) for path in batches + images})
        require(len(found) < 2, f"{folder} holds several data sets. Name one: {', '.join(found)}.")
        if found:
            return cifar.read_batches(batches) if batches else idx.read_idx(images)
        archives = [p for p in files if p.name.endswith((".tar", ".tar.gz", ".tgz"))]
        if pattern == "*" and len(archives) == 1:
            return cifar.read_archive(archives[0])
    raise BadInput(
        f"The folder {folder} holds neither IDX files nor CIFAR-10. For a table, name its file."
    )
