"""The `model` config group, the models that it can name, and warm starts between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.errors import require
from eddl.limits import choice, earlier, number, require_limits
from eddl.nn.arrays import Multiplier
from eddl.nn.interface import Labels, Model, Shape, Task, Tensor, Vector
from eddl.nn.layers import ConvolutionBlock, Dense
from eddl.nn.network import Network
from eddl.nn.svm import Svm
from eddl.parts import is_plugin

PERNET_HIDDEN = (512, 512, 256, 256, 128)
LENET_HIDDEN = (120, 84)
LENET_SIDE = 32
LENET_LEAST_SIDE = 12

Places = Sequence[int | None]  # of the new model's features or classes among the old one's


@dataclass
class ModelSettings:
    """The `model` config group."""

    name: str = "pernet"
    """The model. Choose it with `model=`. Unless you do, a small table gets a small MLP."""
    hidden: list[int] = field(default_factory=list)
    """The widths of the hidden dense layers. Left empty, PerNet and LeNet have their published
    ones."""
    svm_lambda: float = number(0.1, least=0)
    """The weight of the penalty in the SVM's loss."""
    default_weight_decay: float = number(0.0005, least=0)
    """The weight decay that suits this model. It is 0 where the loss has a penalty already."""
    module: str | None = None
    """For PyTorch: `package.module:Class`, or a function that builds a module."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments for `model.module`."""
    padding: bool = True
    """Pad images that are under 32 pixels."""
    first_weights: str = choice("he", ("he", "pytorch"))
    """How the first weights are drawn: as He et al. do, or as PyTorch does."""
    bias: bool = False
    """Give the SVM a bias."""
    loss: str | None = None
    """For PyTorch: `package.module:function`, which gives the mean loss from the outputs and the
    targets."""
    metrics: str | None = None
    """For PyTorch: a function of the same two, which gives a number or a dict of numbers for the
    summary."""
    send_frozen: bool = earlier(True, field(default=False))
    """Send frozen parameters and buffers with the weights, in each job."""
    folder: str | None = None  # not a setting: that of the task's file, where its modules may lie

    def __post_init__(self) -> None:
        require(
            self.name in MODELS,
            f"model.name={self.name} is not a model. Choose from {', '.join(MODELS)}.",
        )
        require(
            all(type(width) is int and width > 0 for width in self.hidden),
            f"model.hidden={self.hidden} must list whole numbers above 0, "
            "as in 'model.hidden=[256,128]'.",
        )
        require(
            self.name != "svm" or not self.hidden,
            "model.hidden does not apply to model=svm, which is linear. Use model=mlp.",
        )
        is_torch = MODELS[self.name] is _torch
        require(
            not self.hidden if is_torch else not (self.module or self.arguments),
            "model.module and model.arguments go with model=torch, and model.hidden does not.",
        )
        for key in ("loss", "metrics"):
            name = getattr(self, key)
            require(
                is_torch or not name, f"model.{key} needs a PyTorch model, such as model=torch."
            )
            require(
                name is None or is_plugin(name),
                f"model.{key}={name} names no function. Write it as package.module:function.",
            )
        require_limits(self, "model.")

    @property
    def has_published_widths(self) -> bool:
        published = {"pernet": PERNET_HIDDEN, "lenet": LENET_HIDDEN}.get(self.name)
        return published is not None and tuple(self.hidden) in ((), published)


def build_model(settings: ModelSettings, shape: Sequence[int], classes: int) -> Model:
    """A classifier for entries of shape (features,), (channels, height, width) or any other."""
    return _build(settings, Task(tuple(shape), classes))


def model_for(settings: ModelSettings, schema: Any) -> Model:
    """The model for the data that a `Schema` describes."""
    return _build(settings, Task.of(schema))


def _build(settings: ModelSettings, task: Task) -> Model:
    require(
        task.outputs >= 2 or task.is_regression,
        f"A model needs at least 2 classes, but the data has {task.outputs}.",
    )
    require(prod(task.shape) > 0, "A model needs at least 1 feature, but the data has none.")
    if MODELS[settings.name] is _torch:
        return _module(settings, task)
    require(
        task.is_regression or not task.target_shape,
        f"model={settings.name} gives one class an entry, but the labels have the shape "
        f"{task.target_shape}. Use model=torch.",
    )
    if settings.name == "svm":
        features, penalty = prod(task.shape), settings.svm_lambda
        return Svm(features, task.outputs, penalty, settings.bias, task.is_regression)
    return MODELS[settings.name](settings, task.shape, task.outputs)


def takes_tokens(settings: ModelSettings, schema: Any) -> bool:
    """Whether a user's module asks for the integers that `schema` describes."""
    if not (settings.name == "torch" and settings.module and schema.tokens and find_spec("torch")):
        return False
    from eddl.nn import modules

    return modules.takes_tokens(settings, Task.of(schema))


def _dense_layers(shape: Shape, hidden: Sequence[int], classes: int) -> list[Dense]:
    widths = [prod(shape), *hidden]
    multiply = Multiplier()
    layers = [Dense(inputs, outputs, multiply, relu=True) for inputs, outputs in pairwise(widths)]
    return [*layers, Dense(widths[-1], classes, multiply, relu=False)]


