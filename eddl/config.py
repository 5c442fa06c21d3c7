"""Every setting of a run, typed and checked. Workers use it too, so it does not import Hydra."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from math import inf
from typing import Any, TypeVar

from eddl.data import DataSettings
from eddl.errors import require
from eddl.nn import ModelSettings, Optimizer, OptimizerSettings, build_optimizer
from eddl.policies.aggregation import MethodSettings
from eddl.policies.dispatch import DISPATCHES

T = TypeVar("T")


@dataclass
class ClusterSettings:
    name: str = "local"


@dataclass
class Config:
    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    method: MethodSettings = field(default_factory=MethodSettings)
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    dispatch: str = "dynamic"
    workers: int = 2  # 0 lets the leader train alone
    epochs: int = 10
    batch_size: int = 128
    lr: float | None = None
    seed: int = 0
    target_accuracy: float | None = None
    score_every_epochs: float | None = None
    checkpoint_seconds: float = 15.0
    threads: int | None = None
    out: str | None = None
    resume: bool = False
    traceback: bool = False

    def __post_init__(self) -> None:
        require(
            self.dispatch in DISPATCHES,
            f"dispatch={self.dispatch} is unknown. Choose from {', '.join(DISPATCHES)}.",
        )
        least = {"workers": 0, "seed": 0, "epochs": 1, "batch_size": 1, "threads": 1}
        for key, low in least.items():
            value = getattr(self, key)
            require(
                value is None or low <= value < 2**32,
                f"{key}={value} must be a whole number from {low} to {2**32 - 1}.",
            )
        for key in ("lr", "score_every_epochs", "checkpoint_seconds"):
            value = getattr(self, key)
            require(
                value is None or 0 < value < inf, f"{key}={value} must be a finite number above 0."
            )
        require(
            self.target_accuracy is None or 0 < self.target_accuracy <= 1,
            f"target_accuracy={self.target_accuracy} must be above 0, up to 1. Write 97% as 0.97.",
        )
        require(self.out != "", "out is empty. Name a folder or leave it out.")

    @property
    def worker_ranks(self) -> range:
        return range(1, self.workers + 1) or range(1)

    def build_optimizer(self, size: int) -> Optimizer:
        return build_optimizer(self.optimizer, self.lr or self.optimizer.default_lr, size)


def from_dict(kind: type[T], values: Mapping[str, Any]) -> T:
    """The inverse of `dataclasses.asdict`. Keys that are missing keep their defaults."""
    types: dict[str, Any] = {each.name: each.type for each in fields(kind)}  # type: ignore[arg-type]
    return kind(
        **{
            key: from_dict(types[key], value) if is_dataclass(types[key]) else value
            for key, value in values.items()
        }
    )
