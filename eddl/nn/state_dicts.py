"""Weights by name, as PyTorch has them. Reading them runs no pickle's code."""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.errors import BadInput, listed, require, require_extra
from eddl.nn.interface import Model, Vector
from eddl.nn.network import Network
from eddl.nn.svm import Svm

State = dict[str, NDArray[Any]]

SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")
_HOLDERS = ("state_dict", "model_state_dict", "model")  # under which a checkpoint keeps them
_PREFIXES = ("module.", "_orig_mod.")  # that DistributedDataParallel and torch.compile add


def state_dict(model: Model, weights: Vector) -> State:
    """A NumPy model's layers are numbered from 0."""
    if hasattr(model, "state_dict"):
        return dict(model.state_dict(weights))
    require(isinstance(model, Network | Svm), "This model has no state dict.")
    assert isinstance(model, Network | Svm)
    return {
        f"{number}.{name}": values
        for number, layer in enumerate(model.split(weights))
        for name, values in zip(("weight", "bias"), layer, strict=True)
        if values.size
    }


def as_safetensors(model: Model, weights: Vector, about: Mapping[str, Any]) -> bytes:
    require_extra("safetensors", "torch", "Writing a state dict")
    from safetensors.numpy import save

    metadata = {"format": "pt"} | {key: json.dumps(value) for key, value in about.items()}
    return bytes(save(state_dict(model, weights), metadata))


def start_from(path: Path, model: Model, fresh: Vector) -> tuple[Vector, list[str]]:
    """First weights, with notes. What the file lacks, such as a new head, stays as in `fresh`."""
    given, own = _read(path), state_dict(model, weights := fresh.copy())
    if (
        not hasattr(model, "load_state_dict")
        and len(given) == len(own)
        and given.keys() != own.keys()
    ):
        ordered = sorted(given, key=_place) if path.suffix == ".safetensors" else given
        given = dict(zip(own, (given[name] for name in ordered), strict=True))
    fitting = {
        name: each for name, each in given.items() if name in own and each.shape == own[name].shape
    }
    require(
        fitting,
        f"No tensor of {path} fits the model in name and shape. It has {listed([*given], 3)}, and "
        f"the model {listed([*own], 3)}.",
    )
    if hasattr(model, "load_state_dict"):
        weights = model.load_state_dict(weights, fitting)
    else:
        for name, values in fitting.items():
            own[name][...] = values
    require(np.isfinite(weights).all(), f"{path} has a NaN or an infinity. Name another file.")
    lacking = [
        name for name in own if name not in fitting and not name.endswith("num_batches_tracked")
    ]
    note = f"{path.name} has nothing that fits {listed(lacking)}, so that starts afresh."
    return weights, [note] if lacking else []


def _place(name: str) -> tuple[list[str], bool]:
    """safetensors keeps no order, so layers go by their numbers, each with its bias last."""
    *layer, kind = name.split(".")
    return [part.zfill(9) for part in layer], kind == "bias"


def _read(path: Path) -> State:
    require(path.is_file(), f"There is no file {path}. Check init.")
    is_safe = path.suffix == ".safetensors"
    require_extra("safetensors" if is_safe else "torch", "torch", f"Reading {path.name}")
    try:
        state = _tensors(path, is_safe)
    except Exception as error:  # neither library has one error for every flaw
        raise BadInput(
            f"{path} is not a state dict that can be loaded without running code. "
            "Save module.state_dict() in it, or copy it again."
        ) from error
    for prefix in _PREFIXES:
        if all(name.startswith(prefix) for name in state):
            state = {name.removeprefix(prefix): each for name, each in state.items()}
    return state


def _tensors(path: Path, is_safe: bool) -> State:
    if is_safe and not find_spec("torch"):
        from safetensors.numpy import load_file

        return dict(load_file(path))
    import torch

    state = torch.load(str(path), map_location="cpu", weights_only=True)
    state = next((state[key] for key in _HOLDERS if isinstance(state.get(key), dict)), state)
    return {
        name: (each.float() if each.is_floating_point() else each).detach().numpy()
        for name, each in state.items()
    }
