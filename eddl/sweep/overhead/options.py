"""Which node a point observes, and for how long."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from eddl.config import Config
from eddl.errors import require

MEASUREMENTS = "overhead.json"  # in the run's folder


@dataclass(frozen=True)
class Options:
    node: str = "worker"
    seconds: int = 2  # of each workload beside training
    alone_seconds: int = 1
    repeats: int = 3

    def __post_init__(self) -> None:
        require(
            self.node in ("worker", "leader"),
            f"node={self.node} must be worker or leader.",
        )
        for key in ("seconds", "alone_seconds", "repeats"):
            value = getattr(self, key)
            require(
                type(value) is int and value >= 1,  # to sysbench and iperf3, 0 s means for ever
                f"{key}={value} must be a whole number, 1 or more.",
            )

    @classmethod
    def of(cls, labels: Mapping[str, Any]) -> "Options":
        return cls(**{each.name: labels[each.name] for each in fields(cls) if each.name in labels})

    def rank(self, config: Config) -> int:
        return 0 if self.node == "leader" else config.workers
