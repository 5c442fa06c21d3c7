"""What a file is read for."""

from dataclasses import dataclass
from typing import Literal

from eddl.data.limits import MOST_CELLS
from eddl.data.schema import Schema


@dataclass(frozen=True)
class Purpose:
    """By default, to train on it alone."""

    label: Literal["needed", "optional", "unused"] = "needed"
    partial: bool = False  # it joins other entries or is only scored, so any classes will do
    like: Schema | None = None  # a model's or a store's: read these features, in this order
    most_cells: int = MOST_CELLS


TRAINING = Purpose()
