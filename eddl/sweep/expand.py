"""From a sweep and the user's overrides to its points."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

from eddl.config import Config
from eddl.errors import BadInput, require
from eddl.sweep.definition import Part, Sweep
from eddl.sweep.point import Point

Axes = dict[str, list[Any]]
Configure = Callable[[Sequence[str]], Config]

PLACEMENT = ("cluster", "hostfile", "net.interface", "net.subnet")


def expand(sweep: Sweep, overrides: Axes, seeds: int | None, configure: Configure) -> list[Point]:
    points = []
    for name, part in sweep.parts.items():
        for case, fixed, varied in _places(part, overrides, seeds or part.seeds):
            settings = fixed | varied
            labels = {key: settings.pop(key) for key in sweep.labels if key in settings}
            arguments = _arguments(settings)
            try:
                config = configure(arguments)
                if config.method.budget and settings.get("epochs") == part.settings.get(
                    "epochs", 0
                ):
                    del settings["epochs"]  # they are for the part's other methods
                    config = configure(arguments := _arguments(settings))
                if labels.get("stragglers"):
                    arguments.append(f"step_ms={_paces(config, labels)}")
                    config = configure(arguments)
            except BadInput as error:
                raise BadInput(f"{error} (in {sweep.name}, {name} {case}".strip() + ")") from error
            shown = {key: as_text(value) for key, value in varied.items()}
            points.append(
                Point(config, (*arguments,), labels, shown, name, case, part.stages, part.procedure)
            )
    return points


def as_text(value: Any, nested: bool = False) -> str:
    """In Hydra's grammar."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_text(each, True)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(as_text(each, True) for each in value) + "]"
    if isinstance(value, str) and not nested:
        return value
    return json.dumps(value, ensure_ascii=False)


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


def _arguments(settings: dict[str, Any]) -> list[str]:
    if settings.get("cluster") != "sim":
        settings.pop("cluster.timing_only", None)  # a real cluster always does the arithmetic
    return [f"{key}={as_text(value)}" for key, value in settings.items()]


def _paces(config: Config, labels: dict[str, Any]) -> str:
    """The last `stragglers` workers are `slowdown` times slower than the device."""
    count, slowdown = labels["stragglers"], labels.get("slowdown")
    require(
        count in config.worker_ranks,
        f"stragglers={count} must be a whole number from 0 to workers={config.workers}.",
    )
    require(
        isinstance(slowdown, int | float) and slowdown > 0,
        f"slowdown={as_text(slowdown)} must be a number above 0.",
    )
    paces = [config.step_ms_of(rank) or 0.0 for rank in config.worker_ranks]
    require(
        all(paces),
        "A straggler is a slower emulated device. Add a device or step_ms, or set stragglers=0.",
    )
    return as_text([*paces[:-count], *(pace * labels["slowdown"] for pace in paces[-count:])])
