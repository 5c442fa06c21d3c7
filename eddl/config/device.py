"""The `device` config group: the board that each node emulates."""

from dataclasses import dataclass, field
from typing import Any

from eddl.config.values import is_number, require_records
from eddl.errors import require


@dataclass
class DeviceSettings:
    name: str = "native"
    # Model → time to train on 128 samples. With none, ranks run as fast as they can.
    step_ms: dict[str, float] = field(default_factory=dict)
    aggregate_ms_per_mb: float = 0.0
    jitter: float = 0.0  # a batch's standard deviation, as a share of its time
    load: list[Any] = field(default_factory=list)  # from `at` on, native work takes `share`
    basis: str = ""  # which numbers are measured, inferred or assumed

    def __post_init__(self) -> None:
        require(
            isinstance(self.step_ms, dict)
            and all(is_number(ms) and ms > 0 for ms in self.step_ms.values()),
            f"device.step_ms={self.step_ms} must give each model a time above 0.",
        )
        for key in ("aggregate_ms_per_mb", "jitter"):
            value = getattr(self, key)
            require(is_number(value), f"device.{key}={value} must be a finite number, 0 or more.")
        require_records("device.load", self.load, {"at", "share"}, "{at:30,share:0.5,rank:2}")
        require(
            all(each["share"] < 1 for each in self.load),
            "Each share in device.load must be below 1. Write 50% as 0.5.",
        )
