"""Tell formats apart by content, and hand each to its reader.

Most readers load pandas, so they are imported only once a file needs them.
"""

from pathlib import Path

from eddl.data import store
from eddl.data.doubts import with_doubts
from eddl.data.files import head, visible_files, zip_members
from eddl.data.formats import benchmarks
from eddl.data.settings import DataSettings
from eddl.data.source import Purpose, Source
from eddl.errors import BadInput, require

_COLUMN_KEYS = ("label", "columns", "drop", "groups", "categorical")
_PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}


def read_for(purpose: Purpose, path: Path, settings: DataSettings) -> Source:
    """Read a file or a folder."""
    return checked(_read_any(path, settings, purpose), path, settings, purpose)


def checked(source: Source, path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    """What any reader gave, if it fits the settings and the purpose, with any doubts about it."""
    schema, labels = source.schema, source.entries.labels
    require(
        settings.first is None or source.grows,
        f"data.first applies to an entry store, which {path} is not.",
    )
    for key in () if schema.feature_names else _COLUMN_KEYS:
        require(
            getattr(settings, key) in (None, schema.label if key == "label" else None),
            f"{path} holds images or tensors, which have no columns. Leave out data.{key}.",
        )
    if not schema.label or source.entries.is_lazy:
        return source
    has_task = schema.is_regression or not settings.is_regression
    require(has_task, f"{path} has classes, not numbers to predict. Leave out data.task.")
    may_be_one = purpose.partial or (purpose.label == "optional" and source.sparse)
    kind, first = ("class", schema.classes[labels[0]]) if schema.classes else ("value", labels[0])
    require(
        may_be_one or labels.min() != labels.max(),
        f"{path} has only one {kind}: '{schema.label}' is always '{first}'. Add entries of "
        f"another {kind}{', or set data.label=COLUMN' if schema.feature_names else ''}.",
    )
    return source if purpose.like else with_doubts(source)


def _read_any(path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    if store.is_store(path):
        return store.read_store(path, settings, purpose)
    if path.is_dir():
        source = _read_benchmark(path)
        return source or _read_files(visible_files(path, "**/*"), path, settings, purpose)
    # The readers open a file more than once, which a pipe would not survive.
    is_plain = path.is_file() or not path.exists()
    require(is_plain, f"{path} is a pipe or a device. Save the data to a file first.")
    members = zip_members(path)
    is_npz = bool(members) and all(name.endswith(".npy") for name in members)
    if is_npz or {"AndroidManifest.xml", "xl/workbook.xml"} & {*members}:
        start = b""
    elif benchmarks.is_archive(start := head(path)):
        return benchmarks.read_archive(path)
    if benchmarks.is_batch(path):
        return benchmarks.read_batches([path])
    if benchmarks.is_idx(start) and purpose.label == "unused":
        return benchmarks.read_unlabelled(path)
    if benchmarks.is_idx(start):
        return benchmarks.read_idx(benchmarks.siblings(path))
    from eddl.data.formats import arrays, permissions

    if start.startswith(b"\x89HDF\r\n\x1a\n"):
        return arrays.read_hdf5(path, settings, purpose)
    if is_npz or start.startswith(b"\x93NUMPY"):
        return arrays.read_numpy(path, settings, purpose)
    if permissions.MANIFEST in members:
        return permissions.read_apks([path], path, settings, purpose)
    return _read_files([path], path, settings, purpose)


def _read_files(files: list[Path], path: Path, settings: DataSettings, purpose: Purpose) -> Source:
    """APKs, images or tables: those in a folder, or the one file that `path` is."""
    from eddl.data.formats import permissions, tables
    from eddl.data.table.collector import read_entries

    if apks := permissions.apk_files(path):
        return permissions.read_apks(apks, path, settings, purpose)
    if images := [file for file in files if file.suffix.lower() in _PICTURES]:
        from eddl.data.formats.pictures import read_pictures

        return read_pictures(images, path, settings, purpose)
    if not path.is_dir():
        return read_entries(tables.table_in(path, settings, purpose), settings, purpose)
    if len(files := [file for file in files if file.parent == path and file.stem != "README"]) > 1:
        return read_entries(
            tables.table_of_classes(files, path, settings, purpose), settings, purpose
        )
    raise BadInput(
        f"The folder {path} holds neither images, APKs nor a table for each class. For one table, "
        "name its file. Any other layout needs a data.loader."
    )


def _read_benchmark(folder: Path) -> Source | None:
    for pattern in ("*", "*/*"):  # unpacking an archive usually adds one level
        files = [f for f in visible_files(folder, pattern) if f.suffix.lower() not in _PICTURES]
        batches = [path for path in files if benchmarks.is_batch(path)]
        idx = [] if batches else benchmarks.idx_files(files)
        found = sorted({str(path.parent) for path in batches + idx})
        require(len(found) < 2, f"{folder} holds several data sets. Name one: {', '.join(found)}.")
        if found:
            return benchmarks.read_batches(batches) if batches else benchmarks.read_idx(idx)
        archives = [p for p in files if p.name.endswith((".tar", ".tar.gz", ".tgz"))]
        if pattern == "*" and len(archives) == 1:
            return benchmarks.read_archive(archives[0])
    return None