def _pernet(settings: ModelSettings, shape: Shape, classes: int) -> Model:
    layers = _dense_layers(shape, settings.hidden or PERNET_HIDDEN, classes)
    return Network(layers, settings.first_weights)


def _lenet(settings: ModelSettings, shape: Shape, classes: int) -> Model:
    require(
        len(shape) == 3,
        f"model=lenet needs images, but the data is "
        f"{f'a table of {shape[0]} features' if len(shape) == 1 else f'of shape {shape}'}. "
        "Use model=pernet, mlp or svm.",
    )
    _, height, width = shape
    pads = settings.padding and min(height, width) < LENET_SIDE
    least = LENET_LEAST_SIDE + (0 if settings.padding else 4)
    require(
        min(height, width) >= least,
        f"model=lenet needs images of at least {least}×{least} pixels, "
        f"but these are {height}×{width}. Use model=pernet, mlp or svm.",
    )
    first = ConvolutionBlock(shape, 6, padding=2 if pads else 0)
    second = ConvolutionBlock(first.output_shape, 16)
    head = _dense_layers(second.output_shape, settings.hidden or LENET_HIDDEN, classes)
    return Network([first, second, *head], settings.first_weights)


def _mlp(settings: ModelSettings, shape: Shape, classes: int) -> Model:
    return Network(_dense_layers(shape, settings.hidden, classes), settings.first_weights)


def _svm(settings: ModelSettings, shape: Shape, classes: int) -> Model:
    return Svm(prod(shape), classes, settings.svm_lambda, settings.bias)


def _torch(settings: ModelSettings, shape: Shape, classes: int) -> Model:
    return _module(settings, Task(shape, classes))


def _module(settings: ModelSettings, task: Task) -> Model:
    require(settings.module, "model=torch needs a module. Add model.module=package.module:Class.")
    require(
        find_spec("torch"),
        f"model={settings.name} needs PyTorch. Install its CPU build, as docs/install.md says.",
    )
    from eddl.nn.pytorch import TorchModel

    return TorchModel(settings, task)


MODELS: dict[str, Callable[[ModelSettings, Shape, int], Model]] = {
    "pernet": _pernet,
    "lenet": _lenet,
    "mlp": _mlp,
    "svm": _svm,
    **dict.fromkeys(("torch", "alexnet", "squeezenet", "mobilenet_v2"), _torch),
}


class Weightless(Model):
    """A model with no weights, for runs that only keep time: all arithmetic on it is free."""

    def __init__(self) -> None:
        self.size = 0
        self.blocks: list[tuple[int, int]] = []

    def initial_weights(self, seed: int) -> Vector:
        return np.zeros(0, np.float32)

    def gradient(
        self,
        weights: Vector,
        inputs: Tensor,
        labels: Labels,
        out: Vector,
        shift: Vector | None = None,
    ) -> float:
        return 0.0

    def scores(self, weights: Vector, inputs: Tensor) -> Tensor:
        raise TypeError("a model with no weights predicts nothing")


def transferred(
    old: Model, weights: Vector, new: Model, fresh: Vector, features: Places, classes: Places
) -> Vector:
    """Carry a NumPy model's weights over to one with other features or classes.

    A new feature starts with no effect, and a new class from `fresh`.
    """
    before, after = _matrices(old, weights), _matrices(new, fresh)
    if features:
        before[0] = _gathered(before[0].T, features, np.zeros((len(features), len(before[0])))).T
    if isinstance(old, Svm):
        bias = before[1].T if before[1:] else np.zeros((len(before[0]), 1))
        planes: Any = np.hstack([before[0], bias])
        planes = np.vstack([-planes, planes]) if old.is_shared else planes
        planes = _gathered(planes, classes, np.zeros((len(classes), planes.shape[1])))[
            -len(after[0]) :
        ]
        before = [planes[:, :-1], planes[:, -1]][: len(after)]
    else:
        before[-2] = _gathered(before[-2], classes, after[-2])
        before[-1] = _gathered(before[-1].T, classes, after[-1].T).T
    return np.concatenate([matrix.ravel() for matrix in before])


def _matrices(model: Model, weights: Vector) -> list[Tensor]:
    ends = np.cumsum([rows * columns for rows, columns in model.blocks])
    parts = np.split(weights, ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, model.blocks, strict=True)]


def _gathered(rows: Tensor, places: Places, otherwise: np.ndarray) -> Tensor:
    chosen = [otherwise[new] if old is None else rows[old] for new, old in enumerate(places)]
    return np.array(chosen, np.float32)


def rescaled(
    model: Model, weights: Vector, inputs: NDArray[Any], output: Sequence[float]
) -> Vector:
    """A dense model's weights for other scalings, with which it gives the same answers.

    `inputs` holds each a and b, where an old input is a·new + b. A new output is c·old + d.
    """
    matrices = _matrices(model, weights := weights.copy())
    if len(matrices) > 1:  # an SVM may have no bias
        matrices[1] += matrices[0] @ inputs[1]
        matrices[0] *= inputs[0]
        matrices[-2] *= output[0]
        matrices[-1] *= output[0]
        matrices[-1] += output[1]
    return weights
