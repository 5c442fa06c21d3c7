"""From a command's arguments to a checked Config, with a task's file and a resumed run's."""

import os.path
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from eddl.algorithms.topology import counts_of
from eddl.cli.hydra_flags import Flags, split_flags
from eddl.config import Config, from_dict
from eddl.config.effect import unmet
from eddl.config.faults import FROM_OUTSIDE
from eddl.config.overrides import (
    KEYS,
    OPTIONS,
    as_option,
    as_path,
    as_text,
    cause_of,
    composed,
    group_values,
    groups,
    known_setting,
    names_a_file,
    options_in,
    put_value,
    value_at,
)
from eddl.config.run import OPEN_TO_FIT, PLUGIN_KEYS, from_stored
from eddl.errors import BadInput, require
from eddl.parts import is_plugin
from eddl.record.folder import RunFolder

# A resumed run keeps these, or its checkpoint would mean something else. Its data is compared.
FIXED_ON_RESUME = ("model", "optimizer", "method", "seed", "batch_size")


class Composition(NamedTuple):
    """Every setting's value, before it is checked that they go together."""

    values: dict[str, Any]
    given: dict[str, str]  # on the command line or in a task's file
    chosen: dict[str, str]  # those of them that get a warning if they have no effect
    idle: dict[str, str]  # why some of them have none


def compose(arguments: Sequence[str], world_size: int | None = None) -> Composition:
    """Under mpirun, pass the world's size: it decides the number of workers."""
    flags, arguments = split_flags(arguments)
    typed = dict(map(known_setting, flags.settings(arguments)))
    task = as_path(typed.pop("task")) if "task" in typed else None
    given = _task_settings(task, typed, flags) | typed if task else dict(typed)
    if devices := options_in("device", given.get("device", "")):
        given["device"] = devices[:2][-1]  # the first worker's
    files = {key: as_path(value) for key, value in given.items() if names_a_file(key, value)}
    given |= {group: as_option(group, path) for group, path in files.items()}
    values = composed(given)
    if len(devices) > 1:
        values["device"] |= _mixed(devices, given)
        if "workers" not in given and not (world_size or values["topology"] or values["hostfile"]):
            given["workers"], values["workers"] = str(len(devices) - 1), len(devices) - 1
    if (
        "workers" not in given
        and world_size is None
        and (counts := counts_of(values["topology"] or ""))
    ):
        values["workers"] = counts[-1]
        given["workers"] = str(counts[-1])
    if values["hostfile"] and values["cluster"]["name"] == "hosts" and "workers" not in given:
        from eddl.cluster.hostfile import read_hostfile

        values["workers"] = sum(host.slots for host in read_hostfile(values["hostfile"])) - 1
        given["workers"] = str(values["workers"])
    idle = _only_named(given, values)
    values["left_open"] = sorted(
        {*OPEN_TO_FIT} - {key.partition(".")[0] for key in given} - {*given}
    )
    if values["init"] and "model" in values["left_open"]:
        values["model"] |= _widths_of(values["init"])
    if values["resume"]:
        require(values["out"], "resume=true needs the run's folder. Add out=FOLDER.")
        folder = RunFolder(values["out"])
        if not folder.config.exists():
            folder.recover()
        stored = folder.read_config()
        fresh, values = values, _continued(stored, values, list(given))
        _require_named_again(values, fresh)
        if folder.checkpoint.exists() and values["init"] != stored.get("init"):
            idle["init"] = "A resumed run goes on from its checkpoint."
            values["init"] = stored.get("init")
    elif values["out"]:
        RunFolder(values["out"]).require_unused()
    if world_size is not None:
        require(
            values["cluster"]["name"] == "local",
            f"cluster={values['cluster']['name']} starts its own ranks. Run eddl-train without "
            "mpirun, or set cluster=local.",
        )
        require(
            "workers" not in given or values["workers"] == world_size - 1,
            f"workers={values['workers']} does not fit mpirun's {world_size} ranks, one of which "
            f"leads. Leave workers out, or start {values['workers'] + 1} ranks.",
        )
        values["workers"] = world_size - 1
    values["method"]["folder"] = str(files["method"].parent) if "method" in files else None
    values["model"]["folder"] = task and str(task.parent)
    values["data"]["facts"] = {}
    chosen = {
        key: text for key, text in given.items() if key in typed or key in groups() or not task
    }
    return Composition(values, given, chosen, idle)


def configure(arguments: Sequence[str], world_size: int | None = None) -> Config:
    values, given, chosen, idle = compose(arguments, world_size)
    config = from_dict(Config, values)
    if _has_braces_in_its_name(config):
        config = replace(config, data=replace(config.data, facts={"path_is_literal": True}))
    if config.data.loader and not config.data.partition:
        from eddl.data.formats.plugin import takes_rank

        if takes_rank(config.data):  # stored, so that opening the run need not import it to know
            config = replace(config, data=replace(config.data, partition="own"))
    if world_size is not None:
        if "recovery.restarts" in given:
            idle["recovery.restarts"] = "It applies only where eddl-train launches the ranks."
        for fault in config.schedule().faults:
            require(
                fault.kind not in FROM_OUTSIDE and fault.rank < world_size,
                f"A {fault.kind} fault of rank {fault.rank} needs eddl-train to launch the ranks. "
                "Run it without mpirun.",
            )
    config.without_effect = _without_effect(config, chosen, idle)
    return config


def _mixed(devices: list[str], given: dict[str, str]) -> dict[str, Any]:
    """Keys such as device.gflops change each of them."""
    options = (as_option("device", as_path(n)) if names_a_file("device", n) else n for n in devices)
    mix = [composed(given | {"device": option})["device"] for option in options]
    return {"name": "+".join(each["name"] for each in mix), "mix": mix}


