"""When a setting has an effect. One that is given where it has none gets a warning."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from eddl.algorithms.built_ins import AGGREGATORS, LOCAL_RULES, OUTER_OPTIMIZERS, SELECTORS
from eddl.codecs import CODEC, KEEP_A_BUDGET
from eddl.parts import Kind, is_plugin

if TYPE_CHECKING:
    from eddl.config.run import Config


class Condition(NamedTuple):
    """What some settings need in order to act."""

    keys: str
    needs: str  # completes "It applies only ..."
    holds: Callable[["Config"], object]


def _aggregations(config: "Config") -> set[str]:
    """Those that any level of the cluster may use."""
    method = config.method
    top = {"sync", "async"} if method.aggregation == "auto" else {method.aggregation}
    return top | ({method.group_aggregation} if config.has_groups else set())


def _is_tuned(config: "Config") -> bool:
    method = config.method
    return method.local_steps is None or (method.has_budget and method.ratio is None)


def _options_of(kind: Kind[Any], *others: str) -> Condition:
    keys = kind.key.removeprefix("method."), *others
    return Condition(
        f"{kind.key}_options",
        f"where {kind.key} names a part that has options",
        lambda c: any(kind.takes_options(getattr(c.method, key) or "") for key in keys),
    )


CONDITIONS = [
    Condition("optimizer.momentum", "to optimizer=sgd", lambda c: c.optimizer.name == "sgd"),
    Condition(
        "optimizer.epsilon",
        "to optimizer=adam, adamw and whitened",
        lambda c: c.optimizer.name in ("adam", "adamw", "whitened"),
    ),
    Condition(
        "optimizer.beta1 optimizer.beta2",
        "to optimizer=adam and adamw",
        lambda c: c.optimizer.name in ("adam", "adamw"),
    ),
    Condition("optimizer.default_lr method.scale_lr", "while lr is not set", lambda c: not c.lr),
    Condition("model.padding", "to model=lenet", lambda c: c.model.name == "lenet"),
    Condition(
        "model.first_weights",
        "to model=pernet, lenet and mlp, without init",
        lambda c: c.model.name in ("pernet", "lenet", "mlp") and not c.init,
    ),
    Condition("model.svm_lambda", "to model=svm", lambda c: c.model.name == "svm"),
    Condition("model.bias", "to model=svm", lambda c: c.model.name == "svm"),
    Condition("model.send_frozen", "to a PyTorch model", lambda c: c.model.module),
    Condition("optimizer.final_share", "where optimizer.schedule is set", lambda c: c.has_schedule),
    Condition(
        "data.max_categories", "to a table", lambda c: c.data.name in ("file", "naticusdroid")
    ),
    Condition(
        "model.default_weight_decay",
        "while optimizer.weight_decay is not set",
        lambda c: c.optimizer.weight_decay == c.model.default_weight_decay,
    ),
    Condition(
        "epochs",
        "where neither rounds nor method.budget_seconds ends the run",
        lambda c: c.length[0] == "epochs",
    ),
    Condition("rounds", "to a method that has rounds", lambda c: c.method.has_rounds),
    Condition(
        "method.local_epochs",
        "while method.local_steps is not set",
        lambda c: c.method.epochs_a_job,
    ),
    Condition("method.overlap", "to method.fraction=1", lambda c: c.method.fraction == 1),
    Condition(
        "method.reset_optimizer",
        "where workers take steps of their own",
        lambda c: c.method.steps_locally or c.method.aggregation != "sync",
    ),
    Condition(
        "method.mixing method.staleness_decay",
        "to async and ssp",
        lambda c: _aggregations(c) & {"async", "ssp"},
    ),
    Condition("method.staleness_bound", "to ssp", lambda c: "ssp" in _aggregations(c)),
    Condition("method.group_aggregation", "to a topology with groups", lambda c: c.has_groups),
    Condition("method.default_topology", "while topology is not set", lambda c: not c.topology),
    Condition(
        "topology",
        "to three workers or more",
        lambda c: c.topology != "auto" or c.plans_topology,
    ),
    Condition(
        "leader",
        "to two workers or more",
        lambda c: c.leader != "auto" or c.schedule().last_rank > 1,
    ),
    Condition(
        "method.sized_batches",
        "to method.local_steps=1, since longer jobs always follow the speed",
        lambda c: c.method.local_steps == 1,
    ),
    Condition(
        "method.ratio",
        f"to method.codec={' or '.join(KEEP_A_BUDGET)}, or a codec of your own",
        lambda c: c.method.has_budget,
    ),
    Condition("method.link_share", "where method.local_steps or method.ratio is null", _is_tuned),
    Condition(
        "method.phi method.max_tau method.smoothing",
        "while method.tau is not set",
        lambda c: c.method.tau is None,
    ),
    Condition(
        "method.probability",
        "to method.gossip_every=step",
        lambda c: c.method.gossip_every == "step",
    ),
    Condition(
        "method.selection method.least_throughput method.most_failed method.platforms",
        "to method.balance=true",
        lambda c: c.method.balance,
    ),
    Condition(
        "method.pipeline method.aggregation_ratio method.by_class",
        "to method.balance=true with method.selection=points",
        lambda c: c.method.balance and c.method.selection == "points",
    ),
    Condition(
        "method.outer_lr method.outer_momentum method.outer_boost",
        "to method.outer=boost and boosted_momentum",
        lambda c: c.method.outer in ("boost", "boosted_momentum"),
    ),
    Condition("optimizer.options", "to a class of your own", lambda c: is_plugin(c.optimizer.name)),
    Condition("data.loader_options", "where data.loader is set", lambda c: c.data.loader),
    _options_of(SELECTORS),
    _options_of(LOCAL_RULES),
    _options_of(OUTER_OPTIMIZERS),
    _options_of(Kind("method.protocol", object, {})),
    _options_of(AGGREGATORS, "group_aggregation"),
    _options_of(CODEC, "codec_down"),
    Condition("tensorboard", "to cluster.timing_only=false", lambda c: not c.cluster.timing_only),
    Condition("saturation.rule", "to saturation.ramp=true", lambda c: c.saturation.ramp),
    Condition(
        "net.duplex",
        "to switched links that have a rate, as net.mbps gives",
        lambda c: c.net.mbps and c.net.medium == "switched",
    ),
    Condition(
        "net.mbps net.medium net.latency_ms net.delay_ms net.loss net.changes net.sends "
        "presence.nice presence.max_load presence.standby_file recovery.copy",
        "to one worker or more",
        lambda c: c.schedule().last_rank,
    ),
    Condition(
        "device.step_ms",
        "to a device without rates, while step_ms is not set",
        lambda c: not (c.step_ms or c.device.gflops),
    ),
    Condition(
        "device.aggregate_ms_per_mb", "to a device without rates", lambda c: not c.device.gflops
    ),
    Condition(
        "device.cores device.cache_mb device.cache_gb_per_second device.idle_watts "
        "device.loaded_watts device.uncertainty",
        "to a device that has rates",
        lambda c: c.device.has_rates,
    ),
    Condition(
        "cluster.time_scale",
        "to emulated devices, under cluster=local or testbed",
        lambda c: c.is_emulated and c.is_on_one_machine,
    ),
    Condition(
        "cluster.quick_relay",
        "to cluster=testbed, on links that have a rate",
        lambda c: c.cluster.name == "testbed" and c.net.mbps,
    ),
]
BY_KEY = {key: condition for condition in CONDITIONS for key in condition.keys.split()}


def unmet(config: "Config", key: str) -> str | None:
    """The warning's reason, if the setting has no effect in this config."""
    condition = BY_KEY.get(key)
    return (
        f"It applies only {condition.needs}." if condition and not condition.holds(config) else None
    )
