"""From a sweep's YAML file, at one scale and with the user's overrides, to its points."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from eddl.config import Config
from eddl.config.overrides import SWEEPS, as_text
from eddl.errors import BadInput, require
from eddl.sweep.procedure import TRAINING, Point

Axes = dict[str, list[Any]]
Configure = Callable[[Sequence[str]], Config]

SCALES = ("quick", "paper", "whole", "toy")
PLACEMENT = ("cluster", "hostfile", "net.interface", "net.subnet")


@dataclass
class Part:
    """A group of a sweep's points: every case, at every place of the grid, with every seed."""

    settings: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    cases: dict[str, dict[str, Any]] = field(default_factory=dict)  # each may have its own `grid`
    seeds: int = 1
    stages: int = 1  # 3 gives a row after each third of the epochs
    stays_simulated: bool = False  # whatever `cluster=` says
    procedure: str = TRAINING
    procedure_options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Sweep:
    """A sweep as its file describes it, at one scale."""

    name: str
    scale: str
    parts: dict[str, Part]
    labels: list[str] = field(default_factory=list)
    folder: str | None = None  # of its file, where its methods and procedures may lie

    @property
    def is_built_in(self) -> bool:
        return self.folder == str(SWEEPS.resolve())


def find_sweeps(name: str, folder: Path, scale: str) -> list[Sweep]:
    """A sweep in `folder`, or a YAML file elsewhere. One that lists `sweeps` stands for those."""
    require(scale in SCALES, f"scale={scale} is unknown. Choose from {', '.join(SCALES)}.")
    path = Path(name if name.lower().endswith((".yaml", ".yml")) else folder / f"{name}.yaml")
    known = ", ".join(sorted(each.stem for each in folder.glob("*.yaml")))
    require(path.is_file(), f"sweep={name} is unknown. Choose from {known}, or name a YAML file.")
    try:
        content = _content(path)
        if "sweeps" not in content:
            return [_at_scale(path, content, scale)]
        others = sorted(set(path.parent.glob(f"{content['sweeps']}.yaml")) - {path})
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, TypeError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise BadInput(f"{path} is not a sweep: {cause}. See docs/sweeps.md.") from error
    if scale == "whole":  # only the figures of the paper have it
        others = [each for each in others if scale in _content(each)]
    return [sweep for other in others for sweep in find_sweeps(str(other), folder, scale)]


def _content(path: Path) -> Any:
    with initialize_config_dir(str(path.parent.resolve()), version_base="1.3"):
        # Hydra finds only files that end in .yaml.
        loaded = compose(path.name) if path.suffix == ".yaml" else OmegaConf.load(path)
    return OmegaConf.to_container(loaded, resolve=True)


def _at_scale(path: Path, content: dict[str, Any], scale: str) -> Sweep:
    """Settings may stand at the top, in a scale and in a part. The nearest one wins.

    A file without scales is one part.
    """
    if content and not content.keys() & SCALES:
        own = content.keys() & {each.name for each in fields(Part)} - {"settings"}
        content |= {scale: {"grid": {key: content.pop(key) for key in own}}}
    if unknown := content.keys() - {"settings", "labels", *SCALES}:
        raise ValueError(f"{min(unknown)} is neither settings, labels, a scale nor a part's key")
    described = dict(content.get(scale) or {})
    shared = {**content.get("settings", {}), **described.pop("settings", {})}
    require(described, f"{path} has no part at scale={scale}. Add one, or choose another scale.")
    parts = {name: _part(values, shared) for name, values in described.items()}
    labels = list(content.get("labels", []))
    return Sweep(path.stem, scale, parts, labels, str(path.parent.resolve()))


def _part(values: dict[str, Any], shared: dict[str, Any]) -> Part:
    part = OmegaConf.to_object(OmegaConf.merge(Part, values))
    assert isinstance(part, Part)
    part.settings = shared | part.settings
    grids = [part.grid, *(dict(case.get("grid", {})) for case in part.cases.values())]
    has_values = all(isinstance(axis, list) and axis for grid in grids for axis in grid.values())
    if min(part.seeds, part.stages) < 1 or not has_values:
        raise ValueError(
            "a part needs a seed, a stage, and a list of values for each key of a grid"
        )
    return part


