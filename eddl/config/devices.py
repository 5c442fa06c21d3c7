"""The `device`, `presence` and `recovery` settings: the boards, and how they come and go."""

from dataclasses import dataclass, field
from typing import Any

from eddl.config.values import is_number, require_records
from eddl.errors import require
from eddl.limits import number, require_limits


@dataclass
class DeviceSettings:
    """The board that each node emulates."""

    name: str = "native"
    # Model → time to train on 128 samples. With none, ranks run as fast as they can.
    step_ms: dict[str, float] = field(default_factory=dict)
    aggregate_ms_per_mb: float = number(0.0, least=0)
    jitter: float = number(0.0, least=0)  # a batch's standard deviation, as a share of its time
    load: list[Any] = field(default_factory=list)  # from `at` on, native work takes `share`
    basis: str = ""  # which numbers are measured, inferred or assumed

    def __post_init__(self) -> None:
        require(
            isinstance(self.step_ms, dict)
            and all(is_number(ms) and ms > 0 for ms in self.step_ms.values()),
            f"device.step_ms={self.step_ms} must give each model a time above 0.",
        )
        require_limits(self, "device.")
        require_records("device.load", self.load, {"at", "share"}, "{at:30,share:0.5,rank:2}")
        require(
            all(each["share"] < 1 for each in self.load),
            "Each share in device.load must be below 1. Write 50% as 0.5.",
        )


@dataclass
class PresenceSettings:
    """The `presence` settings: when a worker stands by."""

    nice: int = number(0, least=0, most=19)
    # The share of a device that its own work may take.
    max_load: float | None = number(None, above=0, below=1, hint="Write 50% as 0.5.")
    standby_file: str | None = None

    def __post_init__(self) -> None:
        require_limits(self, "presence.")
        require(self.standby_file != "", "presence.standby_file is empty. Name a file.")


@dataclass
class RecoverySettings:
    """The `recovery` settings: when a rank counts as lost, and what is done then."""

    silence_seconds: float = number(2.5, above=0)
    wait_seconds: float = number(30.0, above=0)
    restarts: int = number(5, least=0)
    copy: bool | None = None

    def __post_init__(self) -> None:
        require_limits(self, "recovery.")

    @property
    def hang_seconds(self) -> float:
        """Of rank 0's silence, before a restart. That costs more than passing over a worker."""
        return 4 * self.silence_seconds
