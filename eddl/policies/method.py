"""The `method` config group: a choice of parts."""

from dataclasses import dataclass, fields, replace
from math import inf

from eddl.codecs import CODECS
from eddl.errors import require
from eddl.policies.protocols import GossipSettings, TauSettings

AGGREGATION_NAMES = ("sync", "async", "ssp")
PROTOCOL_SETTINGS = {"tau": TauSettings, "gossip": GossipSettings}


@dataclass
class MethodSettings(TauSettings, GossipSettings):
    name: str = "sync"
    aggregation: str = "sync"
    group_aggregation: str = "sync"
    default_topology: str | None = None
    sized_batches: bool = False
    max_staleness: int | None = None
    mixing: float = 0.5
    staleness_decay: float = 0.0
    staleness_bound: int = 3
    # EDDL chooses those that are None.
    local_steps: float | None = 1.0
    outer_lr: float = 1.0
    outer_momentum: float | None = 0.0
    outer_boost: float | None = 1.0
    codec: str = "none"
    ratio: float | None = 50.0
    overlap: bool | None = False
    link_share: float | None = None  # of a job's compute time, that its exchange may take
    averaging: float = 0.0
    scale_lr: bool = False
    protocol: str = "jobs"

    def __post_init__(self) -> None:
        choices = {
            "aggregation": [*AGGREGATION_NAMES, "auto"],
            "group_aggregation": [*AGGREGATION_NAMES],
            "codec": ["none", *CODECS],
            "protocol": ["jobs", *PROTOCOL_SETTINGS],
        }
        for key, known in choices.items():
            value = getattr(self, key)
            require(
                value in known, f"method.{key}={value} is unknown. Choose from {', '.join(known)}."
            )
        require(
            self.max_staleness is None or self.aggregation != "sync",
            "method.max_staleness does not apply to sync, where no update is stale.",
        )
        require(0 < self.mixing <= 1, f"method.mixing={self.mixing} must be above 0, up to 1.")
        for key in ("staleness_decay", "staleness_bound", "max_staleness"):
            value = getattr(self, key) or 0
            require(0 <= value < inf, f"method.{key}={value} must be a finite number, 0 or more.")
        for key, most in (
            ("local_steps", 10_000),
            ("outer_lr", 100),
            ("outer_boost", 100),
            ("link_share", 100),
        ):
            value = getattr(self, key)
            require(
                value is None or 0 < value <= most,
                f"method.{key}={value} must be above 0, up to {most:,}.",
            )
        for key in ("outer_momentum", "averaging"):
            value = getattr(self, key) or 0
            require(0 <= value < 1, f"method.{key}={value} must be at least 0 and below 1.")
        require(
            self.ratio is None or 1 <= self.ratio < inf,
            f"method.ratio={self.ratio} must be a finite number, 1 or more. For 2%, write 50.",
        )
        self.require_sound_tau()
        self.require_sound_gossip()
        owners = {
            each.name: name for name, kind in PROTOCOL_SETTINGS.items() for each in fields(kind)
        }
        for each in fields(self):
            value = getattr(self, each.name)
            applies = (
                each.name in ("name", "protocol") or owners.get(each.name, "jobs") == self.protocol
            )
            require(
                applies or value in (each.default, []),
                f"method.{each.name}={value} does not apply to method={self.name}. Leave it out.",
            )

    @property
    def budget(self) -> float | None:
        """The seconds that end a run, in place of its epochs."""
        return self.budget_seconds if self.protocol == "tau" else None

    @property
    def keeps_data_on_nodes(self) -> bool:
        return self.protocol != "jobs"

    @property
    def steps_locally(self) -> bool:
        """Whether a worker's job is a stint of its own, which ends in weights, not a gradient."""
        return self.local_steps != 1 or self.overlaps

    @property
    def overlaps(self) -> bool:
        return self.overlap is not False

    @property
    def follows_speed(self) -> bool:
        return self.sized_batches or self.local_steps != 1

    def within_groups(self) -> "MethodSettings":
        """A group's job is one job a member, so nothing in it is queued again."""
        return replace(self, aggregation=self.group_aggregation, max_staleness=None)
