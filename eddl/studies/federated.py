"""The procedure for comparing methods by their learning curves."""

from pathlib import Path

import numpy as np

from eddl.sweep.procedure import Point, Procedure, Row
from eddl.sweep.training import BYTES, epochs_trained, read_history, read_summary


class Federated(Procedure):
    """A run with a row for its result, and for up to `scores` points of its curve."""

    def __init__(self, scores: int = 50) -> None:
        self._scores = scores

    def rows(self, point: Point, folder: Path) -> list[Row]:
        config, summary = point.config, read_summary(folder)
        about = {
            "partition": config.data.partition,
            "fraction": config.method.fraction,
            "lr": config.learning_rate,
            "epochs": epochs_trained(summary),
        }
        outcome = ("accuracy", "train_seconds", "rounds", "rounds_to_target", *BYTES)
        curve = read_history(folder, "curve").rename(columns={"seconds": "at"})
        kept = np.unique(np.linspace(0, len(curve) - 1, self._scores).round().astype(int))
        scores = curve.iloc[kept][["at", "accuracy", "rounds", *BYTES]].to_dict("records")
        return [
            about | {"shows": "result"} | {key: summary[key] for key in outcome},
            *(about | {"shows": "score"} | {str(k): v for k, v in row.items()} for row in scores),
        ]
