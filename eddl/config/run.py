"""The top-level settings, and what follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from math import inf
from operator import attrgetter
from typing import Any, TypeVar

from eddl.algorithms import tuner
from eddl.algorithms.aggregation import Aggregator, GlobalModel
from eddl.algorithms.built_ins import AGGREGATORS, OUTER_OPTIMIZERS, SELECTORS
from eddl.algorithms.decay import LossDecay
from eddl.algorithms.drift import Drift
from eddl.algorithms.outer import OuterOptimizer
from eddl.algorithms.saturation import SaturationSettings
from eddl.algorithms.topology import Tree, flat, parse_topology
from eddl.codecs import CODEC
from eddl.codecs.codec import Blocks, Codec
from eddl.config.checks import require_consistent
from eddl.config.devices import DeviceSettings, PresenceSettings, RecoverySettings
from eddl.config.faults import Schedule
from eddl.config.method import MethodSettings
from eddl.config.net import NetSettings
from eddl.data import DataSettings
from eddl.errors import require
from eddl.limits import choice, number, require_limits
from eddl.nn import Model, ModelSettings, Optimizer, OptimizerSettings, build_optimizer
from eddl.nn.buffers import WithBuffers, buffers_of
from eddl.parts import Kind, is_plugin

T = TypeVar("T")

LARGEST = 2**32 - 1  # of a setting that is a whole number
PLUGIN_KEYS = (
    *(f"method.{key}" for key in ("aggregation", "group_aggregation", "codec", "codec_down")),
    *(f"method.{key}" for key in ("selector", "local_rule", "outer", "protocol")),
    "optimizer.name",
    "data.loader",
    "model.loss",
    "model.metrics",
)
OPEN_TO_FIT = ("epochs", "model", "optimizer", "lr", "method", "data.deviations")
CLUSTERS = ("local", "testbed", "sim", "hosts")


@dataclass
class ClusterSettings:
    """The `cluster` settings: where the ranks run."""

    name: str = choice("local", CLUSTERS)
    """Where the ranks run. Choose it with `cluster=`."""
    timing_only: bool = False
    """In the simulator, skip the arithmetic and keep only the times."""
    time_scale: float | None = number(None, least=0.01, most=1000)
    """Slow devices and links by this factor, and divide the clock by it. Unset, it is what this
    machine needs to keep the pace."""
    quick_relay: bool = False
    """Leave the testbed's links unshaped while the rows are sent, before training."""
    needed_scale: float = 1.0  # not a setting: what the launcher found, if `time_scale` is unset

    def __post_init__(self) -> None:
        require_limits(self, "cluster.")


