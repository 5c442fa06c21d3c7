"""Read what a function of the user's returns: `data.loader=package.module:function`.

Nothing else imports that function. A stored config holds only its name.
"""

import inspect
import os.path
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eddl.data.dataset import DataLoader
from eddl.data.formats.lazy import is_dataset, read_datasets
from eddl.data.settings import DataSettings
from eddl.data.source import Purpose, Source
from eddl.errors import BadInput, require
from eddl.parts import Guard, find

_FORMS = "Return (features, labels) or a Dataset, or two of either: for training and for testing."


def takes_rank(settings: DataSettings) -> bool:
    """Whether the loader gives each node rows of its own. This imports it, as rank 0 will."""
    try:
        return "rank" in inspect.signature(_find(settings)).parameters
    except BadInput as error:
        raise BadInput(f"Rank 0: {error}") from error


def read_loader(settings: DataSettings, rank: int, name: Path, purpose: Purpose) -> Source:
    """By the rules for arrays in a file. `name` stands for that file in messages."""
    result = _call(settings, rank)
    if is_dataset(result) or (_is_pair(result) and all(map(is_dataset, result))):
        datasets = result if _is_pair(result) else [result]
        return read_datasets(datasets, str(name), settings.is_regression)
    from eddl.data.formats.arrays import read_arrays

    is_split = _is_pair(result) and all(isinstance(each, tuple) for each in result)
    train, test = result if is_split else (result, None)
    if _is_pair(train) and any(kind.kind == "O" for kind in getattr(train[0], "dtypes", ())):
        return _read_frames([train, test] if is_split else [train], name, settings, purpose)
    arrays = _arrays(train, f"{name} returned")
    if is_split:
        more = _arrays(test, f"{name} returned, as its test split,")
        require(
            more["x"].shape[1:] == arrays["x"].shape[1:]
            and np.array_equal(more.get("columns", []), arrays.get("columns", [])),
            f"{name} returned test rows of another shape, or with other columns, than the rest.",
        )
        arrays |= {"x_test": more["x"], "label_test": more["label"]}
    return read_arrays(arrays, name, settings, purpose)


def _read_frames(splits: list[Any], name: Path, settings: DataSettings, purpose: Purpose) -> Source:
    """DataFrames with columns of text, by the rules for a table in a file."""
    import pandas as pd

    from eddl.data.table.blocks import frame_table
    from eddl.data.table.collector import read_entries

    columns = list(splits[0][0].columns)
    for split in splits:
        fits = _is_pair(split) and list(getattr(split[0], "columns", ())) == columns
        require(
            fits and np.shape(split[1]) == (len(split[0]),),
            f"{name} returned DataFrames with other columns, or not one label for each row.",
        )
    frame = pd.concat([features for features, _ in splits], ignore_index=True)
    frame.insert(len(columns), "label", [label for _, labels in splits for label in labels], True)
    table = frame_table(frame, name)
    table.label, table.first_test_row = len(columns), len(splits[0][0]) + 1 if splits[1:] else None
    return read_entries(table, replace(settings, label=None), purpose)


def _find(settings: DataSettings) -> DataLoader:
    loader: DataLoader = find("data.loader", str(settings.loader), settings.facts.get("folder"))
    require(callable(loader), f"data.loader={settings.loader} is not a function.")
    return loader


def _call(settings: DataSettings, rank: int) -> Any:
    loader, guard = _find(settings), Guard(f"data.loader={settings.loader}", rank)
    signature = inspect.signature(loader)
    named = signature.parameters
    require(
        settings.is_own or not ("rank" in named or settings.path_is_templated),
        f"{guard.label} gives each node rows of its own, so it needs data.partition=own.",
    )
    facts: dict[str, Any] = {
        "rank": rank,
        "workers": settings.facts.get("workers"),
        "seed": settings.seed,
    }
    for key in ("path", "test_path"):
        if (given := getattr(settings, key)) is not None:
            require(
                key in named,
                f"{guard.label} has no parameter called {key}. Add one, or leave out data.{key}.",
            )
            facts[key] = os.path.expanduser(given)  # noqa: PTH111 (leaves ~draft alone)
    arguments = {key: value for key, value in facts.items() if key in named and value is not None}
    arguments |= settings.loader_options
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise BadInput(
            f"{guard.label} does not fit its options: {error}. "
            "Check data.loader_options and data.path."
        ) from error
    try:
        return guard(loader)(**arguments)
    except SystemExit as error:  # the other ranks would wait for this one
        raise guard.failure(f"called sys.exit({error.code!r}).") from error


def _arrays(pair: Any, returned: str) -> dict[str, Any]:
    """One split, under the names that its arrays would have in a file."""
    what = f"{len(pair)} values" if isinstance(pair, tuple | list) else type(pair).__name__
    require(_is_pair(pair), f"{returned} {what}, not a pair. {_FORMS}")
    try:
        features, labels = (np.asarray(a.toarray() if hasattr(a, "toarray") else a) for a in pair)
        if features.dtype.kind in "OSU":  # such as a DataFrame of both flags and numbers
            features = features.astype(np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadInput(f"{returned} no array of numbers with labels: {error}. {_FORMS}") from error
    require(
        features.ndim and labels.ndim and features.dtype.kind in "biuf",
        f"{returned} no array of numbers with labels. {_FORMS}",
    )
    require(features.size, f"{returned} no rows, or no features.")
    require(
        len(features) == len(labels),
        f"{returned} {len(features):,} rows of features, but {len(labels):,} labels.",
    )
    for row in np.flatnonzero(~np.isfinite(features).reshape(len(features), -1).all(axis=1))[:1]:
        raise BadInput(f"{returned} a NaN or an infinity in features[{row}]. Fill it in.")
    for place, label in enumerate(labels.flat if labels.dtype.kind in "fO" else ()):
        if label is None or str(label) in ("nan", "inf", "-inf", "<NA>"):
            row = place * len(labels) // labels.size
            raise BadInput(f"{returned} a NaN or None in labels[{row}]. Leave the row out.")
    arrays = {"x": features if features.ndim > 1 else features[:, None], "label": labels}
    if hasattr(pair[0], "columns"):
        arrays["columns"] = np.array(list(map(str, pair[0].columns)))
    return arrays


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2
