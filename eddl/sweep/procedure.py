"""One point of a sweep, and the procedure that measures it.

A worker with a plug-in imports this module, so what is heavy is imported where it is used.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from numbers import Real
from pathlib import Path
from pkgutil import resolve_name
from reprlib import repr as briefly
from typing import TYPE_CHECKING, Any

from eddl.config import Config
from eddl.errors import BadInput, EddlError, require
from eddl.parts import Guard, Kind, find, is_plugin

if TYPE_CHECKING:
    from eddl.sweep.training import Work

Row = dict[str, Any]

TRAINING = "training"
BUILT_INS = {
    TRAINING: "eddl.studies.steady:Steady",
    "timeline": "eddl.studies.timeline:Timeline",
    "adaptive": "eddl.studies.adaptive:Adaptive",
    "federated": "eddl.studies.federated:Federated",
    "gossip": "eddl.studies.edgegossip:Gossip",
    "points": "eddl.studies.edgegossip:PointsCost",
    "predictor": "eddl.studies.edgegossip:PredictorAccuracy",
    "motivation": "eddl.studies.motivation:Motivation",
    "overhead": "eddl.studies.overhead:Overhead",
}


@dataclass(frozen=True, eq=False)
class Point:
    """One set of a sweep's settings, and the procedure that measures it."""

    config: Config
    arguments: tuple[str, ...] = ()  # for eddl-train, and they give `config`
    labels: Mapping[str, Any] = field(default_factory=dict)  # axes that are no settings
    varied: Mapping[str, str] = field(default_factory=dict)  # the axes, and the user's overrides
    part: str = ""
    case: str = ""
    stages: int = 1
    procedure_name: str = TRAINING
    procedure_options: Mapping[str, Any] = field(default_factory=dict)
    sweep_folder: str | None = None  # where the procedure's module may lie

    @property
    def clock(self) -> str:
        return "virtual" if self.config.cluster.name == "sim" else "wall"

    @cached_property
    def work(self) -> "Work":
        from eddl.sweep.training import work_of

        return work_of(self.config)

    @cached_property
    def procedure(self) -> "Procedure":
        return build_procedure(self.procedure_name, self.procedure_options, self.sweep_folder)

    @property
    def is_ordinary(self) -> bool:
        """Whether it is a plain run of eddl-train, which its procedure only reads."""
        return type(self.procedure).perform is Procedure.perform

    def __str__(self) -> str:
        axes = [f"{key}={value}" for key, value in self.varied.items()]
        return " ".join(filter(None, [self.part, self.case, *axes]))


class Procedure(ABC):
    """How a sweep measures a point. Unless `perform` is replaced, that is one run of eddl-train."""

    def programs(self, point: Point) -> Mapping[str, str]:
        """What it runs besides EDDL, each with its Debian package. It may refuse the point."""
        return {}

    def seconds(self, point: Point) -> float:
        """A rough estimate of how long `perform` takes."""
        from eddl.sweep.training import estimate_seconds

        return estimate_seconds(point.config, point.work)

    def perform(self, point: Point, folder: Path) -> None:
        """Measure into a new folder, or raise. The cache keeps that folder.

        It has a process of its own, whose output goes to the folder's log. A request to stop, or
        the sweep's death, raises KeyboardInterrupt in it.
        """
        from eddl.sweep.training import train

        train(point.config, folder)

    @abstractmethod
    def rows(self, point: Point, folder: Path) -> list[Row]:
        """The measurements in a finished folder. The table adds what describes the point."""


def build_procedure(name: str, options: Mapping[str, Any], folder: str | None = None) -> Procedure:
    """A built-in, or a user's `package.module:Name`, which may lie in `folder`."""
    Kind[Procedure]("procedure", Procedure, {}).require_known(name, *BUILT_INS)
    guard = _ProcedureGuard(f"procedure={name}", rank=0)
    found = find("procedure", name, folder) if is_plugin(name) else resolve_name(BUILT_INS[name])
    require(inspect.isclass(found), f"{guard.label} is not a class.")
    if not issubclass(found, Procedure):
        found = type(found.__name__, (found, Procedure), {})
    lacking = " and ".join(sorted(found.__abstractmethods__))
    require(not lacking, f"{guard.label} lacks the method {lacking}. See eddl.plugins.Procedure.")
    try:
        inspect.signature(found).bind(**options)
    except TypeError as error:
        raise BadInput(f"{guard.label} does not fit its options: {error}.") from error
    procedure: Procedure = guard(found)(**options)
    for method in _RESULTS if is_plugin(name) else ():
        setattr(procedure, method, guard.checked(method, getattr(procedure, method)))
    return procedure


def _has_names(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)


_RESULTS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "programs": ("a dict from program to package", _has_names),
    "seconds": ("a number, 0 or more", lambda it: isinstance(it, Real) and 0 <= float(it) < inf),
    "perform": ("None: it writes to its folder, and rows() reads that", lambda it: it is None),
    "rows": (
        "a list of dicts from column name to value",
        lambda it: isinstance(it, list) and all(map(_has_names, it)),
    ),
}


class _ProcedureGuard(Guard):
    """The guard of a procedure, which runs on no rank."""

    def failure(self, cause: str) -> EddlError:
        return EddlError(f"{self.label} {cause}")

    def checked(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        wanted, fits = _RESULTS[name]

        def call(*arguments: Any) -> Any:
            if not fits(result := self(method)(*arguments)):
                raise self.failure(f"returned {briefly(result)} from {name}(), not {wanted}.")
            return result

        return call
