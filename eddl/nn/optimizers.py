"""The `optimizer` config group. SGD, Adam and AdamW have the semantics of `torch.optim`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import cos, pi, sqrt
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from eddl.cost import Cost, charge, charge_passes, product
from eddl.errors import require
from eddl.limits import choice, number, require_limits
from eddl.nn.arrays import BLOCK, Scratch, strips
from eddl.nn.interface import Optimizer, Tensor, Vector
from eddl.nn.layers import Factors
from eddl.nn.whitening import Whitener
from eddl.parts import Kind

# A dead unit's weights and moments decay into denormals, which are slow on many CPUs. NumPy
# cannot have the CPU flush them, so every few steps values on their way there are set to zero.
FLUSH_STEPS = 32
NEGLIGIBLE = 1e-15

INPUT_RANK, OUTPUT_RANK = 24, 12  # of the directions that whitening damps
USUAL_FAN_IN = 256
WORTH_KEEPING = 3  # a matrix's size over its factors', from which a step by those costs no more

# From the share of the run that is done to how far the learning rate still has to fall.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + cos(pi * done)) / 2,
    "step": lambda done: 0.1 ** ((done >= 0.5) + (done >= 0.75)),
}


@dataclass
class OptimizerSettings:
    """The `optimizer` settings."""

    name: str = "sgd"
    """The optimiser. Choose it with `optimizer=`, or give `package.module:Name` here."""
    default_lr: float = number(0.01, above=0)
    """The learning rate that suits this optimiser."""
    momentum: float = number(0.9, least=0, below=1)
    """SGD's momentum."""
    weight_decay: float = number(0.0005, least=0)
    """The weight decay."""
    beta1: float = number(0.9, least=0, below=1)
    """The decay of Adam's mean of the gradient."""
    beta2: float = number(0.999, least=0, below=1)
    """The decay of Adam's mean of the squared gradient."""
    epsilon: float = number(1e-8, least=NEGLIGIBLE)
    """What is added to the step's denominator."""
    warmup_steps: int = number(0, least=0)
    """The steps over which the learning rate rises linearly to its value."""
    options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments for the optimiser."""
    schedule: str = choice("constant", SCHEDULES)
    """How the learning rate falls over the run."""
    final_share: float = number(0.0, least=0, most=1)
    """The share of the learning rate that the schedule falls towards."""

    def __post_init__(self) -> None:
        OPTIMIZER.require_known(self.name)
        require_limits(self, "optimizer.")

    def warmup_share(self, steps: int) -> float:
        return min(1, steps / max(1, self.warmup_steps))

    def lr_share(self, progress: float) -> float:
        left = SCHEDULES[self.schedule](min(max(progress, 0), 1))
        return self.final_share + (1 - self.final_share) * left


class Elementwise(ABC):
    """An optimiser that treats each weight alone, and keeps some running moments for it."""

    # The name of each moment, and the magnitude below which it is negligible.
    MOMENTS: ClassVar[dict[str, float]]
    DECAYS_DIRECTLY = False  # and not through the gradient
    DESCENT_PASSES: ClassVar[int]  # over a block

    def __init__(self, settings: OptimizerSettings, lr: float, size: int) -> None:
        self.settings = settings
        self.lr = lr
        self.steps = 0
        self._moments = {name: np.zeros(size, np.float32) for name in self.MOMENTS}
        self._scratch = Scratch()

    @property
    def _rate(self) -> float:
        return self.lr * self.settings.warmup_share(self.steps)

    @abstractmethod
    def descent(self, gradient: Vector, *moments: Vector) -> Vector:
        """Advance one block's moments, and return what to subtract from its weights."""

    def step(self, weights: Vector, gradient: Vector) -> None:
        self.steps += 1
        self._charge(len(weights))
        work = self._scratch("work", min(BLOCK, len(weights)))
        for start in range(0, len(weights), BLOCK):
            block = slice(start, start + BLOCK)
            w = weights[block]
            moments = [moment[block] for moment in self._moments.values()]
            spare = work[: len(w)]
            slope = gradient[block]
            if self.DECAYS_DIRECTLY:
                w *= 1 - self._rate * self.settings.weight_decay
            elif self.settings.weight_decay:
                slope = np.add(np.multiply(w, self.settings.weight_decay, out=spare), slope, spare)
            w -= self.descent(slope, *moments)
            if self.steps % FLUSH_STEPS == 0:
                floors = [NEGLIGIBLE, *self.MOMENTS.values()]
                for values, floor in zip([w, *moments], floors, strict=True):
                    values *= np.greater(np.abs(values, out=spare), floor, out=spare)

    def _charge(self, size: int) -> None:
        """Each vector comes from memory once and goes back. Other passes find it in the cache."""
        moments = len(self.MOMENTS)
        decay = (2 if self.DECAYS_DIRECTLY else 5) * bool(self.settings.weight_decay)
        passes, streamed = self.DESCENT_PASSES + decay + 3, 3 + 2 * moments
        charge_passes(streamed, passes - streamed + 7 * (1 + moments) / FLUSH_STEPS)
        charge(Cost(calls=40 + (10 + passes) * (1 + size // BLOCK)))

    def state(self) -> dict[str, NDArray[Any]]:
        return _state(self._moments, self.steps)

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.steps = _load_into(self._moments, state, self.settings)


class Sgd(Elementwise):
    """v ← μv + g, then w ← w − ηv."""

    MOMENTS: ClassVar = {"velocity": NEGLIGIBLE}
    DESCENT_PASSES = 7

    def descent(self, gradient: Vector, *moments: Vector) -> Vector:
        if not self.settings.momentum:
            return np.multiply(gradient, self._rate, out=gradient)
        (velocity,) = moments
        velocity *= self.settings.momentum
        velocity += gradient
        return np.multiply(velocity, self._rate, out=gradient)


class Adam(Elementwise):
    """m ← β₁m + (1 − β₁)g and v ← β₂v + (1 − β₂)g², then w ← w − η·m̂ / (√v̂ + ε).

    At step t, m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ) (Kingma and Ba, 2015).
    """

    MOMENTS: ClassVar = {"mean": NEGLIGIBLE, "mean_square": NEGLIGIBLE**2}
    DESCENT_PASSES = 30  # a root and a division count double

    def descent(self, gradient: Vector, *moments: Vector) -> Vector:
        mean, mean_square = moments
        beta1, beta2 = self.settings.beta1, self.settings.beta2
        out: Vector = self._scratch("descent", len(gradient))
        mean *= beta1
        mean += np.multiply(gradient, 1 - beta1, out=out)
        mean_square *= beta2
        gradient *= gradient
        mean_square += np.multiply(gradient, 1 - beta2, out=out)
        # Folding both corrections into scalars saves two passes.
        correction = sqrt(1 - beta2**self.steps)
        np.sqrt(mean_square, out=out)
        out += self.settings.epsilon * correction
        np.divide(mean, out, out=out)
        out *= self._rate * correction / (1 - beta1**self.steps)
        return out


class AdamW(Adam):
    """Adam, after w ← (1 − ηλ)w for the weight decay λ (Loshchilov and Hutter, 2019)."""

    DECAYS_DIRECTLY = True


class Whitened:
    """The optimiser that whitens each matrix's gradient on both sides, and then fixes its length.

    The step's root mean square is η·√(256 / n) for a matrix with n inputs, and η for a vector.
    Weight decay is AdamW's. It keeps nothing as large as the model.
    """

    def __init__(
        self, settings: OptimizerSettings, lr: float, size: int, blocks: Sequence[tuple[int, int]]
    ) -> None:
        self.settings, self.lr, self.steps = settings, lr, 0
        blocks = blocks or [(1, size)]
        ends = accumulate(rows * columns for rows, columns in blocks)
        self._blocks = [  # a model's buffers come after `size`
            (slice(end - rows * columns, end), (rows, columns))
            for end, (rows, columns) in zip(ends, blocks, strict=True)
            if end <= size
        ]
        self._whiteners = {
            span.start: (Whitener(rows, OUTPUT_RANK), Whitener(columns, INPUT_RANK))
            for span, (rows, columns) in self._blocks
            if min(rows, columns) > 1
        }
        self._already_white: set[int] = set()
        self._factors: dict[int, tuple[Tensor, Tensor]] = {}  # in place of a gradient

    def whiten_factors(self, start: int, delta: Tensor, inputs: Tensor) -> Factors:
        """For the matrix at `start`, whose next gradient is delta @ inputs.T.

        The factors show their covariances better than their product does. If they are much
        smaller, it keeps them and returns no inputs, so that the product is never stored.
        """
        if start not in self._whiteners:
            return delta, inputs
        self._already_white.add(start)
        left, right = self._whiteners[start]
        delta, inputs = left(delta, self.steps + 1), right(inputs, self.steps + 1)
        if len(delta) * len(inputs) < WORTH_KEEPING * (delta.size + inputs.size):
            return delta, inputs
        self._factors[start] = delta, inputs
        return delta, None

    def step(self, weights: Vector, gradient: Vector) -> None:
        self.steps += 1
        rate = self.lr * self.settings.warmup_share(self.steps)
        kept = sum(len(delta) * len(inputs) for delta, inputs in self._factors.values())
        charge_passes((8 if self.settings.weight_decay else 6) - 3 * kept / max(1, len(weights)))
        charge(Cost(calls=20 * len(self._blocks)))
        if self.settings.weight_decay:
            weights *= 1 - rate * self.settings.weight_decay
            if self.steps % FLUSH_STEPS == 0:
                weights[np.abs(weights) < NEGLIGIBLE] = 0
        for span, (rows, columns) in self._blocks:
            length = rate * sqrt(rows * (USUAL_FAN_IN if rows > 1 else columns))
            if factors := self._factors.pop(span.start, None):
                self._descend_by_factors(weights[span].reshape(rows, columns), *factors, length)
                continue
            slope = gradient[span].reshape(rows, columns)
            if span.start in self._whiteners and span.start not in self._already_white:
                left, right = self._whiteners[span.start]
                slope = left(right(slope.T, self.steps).T, self.steps)
            slope *= length / (sqrt(np.vdot(slope, slope)) + self.settings.epsilon)
            weights[span] -= slope.ravel()
        self._already_white.clear()

    def _descend_by_factors(
        self, matrix: Tensor, delta: Tensor, inputs: Tensor, length: float
    ) -> None:
        """The layer has been charged for their product."""
        batch = delta.shape[1]
        charge(product(batch, sum(matrix.shape), batch / 2))
        square = abs(np.vdot(delta.T @ delta, inputs.T @ inputs))
        delta *= length / (sqrt(square) + self.settings.epsilon)
        for rows in strips(len(delta), len(inputs), least=2 * batch):
            matrix[rows] -= delta[rows] @ inputs.T

    def state(self) -> dict[str, NDArray[Any]]:
        return _state(self._arrays, self.steps)

    def load(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.steps = _load_into(self._arrays, state, self.settings)

    @property
    def _arrays(self) -> dict[str, Tensor]:
        return {
            f"{side}_{name}_{start}": array
            for start, pair in self._whiteners.items()
            for side, whitener in zip(("output", "input"), pair, strict=True)
            for name, array in vars(whitener).items()
        }


def _state(arrays: Mapping[str, Tensor], steps: int) -> dict[str, NDArray[Any]]:
    copies = {name: array.copy() for name, array in arrays.items()}
    return {"steps": np.array([steps], np.int64), **copies}


def _load_into(
    arrays: Mapping[str, Tensor], state: Mapping[str, NDArray[Any]], settings: OptimizerSettings
) -> int:
    """Returns the count of steps."""
    shapes = {name: array.shape for name, array in arrays.items()}
    require(
        {name: array.shape for name, array in state.items()} == {"steps": (1,), **shapes},
        f"The saved optimiser state does not fit optimizer={settings.name} and this "
        "model. Resume with the settings that the run began with.",
    )
    for name, array in arrays.items():
        array[:] = state[name]
    return int(state["steps"][0])


OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "sgd": Sgd,
    "adam": Adam,
    "adamw": AdamW,
    "whitened": Whitened,
}


OPTIMIZER = Kind[Optimizer]("optimizer.name", Optimizer, OPTIMIZERS, vectors=("step",))


def build_optimizer(settings: OptimizerSettings, lr: float, size: int, **facts: Any) -> Optimizer:
    facts = {"rank": 0, "blocks": (), **facts, "settings": settings, "lr": lr, "size": size}
    return OPTIMIZER.build(settings.name, settings.options, facts)
