"""The `method` config group: a choice of parts, and their settings."""

from dataclasses import dataclass, field, fields, replace
from math import inf
from typing import Any

from eddl.algorithms.aggregation import AGGREGATORS
from eddl.algorithms.outer import OUTER_OPTIMIZERS
from eddl.algorithms.rules import LOCAL_RULES, SELECTORS
from eddl.codecs import CODEC, KEEP_A_BUDGET
from eddl.errors import require
from eddl.parts import Kind, is_plugin

PIPELINE_NAMES = ("svd_kmeans", "isvd_lsh", "hash_kmeans")


@dataclass(kw_only=True)
class TauSettings:
    """The keys of `method` for adaptive aggregation."""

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
    """The keys of `method` for gossip."""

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


PROTOCOL_SETTINGS = {"tau": TauSettings, "gossip": GossipSettings}
# Any other key belongs to one protocol.
OF_ANY_PROTOCOL = ("name", "folder", "protocol", "codec", "ratio", "local_rule")
DEFAULT_RATIO = 50.0

Options = dict[str, Any]


@dataclass
class MethodSettings(TauSettings, GossipSettings):
    """The `method` settings. A part is named as a built-in, or as `package.module:Name`."""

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
    ratio: float | None = DEFAULT_RATIO
    overlap: bool | None = False
    link_share: float | None = None  # of a job's compute time, that its exchange may take
    averaging: float = 0.0
    scale_lr: bool = False
    protocol: str = "jobs"
    codec_down: str | None = None  # for the weights on their way to a worker, if not `codec`
    selector: str = "all"
    local_rule: str = "none"
    outer: str = "boost"
    # Keyword arguments for parts of the user's.
    aggregation_options: Options = field(default_factory=dict)
    codec_options: Options = field(default_factory=dict)
    selector_options: Options = field(default_factory=dict)
    local_rule_options: Options = field(default_factory=dict)
    outer_options: Options = field(default_factory=dict)
    protocol_options: Options = field(default_factory=dict)
    folder: str | None = None  # of the method's file, where their modules may lie

    def __post_init__(self) -> None:
        AGGREGATORS.require_known(self.aggregation, "auto")
        replace(AGGREGATORS, key="method.group_aggregation").require_known(self.group_aggregation)
        CODEC.require_known(self.codec)
        replace(CODEC, key="method.codec_down").require_known(self.codec_down or self.codec)
        SELECTORS.require_known(self.selector)
        LOCAL_RULES.require_known(self.local_rule)
        OUTER_OPTIMIZERS.require_known(self.outer)
        Kind[Any]("method.protocol", object, {}).require_known(
            self.protocol, "jobs", *PROTOCOL_SETTINGS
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
        for each in fields(self):
            value = getattr(self, each.name)
            require(
                value in (each.default, [], {}) or self._applies(each.name),
                f"method.{each.name}={value} does not apply to method={self.name}. Leave it out.",
            )

    def _applies(self, key: str) -> bool:
        if key.startswith(OF_ANY_PROTOCOL):
            return True
        if key.startswith("outer"):  # gossip has no global model to step
            return self.protocol != "gossip"
        owners = (name for name, kind in PROTOCOL_SETTINGS.items() if key in kind.__annotations__)
        return next(owners, "jobs") == self.protocol

    @property
    def is_coded(self) -> bool:
        return {self.codec, self.codec_down or "none"} != {"none"}

    @property
    def has_budget(self) -> bool:
        """Whether a patch's size may follow `ratio`."""
        return any(
            name in KEEP_A_BUDGET or is_plugin(name) for name in (self.codec, self.codec_down)
        )

    def fixed_budget(self, model_bytes: int) -> int:
        """A patch's bytes, under a protocol that does not tune them."""
        return int(model_bytes / (self.ratio or DEFAULT_RATIO))

    @property
    def budget(self) -> float | None:
        """The seconds that end a run, in place of its epochs."""
        return self.budget_seconds if self.protocol == "tau" else None

    @property
    def keeps_data_on_nodes(self) -> bool:
        """Whether it does so by itself, with a ledger that only counts."""
        return self.protocol in PROTOCOL_SETTINGS

    @property
    def steps_locally(self) -> bool:
        """Whether a worker's job is steps of its own, which end in weights, not in a gradient."""
        return self.local_steps != 1 or self.overlaps

    @property
    def overlaps(self) -> bool:
        return self.overlap is not False

    @property
    def follows_speed(self) -> bool:
        return self.sized_batches or self.local_steps != 1
