"""The `method` config group: a choice of parts, and their settings."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from eddl.algorithms.built_ins import AGGREGATORS, LOCAL_RULES, OUTER_OPTIMIZERS, SELECTORS
from eddl.codecs import CODEC, KEEP_A_BUDGET
from eddl.errors import require
from eddl.limits import choice, number, require_limits
from eddl.parts import Kind, is_plugin

PIPELINE_NAMES = ("svd_kmeans", "isvd_lsh", "hash_kmeans")


@dataclass(kw_only=True)
class TauSettings:
    """The keys of `method` for adaptive aggregation."""

    tau: int | None = number(None, least=1, most=10**5)
    """For `adaptive_tau`: a fixed number of local steps in a round. Unset, it is adapted."""
    budget_seconds: float = number(15.0, above=0)
    """For `adaptive_tau`: the time that ends the run."""
    phi: float | None = number(None, above=0)
    """For `adaptive_tau`: the constant φ. A larger one gives a smaller τ. Unset, it is 0.025 for
    the SVM and else 5e-5."""
    max_tau: int = number(100, least=1, most=10**5)
    """For `adaptive_tau`: the most local steps in a round."""
    smoothing: float = number(0.0, least=0, below=1)
    """For `adaptive_tau`: the old estimate's share in the new one."""
    keep_best: bool = True
    """For `adaptive_tau`: save the weights of the lowest estimated loss, not the last ones."""


