"""A run of a gossip method, and when it first scored the accuracy that the label `mark` gives."""

from pathlib import Path

from eddl.sweep import training
from eddl.sweep.point import Point, Row

programs, seconds, perform = training.programs, training.seconds, training.perform


def rows(point: Point, folder: Path) -> list[Row]:
    method, summary = point.config.method, training.read_summary(folder)
    curve = training.read_history(folder, "curve")
    # A run that stops at its target ends before its peers have compared their weights.
    end: Row = next((each for each in summary["events"][::-1] if each["kind"] == "agreement"), {})
    selection = method.selection if method.balance else "all"
    uses_points = selection == "points"
    return [
        {
            "selection": selection,
            "by_class": method.by_class if uses_points else None,
            "pipeline": method.pipeline if uses_points else None,
            "aggregation_ratio": method.aggregation_ratio if uses_points else None,
            "seconds_to_mark": curve.seconds[curve.accuracy >= point.labels.get("mark", 1)].min(),
            "epochs": point.config.epochs if end else training.epochs_trained(summary),
            **{key: summary[key] for key in ("train_seconds", "accuracy", "samples_trained")},
            **{key: end.get(key) for key in ("building_seconds", "scoring_seconds", "spread")},
        }
    ]
