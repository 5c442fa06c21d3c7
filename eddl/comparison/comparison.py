"""What of the given runs can be compared, against which target, and the files that show it."""

import os
from collections.abc import Iterable, Iterator
from math import floor, isfinite
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from eddl.comparison import latex, plots, table
from eddl.comparison.groups import Group, Target, grouped
from eddl.comparison.runs import Run, read
from eddl.errors import listed, require
from eddl.figures import style
from eddl.figures.drawing import METADATA, save, write
from eddl.sweep.records import SUFFIX

Source = str | os.PathLike[str]

AGAINST = {"time": "seconds", "bytes": "bytes", "rounds": "rounds", "energy": "joules"}
MOST_CURVES = 12  # in one plot
_OF_A_SWEEP = ("case", "stragglers", "slowdown", "table", "part", "scale")


class Comparison:
    """Runs of one data set, in groups that differ only in their seeds."""

    def __init__(self, runs: list[Run], target: Target | None, left_out: list[str]) -> None:
        self._groups, self._data = grouped(runs), runs[0].data
        self._score = "r2" if any(isfinite(run.final["r2"]) for run in runs) else "accuracy"
        if target and target.score == "accuracy":
            target = target._replace(score=self._score)
        self._target = target or _usual_target(runs, self._score)
        self._has_test_loss = all(
            run.curve.test_loss.notna().any() or run.curve.train_loss.isna().all() for run in runs
        )
        self.table: pd.DataFrame = table.summarised(self._groups, self._target)
        self._drawn = _best(self._groups, self._score)
        self.left_out = [*left_out, *self._not_drawn()]
        self.warnings = [
            f"{each.label}: {text}" for each in self._groups for text in each.warnings()
        ]

    def __str__(self) -> str:
        heading, *rows = table.cells(self.table, self._target)
        widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
        lines = (
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in (heading, *rows)
        )
        return "\n".join([*lines, self._note()])

    __repr__ = __str__

    def latex(self) -> str:
        return latex.tabular(table.cells(self.table, self._target), self._note())

    def figure(self, shows: str = "accuracy", against: str = "time") -> Figure:
        """`shows` is accuracy or loss, and `against` is time, bytes, rounds or energy."""
        known = self._plots()
        require(
            (shows, against) in known,
            f"These runs have no {shows} against {against}. They have: "
            f"{', '.join(map(' against '.join, known)) or 'no curve'}.",
        )
        return self._figure(shows, [against])

    def overview(self) -> Figure:
        """The accuracy against every cost, or else the runs' times."""
        if costs := [against for shows, against in self._plots() if shows == "accuracy"]:
            return self._figure("accuracy", costs)
        with style.applied():
            figure = plots.times(self._groups)
            style.footnote(figure, self._origin(with_extrapolated=True))
        return figure

    def save(self, folder: Source) -> list[Path]:
        """Write table.csv, table.tex and each plot, in place of an earlier comparison's."""
        folder = Path(folder).expanduser()
        paths = [
            write(folder / "table.csv", table.as_csv(self.table).encode()),
            write(folder / "table.tex", self.latex().encode()),
        ]
        with style.applied():
            for shows, against in self._plots():
                paths += save(self._figure(shows, [against]), folder, f"{shows}_{against}")
            if len(paths) == 2:
                paths += save(self.overview(), folder, "time")
        names = ["time", *(f"{y}_{x}" for y in ("accuracy", "loss") for x in AGAINST)]
        for stale in {folder / f"{name}.{kind}" for name in names for kind in METADATA} - {*paths}:
            stale.unlink(missing_ok=True)
        return paths

    def _column(self, shows: str) -> str:
        """The first release's curves have only the training loss."""
        loss = "test_loss" if self._has_test_loss else "train_loss"
        return self._score if shows == "accuracy" else loss

    def _plots(self) -> list[tuple[str, str]]:
        return [
            (shows, against)
            for shows in ("accuracy", "loss")
            for against, cost in AGAINST.items()
            if any(not group.band(self._column(shows), cost).empty for group in self._drawn)
        ]

    def _figure(self, shows: str, against: list[str]) -> Figure:
        costs = [AGAINST[each] for each in against]
        note = self._origin(with_energy="joules" in costs)
        if any(len(group.runs) > 1 for group in self._drawn):
            note += " Mean and standard deviation over the runs."
        if len(self._drawn) < len(self._groups):
            note += f" The best {len(self._drawn)} of {len(self._groups)} groups."
        with style.applied():
            figure = plots.curves(self._drawn, self._column(shows), costs, self._target)
            style.footnote(figure, note)
        return figure

    def _not_drawn(self) -> Iterator[str]:
        if bare := [group.label for group in self._groups if not group.runs[0].has_whole_curve]:
            yield (
                f"The curves of {listed(bare, 3)} are not at hand, so they have no time to a new "
                f"target. Keep a table's {SUFFIX} file beside it, or run its sweep again."
            )
        if len(self._drawn) < len(self._groups):
            yield (
                f"The plots show the {MOST_CURVES} groups that end best, of {len(self._groups)}. "
                "The table has them all."
            )
        for against in (against for shows, against in self._plots() if shows == "accuracy"):
            bands = ((g.label, g.band(self._score, AGAINST[against])) for g in self._drawn)
            if lacking := [label for label, band in bands if band.empty]:
                yield f"The plots against {against} lack {listed(lacking)}, with no such curve."

    def _origin(self, with_energy: bool = False, with_extrapolated: bool = False) -> str:
        clocks, emulated = self.table.clock.unique(), self.table.emulated_devices
        sentences = [f"{clocks[0].capitalize()} time"] if len(clocks) == 1 else []
        if emulated.any():
            sentences.append("Emulated devices" if emulated.all() else "Some devices are emulated")
        if with_extrapolated and "extrapolated" in self.table:
            sentences.append("Some times are extrapolated from a few jobs")
        if with_energy:
            sentences.append("Modelled energy")
        sentences.append("Synthetic data" if self._data.synthetic else f"Data: {self._data.name}")
        return ". ".join(sentences) + "."

    def _note(self) -> str:
        return " ".join([self._origin("joules_mean" in self.table), *table.remarks(self.table)])


