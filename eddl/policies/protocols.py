"""The settings of the methods whose data stays on its node. They are keys of `method`."""

from dataclasses import dataclass, field
from math import inf
from typing import Any

from eddl.errors import require

PIPELINE_NAMES = ("svd_kmeans", "isvd_lsh", "hash_kmeans")


@dataclass(kw_only=True)
class TauSettings:
    tau: int | None = None
    budget_seconds: float = 15.0
    phi: float | None = None  # 0.025 for the SVM, and else 5e-5
    max_tau: int = 100
    smoothing: float = 0.0
    keep_best: bool = True

    def require_sound_tau(self) -> None:
        for key in ("tau", "max_tau"):
            value = getattr(self, key)
            require(
                value is None or 1 <= value <= 10**5, f"method.{key}={value} must be 1 to 100,000."
            )
        for key in ("budget_seconds", "phi"):
            value = getattr(self, key)
            require(value is None or 0 < value < inf, f"method.{key}={value} must be above 0.")
        require(0 <= self.smoothing < 1, f"method.smoothing={self.smoothing} must be 0 to below 1.")


@dataclass(kw_only=True)
class GossipSettings:
    gossip_every: str = "step"
    probability: float = 0.05
    settle_rounds: int | None = None  # of gossip alone, at the end: 2·⌈log₂ peers⌉
    balance: bool = False
    selection: str = "points"
    by_class: bool = True  # rank the points within each class
    pipeline: str = "svd_kmeans"
    aggregation_ratio: float = 10.0
    least_throughput: float = 0.001  # samples a second, below which a platform has failed
    most_failed: float = 0.1  # the share of platforms, above which balancing halts
    platforms: list[Any] = field(default_factory=list)  # lists of ranks. Any other is its own.

    def require_sound_gossip(self) -> None:
        choices = {
            "gossip_every": ("step", "epoch"),
            "selection": ("points", "random"),
            "pipeline": PIPELINE_NAMES,
        }
        for key, known in choices.items():
            value = getattr(self, key)
            require(
                value in known, f"method.{key}={value} is unknown. Choose from {', '.join(known)}."
            )
        ranges = {
            "probability": (0, 1),
            "most_failed": (0, 1),
            "settle_rounds": (0, 1000),
            "aggregation_ratio": (1, 10**6),
            "least_throughput": (0, 10**9),
        }
        for key, (low, high) in ranges.items():
            value = getattr(self, key)
            require(
                value is None or low <= value <= high,
                f"method.{key}={value} must be {low} to {high:,}.",
            )
        nested = all(isinstance(each, list) and each for each in self.platforms)
        ranks = [rank for each in self.platforms for rank in each] if nested else []
        require(
            nested and all(type(rank) is int for rank in ranks) and len({*ranks}) == len(ranks),
            f"method.platforms={self.platforms} must be lists of ranks, none of them twice, "
            "as in 'method.platforms=[[1,2],[3,4]]'.",
        )
