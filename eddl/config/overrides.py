"""The settings that exist, and the way from `key=value` overrides to plain values through Hydra."""

import difflib
import hashlib
import json
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import fields, is_dataclass
from functools import cache, reduce
from pathlib import Path
from threading import Lock
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

import eddl
from eddl.config import Config
from eddl.config.devices import RATES, DeviceSettings
from eddl.config.faults import EXAMPLE
from eddl.errors import BadInput, require
from eddl.parts import is_plugin

_PACKAGE = Path(eddl.__file__).parent
# The wheel carries conf/ inside the package, and a checkout beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
SWEEPS = CONF / "sweep"  # whole experiments, not a group of one run's settings

# Stored, but no settings.
DERIVED = (
    "without_effect",
    "left_open",
    "method.folder",
    "model.folder",
    "data.facts",
    "device.mix",
    "cluster.needed_scale",
)
REJECTIONS = (HydraException, OmegaConfBaseException, ValueError)
_HYDRA_LOCK = Lock()
LIKELY_SPELLING = 0.75  # as difflib measures likeness


@cache
def groups() -> dict[str, list[str]]:
    folders = sorted(path for path in CONF.iterdir() if path.is_dir() and path != SWEEPS)
    return {each.name: sorted(path.stem for path in each.glob("*.yaml")) for each in folders}