def expand(sweep: Sweep, overrides: Axes, seeds: int | None, configure: Configure) -> list[Point]:
    points = []
    for name, part in sweep.parts.items():
        new_point = partial(
            Point,
            stages=part.stages,
            procedure_name=part.procedure,
            procedure_options=part.procedure_options,
            sweep_folder=sweep.folder,
        )
        files: dict[tuple[str, str], str | None] = {}
        for case, fixed, varied in _places(part, overrides, seeds or part.seeds):
            settings = fixed | varied
            labels = {key: settings.pop(key) for key in sweep.labels if key in settings}
            file = _method_file(settings, None if "method" in overrides else sweep.folder)
            try:
                config, arguments = _configured(settings, labels, part, configure)
                method = config.method.name
                require(
                    files.setdefault((case, method), file) == file,
                    f"Two methods have the name {method}. Set another `name:` in the file of one.",
                )
            except BadInput as error:
                raise BadInput(f"{error} (in {sweep.name}, {name} {case}".strip() + ")") from error
            shown = {key: as_text(value) for key, value in varied.items()}
            if file and "method" in shown:
                shown["method"] = method
            points.append(new_point(config, arguments, labels, shown, name, case))
    return points


def _places(
    part: Part, overrides: Axes, seeds: int
) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Each point's case, its fixed settings, and those that an axis or the user gives."""
    if part.stays_simulated:
        overrides = {key: axis for key, axis in overrides.items() if key not in PLACEMENT}
    repeats = {"seed": list(range(seeds))} if seeds > 1 else {}
    for name, case in _chosen(part.cases or {"": {}}, overrides).items():
        fixed = {"cluster": "sim"} if part.stays_simulated else {}
        fixed = part.settings | fixed | {key: case[key] for key in case if key != "grid"}
        grid = {key: axis for key, axis in part.grid.items() if key not in case}
        axes = repeats | grid | case.get("grid", {}) | overrides
        for key in overrides:
            if key in case and _agrees(case[key], overrides[key]):
                axes[key] = [case[key]]
        for values in product(*axes.values()):
            yield name, fixed, dict(zip(axes, values, strict=True))


def _chosen(cases: dict[str, dict[str, Any]], overrides: Axes) -> dict[str, dict[str, Any]]:
    """An override leaves out the cases that contradict it, unless all do: then it changes them."""
    for key, axis in overrides.items():
        kept = {n: case for n, case in cases.items() if key not in case or _agrees(case[key], axis)}
        cases = kept or cases
    return cases


def _agrees(value: Any, axis: list[Any]) -> bool:
    return as_text(value) in map(as_text, axis)


def _method_file(settings: dict[str, Any], folder: str | None) -> str | None:
    """If the method is a file, set and give its path: in `folder`, or in the working folder."""
    name = str(settings.get("method"))
    if not name.lower().endswith((".yaml", ".yml")):
        return None
    if folder and Path(folder, name).is_file():
        name = settings["method"] = str(Path(folder, name))
    return name


def _configured(
    settings: dict[str, Any], labels: dict[str, Any], part: Part, configure: Configure
) -> tuple[Config, tuple[str, ...]]:
    """A point's config, and the arguments that give it."""

    def arguments() -> tuple[str, ...]:
        return tuple(f"{key}={as_text(value)}" for key, value in settings.items())

    if settings.get("cluster") != "sim":
        settings.pop("cluster.timing_only", None)  # a real cluster always does the arithmetic
    config = configure(arguments())
    if config.method.budget and settings.get("epochs") == part.settings.get("epochs", 0):
        del settings["epochs"]  # they are for the part's other methods
        config = configure(arguments())
    if labels.get("stragglers"):
        settings |= _stragglers(config, labels)
        config = configure(arguments())
    return config, arguments()


def _stragglers(config: Config, labels: dict[str, Any]) -> dict[str, str]:
    """The setting by which the last `stragglers` workers are `slowdown` times slower."""
    count, slowdown = labels["stragglers"], labels.get("slowdown", 0)
    require(
        count in config.worker_ranks,
        f"stragglers={count} must be a whole number from 0 to workers={config.workers}.",
    )
    require(
        isinstance(slowdown, int | float) and slowdown > 0,
        f"slowdown={as_text(labels.get('slowdown'))} must be a number above 0.",
    )
    require(
        config.is_emulated,
        "A straggler is a slower emulated device. Add a device or step_ms, or set stragglers=0.",
    )
    if config.step_ms or (config.model.has_published_widths and not config.device.has_rates):
        paces = [config.step_ms_of(rank) or 0.0 for rank in config.worker_ranks]
        return {
            "step_ms": as_text([*paces[:-count], *(pace * slowdown for pace in paces[-count:])])
        }
    # The device's time is not known before the model's work is counted.
    require(slowdown >= 1, f"slowdown={slowdown} must be 1 or more, unless step_ms is set.")
    loads = (f"{{at:0,share:{1 - 1 / slowdown},rank:{r}}}" for r in config.worker_ranks[-count:])
    return {"device.load": f"[{','.join(loads)}]"}