@dataclass
class Config:
    """Every setting of a run. It also builds the parts that the settings name."""

    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    method: MethodSettings = field(default_factory=MethodSettings)
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    net: NetSettings = field(default_factory=NetSettings)
    device: DeviceSettings = field(default_factory=DeviceSettings)
    step_ms: Any = None
    """The emulated time for 128 rows, scaled to each job's size: one number, or a list with one for
    each worker. Unset, the device decides."""
    hostfile: str | None = None
    """The file that lists the machines, for `cluster=hosts`."""
    dry_run: bool = False
    """With `cluster=hosts`, print each command and run none."""
    saturation: SaturationSettings = field(default_factory=SaturationSettings)
    topology: str | None = None
    """Who leads whom, such as `1-4-16` for 4 groups of 16 workers, or `auto` to let EDDL plan it.
    Unset, the method decides."""
    dispatch: str = choice("dynamic", ("dynamic", "static"))
    """Whether a batch goes to the next free worker, or all are dealt out beforehand."""
    workers: int = number(2, least=0, most=LARGEST)
    """The number of workers, without the leader. With 0, one process trains alone and sends
    nothing. Under your own mpirun it is the number of ranks less one."""
    epochs: int = number(10, least=1, most=LARGEST)
    """Passes over the training rows. Unless you set it, a small table gets more."""
    batch_size: int = number(128, least=1, most=LARGEST)
    """The rows of one worker's step."""
    lr: float | None = number(None, above=0)
    """The learning rate. Unset, it is `optimizer.default_lr`."""
    seed: int = number(0, least=0, most=LARGEST)
    """The seed of the first weights, the shuffles and the partition."""
    target_accuracy: float | None = number(None, above=0, most=1, hint="Write 97% as 0.97.")
    """Stop once the model reaches this on the test rows, such as 0.97. In regression it is R²."""
    stop_after_jobs: int | None = number(None, least=1, most=LARGEST)
    """Stop once every worker has done this many jobs, to time a few rounds."""
    score_every_epochs: float | None = number(None, above=0)
    """How often the model is scored. Unset, it is 1, or 0.1 with a target, or each round of a
    federated method."""
    checkpoint_seconds: float = number(15.0, above=0)
    """The time between checkpoints."""
    threads: int | None = number(None, least=1, most=LARGEST)
    """BLAS threads for each rank. Unset, a rank takes its share of the machine's fast cores."""
    out: str | None = None
    """The run's folder. Unset, it is a new one under `runs/`."""
    resume: bool = False
    """Continue the run in `out`."""
    traceback: bool = False
    """Show where an error arose."""
    faults: list[Any] = field(default_factory=list)
    """Faults to inject, such as `[{kind:kill,rank:2,at:5}]`."""
    presence: PresenceSettings = field(default_factory=PresenceSettings)
    recovery: RecoverySettings = field(default_factory=RecoverySettings)
    leader: str | None = None
    """With `auto`, the leader's role moves to the device that has most to spare. Unset, rank 0
    leads."""
    init: str | None = None
    """Start from this `model.h5`, run folder or state dict, not from random weights."""
    # Not a setting: the keys that were given to no effect, each with the warning about it.
    without_effect: dict[str, str] = field(default_factory=dict)
    rounds: int | None = number(None, least=1, most=LARGEST)
    """Stop after this many rounds, in place of the epochs."""
    target_loss: float | None = number(None)
    """Stop once the loss on the test rows is this low."""
    # Not a setting: those of OPEN_TO_FIT that nobody has set, until the data is known.
    left_open: list[str] = field(default_factory=list)
    tensorboard: bool = False
    """Also write the learning curve for TensorBoard, into the run's folder."""

    def __post_init__(self) -> None:
        require_limits(self)
        require(self.out != "", "out is empty. Name a folder or leave it out.")
        require_consistent(self)
        require(
            self.leader in (None, "0", "auto"),
            f"leader={self.leader} is unknown. Leave it out for rank 0, or set leader=auto.",
        )
        if self.data.loader:
            facts = {
                "folder": self.model.folder or self.method.folder,
                "workers": len(self.holders),
            }
            self.data = replace(self.data, facts=self.data.facts | facts)

    @property
    def keeps_data_on_nodes(self) -> bool:
        """Whether each node trains on rows of its own, so that none crosses the wire."""
        by_method = self.method.keeps_data_on_nodes or self.method.local_epochs is not None
        return by_method or bool(self.data.partition) or self.data.is_own

    @property
    def is_federated(self) -> bool:
        """Whether a job's rows are drawn anew from its node's, so that the ledger only counts."""
        method = self.method
        drawn = method.local_epochs is not None or method.fraction < 1 or self.adapts_to_drift
        return self.keeps_data_on_nodes and drawn

    @property
    def adapts_to_drift(self) -> bool:
        """Without rounds, no update is weighted by its node's rows."""
        return self.keeps_data_on_nodes and self.method.adapt_to_drift and self.method.has_rounds

    @property
    def takes_equal_steps(self) -> bool:
        """Whether every node's job has as many steps, with batches to suit the node."""
        return self.adapts_to_drift and not self.method.epochs_a_job

    @property
    def chooses_workers(self) -> bool:
        """Not if each has rows of its own, or a setting counts on all of them."""
        counts_on_all = self.saturation.ramp or self.stop_after_jobs or self.method.fraction < 1
        is_free = self.first_topology().is_flat and not (self.keeps_data_on_nodes or counts_on_all)
        return self.method.choose_workers and is_free and not self.last_round

    @property
    def last_round(self) -> int | None:
        return self.rounds if self.method.has_rounds else None

    @property
    def length(self) -> tuple[str, float]:
        """The setting that ends the run, and its value."""
        if self.method.budget:
            return "method.budget_seconds", self.method.budget
        return ("rounds", self.last_round) if self.last_round else ("epochs", self.epochs)

    @property
    def has_target(self) -> bool:
        return self.target_accuracy is not None or self.target_loss is not None

    def is_on_target(self, accuracy: Any, r2: Any, loss: Any) -> Any:
        """For numbers or for arrays, where a figure that does not apply is NaN."""
        least = inf if self.target_accuracy is None else self.target_accuracy
        most = -inf if self.target_loss is None else self.target_loss
        return (accuracy >= least) | (r2 >= least) | (loss <= most)

    @property
    def has_schedule(self) -> bool:
        return self.optimizer.schedule != "constant"

    def follow_schedule(self, optimizer: Optimizer, progress: float) -> None:
        """`progress` is the share of the run that is done."""
        if self.has_schedule:
            optimizer.lr = self.learning_rate * self.optimizer.lr_share(progress)

    @property
    def plugins(self) -> dict[str, str]:
        """The settings that name code of the user's, other than a model's module."""
        named = {key: attrgetter(key)(self) for key in PLUGIN_KEYS}
        return {key: name for key, name in named.items() if is_plugin(name)}

    @property
    def holders(self) -> list[int]:
        """The ranks that train, where data stays on its node."""
        ranks = range(0 if self.data.on_leader else 1, self.schedule().last_rank + 1)
        return list(ranks) or [0]

    def schedule(self) -> Schedule:
        return Schedule(self.faults, self.workers)

    @property
    def has_groups(self) -> bool:
        """Whether it has any from the start, or may come to."""
        return self.plans_topology or not self.first_topology().is_flat

    @property
    def plans_topology(self) -> bool:
        """Two workers or fewer have nothing to gain from a group."""
        return (self.topology or self.method.default_topology) == "auto" and self.workers > 2

    def first_topology(self) -> Tree:
        name = self.topology or self.method.default_topology
        if name is None or name == "auto":
            return flat(self.worker_ranks)
        return parse_topology(name, self.workers)

    def step_ms_of(self, rank: int) -> float | None:
        """The time for 128 samples that `step_ms` or the profile lists, before any scaling."""
        if isinstance(self.step_ms, list):  # a host that joins is like the last
            return float(self.step_ms[min(max(1, rank), len(self.step_ms)) - 1])
        device = self.device.of(rank)
        return self.step_ms or device.step_ms.get(device.paced_as(self.model.name) or "")

    @property
    def is_emulated(self) -> bool:
        return bool(self.step_ms) or self.device.is_emulated

    @property
    def is_on_one_machine(self) -> bool:
        return self.cluster.name in ("local", "testbed")

    @property
    def time_scale(self) -> float:
        """The wall seconds that each second on the run's clock takes."""
        applies = self.is_emulated and self.is_on_one_machine
        return self.cluster.time_scale or self.cluster.needed_scale if applies else 1.0

    @property
    def ranks(self) -> range:
        return range(self.workers + 1)

    @property
    def worker_ranks(self) -> range:
        return range(1, self.workers + 1) or range(1)

    @property
    def learning_rate(self) -> float:
        workers = len(self.worker_ranks) if self.method.scale_lr else 1
        return self.lr or tuner.scaled_lr(self.optimizer.default_lr, workers)

    @property
    def outer_momentum(self) -> float:
        """With all workers at work, as is the next. A `tuned` event has those in use."""
        return self._outer_constants[0]

    @property
    def outer_boost(self) -> float:
        return self._outer_constants[1]

    @property
    def _outer_constants(self) -> tuple[float, float]:
        is_boosted = self.method.outer == "boosted_momentum"
        constants = tuner.boosted_constants if is_boosted else tuner.outer_constants
        return constants(self.method, len(self.worker_ranks))

    def score_every_samples(self, rows: int) -> float:
        has_short_rounds = self.takes_equal_steps and not self.last_round
        if self.is_federated and not (self.score_every_epochs or has_short_rounds):
            return 1.0  # each round
        return max(1.0, rows * (self.score_every_epochs or (0.1 if self.has_target else 1)))

    def build_part(self, kind: Kind[T], network: Model, rank: int, name: str | None = None) -> T:
        """The one that its setting names, unless `name` is given."""
        method, key = self.method, kind.key.removeprefix("method.")
        name = name or getattr(method, key)
        options = getattr(method, f"{key}_options")
        return kind.build(name, options, self._facts(network.size, network.blocks, rank))

    def build_aggregator(self, name: str, network: Model, rank: int) -> Aggregator:
        return self.build_part(AGGREGATORS, network, rank, name)

    def build_codecs(self, network: Model, rank: int) -> tuple[Codec, Codec]:
        """For updates, and for the weights on their way down."""
        down = self.build_part(CODEC, network, rank, self.method.codec_down)
        return self.build_part(CODEC, network, rank), down

    def build_outer(self, blocks: Blocks, buffers: int = 0, rank: int = 0) -> OuterOptimizer:
        facts = self._facts(sum(rows * columns for rows, columns in blocks), blocks, rank)
        return OUTER_OPTIMIZERS.build(self.method.outer, self.method.outer_options, facts)

    def fit_outer(self, outer: OuterOptimizer, workers: int) -> None:
        outer.resize(workers)

    def optimizer_for(self, network: Model, rank: int) -> Optimizer:
        return self.build_optimizer(network.size, buffers_of(network), rank, network.blocks)

    def build_optimizer(
        self, size: int, buffers: int = 0, rank: int = 0, blocks: Blocks = ()
    ) -> Optimizer:
        facts = self._facts(size - buffers, blocks, rank)
        optimizer = build_optimizer(self.optimizer, **facts)
        return WithBuffers(optimizer, size - buffers) if buffers else optimizer

    def build_global_model(self, network: Model, rank: int = 0) -> GlobalModel:
        method = self.method
        names = ("sync", "async") if method.aggregation == "auto" else (method.aggregation,)
        chooses_steps = self.takes_equal_steps and method.local_steps is None
        return GlobalModel(
            network.initial_weights(self.seed),
            self.optimizer_for(network, rank),
            outer=self.build_outer(network.blocks, rank=rank),
            averaging=method.averaging,
            buffers=buffers_of(network),
            aggregators={name: self.build_aggregator(name, network, rank) for name in names},
            selector=self.build_part(SELECTORS, network, rank),
            drift=Drift(network.size - buffers_of(network)) if chooses_steps else None,
            decay=LossDecay() if method.decay_with_loss else None,
        )

    def _facts(self, size: int, blocks: Blocks, rank: int) -> dict[str, Any]:
        """What a part's constructor may ask for."""
        return {
            "size": size,
            "blocks": blocks,
            "rank": rank,
            "workers": len(self.worker_ranks),
            "seed": self.seed,
            "lr": self.learning_rate,
            "batch_size": self.batch_size,
            "method": self.method,
            "folder": self.method.folder,
        }


def from_dict(kind: type[T], values: Mapping[str, Any]) -> T:
    """The inverse of `dataclasses.asdict`. Keys that are missing keep their defaults."""
    types: dict[str, Any] = {each.name: each.type for each in fields(kind)}  # type: ignore[arg-type]
    return kind(
        **{
            key: from_dict(types[key], value) if is_dataclass(types[key]) else value
            for key, value in values.items()
        }
    )


def from_stored(kind: type[T], values: Mapping[str, Any]) -> T:
    """A stored run's settings. One that it lacks is as it was before it could be set."""

    def completed(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        own = fields(kind)
        earlier = {
            each.name: each.metadata["earlier"] for each in own if "earlier" in each.metadata
        }
        groups = (each for each in own if is_dataclass(each.type) and each.name in values)
        return {**earlier, **values, **{g.name: completed(g.type, values[g.name]) for g in groups}}

    return from_dict(kind, completed(kind, values))
