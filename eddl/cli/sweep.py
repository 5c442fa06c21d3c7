"""`eddl sweep`, which `python experiments/run.py` and `eddl-train --multirun` also are."""

import hashlib
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.errors import HydraException

from eddl.cli.compose import configure
from eddl.cli.hydra_flags import Flags, split_flags
from eddl.config.overrides import LITERAL_KEYS, SWEEPS, as_text, parse_override, split_setting
from eddl.data.download import NAMED_SETS, NotAtHand
from eddl.errors import EddlError, explain, report, require
from eddl.record.display import say
from eddl.runtimes.signals import interrupt_on_stop
from eddl.sweep import ROOT
from eddl.sweep.cache import Cache
from eddl.sweep.definition import Axes, Part, Sweep, expand, find_sweeps
from eddl.sweep.procedure import Point
from eddl.sweep.published import destination, runs_folder
from eddl.sweep.runner import Plan, Runner
from eddl.sweep.shards import Shard

USAGE = """\
Run an experiment, store its table and draw its figures.

  eddl sweep NAME_OR_FILE [option=value ...] [key=value ...]
  eddl sweep key=a,b 'key=range(1,5)' ...                       a grid of your own

In a checkout, `python experiments/run.py sweep=NAME` does the same in the checkout's folders. It
writes NAME.rerun.csv there, and compares that with the published table.
Any key of eddl-train overrides the sweep, and several values make an axis.

Options
  scale=quick       or paper, whole (whole runs on the testbed) or toy
  only=virtual      or wall, or the names of parts
  seeds=N           repeats of each point
  name=TAG          write NAME.TAG.csv. With overrides and no name, a tag is made up.
  results=FOLDER    for tables and figures (default: results)
  runs=FOLDER       for the cache of runs (default: runs)
  shard=I/N         run the I-th of N shares, as in a job array. The last to end writes the table.
  gather=true       write the table from the files in results/shards, and run nothing
  dry_run=true      print the plan and run nothing

Sweeps"""
OPTIONS = (
    "sweep",
    "scale",
    "only",
    "seeds",
    "name",
    "results",
    "runs",
    "dry_run",
    "shard",
    "gather",
)
MULTIRUN = ("-m", "--multirun")
MOST_VALUES = 1000  # of one axis


def main(arguments: Sequence[str], root: Path = ROOT) -> int:
    """`root` holds results/ and runs/, unless the arguments name others."""
    if not arguments or {"-h", "--help"} & set(arguments):
        say(USAGE)
        for path in sorted(SWEEPS.glob("*.yaml")):
            say(f"  {path.stem:<18}{path.read_text().splitlines()[0].lstrip('# ')}")
        return 0 if arguments else 2
    try:
        interrupt_on_stop()
        _sweep(arguments, root)
    except KeyboardInterrupt:
        return report(EddlError("Interrupted. The same command goes on from the finished points."))
    except Exception as error:
        return report(explain(error, "traceback=true" in arguments))
    return 0


def _sweep(arguments: Sequence[str], root: Path) -> None:
    flags, words = split_flags([each for each in arguments if each not in MULTIRUN])
    require(not flags.cfg, "--cfg shows one run's settings. For a sweep's plan, add dry_run=true.")
    if words and not re.match(r"-|\+*[\w.]+=", words[0]):
        words[0] = f"sweep={words[0]}"
    given = dict(split_setting(each, "eddl sweep") for each in words)
    options = {key: given.pop(key) for key in OPTIONS if key in given}
    _require_valid(options, given)
    if "sweep" in options:
        sweeps = find_sweeps(options["sweep"], SWEEPS, options.get("scale", "quick"))
    else:
        is_grid = "seeds" in options or any(len(axis(*each, False)) > 1 for each in given.items())
        require(
            (is_grid or set(MULTIRUN) & set(arguments)) and "scale" not in options,
            "Name a sweep, such as lrs, or give a key several values and no scale. See --help.",
        )
        sweeps = [Sweep("multirun", "custom", {"grid": Part()})]
    results = _folder(options.get("results"), root / "results")
    cache = Cache(_folder(options.get("runs"), runs_folder(root)))
    runner = Runner(_plans(sweeps, options, given, flags, results), cache, _draw)
    if options.get("gather") == "true":
        return runner.gather()
    runner.announce()
    if options.get("dry_run") != "true":
        runner.run()


def _draw(plan: Plan) -> None:
    from eddl.cli import figure

    if plan.sweep.is_built_in and figure.has_own(plan.sweep.name):
        figure.draw(plan.table, plan.sweep.name)
    else:
        figure.draw_users(plan.table, plan.sweep.name)