def _keys(kind: Any, prefix: str = "") -> Iterator[tuple[str, object]]:
    for field in fields(kind):
        if is_dataclass(field.type):
            yield from _keys(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.type


KEYS = {key: kind for key, kind in _keys(Config) if key not in DERIVED}
OPTIONS = tuple(f"{key}." for key, kind in KEYS.items() if kind == dict[str, Any])
# Hydra's grammar would reject é, (1), ~ and {rank} in a path, and turn 2024_01 into a number.
LITERAL_KEYS = {key for key, kind in KEYS.items() if kind == str | None}


def options_in(key: str, text: str) -> list[str]:
    """The options in a list. Only `device` takes one, with an option for each rank."""
    if key == "device" and text.startswith("[") and text.endswith("]"):
        return [each.strip() for each in text[1:-1].split(",")]
    return []


@cache
def group_values(choices: tuple[str, ...]) -> dict[str, Any]:
    return _resolve(list(choices))


def split_setting(argument: str, command: str = "eddl-train") -> tuple[str, str]:
    key, equals, value = argument.lstrip("+").partition("=")
    require(
        equals and not key.startswith("-"),
        f"'{argument}' is not a key=value setting. Quote a value that holds spaces, "
        f"and see {command} --help.",
    )
    return key, value


def known_setting(argument: str) -> tuple[str, str]:
    key, value = split_setting(argument)
    require(
        key != "sweep",
        f"{argument} is many runs. Start it with: eddl sweep {value}",
    )
    options = groups()
    if key in options:
        for name in options_in(key, value) or [value]:
            require(
                name in options[key] or names_a_file(key, name),
                f"{key}={name} is unknown. Choose from {', '.join(options[key])}, "
                "or name a YAML file.",
            )
    elif key not in (*KEYS, "task") and not key.startswith(OPTIONS):
        meant = _likely_key(key, value)
        hint = f"Did you mean {meant}?" if meant else "See eddl-train --help."
        raise BadInput(f"{key} is not a setting. {hint}")
    return key, value


def _likely_key(key: str, value: str) -> str | None:
    """One that is spelt much like `key`, and that could take the value."""
    known = [*KEYS, *groups()]
    near = [name for name in known if name.endswith(f".{key}")]
    near += difflib.get_close_matches(key, known, cutoff=LIKELY_SPELLING)
    return next((name for name in near if _could_take(name, value)), None)


def _could_take(key: str, value: str) -> bool:
    """Any of a sweep's values will do."""
    if key in groups():
        return True
    if key in ("model.loss", "model.metrics"):
        return is_plugin(value)
    return key in LITERAL_KEYS or any(
        not _blame([f"{key}={each}"])
        for each in (value, value.split(",")[0].removeprefix("range("))
    )


def names_a_file(key: str, value: str) -> bool:
    return key in groups() and value.lower().rstrip("'\"").endswith((".yaml", ".yml"))


def as_path(text: str) -> Path:
    return Path(_literal(text) or "").expanduser().resolve()


def as_option(group: str, path: Path, within: tuple[Path, ...] = ()) -> str:
    """Hydra learns the file as one more option of the group, so that it works as those do.

    Its `defaults` may name files beside it. `within` has those whose defaults led to it.
    """
    kind, complete, remedy = _FILES.get(group, (f"choice of {group}", _complete_part, ""))
    try:
        values: Any = OmegaConf.to_container(OmegaConf.load(path))
        if not isinstance(values, dict):
            raise ValueError("it must hold keys and values")
        for place, name in enumerate(values.get("defaults", ())):
            base = path.parent / f"{name}.yaml"
            if name not in groups()[group] and base not in (path, *within) and base.is_file():
                values["defaults"][place] = as_option(group, base, (path, *within))
        values = complete(values, path)
        option = f"file_{hashlib.sha256(repr(values).encode()).hexdigest()[:12]}"
        ConfigStore.instance().store(option, values, group, "_global_" if group in values else None)
        _with_groups((f"{group}={option}",))
    except MissingConfigException as error:
        raise BadInput(f"{path} is not a {kind}: there is no {error.missing_cfg_file}.") from error
    except OSError as error:
        raise BadInput(f"Cannot read the {kind} {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"Cannot read the {kind} {path}. Save it as UTF-8.") from error
    except (*REJECTIONS, yaml.YAMLError, AttributeError, TypeError) as error:
        cause = error.__context__ if isinstance(error, HydraException) else None
        raise BadInput(f"{path} is not a {kind} ({cause_of(cause or error)}).{remedy}") from error
    return option


def _complete_part(values: dict[str, Any], path: Path) -> dict[str, Any]:
    if not values:
        raise ValueError("it sets nothing")
    if "_self_" not in values.get("defaults", ["_self_"]):
        values["defaults"].append("_self_")
    return values


def _complete_method(values: dict[str, Any], path: Path) -> dict[str, Any]:
    name = path.parent.name if path.stem == "method" else path.stem
    _complete_part(values, path).get("method", values).setdefault("name", name)
    return values


def _complete_profile(values: dict[str, Any], path: Path) -> Any:
    if "defaults" in values:  # it changes another profile
        return {"name": path.stem} | _complete_part(values, path)
    profile: Any = OmegaConf.merge(DeviceSettings, values)
    if not (profile.step_ms or any(profile[key] is not None for key in RATES)):
        raise ValueError(f"it has no step_ms, and none of the rates {', '.join(RATES)}")
    if "name" not in values:
        profile.name = path.stem
    return OmegaConf.to_container(profile)


# What a group's file is called, how it is completed, and a bad one's remedy.
_FILES = {
    "method": ("method", _complete_method, ""),
    "device": ("device profile", _complete_profile, " eddl doctor --profile writes one."),
}


def cause_of(error: BaseException) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error).partition("\n")[0]


def composed(given: dict[str, str]) -> dict[str, Any]:
    overrides = [f"{key}={value}" for key, value in given.items() if key not in LITERAL_KEYS]
    try:
        values = _resolve(overrides)
    except REJECTIONS as error:
        raise BadInput(_blame(overrides) or str(error)) from error
    for key in LITERAL_KEYS & given.keys():
        put_value(values, key, _literal(given[key]))
    return values


@cache
def parse_override(override: str) -> Override:
    return OverridesParser.create().parse_override(override)


@cache
def _with_groups(choices: tuple[str, ...]) -> DictConfig:
    """Hydra takes 0.2 s to compose, and a sweep's hundreds of points share a few choices."""
    ConfigStore.instance().store("schema", Config)
    with _HYDRA_LOCK:  # Hydra is global, and the caller may be a Hydra program too
        callers, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
        try:
            with initialize_config_dir(str(CONF), version_base="1.3"):
                config = compose("config", list(choices))
        finally:
            GlobalHydra.instance().hydra = callers
    OmegaConf.set_struct(config, False)  # a setting that is a dict takes any keys
    return config


def _resolve(overrides: list[str]) -> dict[str, Any]:
    choices = [each for each in overrides if each.partition("=")[0] in groups()]
    config = deepcopy(_with_groups(tuple(sorted(choices))))
    for override in (parse_override(each) for each in overrides if each not in choices):
        if override.is_sweep_override():
            raise ValueError(f"{override.input_line} is several values")
        OmegaConf.update(config, override.key_or_group, override.value())
    values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    return dict(values)


def _blame(overrides: list[str]) -> str | None:
    """Hydra's own messages speak of its internals, so name the setting that it rejects."""
    wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "a name"}
    for override in overrides:
        try:
            _resolve([override])
        except REJECTIONS:
            if override.startswith("faults="):
                return f"{override} is not a list of faults. {EXAMPLE}"
            if (kind := KEYS.get(override.partition("=")[0])) is None:
                return f"{override} is not possible. Put a list in brackets, and all in quotes."
            forms = (text for base, text in wanted.items() if kind in (base, base | None))
            form = next(forms, "a list of numbers in quotes, such as '[1,2]'")
            several = kind in (int, float) and ("," in override or "range(" in override)
            hint = " To run several values, add --multirun." if several else ""
            return f"{override} is not possible: the value must be {form}.{hint}"
    return None


def _literal(text: str) -> str | None:
    """Quotes that were meant for Hydra are not part of the value."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return None if text == "null" else text


def as_text(value: Any, nested: bool = False) -> str:
    """In Hydra's grammar."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_text(each, True)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(as_text(each, True) for each in value) + "]"
    if isinstance(value, str) and not nested:
        return value
    return json.dumps(value, ensure_ascii=False)


def value_at(values: dict[str, Any], key: str) -> Any:
    return reduce(dict.__getitem__, key.split("."), values)


def put_value(values: dict[str, Any], key: str, value: Any) -> None:
    parent, _, name = key.rpartition(".")
    (value_at(values, parent) if parent else values)[name] = value
