"""A run of method=adaptive_tau: a row for its result, and one for each round if τ was adapted."""

from pathlib import Path

import numpy as np

from eddl.data.load import load_dataset
from eddl.nn import build_model
from eddl.record.files import write_atomically
from eddl.record.hdf5 import open_hdf5
from eddl.sweep import training
from eddl.sweep.point import Point, Row

LOSS = "loss.txt"
ROWS_AT_ONCE = 1000

programs, seconds = training.programs, training.seconds


def perform(point: Point, folder: Path) -> None:
    """The loss is the saved model's on the whole training split, which no node has."""
    training.perform(point, folder)
    data = load_dataset(point.config.data)
    model = build_model(point.config.model, data.schema.shape, len(data.schema.classes))
    with open_hdf5(folder / "model.h5", "model") as file:
        weights = file["weights"][:]
    parts = np.array_split(np.arange(len(data.train)), -(-len(data.train) // ROWS_AT_ONCE))
    losses = [
        model.gradient(
            weights, data.schema.inputs(data.train, rows), data.train.labels[rows], weights.copy()
        )
        for rows in parts
    ]
    write_atomically(folder / LOSS, str(np.average(losses, weights=[*map(len, parts)])).encode())


def rows(point: Point, folder: Path) -> list[Row]:
    config, summary = point.config, training.read_summary(folder)
    jobs = training.read_history(folder, "jobs")
    rounds = jobs.groupby("applied_at").first()
    about = {"fixed_tau": config.method.tau, "delay_ms": config.net.delay_ms}
    about["epochs"] = training.epochs_trained(summary)
    result = {
        "shows": "result",
        "loss": float((folder / LOSS).read_text()),
        "accuracy": summary["accuracy"],
        "train_seconds": summary["train_seconds"],
        "budget_seconds": config.method.budget_seconds,
        "last_round_seconds": rounds.index[-1] - rounds.issued_at.iloc[-1],
        "longest_round_seconds": (rounds.index - rounds.issued_at).max(),
        "tau": rounds.samples.mean() / config.batch_size,
        "rounds": len(rounds),
        "leader_bytes": summary["leader_bytes"],
    }
    course = [
        {"shows": "round", "at": each["at"], "tau": each["tau"]}
        for each in summary["events"]
        if each["kind"] == "round" and config.method.tau is None
    ]
    return [about | row for row in (result, *course)]