def _require_valid(options: dict[str, str], given: dict[str, str]) -> None:
    forms = {
        "seeds": (r"[1-9]\d{0,2}", "a whole number from 1 to 999"),
        "name": (r"[\w-]{1,80}", "made of letters, digits, - and _"),
        **dict.fromkeys(("dry_run", "gather"), ("true|false", "true or false")),
    }
    for key, value in options.items():
        pattern, form = forms.get(key, (".+", "given a value"))
        require(re.fullmatch(pattern, value), f"{key}={value} must be {form}.")
    require(
        not given.keys() & {"out", "resume"},
        "A sweep names its runs' folders and resumes by itself, so it takes no out or resume. "
        "Use runs=FOLDER and results=FOLDER.",
    )
    require(
        options.get("gather") != "true" or not options.keys() & {"shard", "dry_run"},
        "gather=true takes every shard's results, so it goes with neither shard nor dry_run.",
    )
    require(
        not ("seeds" in options and "seed" in given),
        "seeds=N runs seeds 0 to N - 1, so it does not go with seed. Leave one out.",
    )


def _folder(text: str | None, default: Path) -> Path:
    folder = Path(text).expanduser() if text else default
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    require(nearest.is_dir(), f"{nearest} is a file. Name a folder for results= and runs=.")
    return folder


def _plans(
    sweeps: list[Sweep], options: dict[str, str], given: dict[str, str], flags: Flags, results: Path
) -> list[Plan]:
    seeds = int(options["seeds"]) if "seeds" in options else None
    shard = Shard.parse(options["shard"]) if "shard" in options else None
    only = set(options["only"].split(",")) if "only" in options else None
    known = sorted({"wall", "virtual", *(part for sweep in sweeps for part in sweep.parts)})
    require(
        not only or only <= set(known),
        f"only={options.get('only')} is unknown. Choose from {', '.join(known)}.",
    )
    labels = {label for sweep in sweeps for label in sweep.labels}
    plans = []
    for sweep in sweeps:
        own = {key: text for key, text in given.items() if key not in labels - {*sweep.labels}}
        axes: Axes = {key: axis(key, text, key in labels) for key, text in own.items()}
        points = expand(sweep, axes, seeds, lambda each: configure([*flags.arguments(), *each]))
        points = [each for each in points if not only or only & {each.part, each.clock}]
        changes = {**own, "seeds": options.get("seeds", ""), "traceback": ""}
        changes |= {"configs": str(flags.config_dir or ""), "config": flags.config_name or ""}
        if "data" not in own and all(each.config.data.name in NAMED_SETS for each in points):
            changes["data.path"] = ""  # a copy of the sweep's own data
        tag = options.get("name") or _tag(sweep, {k: v for k, v in changes.items() if v}, options)
        table = destination(results / ".".join(filter(None, [sweep.name, tag, "csv"])))
        if points and (len(sweeps) == 1 or _has_data(sweep, points)):
            plans.append(Plan(sweep, points, table, not only, shard))
    require(plans, f"only={options.get('only')} leaves no point to run. Leave it out.")
    return plans


def _has_data(sweep: Sweep, points: list[Point]) -> bool:
    """Offline, a run of several sweeps goes on with those that it can do."""
    try:
        return all(point.work for point in points)
    except NotAtHand as error:
        say(f"warning: sweep={sweep.name} is left out. {error}")
        return False


def axis(key: str, text: str, is_label: bool) -> list[Any]:
    """The values of an override, by Hydra's sweep grammar. Paths and column names are literal."""
    if key == "method" and re.search(r"\.ya?ml(,|$)", text, re.IGNORECASE):
        return [text] if Path(text).is_file() else text.split(",")
    if (key in LITERAL_KEYS and key != "topology") or text.lower().endswith((".yaml", ".yml")):
        return [text]
    try:
        override = parse_override(f"{key}={text}")
    except HydraException:
        return [text]  # composing says what is wrong with it
    if not override.is_sweep_override():
        return [override.value() if is_label else text]
    require(
        override.is_range_sweep() or (override.is_choice_sweep() and "glob(" not in text),
        f"{key}={text} is not a grid. Write its values as a,b,c or as range(first,stop,step).",
    )
    values = list(islice(override.sweep_string_iterator(), MOST_VALUES + 1))
    require(0 < len(values) <= MOST_VALUES, f"{key}={text} must give 1 to {MOST_VALUES} values.")
    return [parse_override(f"{key}={each}").value() if is_label else each for each in values]


def _tag(sweep: Sweep, changes: dict[str, str], options: dict[str, str]) -> str:
    """Only a sweep as it is published has no tag. Others get one that recalls their overrides."""
    if not sweep.is_built_in and (SWEEPS / f"{sweep.name}.yaml").exists():
        changes = {**changes, "sweep": options["sweep"]}
    if not changes:
        return "toy" if sweep.scale == "toy" else ""
    words = "-".join(f"{key}-{Path(text).name}" for key, text in sorted(changes.items()))
    digest = hashlib.sha256(as_text(sorted(changes.items())).encode()).hexdigest()[:6]
    return f"{re.sub('[^A-Za-z0-9]+', '-', words)[:32].strip('-')}-{digest}"
