"""Any `torch.nn.Module` as a model on one flat buffer. Only models that need it import this."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_info

from eddl.errors import BadInput, require
from eddl.nn.buffers import Constants
from eddl.nn.interface import SCORING_ROWS, Labels, Model, Shape, Tensor, Vector


class TorchModel(Model):
    """A PyTorch module as a `Model`.

    The trainable parameters come first, and then `buffers` values that no gradient moves.
    A buffer's "gradient" is its value less the one that the batch gives it. So averaging
    gradients averages the statistics, and `WithBuffers` applies them as they are.
    """

    def __init__(self, path: str, arguments: Mapping[str, Any], shape: Shape, classes: int) -> None:
        self._build = _builder(path, arguments, shape, classes)
        self._module = self._build(0)
        trained, kept = _tensors(self._module)
        require(trained, f"model.module={path} has no parameters to train.")
        self.size = sum(each.numel() for each in (*trained.values(), *kept.values()))
        self.buffers = sum(each.numel() for each in kept.values())
        self.blocks = [
            (len(each), each[0].numel()) if each.ndim > 1 else (1, each.numel())
            for each in (*trained.values(), *kept.values())
        ]
        self._trained, self._kept = list(trained.values()), kept
        pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        self._threads = min(pools, default=1)

    @property
    def constants(self) -> Constants:
        return {name: each.numpy().copy() for name, each in self._constants().items()}

    def load_constants(self, constants: Constants) -> None:
        own = self._constants()
        for name, values in constants.items():
            require(
                name in own and own[name].shape == values.shape,
                f"The module has no buffer {name} of shape {values.shape}, as the one that was "
                "trained has. Use the same module, on every host.",
            )
            own[name].copy_(torch.tensor(values))

    def _constants(self) -> dict[str, torch.Tensor]:
        """Batch norm counts its steps on each rank."""
        trained, kept = _tensors(self._module)
        return {
            name: each.detach()
            for name, each in _named(self._module).items()
            if name not in trained and name not in kept and each.layout == torch.strided
            if each.numel() and not name.endswith("num_batches_tracked")
        }

    @staticmethod
    def seed(seed: int) -> None:
        """A module may draw from any of these."""
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)

    def initial_weights(self, seed: int) -> Vector:
        trained, kept = _tensors(self._build(seed))
        return _flat([*trained.values(), *kept.values()])

    def gradient(
        self,
        weights: Vector,
        inputs: Tensor,
        labels: Labels,
        out: Vector,
        shift: Vector | None = None,
    ) -> float:
        self._load(weights)
        self._module.train()
        for part in self._module.modules() if len(inputs) == 1 else ():
            if isinstance(part, torch.nn.modules.batchnorm._BatchNorm):
                part.eval()  # one row has no batch statistics
        scores = self._module(torch.tensor(inputs))
        if shift is not None:
            scores = scores + torch.tensor(shift)
        loss = torch.nn.functional.cross_entropy(scores, torch.tensor(labels, dtype=torch.long))
        slopes = torch.autograd.grad(loss, self._trained, allow_unused=True, materialize_grads=True)
        # A module may have replaced a buffer instead of changing it.
        named = _named(self._module)
        self._kept = {name: named[name] for name in self._kept}
        out[:] = _flat([*slopes, *self._kept.values()])
        trainable = self.size - self.buffers
        np.subtract(weights[trainable:], out[trainable:], out=out[trainable:])
        return float(loss.detach())

    def scores(self, weights: Vector, inputs: Tensor) -> Tensor:
        module = self.loaded(weights)
        with torch.no_grad():
            parts = [module(part) for part in torch.split(torch.tensor(inputs), SCORING_ROWS)]
        return np.asarray(torch.cat(parts).numpy(), np.float32)

    def loaded(self, weights: Vector) -> torch.nn.Module:
        """Ready to predict, until this model is next used."""
        self._load(weights)
        return self._module.eval()

    def _load(self, weights: Vector) -> None:
        torch.set_num_threads(self._threads)  # each thread has its own setting
        tensors = [*self._trained, *self._kept.values()]
        parts = torch.split(torch.tensor(weights), [each.numel() for each in tensors])
        with torch.no_grad():
            for tensor, part in zip(tensors, parts, strict=True):
                tensor.copy_(part.view(tensor.shape))
            for name, tensor in self._kept.items():
                if name.endswith("running_var"):  # a codec's error can take it below zero
                    tensor.abs_()


def _builder(
    path: str, arguments: Mapping[str, Any], shape: Shape, classes: int
) -> Callable[[int], torch.nn.Module]:
    """From a seed to a new module that has been tried on the data's shape."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        factory = resolve_name(path)
        wanted = inspect.signature(factory).parameters
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise BadInput(
            f"model.module={path} cannot be imported: {error}. Write it as package.module:Class, "
            "and install it on every host or keep it in the working folder."
        ) from error
    known = {
        "num_classes": classes,
        "in_channels": shape[0],
        "in_features": prod(shape),
        "input_shape": shape,
    }
    given = {name: value for name, value in known.items() if name in wanted} | dict(arguments)

    def build(seed: int) -> torch.nn.Module:
        try:
            with _seeded(seed):
                module: torch.nn.Module = factory(**given).float().eval()
                with torch.no_grad():  # this also gives lazy layers their sizes
                    output = tuple(module(torch.zeros(2, *shape)).shape)
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise BadInput(
                f"model.module={path} gives no module that takes entries of shape {shape} "
                f"({cause}). Check it and model.arguments."
            ) from error
        require(
            output == (2, classes),
            f"model.module={path} gives scores of shape {output[1:]} for an entry, but the data "
            f"has {classes} classes. Give it a num_classes argument, or set model.arguments.",
        )
        return module

    return build


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The caller's own random numbers go on as if nothing had been drawn."""
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()
    TorchModel.seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])


def _named(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def _tensors(module: torch.nn.Module) -> tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]:
    """Those that are trained, and those that are only kept.

    Whole numbers are constants, and so is a mask of infinities, which has no differences.
    """
    named = _named(module)
    real = {name: each for name, each in named.items() if each.is_floating_point() and each.numel()}
    trained = {name: each for name, each in real.items() if each.requires_grad}
    kept = {name: each for name, each in real.items() if name not in trained}
    return trained, {name: each for name, each in kept.items() if each.isfinite().all()}


def _flat(tensors: list[torch.Tensor]) -> Vector:
    return np.asarray(torch.cat([each.detach().reshape(-1) for each in tensors]).numpy())
