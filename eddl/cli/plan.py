"""`eddl plan`: will more boards train my model sooner?"""

import argparse
import json
import re
import sys
from dataclasses import asdict
from itertools import product
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from eddl.cli.options import Commands, add_command
from eddl.errors import BadInput, printable, require

if TYPE_CHECKING:
    from eddl.sweep.procedure import Point

DEFAULTS = {"device": "rpi4,rpi5", "net": "wifi,ethernet1000", "boards": "1,2,4,8,16"}
MOST_BOARDS, MOST_OPTIONS = 256, 200
OF_A_RUN = ("cluster", "out", "resume", "hostfile", "dry_run", "stop_after_jobs")
OF_A_CLUSTER = ("net", "topology", "leader", "faults", "saturation")
PLOT_SUFFIXES = (".png", ".pdf", ".svg")
CAVEAT = (
    "Times are simulated from one seed. They include sending the rows, if the method sends any,\n"
    "and leave out start-up and scoring. Energy is modelled. A range is for the uncertainty of\n"
    "the board's rates."
)


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "plan", "compare boards, counts and links for your own task")
    defaults = " ".join(f"{key}={value}" for key, value in DEFAULTS.items())
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="key=value",
        help="the model, the data and target_accuracy or target_loss, as for eddl-train. "
        f"The defaults are method=auto {defaults}.",
    )
    parser.add_argument("--json", action="store_true", help="print the options as JSON")
    parser.add_argument("--plot", default="plan.png", metavar="FILE", help="default: plan.png")
    parser.add_argument("--runs", default="runs", metavar="FOLDER", help="for cached simulations")
    parser.set_defaults(run=plan)


def plan(args: argparse.Namespace) -> None:
    from eddl.planning import report
    from eddl.planning.options import Planner
    from eddl.planning.plot import draw
    from eddl.runtimes.signals import interrupt_on_stop

    plot = Path(args.plot).expanduser()
    require(
        plot.suffix.lower() in PLOT_SUFFIXES and plot.parent.is_dir() and not plot.is_dir(),
        f"--plot {plot} must name a file in a folder that exists, as {' or '.join(PLOT_SUFFIXES)}.",
    )
    interrupt_on_stop()
    points = _points(args.settings)
    options = Planner(points, Path(args.runs).expanduser(), _progress).options()
    advice = list(report.advice(options))
    if args.json:
        print(
            json.dumps(
                {
                    "options": [*map(asdict, options)],
                    "advice": advice,
                    "basis": CAVEAT.replace("\n", " "),
                }
            )
        )
    else:
        lines = [report.table(options), "", *advice, *report.remarks(options), CAVEAT]
        print("\n".join(map(printable, "\n".join(lines).splitlines())))
    if any(each.seconds for each in options):
        config = points[0].config
        target = config.target_accuracy or f"a loss of {config.target_loss}"
        title = (
            f"method={config.method.name} to {target}. Simulated, with bars for the rates' range."
        )
        try:
            draw(options, title, plot)
        except OSError as error:
            raise BadInput(f"Cannot write the plot {plot}: {error.strerror}.") from error
        _progress(f"Wrote {plot}")


def _progress(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _points(arguments: list[str]) -> list["Point"]:
    from eddl.config.overrides import split_setting

    given = dict(split_setting(each, "eddl plan") for each in arguments)
    for key in given:
        require(
            key.partition(".")[0] not in OF_A_RUN,
            f"eddl plan simulates each option to the target, so it takes no {key}.",
        )
    require(not {"boards", "workers"} <= given.keys(), "Give boards or workers, and not both.")
    chosen = {key: given.pop(key) for key in ("device", "net") if key in given}
    counts = _boards(given)
    alone = {key: text for key, text in given.items() if key.partition(".")[0] not in OF_A_CLUSTER}
    task = _point(
        {k: v for k, v in alone.items() if not k.startswith(("device.", "step_ms"))}
    ).config
    require(
        task.has_target,
        "eddl plan needs a target. Add target_accuracy=0.97, say, or target_loss=NUMBER.",
    )
    # An empty name leaves the choice to the task's file.
    devices = _listed(chosen.get("device", "" if task.device.is_emulated else DEFAULTS["device"]))
    nets = _listed(chosen.get("net", "" if task.net.mbps else DEFAULTS["net"]))
    method = {"method": "auto"} if "method" in task.left_open else {}
    singles = [name for each in devices for name in _listed(each.strip("[]"))]
    if task.data.is_own:  # no board has all the rows, and each has its part for good
        counts, singles = counts or [len(task.ranks)], []
    counts = sorted({*(counts or _numbers("boards", DEFAULTS["boards"]))} - {1})
    require(
        0 < len(singles) + len(devices) * len(nets) * len(counts) <= MOST_OPTIONS,
        f"eddl plan takes from 1 to {MOST_OPTIONS} options. Name other devices, nets or boards.",
    )
    points = [_option(method | alone, device, 1) for device in dict.fromkeys(singles)]
    for device, net, boards in product(devices, nets, counts):
        points.append(_option(method | given | ({"net": net} if net else {}), device, boards))
    return list({point.arguments: point for point in points}.values())


def _option(settings: dict[str, str], device: str, boards: int) -> "Point":
    """A link runs no faster than the board's own port."""
    if device.startswith("["):
        device = f"[{','.join(_listed(device.strip('[]'))[:boards])}]"
    settings = settings | ({"device": device} if device else {}) | {"workers": str(boards - 1)}
    config = (point := _point(settings)).config
    require(config.is_emulated, f"device={device} has no rates. Name a board or a profile.")
    fastest = min(config.device.of(rank).fastest_link_mbps or inf for rank in config.ranks)
    is_too_fast = boards > 1 and (config.net.rate_of(0) or 0) > fastest
    return _point(settings | {"net.mbps": f"{fastest:g}"}) if is_too_fast else point


def _point(settings: dict[str, str]) -> "Point":
    from eddl.cli.compose import configure
    from eddl.sweep.procedure import Point

    arguments = ("cluster=sim", *(f"{key}={text}" for key, text in settings.items()))
    return Point(configure(arguments), arguments)


def _listed(text: str) -> list[str]:
    """A comma within brackets is part of a mixed cluster."""
    return [text] if Path(text).is_file() else re.split(r",(?![^\[]*\])", text)


def _boards(given: dict[str, str]) -> list[int]:
    """Takes the setting out."""
    if "workers" in given:
        return [workers + 1 for workers in _numbers("workers", given.pop("workers"), least=0)]
    return _numbers("boards", given.pop("boards")) if "boards" in given else []


def _numbers(key: str, text: str, least: int = 1) -> list[int]:
    from eddl.cli.sweep import axis

    values = axis(key, text.strip("[]"), is_label=True)
    require(
        all(type(each) is int and least <= each <= MOST_BOARDS for each in values),
        f"{key}={text} must be whole numbers from {least} to {MOST_BOARDS}, as in {key}=2,4,8.",
    )
    return values
