"""HDF5 files of unknown origin."""

from pathlib import Path
from typing import Any

import h5py

from eddl.data.limits import require_unpackable
from eddl.errors import require


def own_datasets(file: h5py.File, path: Path) -> dict[str, Any]:
    """By their paths. A link is not followed, and a dataset that lives elsewhere is refused."""
    found = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            found[name] = item

    file.visititems(visit)
    for name, dataset in found.items():
        require(
            not (dataset.external or dataset.is_virtual),
            f"{path} keeps '{name}' in other files, which EDDL does not open. Save it as one file.",
        )
    # A dataset that was never written takes no space, whatever its shape.
    require_unpackable(sum((each.size or 0) * each.dtype.itemsize for each in found.values()), path)
    return found
