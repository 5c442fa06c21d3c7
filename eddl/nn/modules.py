"""Find a user's PyTorch module, build it for the data, and see what it takes and gives."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import prod
from typing import TYPE_CHECKING, Any

import torch

from eddl.errors import BadInput, EddlError, require
from eddl.nn.interface import Task
from eddl.nn.noise import seeded
from eddl.parts import find, own_frames

if TYPE_CHECKING:
    from eddl.nn.models import ModelSettings

Tensors = dict[str, torch.Tensor]


@contextmanager
def blamed(what: str, hint: str = "") -> Iterator[None]:
    """Put a failure of the user's code in its name."""
    try:
        yield
    except (EddlError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise BadInput(f"{what} ({cause}).{hint}{own_frames(error, 'torch')}") from error


def built(settings: "ModelSettings", task: Task, seed: int) -> torch.nn.Module:
    """A new module, which has been tried on the data's shape."""
    name = f"model.module={settings.module}"
    factory = find("model.module", str(settings.module), settings.folder)
    known = {
        "num_classes": task.outputs,
        "in_channels": task.shape[0],
        "in_features": prod(task.shape),
        "input_shape": task.shape,
        **({"vocab_size": task.tokens} if task.tokens else {}),
    }
    refusal = f"{name}, with its model.arguments, gives no module that takes entries of shape"
    hint = " If they are no images, set data.scaling=none." if len(task.shape) == 3 else ""
    with seeded(seed), blamed(f"{refusal} {task.shape}", hint), torch.no_grad():
        wanted = inspect.signature(factory).parameters
        given = {key: value for key, value in known.items() if key in wanted}
        module: torch.nn.Module = factory(**given | settings.arguments).float().eval()
        module(example(task))  # this also gives lazy layers their sizes
    return module


def example(task: Task) -> torch.Tensor:
    """A batch of two."""
    return torch.zeros(2, *task.shape, dtype=torch.long if task.tokens else torch.float32)


def takes_tokens(settings: "ModelSettings", task: Task) -> bool:
    """Whether the module runs on integers, and either embeds them or fails on floats."""
    with suppress(BadInput):
        module = built(settings, task, 0)
        if any(isinstance(part, torch.nn.Embedding) for part in module.modules()):
            return True
        try:
            module(example(task).float())
        except (RuntimeError, IndexError, TypeError):
            return True
    return False


def has_attention(module: torch.nn.Module, task: Task) -> bool:
    called: set[str] = set()

    class Recording(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            called.add(getattr(func, "__name__", ""))
            return func(*args, **kwargs or {})

    with Recording():
        module(example(task))
    return any("attention" in name for name in called)


def function(key: str, settings: "ModelSettings") -> Callable[..., Any] | None:
    """What `model.loss` or `model.metrics` names. A class is called first, with no arguments."""
    if (name := getattr(settings, key)) is None:
        return None
    found: Any = find(f"model.{key}", name, settings.folder)
    with blamed(f"model.{key}={name} cannot be built"):
        made: Any = found() if inspect.isclass(found) else found
    require(callable(made), f"model.{key}={name} is not a function.")
    return blamed(f"model.{key}={name} failed")(made)  # type: ignore[no-any-return]


def named(module: torch.nn.Module) -> Tensors:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def measured(settings: "ModelSettings", task: Task, module: torch.nn.Module) -> list[str]:
    """The values that a step changes without a gradient, as batch norm's statistics.

    A trial step shows which parts of a module do that. A mask of infinities has no differences.
    """
    tensors = named(module)
    names = [
        name
        for name, each in tensors.items()
        if each.is_floating_point() and each.numel() and not each.requires_grad
        if each.layout == torch.strided and each.isfinite().all()
    ]
    if settings.send_frozen or not names:
        return names
    trial = built(settings, task, 0)
    before = {n: each.clone() for n, each in named(trial).items() if each.layout == torch.strided}
    trial.train()
    with seeded(0), blamed(f"model.module={settings.module} cannot train"):
        trial(example(task) if task.tokens else torch.randn(2, *task.shape))
    after, buffers = named(trial), dict(module.named_buffers())
    changed = {name for name, each in before.items() if not torch.equal(each, after[name])}
    owners = {name.rpartition(".")[0] for name in changed}
    return [n for n in names if n in changed or (n in buffers and n.rpartition(".")[0] in owners)]


class Scoring(torch.nn.Module):
    """From a module's outputs to scores with the classes last, and back.

    A module may put the classes second, as PyTorch's losses have them. It may give one logit for
    two classes.
    """

    def __init__(self, settings: "ModelSettings", task: Task, outputs: Any) -> None:
        super().__init__()
        name, classes, each = f"model.module={settings.module}", task.outputs, task.target_shape
        require(
            isinstance(outputs, torch.Tensor),
            f"{name} returns {type(outputs).__name__}, not a tensor.",
        )
        self._own_shape = shape = tuple(outputs.shape[1:])
        self._shape = (classes,) if task.is_regression else (*each, classes)
        self._are_second = shape != self._shape and shape == (classes, *each)
        self._is_logit = bool(classes == 2 and not task.is_regression and prod(shape) == prod(each))
        fits = prod(shape) == classes if task.is_regression else shape == self._shape
        has = (
            f"{classes} value{'s' * (classes > 1)} to predict"
            if task.is_regression
            else f"{classes} classes"
        )
        require(
            len(outputs) == 2 and (fits or self._are_second or self._is_logit),
            f"{name} gives scores of shape {shape} for an entry, but the data has {has}"
            + (f" at each place of {each}" if each and not task.is_regression else "")
            + ". Give it a num_classes argument, or set model.arguments.",
        )
        self._task = task

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        if self._is_logit:
            logits = outputs.reshape(-1, *self._shape[:-1])
            return torch.stack([torch.zeros_like(logits), logits], dim=-1)
        if self._are_second and not self._task.is_regression:
            return outputs.permute(0, *range(2, outputs.ndim), 1)
        return outputs.reshape(-1, *self._shape)

    def as_given(self, scores: torch.Tensor) -> torch.Tensor:
        if self._task.is_regression:
            return scores.reshape(-1, *self._own_shape)
        if self._is_logit:
            return (scores[..., 1] - scores[..., 0]).reshape(-1, *self._own_shape)
        return scores.movedim(-1, 1).contiguous() if self._are_second else scores