@dataclass(kw_only=True)
class GossipSettings:
    """The keys of `method` for gossip."""

    gossip_every: str = choice("step", ("step", "epoch"))
    """For gossip: whether a peer may push after each step, or pushes once an epoch."""
    probability: float = number(0.05, least=0, most=1)
    """The chance of a push after each step."""
    settle_rounds: int | None = number(None, least=0, most=1000)
    """For gossip: rounds without training at the end. Unset, there are 2·⌈log₂ peers⌉."""
    balance: bool = False
    """For gossip: a slow peer trains fewer rows, to keep up."""
    selection: str = choice("points", ("points", "random"))
    """Whether a slow peer keeps its most useful rows, or random ones."""
    sampling: str = choice("top", ("top", "proportional"))
    """Whether it keeps the rows of the highest loss, as in the EdgeGossip paper, or draws rows in
    proportion to their loss, as `method=edgegossip` does."""
    by_class: bool = True
    """Keep the same share of each class."""
    pipeline: str = choice("svd_kmeans", PIPELINE_NAMES)
    """How similar rows are gathered into points."""
    aggregation_ratio: float = number(10.0, least=1, most=10**6)
    """The number of rows in a point."""
    least_throughput: float = number(0.001, least=0, most=10**9)
    """A platform with fewer samples a second than this has failed."""
    most_failed: float = number(0.1, least=0, most=1)
    """Balancing halts once more than this share of the platforms has failed."""
    platforms: list[Any] = field(default_factory=list)
    """Lists of ranks that share a machine, such as `[[1,2],[3,4]]`. Their throughputs are added for
    balancing. Any other rank is a platform of its own."""

    def require_sound_platforms(self) -> None:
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
    """The method's name. Choose it with `method=`, which also takes a YAML file."""
    aggregation: str = "sync"
    """How updates combine: `sync`, `async`, `ssp`, `buffered`, `scaffold`, `auto` for a choice
    between the first two at run time, or `package.module:Name`."""
    group_aggregation: str = "sync"
    """How updates combine within a group."""
    default_topology: str | None = None
    """The method's own topology."""
    sized_batches: bool = False
    """Give slower workers smaller batches, in proportion to their speed."""
    max_staleness: int | None = number(None, least=0)
    """Drop an update that is more than this many versions old."""
    mixing: float = number(0.5, above=0, most=1)
    """The weight of an arriving model in the global one."""
    staleness_decay: float = number(0.0, least=0)
    """The exponent by which that weight falls with the update's staleness."""
    staleness_bound: int = number(3, least=0)
    """The most jobs that one worker may be ahead of another."""
    local_steps: float | None = number(1.0, above=0, most=10_000)
    """The batches in a job, at the workers' mean speed. With null, EDDL chooses."""
    outer_lr: float = number(1.0, above=0, most=100)
    """The leader multiplies each round's change by this."""
    outer_momentum: float | None = number(0.0, least=0, below=1)
    """The Nesterov momentum on that change. With null, EDDL chooses."""
    outer_boost: float | None = number(1.0, above=0, most=100)
    """A further factor on the change of each large matrix. With null, EDDL chooses."""
    codec: str = "none"
    """The compression of updates and jobs: `none`, `float16`, `int8`, `topk`, `lowrank`, or
    `package.module:Name`."""
    ratio: float | None = number(DEFAULT_RATIO, least=1, hint="For 2%, write 50.")
    """The model's bytes over an update's. With null, EDDL chooses."""
    overlap: bool | None = False
    """A worker goes on training while its update is exchanged. With null, EDDL chooses."""
    link_share: float | None = number(None, above=0, most=100)
    """The share of a job's compute time that its exchange may take."""
    averaging: float = number(0.0, least=0, below=1)
    """Score and save an average of the model over about this last share of the run."""
    scale_lr: bool = False
    """Multiply the default learning rate by n^0.2, for n workers."""
    protocol: str = "jobs"
    """Who talks to whom: `jobs`, `tau`, `gossip`, or `package.module:Name`."""
    codec_down: str | None = None
    """The codec for the weights on their way to a worker. Unset, it is `method.codec`."""
    selector: str = "uniform"
    """Which nodes work in a round: `uniform`, or `package.module:Name`."""
    local_rule: str = "none"
    """The rule around a local step: `none`, `proximal`, `scaffold`, or `package.module:Name`."""
    outer: str = "boost"
    """The leader's optimiser: `boost`, `boosted_momentum`, `adam`, or `package.module:Name`."""
    aggregation_options: Options = field(default_factory=dict)
    """Keyword arguments for the aggregator."""
    codec_options: Options = field(default_factory=dict)
    """Keyword arguments for the codec."""
    selector_options: Options = field(default_factory=dict)
    """Keyword arguments for the selector."""
    local_rule_options: Options = field(default_factory=dict)
    """Keyword arguments for the local rule, such as FedProx's `mu`."""
    outer_options: Options = field(default_factory=dict)
    """Keyword arguments for the outer optimiser."""
    protocol_options: Options = field(default_factory=dict)
    """Keyword arguments for the protocol."""
    folder: str | None = None  # not a setting: that of the method's file, for its modules
    local_epochs: float | None = number(None, above=0, most=10_000)
    """A node's passes over its own rows in one job."""
    fraction: float = number(1.0, above=0, most=1, hint="Write 10% as 0.1.")
    """The share of the nodes that is sampled for each round."""
    reset_optimizer: bool = False
    """A worker's optimiser forgets its momentum after each job."""
    adapt_to_drift: bool = False
    """Where rows stay on their nodes, choose the local steps from how far the nodes' updates
    disagree."""
    decay_with_loss: bool = False
    """Shorten the outer step as the training loss falls."""
    choose_workers: bool = False
    """Leave workers idle where more would cost accuracy or gain no time."""
    straggler_factor: float | None = number(None, above=1, most=1000)
    """A round goes on without a job that takes this many times as long as expected, once most of
    its jobs are in. A node with rows of its own is still waited for."""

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
        require_limits(self, "method.")
        require(
            self.max_staleness is None or self.aggregation != "sync",
            "method.max_staleness does not apply to sync, where no update is stale.",
        )
        require(
            (self.aggregation == "scaffold") == (self.local_rule == "scaffold"),
            "method.aggregation=scaffold and method.local_rule=scaffold work only together.",
        )
        self.require_sound_platforms()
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
        return self.local_steps != 1 or self.overlaps or self.local_epochs is not None

    @property
    def overlaps(self) -> bool:
        """A node that is sampled has no next job to start on."""
        return self.overlap is not False and self.fraction == 1

    @property
    def epochs_a_job(self) -> float | None:
        return self.local_epochs if self.local_steps in (None, 1) else None

    @property
    def has_rounds(self) -> bool:
        """Each of an aggregator's steps counts as one, unless it is for a single update."""
        return self.protocol != "gossip" and self.aggregation not in ("async", "ssp", "auto")

    def sample_size(self, nodes: int) -> int:
        return max(1, round(self.fraction * nodes))

    @property
    def follows_speed(self) -> bool:
        return self.sized_batches or self.local_steps != 1