def compare(
    *sources: Source | Iterable[Source],
    out: Source | None = None,
    target_accuracy: float | None = None,
    target_loss: float | None = None,
    data: str | None = None,
) -> Comparison:
    """Compare runs' folders and sweeps' tables, and with `out`, write the plots and tables there.

    Raises BadInput if no run is left to compare.
    """
    target, left_out = _asked_target(target_accuracy, target_loss), list[str]()
    paths = [
        Path(path).expanduser()
        for source in sources
        for path in ([source] if isinstance(source, str | os.PathLike) else source)
    ]
    runs = [run for path in dict.fromkeys(paths) for run in read(path, left_out)]
    more = f" And {len(left_out) - 3} more." if len(left_out) > 3 else ""
    require(runs, f"There is no finished run to compare. {' '.join(left_out[:3])}{more}".strip())
    comparison = Comparison(_of_one_data_set(_distinct(runs), data, left_out), target, left_out)
    if out is not None:
        comparison.save(out)
    return comparison


def _asked_target(accuracy: float | None, loss: float | None) -> Target | None:
    require(
        accuracy is None or loss is None, "Give a target for the accuracy or the loss, not both."
    )
    if accuracy is not None:
        require(0 < accuracy <= 1, f"The target {accuracy:g} is no accuracy. Write 97% as 0.97.")
        return Target("accuracy", accuracy)
    require(loss is None or isfinite(loss), "The target loss must be a finite number.")
    return None if loss is None else Target("test_loss", loss)


def _usual_target(runs: list[Run], score: str) -> Target | None:
    """The easiest that a run had, or else the highest whole percent that all sound runs reach."""
    for key, name, easiest in (("target_accuracy", score, min), ("target_loss", "test_loss", max)):
        own = {run.settings.get(key, "null") for run in runs} - {"null"}
        if own and any(run.has_whole_curve for run in runs):
            return Target(name, easiest(map(float, own)))
    if any(not pd.isna(run.seconds_to_target) for run in runs):
        return None  # a table gives the times, but not the target
    sound = [run for run in runs if not run.warnings] or runs
    best = pd.Series([run.curve[score].max() for run in sound if run.has_whole_curve]).min()
    return Target(score, floor(100 * best) / 100) if best >= 0.01 else None


def _distinct(runs: list[Run]) -> list[Run]:
    """A run may be named twice, as by its folder and through its sweep's table."""
    alike: dict[str, dict[str | None, Run]] = {}
    for run in runs:
        settings = {key: text for key, text in run.settings.items() if key not in _OF_A_SWEEP}
        cases = alike.setdefault(repr((settings, run.seeds, run.data.sha256, run.final)), {})
        cases.setdefault(run.settings.get("case"), run)
    return [r for cases in alike.values() for case, r in cases.items() if case or len(cases) == 1]


def _of_one_data_set(runs: list[Run], name: str | None, left_out: list[str]) -> list[Run]:
    """The one that is asked for, or else the one that most runs have."""
    sets: list[list[Run]] = []
    for run in runs:
        alike = (each for each in sets if any(run.data.is_like(other.data) for other in each))
        if members := next(alike, None):
            members.append(run)
        else:
            sets.append([run])
    wanted = [each for each in sets if name in (None, each[0].data.name)]
    require(wanted, f"No run is on {name}, only on {listed([s[0].data.name for s in sets])}.")
    chosen = max(wanted, key=len)
    for others in (each for each in sets if each is not chosen):
        theirs, ours = others[0].data.name, chosen[0].data.name
        reason = f"{theirs}, not {ours}. eddl compare --data {theirs} compares those"
        if theirs == ours:
            reason = f"other rows or another label than {chosen[0].name}"
        left_out.append(f"{listed([run.name for run in others])}: trained on {reason}.")
    return chosen


def _best(groups: list[Group], score: str) -> list[Group]:
    """In their own order."""
    ends = pd.Series([group.finals()[score].mean() for group in groups]).fillna(-float("inf"))
    return [groups[index] for index in sorted(ends.nlargest(MOST_CURVES).index)]
