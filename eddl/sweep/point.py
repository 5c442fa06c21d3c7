"""One point of a sweep, and the procedure that measures it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol, cast

from eddl.config import Config
from eddl.errors import require
from eddl.sweep.work import Work, work_of

Row = dict[str, Any]
TRAINING = "training"


@dataclass(frozen=True, eq=False)
class Point:
    config: Config
    arguments: tuple[str, ...] = ()  # for eddl-train, and they give `config`
    labels: Mapping[str, Any] = field(default_factory=dict)  # axes that are no settings
    varied: Mapping[str, str] = field(default_factory=dict)  # the axes, and the user's overrides
    part: str = ""
    case: str = ""
    stages: int = 1
    procedure_name: str = TRAINING

    @property
    def clock(self) -> str:
        return "virtual" if self.config.cluster.name == "sim" else "wall"

    @cached_property
    def work(self) -> Work:
        return work_of(self.config)

    @property
    def procedure(self) -> "Procedure":
        return find_procedure(self.procedure_name)

    def __str__(self) -> str:
        axes = [f"{key}={value}" for key, value in self.varied.items()]
        return " ".join(filter(None, [self.part, self.case, *axes]))


class Procedure(Protocol):
    """A module of this package, which a part names with `procedure: NAME`."""

    def programs(self, point: Point) -> Mapping[str, str]:
        """What it runs besides EDDL, each with its Debian package. It may refuse the point."""

    def seconds(self, point: Point) -> float:
        """A rough estimate of how long `perform` takes."""

    def perform(self, point: Point, folder: Path) -> None:
        """Measure into a new folder, or raise.

        It has a process of its own, whose output goes to the folder's log. A request to stop, or
        the sweep's death, raises KeyboardInterrupt in it.
        """

    def rows(self, point: Point, folder: Path) -> list[Row]:
        """The measurements in a finished folder. The table adds what describes the point."""


def find_procedure(name: str) -> Procedure:
    path = f"{__package__}.{name}"
    require(
        name.isidentifier() and find_spec(path) and hasattr(import_module(path), "perform"),
        f"procedure: {name} is unknown. Name a module of eddl/sweep that has a perform function.",
    )
    return cast(Procedure, import_module(path))
