"""A user's Dataset, as PyTorch defines one: `len`, and an item `(input, target)` for each index.

Its items are read only as a batch needs them, so it may be larger than memory. Nothing here
imports PyTorch.

To learn the classes, every item is read once at the start, unless an attribute `targets` has each
item's class, or a target has several places and `classes` names them. Integer inputs are read once
too, unless there is an attribute `vocab_size` or such `classes`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.dataset import Entries
from eddl.data.schema import Rows, Schema
from eddl.data.source import Source
from eddl.errors import BadInput, require
from eddl.parts import own_frames

PADDING = -100  # a place that has no class, as PyTorch's losses have it

Item = tuple[NDArray[Any], NDArray[Any]]


def is_dataset(value: Any) -> bool:
    is_plain = isinstance(value, tuple | list | dict | str | bytes) or hasattr(value, "shape")
    return not is_plain and (hasattr(value, "__getitem__") and not hasattr(value, "keys"))


class Items:
    """A Dataset whose failures name the item at fault."""

    def __init__(self, dataset: Any, name: str) -> None:
        self.dataset, self.name = dataset, name
        require(
            hasattr(dataset, "__len__"),
            f"{name} has no __len__, which jobs need to name its items.",
        )
        require(len(dataset), f"{name} is empty.")
        self.first: Item | None = None
        self.first = self[0]

    def __getitem__(self, index: int) -> Item:
        try:
            item = self.dataset[index]
        except Exception as error:
            cause = f"raised {type(error).__name__}: {error}{own_frames(error)}"
            raise self.fault(index, cause) from error
        try:
            inputs, target = (np.asarray(part) for part in item if isinstance(item, tuple | list))
        except (TypeError, ValueError, RuntimeError) as error:
            raise self.fault(
                index, "is not a pair of tensors or numbers: (input, target)."
            ) from error
        inputs = np.atleast_1d(inputs)
        for what, part, first in zip(
            ("input", "target"), (inputs, target), self.first or (inputs, target), strict=True
        ):
            if part.dtype.kind not in "biuf" or not np.isfinite(part).all():
                raise self.fault(index, f"has something other than finite numbers in its {what}.")
            if part.shape != first.shape:
                shapes = f"the shape {part.shape}, and that of item 0 has {first.shape}"
                raise self.fault(
                    index,
                    f"has {'an' if what == 'input' else 'a'} {what} of {shapes}. Pad or crop them.",
                )
        return inputs, target

    def fault(self, index: int, what: str) -> BadInput:
        return BadInput(f"Item {index} of {self.name} {what}")


@dataclass(frozen=True, eq=False)
class LazyEntries(Entries):
    """Some of a Dataset's items. `labels` has their classes if each has one, and else zeros."""

    items: Items
    places: NDArray[np.intp]  # of its rows among the items
    classes: NDArray[np.int32] | None  # what each of the Dataset's own numbers stands for

    is_lazy = True

    def take(self, indexes: NDArray[np.integer[Any]]) -> "LazyEntries":
        return replace(self, labels=self.labels[indexes], places=self.places[indexes])

    def split(
        self, first: NDArray[np.integer[Any]], second: NDArray[np.integer[Any]]
    ) -> tuple[Entries, Entries]:
        return self.take(first), self.take(second)

    def relabelled(self, places: Sequence[int] | NDArray[np.integer[Any]]) -> "LazyEntries":
        moved = np.asarray(places, np.int32)
        return replace(self, labels=moved[self.labels], classes=moved[self.classes])

    def read(self, indexes: Rows) -> Item:
        places = self.places[np.asarray(indexes)].tolist()
        inputs, targets = map(np.stack, zip(*(self.items[place] for place in places), strict=True))
        if self.classes is None:
            return inputs, targets
        is_known = (targets >= 0) & (targets < len(self.classes)) & (targets == targets // 1)
        is_padding = (targets == PADDING) & (targets.ndim > 1)
        for row in np.argwhere(~(is_known | is_padding))[:1, 0]:
            raise self.items.fault(
                places[row], f"has a target outside its {len(self.classes)} classes."
            )
        classes = self.classes[np.where(is_padding, 0, targets).astype(np.intp)]
        return inputs, np.where(is_padding, np.int32(PADDING), classes)


def read_datasets(datasets: Sequence[Any], name: str, is_regression: bool) -> Source:
    """One Dataset, or that for training and that for testing."""
    splits = [
        Items(each, f"the {kind} of {name}")
        for each, kind in zip(datasets, ("Dataset", "test Dataset"), strict=False)
    ]
    (inputs, target), (other, other_target) = splits[0][0], splits[-1][0]
    require(
        (inputs.shape, target.shape) == (other.shape, other_target.shape) and prod(inputs.shape),
        f"The two Datasets of {name} have items of other shapes, or empty ones.",
    )
    require(
        is_regression or target.dtype.kind != "f" or (target == target // 1).all(),
        f"The targets of {name} are not whole numbers, as classes are. Set data.task=regression.",
    )
    names = [] if is_regression else list(map(str, _attribute(datasets[0], "classes", [])))
    is_scanned = not is_regression and not (target.shape and names)
    labels = [
        _largest_targets(each) if is_scanned else np.zeros(len(each.dataset), np.int32)
        for each in splits
    ]
    if not is_regression:
        names = names or [str(number) for number in range(max(each.max() for each in labels) + 1)]
    for items, own in zip(splits, labels, strict=True):
        for index in np.flatnonzero((own < 0) | (own >= max(1, len(names))))[:1]:
            raise items.fault(index, f"has the class {own[index]}. Number the classes from 0.")
    schema = Schema(
        inputs.shape,
        (),
        "target",
        tuple(names),
        target_shape=target.shape,
        target_scale=1.0 if is_regression else None,
    )
    classes = None if is_regression else np.arange(len(names), dtype=np.int32)
    no_features = np.zeros((0, *schema.shape), np.float32)
    train, *test = (
        LazyEntries(no_features, own * (not target.shape), items, np.arange(len(own)), classes)
        for items, own in zip(splits, labels, strict=True)
    )
    vocabulary = 0
    if inputs.dtype.kind in "iu" and inputs.ndim < 3:  # they may be tokens
        vocabulary = int(_attribute(datasets[0], "vocab_size", len(names) if target.shape else 0))
        vocabulary = vocabulary or (256 if inputs.dtype == np.uint8 else 0)
        largest = (each[index][0].max() for each in splits for index in range(len(each.dataset)))
        vocabulary = vocabulary or max(0, int(max(largest)) + 1)
    return Source(schema, train, test[0] if test else None, vocabulary=vocabulary)


def _attribute(dataset: Any, name: str, otherwise: Any) -> Any:
    """A Subset has its whole Dataset's."""
    is_subset = hasattr(dataset, "indices") and hasattr(dataset, "dataset")
    return (
        _attribute(dataset.dataset, name, otherwise)
        if is_subset
        else getattr(dataset, name, otherwise)
    )


def _largest_targets(items: Items) -> NDArray[np.int32]:
    """Of each item. Without torchvision's `targets`, each is read once to find out."""
    dataset = items.dataset
    listed = (
        None if getattr(dataset, "target_transform", None) else getattr(dataset, "targets", None)
    )
    if (
        listed is not None
        and np.shape(listed) == (len(dataset),)
        and np.array_equal(listed[0], items[0][1])
    ):
        return np.asarray(listed, np.int32)
    least = 0 if items[0][1].ndim else np.iinfo(np.int8).min  # an item may be all padding
    targets = (items[index][1].astype(np.int64) for index in range(len(dataset)))
    return np.array([each.max(initial=least) for each in targets], np.int32)
