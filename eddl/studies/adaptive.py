"""The study of adaptive aggregation: method=adaptive_tau against a fixed τ."""

from pathlib import Path

import numpy as np

from eddl.data.load import load_dataset
from eddl.record.files import write_atomically
from eddl.record.model import SavedModel
from eddl.sweep.procedure import Point, Procedure, Row
from eddl.sweep.training import BYTES, epochs_trained, read_history, read_summary

LOSS = "loss.txt"
ROWS_AT_ONCE = 1000


class Adaptive(Procedure):
    """A run with a row for its result, and one for each round if τ was adapted."""

    def perform(self, point: Point, folder: Path) -> None:
        """The loss is the saved model's on the whole training split, which no node has."""
        super().perform(point, folder)
        data, saved = load_dataset(point.config.data), SavedModel.read(folder)
        model, train = saved.network(point.config.model.module), data.train
        total, gradient = 0.0, np.empty_like(saved.weights)
        for rows in np.array_split(np.arange(len(train)), -(-len(train) // ROWS_AT_ONCE)):
            inputs = data.schema.inputs(train, rows)
            total += len(rows) * model.gradient(saved.weights, inputs, train.labels[rows], gradient)
        write_atomically(folder / LOSS, str(total / len(train)).encode())

    def rows(self, point: Point, folder: Path) -> list[Row]:
        config, summary = point.config, read_summary(folder)
        jobs = read_history(folder, "jobs")
        rounds = jobs.groupby("applied_at").first()
        about = {"fixed_tau": config.method.tau, "delay_ms": config.net.delay_ms}
        about["epochs"] = epochs_trained(summary)
        result = {
            "shows": "result",
            "loss": float((folder / LOSS).read_text()),
            **{key: summary[key] for key in ("accuracy", "train_seconds", *BYTES)},
            "budget_seconds": config.method.budget_seconds,
            "last_round_seconds": rounds.index[-1] - rounds.issued_at.iloc[-1],
            "longest_round_seconds": (rounds.index - rounds.issued_at).max(),
            "tau": rounds.samples.mean() / config.batch_size,
            "rounds": len(rounds),
        }
        course = [
            {"shows": "round", "at": each["at"], "tau": each["tau"]}
            for each in summary["events"]
            if each["kind"] == "round" and config.method.tau is None
        ]
        return [about | row for row in (result, *course)]
