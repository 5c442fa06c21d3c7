"""A sweep as its YAML file describes it, at one scale."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from eddl.errors import BadInput, require
from eddl.sweep.point import TRAINING

SCALES = ("quick", "paper", "toy")


@dataclass
class Part:
    """Its points are every case, at every place of the grid, with every seed."""

    settings: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    cases: dict[str, dict[str, Any]] = field(default_factory=dict)  # each may have its own `grid`
    seeds: int = 1
    stages: int = 1  # 3 gives a row after each third of the epochs
    stays_simulated: bool = False  # whatever `cluster=` says
    procedure: str = TRAINING


@dataclass
class Sweep:
    name: str
    scale: str
    parts: dict[str, Part]
    labels: list[str] = field(default_factory=list)


def find_sweeps(name: str, folder: Path, scale: str) -> list[Sweep]:
    """A sweep in `folder`, or a YAML file elsewhere. One that lists `sweeps` stands for those."""
    require(scale in SCALES, f"scale={scale} is unknown. Choose from {', '.join(SCALES)}.")
    path = Path(name if name.endswith(".yaml") else folder / f"{name}.yaml")
    known = ", ".join(sorted(each.stem for each in folder.glob("*.yaml")))
    require(path.is_file(), f"sweep={name} is unknown. Choose from {known}, or name a YAML file.")
    try:
        content = _compose(path)
        if "sweeps" not in content:
            return [_at_scale(path, content, scale)]
        others = sorted(set(path.parent.glob(f"{content['sweeps']}.yaml")) - {path})
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, TypeError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise BadInput(f"{path} is not a sweep: {cause}. See docs/sweeps.md.") from error
    return [sweep for other in others for sweep in find_sweeps(str(other), folder, scale)]


def _compose(path: Path) -> dict[str, Any]:
    with initialize_config_dir(str(path.parent.resolve()), version_base="1.3"):
        content: Any = OmegaConf.to_container(compose(path.name), resolve=True)
    return dict(content)


def _at_scale(path: Path, content: dict[str, Any], scale: str) -> Sweep:
    """Settings may stand at the top, in a scale and in a part. The nearest one wins."""
    if unknown := content.keys() - {"settings", "labels", *SCALES}:
        raise ValueError(f"{min(unknown)} is neither settings, labels nor a scale")
    described = dict(content.get(scale) or {})
    shared = {**content.get("settings", {}), **described.pop("settings", {})}
    require(described, f"{path} has no part at scale={scale}. Add one, or choose another scale.")
    parts = {name: _part(values, shared) for name, values in described.items()}
    return Sweep(path.stem, scale, parts, list(content.get("labels", [])))


def _part(values: dict[str, Any], shared: dict[str, Any]) -> Part:
    part = OmegaConf.to_object(OmegaConf.merge(Part, values))
    assert isinstance(part, Part)
    part.settings = shared | part.settings
    grids = [part.grid, *(dict(case.get("grid", {})) for case in part.cases.values())]
    axes = [axis for grid in grids for axis in grid.values()]
    if min(part.seeds, part.stages) < 1 or not all(
        isinstance(axis, list) and axis for axis in axes
    ):
        raise ValueError(
            "a part needs a seed, a stage, and a list of values for each key of a grid"
        )
    return part
