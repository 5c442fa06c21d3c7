"""Hydra's usual flags: a folder of the user's own configs, and showing the composed one."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from eddl.config.overrides import KEYS, as_path, groups, put_value, value_at
from eddl.errors import BadInput, require


@dataclass
class Flags:
    """What the flags among a command's arguments ask for."""

    config_dir: Path | None = None
    config_name: str | None = None
    cfg: str | None = None
    package: str | None = None
    resolve: bool = False  # what is shown is always resolved

    def arguments(self) -> list[str]:
        """Those that bear on a run's settings."""
        given = {"--config-dir": self.config_dir, "--config-name": self.config_name}
        return [f"{flag}={value}" for flag, value in given.items() if value]

    def located(self, argument: str) -> str:
        """The setting, with an option that lies in the user's folder named by its file.

        A group that EDDL lacks, as in +experiment=NAME, holds whole sets of settings.
        """
        key, _, name = argument.lstrip("+").partition("=")
        if not self.config_dir or key in KEYS or name in groups().get(key, ()):
            return argument
        file = self.config_dir / key / f"{name}.yaml"
        if file in self.config_dir.glob("*/*.yaml"):
            return f"{key if key in groups() else 'task'}={file}"
        return argument

    def settings(self, arguments: Sequence[str]) -> list[str]:
        settings = [*map(self.located, arguments)]
        if self.config_name and (self.config_dir or self.config_name != "config"):
            name = f"{self.config_name.removesuffix('.yaml')}.yaml"
            settings.insert(0, f"task={(self.config_dir or Path()) / name}")
        tasks = {each for each in settings if each.startswith("task=")}
        require(
            len(tasks) < 2 or settings == list(arguments),
            f"{' and '.join(sorted(tasks))} are each a whole set of settings. Keep one of them.",
        )
        return settings


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message[0].upper()}{message[1:]}. See eddl-train --help.")


def split_flags(arguments: Sequence[str]) -> tuple[Flags, list[str]]:
    """With the other arguments."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp", type=as_path)
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--cfg", "-c", choices=("job", "all"))
    parser.add_argument("--package", "-p")
    parser.add_argument("--resolve", action="store_true")
    flags, others = parser.parse_known_args(arguments, Flags())
    require(
        not flags.config_dir or flags.config_dir.is_dir(),
        f"There is no folder {flags.config_dir}. Check --config-dir.",
    )
    require(flags.cfg or not flags.package, "--package goes with --cfg job.")
    return flags, others


def as_yaml(values: dict[str, Any], package: str | None) -> str:
    """The settings, or those of one group."""
    shown: dict[str, Any] = {key.partition(".")[0]: {} for key in KEYS}
    for key in KEYS:
        put_value(shown, key, value_at(values, key))
    if mix := values["device"]["mix"]:
        shown["device"]["mix"] = mix
    require(
        not package or package in {*shown, *KEYS},
        f"--package {package} is neither a group nor a setting. See eddl-train --help.",
    )
    chosen = value_at(shown, package) if package else shown
    return yaml.safe_dump(chosen, sort_keys=False, allow_unicode=True).removesuffix("...\n")
