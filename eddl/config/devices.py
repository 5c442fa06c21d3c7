"""The `device`, `presence` and `recovery` settings: the boards, and how they come and go."""

from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any

from eddl.config.values import is_number, require_records
from eddl.errors import require
from eddl.limits import number, require_limits

RATES = ("gflops", "copy_gb_per_second", "call_us")
SCALED_PACES = ("pernet", "lenet")  # a time for one of these gives that of any other model


@dataclass
class DeviceSettings:
    """The board that each node emulates. It has rates, or else only a pace."""

    name: str = "native"
    """The profile's name. Choose it with `device=`, which also takes a YAML file, or a list such as
    `[rpi5,rpi4]` that starts with the leader's and whose last entry repeats."""
    step_ms: dict[str, float] = field(default_factory=dict)
    """For each model's name, the time to train on 128 samples."""
    aggregate_ms_per_mb: float = number(0.0, least=0)
    """A leader's time for each megabyte of updates."""
    jitter: float = number(0.0, least=0)
    """The standard deviation of a batch's time, as a share of that time. The times are log-normal,
    and follow the seed."""
    load: list[Any] = field(default_factory=list)
    """The share of a device that its own work takes from some time on, such as
    `[{at:30,share:0.5,rank:2}]`."""
    basis: str = ""
    """A note on which of the profile's numbers are measured, derived or assumed."""
    # The bounds are far from any real computer, and catch a wrong unit.
    gflops: float | None = number(None, least=0.01, most=100_000, hint="It is in 10⁹ a second.")
    """The rate of float32 matrix products, with all cores. A profile that gives it must give
    `copy_gb_per_second` and `call_us` too."""
    copy_gb_per_second: float | None = number(None, least=0.01, most=1000, hint="Not in MB/s.")
    """The rate of copying in memory, with each byte counted once."""
    call_us: float | None = number(None, least=0.01, most=1000, hint="It is in microseconds.")
    """The cost of one NumPy call, in microseconds. Code that is not vectorised follows this rate
    too."""
    cores: int = number(1, least=1, most=1024)
    """The number of cores that share `device.gflops`."""
    cache_mb: float | None = number(None, above=0, most=10_000)
    """The size of the largest cache."""
    cache_gb_per_second: float | None = number(None, least=0.01, most=1000, hint="Not in MB/s.")
    """The rate of copying within that cache."""
    memory_mb: float | None = number(None, least=32, most=10**8, hint="Write 4 GB as 4096.")
    """The board's memory. A run that would not fit gets a warning."""
    idle_watts: float | None = number(None, least=0.01, most=5000)
    """The board's power when it is idle."""
    loaded_watts: float | None = number(None, least=0.01, most=5000)
    """The board's power when it is at work."""
    fastest_link_mbps: float | None = number(None, above=0)
    """The board's fastest link. A faster `net.mbps` gets a warning."""
    uncertainty: float = number(2.0, least=1, most=100)
    """The factor by which `eddl plan` takes a time to be possibly off."""
    mix: list[Any] = field(default_factory=list)  # not a setting: each rank's, if they differ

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
        for keys in (RATES, ("idle_watts", "loaded_watts"), ("cache_mb", "cache_gb_per_second")):
            given = [key for key in keys if getattr(self, key)]
            lacking = [key for key in keys if key not in given]
            require(
                not (given and lacking),
                f"device={self.name} has {' and '.join(given)}, but no {' or '.join(lacking)}. "
                "Give them together. eddl doctor --profile measures a board's rates.",
            )
        require(
            (self.idle_watts or 0) <= (self.loaded_watts or 0),
            f"device.idle_watts={self.idle_watts} is above loaded_watts={self.loaded_watts}.",
        )
        require(
            (self.cache_gb_per_second or inf) >= (self.copy_gb_per_second or 0),
            f"device.cache_gb_per_second={self.cache_gb_per_second} is below the memory's rate.",
        )
        require(
            all(each.is_emulated for each in self._by_rank) or not self.mix,
            f"device={self.name} mixes emulated devices with native. Name a profile for each rank.",
        )

    @cached_property
    def _by_rank(self) -> list["DeviceSettings"]:
        return [DeviceSettings(**each) for each in self.mix] or [self]

    def of(self, rank: int) -> "DeviceSettings":
        """A rank beyond the list is like the last."""
        return self._by_rank[: rank + 1][-1]

    @property
    def is_emulated(self) -> bool:
        return bool(self.step_ms or self.gflops)

    @property
    def has_rates(self) -> bool:
        """Whether any rank's has."""
        return any(each.gflops for each in self._by_rank)

    def paced_as(self, model: str) -> str | None:
        """The entry of `step_ms` that this model's time follows from."""
        return next((name for name in (model, *SCALED_PACES) if name in self.step_ms), None)


@dataclass
class PresenceSettings:
    """The `presence` settings: when a worker stands by."""

    nice: int = number(0, least=0, most=19)
    """The workers' niceness, so that they yield to their devices' own work."""
    max_load: float | None = number(None, above=0, below=1, hint="Write 50% as 0.5.")
    """A worker stands by once other programs have taken more than this share of all cores for 2 s,
    and returns after 5 s below it."""
    standby_file: str | None = None
    """A worker finishes its job and stands by while this file exists on its host. `{rank}` stands
    for its rank."""

    def __post_init__(self) -> None:
        require_limits(self, "presence.")
        require(self.standby_file != "", "presence.standby_file is empty. Name a file.")


@dataclass
class RecoverySettings:
    """The `recovery` settings: when a rank counts as lost, and what is done then."""

    silence_seconds: float = number(2.5, above=0)
    """A worker that is silent for this long is lost. Rank 0 gets four times as long."""
    wait_seconds: float = number(30.0, above=0)
    """How long to wait for a worker once none is left."""
    restarts: int = number(5, least=0)
    """The most restarts after failures, when `eddl-train` launches the ranks."""
    copy: bool | None = None
    """Copy each checkpoint to a second host. Unset, it is done on real hosts, and on the testbed
    only with `faults`."""

    def __post_init__(self) -> None:
        require_limits(self, "recovery.")

    @property
    def hang_seconds(self) -> float:
        """Of rank 0's silence, before a restart. That costs more than passing over a worker."""
        return 4 * self.silence_seconds
