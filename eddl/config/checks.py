"""The checks that span several groups of settings."""

import json
from operator import attrgetter
from types import SimpleNamespace
from typing import TYPE_CHECKING

from eddl.config.devices import PresenceSettings, RecoverySettings
from eddl.config.net import NetSettings
from eddl.config.values import require_numbers
from eddl.errors import BadInput, require

if TYPE_CHECKING:
    from eddl.config.run import Config

# Settings that only some clusters can honour. Elsewhere they are an error, never ignored.
ONLY_ON = {
    "net.mbps": ("testbed", "sim", "hosts"),
    "net.duplex": ("testbed", "sim", "hosts"),
    "net.latency_ms": ("testbed", "sim", "hosts"),
    "net.loss": ("testbed", "hosts"),
    "net.medium": ("testbed", "sim"),
    "net.changes": ("testbed", "sim"),
    "net.interface": ("hosts",),
    "net.subnet": ("hosts",),
    "hostfile": ("hosts",),
    "dry_run": ("hosts",),
    "cluster.timing_only": ("sim",),
    "presence.nice": ("local", "testbed", "hosts"),
    "presence.standby_file": ("local", "testbed", "hosts"),
    "recovery.copy": ("local", "testbed", "hosts"),
}
FAULTS_ONLY_ON = {
    **dict.fromkeys(("kill", "freeze"), ("local", "testbed", "sim")),
    **dict.fromkeys(("cut", "host_loss"), ("testbed", "sim")),
}


def require_consistent(config: "Config") -> None:
    _require_storable_options(config)
    _require_honoured(config)
    _require_emulable(config)
    _require_consistent_shape(config)
    _require_inflictable(config)
    _require_fitting_protocol(config)


def _require_storable_options(config: "Config") -> None:
    for group in ("data", "optimizer", "method"):
        for key, value in vars(getattr(config, group)).items():
            try:
                json.dumps(value if key.endswith("options") else None, allow_nan=False)
            except (TypeError, ValueError) as error:
                raise BadInput(
                    f"{group}.{key}={value} cannot be stored with the run. Use finite numbers, "
                    "text, lists and null."
                ) from error


def _require_honoured(config: "Config") -> None:
    defaults = SimpleNamespace(
        net=NetSettings(),
        cluster=type(config.cluster)(),
        presence=PresenceSettings(),
        recovery=RecoverySettings(),
        hostfile=None,
        dry_run=False,
    )
    for key, clusters in ONLY_ON.items():
        value = attrgetter(key)(config)
        require(
            config.cluster.name in clusters or value == attrgetter(key)(defaults),
            f"cluster={config.cluster.name} cannot honour {key}={value}. "
            f"Leave it out, or use cluster={' or cluster='.join(clusters)}.",
        )
    require(
        config.cluster.name != "hosts" or config.hostfile,
        "cluster=hosts needs the machines' names. Add hostfile=FILE.",
    )
    require(
        not (config.cluster.timing_only and (config.has_target or config.resume)),
        "cluster.timing_only=true trains no model, so it has no target_accuracy or resume.",
    )
    require(
        not (config.cluster.timing_only and config.init),
        "cluster.timing_only=true trains no model. Leave out init.",
    )
    require(
        not (config.cluster.timing_only and config.method.is_coded),
        f"cluster.timing_only=true has no values for method.codec={config.method.codec} to "
        "compress. Leave it out, or set method.codec=none.",
    )


def _require_emulable(config: "Config") -> None:
    config.net.require_fit(config.workers + 1)
    require_numbers("step_ms", config.step_ms, len(config.worker_ranks), "one a worker")
    device = config.device
    require(
        len(device.mix) <= len(config.ranks),
        f"device lists {len(device.mix)} devices, but there are {len(config.ranks)} ranks: the "
        "leader, then the workers.",
    )
    for each in map(device.of, range(len(device.mix) or 1)):
        require(
            config.step_ms or each.gflops or not each.step_ms or each.paced_as(config.model.name),
            f"device={each.name} has no time for model={config.model.name}. Add step_ms=NUMBER.",
        )
    require(
        config.is_emulated or not (device.jitter or device.load),
        "device.jitter and device.load vary an emulated pace. Add step_ms=NUMBER or a device.",
    )
    for load in device.load:
        require(
            load.get("rank", 0) <= config.workers,
            f"device.load names rank {load.get('rank')}, but the last is {config.workers}.",
        )


def _require_consistent_shape(config: "Config") -> None:
    grouped, method = config.has_groups, config.method
    dynamic_only = {
        "local steps or overlap": method.steps_locally,
        "groups of workers": grouped,
        "method.fraction": method.fraction < 1,
        "saturation.ramp": config.saturation.ramp,
        "method.sized_batches": method.sized_batches,
        "method.max_staleness": method.max_staleness is not None,
        "method.aggregation=auto": method.aggregation == "auto",
    }
    for name, used in dynamic_only.items():
        require(
            config.dispatch == "dynamic" or not used,
            f"dispatch={config.dispatch} fixes each worker's batches, so it does not go with "
            f"{name}. Use dispatch=dynamic.",
        )
    require(
        method.aggregation != "auto" or config.first_topology().is_flat,
        f"method.aggregation=auto chooses for a flat cluster, not topology={config.topology}.",
    )
    require(
        not (grouped and config.saturation.ramp),
        "saturation.ramp measures a flat cluster. Use method=sync or async, with no topology.",
    )


def _require_inflictable(config: "Config") -> None:
    schedule, name = config.schedule(), config.cluster.name
    for fault in schedule.faults:
        clusters = FAULTS_ONLY_ON.get(fault.kind, (name,))
        require(
            name in clusters,
            f"cluster={name} cannot honour a fault of kind {fault.kind}. "
            f"Leave it out, or use cluster={' or cluster='.join(clusters)}.",
        )
    require(
        name != "hosts" or schedule.last_rank == config.workers,
        f"faults cannot make up rank {schedule.last_rank}. Add a host to the hostfile instead.",
    )


def _require_fitting_protocol(config: "Config") -> None:
    data, method = config.data, config.method
    require(
        not (config.keeps_data_on_nodes and data.is_own and (data.even_odd or data.community)),
        "Each node reads a file of its own, so data.even_odd and data.community do not apply.",
    )
    if method.protocol != "jobs":
        has_no_leader = "It has no leader that hands out jobs, so leave the setting out."
        refused = {
            "topology": config.topology and has_no_leader,
            "leader": config.leader == "auto" and has_no_leader,
            "dispatch": config.dispatch != "dynamic" and has_no_leader,
            "saturation.ramp": config.saturation.ramp and has_no_leader,
            "cluster.timing_only": config.cluster.timing_only and "Its timing follows its values.",
        }
    else:
        own = config.keeps_data_on_nodes
        refused = {
            "leader": own
            and config.leader == "auto"
            and "A node that leads does not train, and nobody else has its rows.",
            "dispatch": own
            and config.dispatch != "dynamic"
            and "A node that keeps its rows has no other batches to be dealt.",
            "saturation.ramp": own
            and config.saturation.ramp
            and "It would train for long on the first nodes' rows alone.",
            "data.on_leader": data.on_leader and "Its leader hands out jobs, and takes none.",
        }
    for key, reason in refused.items():
        require(not reason, f"{key} does not apply to method={method.name}. {reason}")
    strangers = {rank for each in method.platforms for rank in each} - {*config.holders}
    require(not strangers, f"method.platforms names ranks {sorted(strangers)}, which hold no data.")
