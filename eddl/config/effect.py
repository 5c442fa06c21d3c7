"""When a setting has an effect. One that is given where it has none gets a warning."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from eddl.codecs import KEEP_A_BUDGET
from eddl.parts import is_plugin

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


def _options_of(*parts: str) -> Condition:
    return Condition(
        f"method.{parts[0]}_options",
        f"where method.{parts[0]} names a class of your own",
        lambda c: any(is_plugin(getattr(c.method, part)) for part in parts),
    )


CONDITIONS = [
    Condition("optimizer.momentum", "to optimizer=sgd", lambda c: c.optimizer.name == "sgd"),
    Condition(
        "optimizer.beta1 optimizer.beta2 optimizer.epsilon",
        "to optimizer=adam",
        lambda c: c.optimizer.name == "adam",
    ),
    Condition("optimizer.default_lr method.scale_lr", "while lr is not set", lambda c: not c.lr),
    Condition("model.svm_lambda", "to model=svm", lambda c: c.model.name == "svm"),
    Condition(
        "model.default_weight_decay",
        "while optimizer.weight_decay is not set",
        lambda c: c.optimizer.weight_decay == c.model.default_weight_decay,
    ),
    Condition(
        "epochs", "where no method.budget_seconds ends the run", lambda c: not c.method.budget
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
        f"to method.codec={' or '.join(KEEP_A_BUDGET)}",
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
        "to method.outer=boost",
        lambda c: c.method.outer == "boost",
    ),
    Condition("optimizer.options", "to a class of your own", lambda c: is_plugin(c.optimizer.name)),
    Condition("data.loader_options", "where data.loader is set", lambda c: c.data.loader),
    *map(_options_of, ("selector", "local_rule", "outer", "protocol")),
    _options_of("aggregation", "group_aggregation"),
    _options_of("codec", "codec_down"),
    Condition("saturation.rule", "to saturation.ramp=true", lambda c: c.saturation.ramp),
    Condition(
        "net.duplex",
        "to switched links that have a rate, as net.mbps gives",
        lambda c: c.net.mbps and c.net.medium == "switched",
    ),
    Condition(
        "net.mbps net.medium net.latency_ms net.delay_ms net.loss net.changes presence.nice "
        "presence.max_load presence.standby_file recovery.copy",
        "to one worker or more",
        lambda c: c.schedule().last_rank,
    ),
    Condition("device.step_ms", "while step_ms is not set", lambda c: not c.step_ms),
]
BY_KEY = {key: condition for condition in CONDITIONS for key in condition.keys.split()}


def unmet(config: "Config", key: str) -> str | None:
    """The warning's reason, if the setting has no effect in this config."""
    condition = BY_KEY.get(key)
    return (
        f"It applies only {condition.needs}." if condition and not condition.holds(config) else None
    )