def _task_settings(path: Path, typed: dict[str, str], flags: Flags) -> dict[str, str]:
    """Those in a task's file, less the parts of a group for which the command chose otherwise."""

    def flat(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
        for key, value in values.items():
            if isinstance(value, dict):
                yield from flat(value, f"{prefix}{key}.")
            else:
                is_quoted = not isinstance(value, str) or KEYS.get(f"{prefix}{key}") is str
                yield f"{prefix}{key}={as_text(value, is_quoted)}"

    try:
        values = yaml.safe_load(path.read_bytes())
        require(isinstance(values, dict) and "task" not in values, "It must hold settings.")
        choices = _chosen_in(values.pop("defaults", []))
        settings = dict(known_setting(flags.located(each)) for each in (*choices, *flat(values)))
    except OSError as error:
        raise BadInput(f"Cannot read the task {path}: {error.strerror}.") from error
    except (BadInput, yaml.YAMLError, TypeError) as error:
        raise BadInput(f"{path} is not a task. {cause_of(error)}") from error
    options = {g: settings.get(g) or settings.get(f"{g}.name", "").strip('"') for g in groups()}
    replaced = {g for g, option in options.items() if option and typed.get(g, option) != option}
    return {key: text for key, text in settings.items() if key.partition(".")[0] not in replaced}


def _chosen_in(defaults: list[Any]) -> Iterator[str]:
    """The options in a defaults list of Hydra's. EDDL's own config always lies beneath."""
    for entry in defaults:
        if isinstance(entry, dict):
            for group, option in entry.items():
                yield f"{str(group).removeprefix('override ').lstrip('/')}={option}"
        else:
            require(
                entry in ("_self_", "config", "/config"),
                f"Its defaults may choose options, as in `- method: fedavg`, but not {entry}.",
            )


def _widths_of(init: str) -> dict[str, Any]:
    """An MLP may have been chosen for a small table, so training on need not name it."""
    from eddl.record.model import SavedModel

    with suppress(BadInput):  # it is a state dict, or rank 0 will say what is wrong with it
        if (model := SavedModel.read(init).settings).name == "mlp":
            return {"name": model.name, "hidden": model.hidden}
    return {}


def _has_braces_in_its_name(config: Config) -> bool:
    """Whether data.path is a file as it stands, and nothing else asks for one on each node."""
    data = config.data
    is_asked = config.method.keeps_data_on_nodes or data.partition or not data.path_is_templated
    return not is_asked and os.path.exists(os.path.expanduser(str(data.path)))  # noqa: PTH110, PTH111


def _without_effect(config: Config, given: dict[str, str], known: dict[str, str]) -> dict[str, str]:
    """The warning for each setting that was changed in vain. `known` has the reasons for some."""
    values, usual = asdict(config), group_values(_choices(given))
    given = given | {key.rpartition(".")[0]: "..." for key in given if key.startswith(OPTIONS)}
    changed = [
        key for key in given if key in KEYS and value_at(values, key) != value_at(usual, key)
    ]
    reasons = {key: reason for key in changed if (reason := unmet(config, key))} | known
    kept = {  # from before resuming
        key: warning
        for key, warning in config.without_effect.items()
        if key.endswith(".name") or unmet(config, key)
    }
    return kept | {
        key: f"{key}={given[key]} {reason}"
        if key.endswith(".name")
        else f"{key}={given[key]} has no effect. {reason}"
        for key, reason in reasons.items()
    }


def _only_named(given: dict[str, str], values: dict[str, Any]) -> dict[str, str]:
    """For each `group.name=option` that gives other settings than `group=option` would."""
    reasons = {}
    for group, options in groups().items():
        if (option := given.get(f"{group}.name")) in options:
            meant = composed({**given, group: option})
            if meant != values:
                reasons[f"{group}.name"] = (
                    f"sets only the name, and none of what goes with it. Write {group}={option}."
                )
    return reasons


def _choices(given: dict[str, str]) -> tuple[str, ...]:
    return tuple(sorted(f"{key}={value}" for key, value in given.items() if key in groups()))


def _continued(stored: dict[str, Any], fresh: dict[str, Any], given: list[str]) -> dict[str, Any]:
    """The run's stored settings, under those given now."""
    try:
        before = asdict(from_stored(Config, stored))
    except (KeyError, TypeError) as error:
        raise BadInput(f"The config.yaml in {fresh['out']} has been changed: {error}.") from error
    values = deepcopy(before)
    values["faults"] = []  # or the blow that ended the run would fall again
    values["cluster"]["needed_scale"] = 1.0
    for key in given:
        # Naming the same group again does not reset what was changed within it.
        if not (key in groups() and fresh[key]["name"] == before[key]["name"]):
            put_value(values, key, value_at(fresh, key))
        for each in values["device"]["mix"] if key.startswith("device.") else ():
            put_value({"device": each}, key, value_at(fresh, key))
    for key in KEYS:
        require(
            key.split(".")[0] not in FIXED_ON_RESUME
            or key == "method.budget_seconds"
            or value_at(values, key) == value_at(before, key),
            f"The run in {fresh['out']} has {key}={value_at(before, key)}, which cannot change on "
            "resuming. Leave the setting out, or choose another out.",
        )
    return values


def _require_named_again(values: dict[str, Any], given: dict[str, Any]) -> None:
    """A stored run never decides which code runs."""
    for key in PLUGIN_KEYS:
        name = value_at(values, key)
        require(
            not is_plugin(name) or name == value_at(given, key),
            f"The run in {given['out']} has {key}={name}, and importing that runs its code. "
            "If you trust it, name it again, or the method's file.",
        )
