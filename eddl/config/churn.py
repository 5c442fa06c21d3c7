"""The `presence` and `recovery` settings: how devices come and go."""

from dataclasses import dataclass

from eddl.config.values import is_number
from eddl.errors import require


@dataclass
class PresenceSettings:
    nice: int = 0
    max_load: float | None = None  # the share of a device that its own work may take
    standby_file: str | None = None

    def __post_init__(self) -> None:
        require(0 <= self.nice <= 19, f"presence.nice={self.nice} must be from 0 to 19.")
        require(
            self.max_load is None or 0 < self.max_load < 1,
            f"presence.max_load={self.max_load} must be above 0 and below 1. Write 50% as 0.5.",
        )
        require(self.standby_file != "", "presence.standby_file is empty. Name a file.")


@dataclass
class RecoverySettings:
    silence_seconds: float = 2.5
    wait_seconds: float = 30.0
    restarts: int = 5
    copy: bool | None = None

    def __post_init__(self) -> None:
        for key in ("silence_seconds", "wait_seconds"):
            value = getattr(self, key)
            require(
                is_number(value) and value > 0,
                f"recovery.{key}={value} must be a finite number above 0.",
            )
        require(self.restarts >= 0, f"recovery.restarts={self.restarts} must be 0 or more.")

    @property
    def hang_seconds(self) -> float:
        """Of rank 0's silence, before a restart. That costs more than passing over a worker."""
        return 4 * self.silence_seconds
