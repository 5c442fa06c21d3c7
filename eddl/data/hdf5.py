"""HDF5 files of unknown origin."""

from math import prod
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
    # Its `size` would wrap around at the machine's word size.
    sizes = (prod(each.shape or ()) * each.dtype.itemsize for each in found.values())
    require_unpackable(sum(sizes), path)
    return found
