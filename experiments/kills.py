"""SIGKILL at random moments, and see that every stored file still opens: results/kills.csv.

    python experiments/kills.py [KILLS]

One run is resumed again and again, an epoch further each time, with checkpoints back to back.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import benchmark
import psutil
import yaml

from eddl.cluster.processes import kill
from eddl.record.folder import RunFolder
from eddl.record.hdf5 import open_hdf5, read_checkpoint

SETTINGS = ("model=pernet", "batch_size=512", "checkpoint_seconds=0.01")
VICTIMS = ("everything", "everything", "everything", "one rank", "mpirun", "eddl-train")
HANG_SECONDS = 180


def read_all(folder: RunFolder) -> None:
    """Raises if a file is damaged."""
    read_checkpoint(folder.checkpoint)
    for path, kind in ((folder.history, "run"), (folder.model, "model")):
        with open_hdf5(path, kind) as file:
            file.visititems(lambda _, item: None if hasattr(item, "keys") else [item[()], None][1])
    for text in (folder.summary.read_text(), *folder.events.read_text().splitlines()):
        json.loads(text)
    yaml.safe_load(folder.config.read_text())["format_version"]


def start(*settings: str) -> psutil.Popen:
    command = [sys.executable, "-m", "eddl.cli.train", *settings]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def resume(folder: RunFolder) -> psutil.Popen:
    done = read_checkpoint(folder.checkpoint).progress.samples
    epochs = done // benchmark.summary(folder.path)["train_rows"] + 1
    return start(f"out={folder.path}", "resume=true", f"epochs={epochs}")


def strike(folder: RunFolder, delay: float, draw: random.Random) -> dict[str, Any] | None:
    """None if the run was over, or the victim not yet there."""
    logged, victim = len(folder.read_events()), draw.choice(VICTIMS)
    process = resume(folder)
    time.sleep(delay)
    family = [process, *process.children(recursive=True)] if process.poll() is None else []
    ranks = []
    for each in family:
        with suppress(psutil.Error):
            ranks += [each] if "OMPI_COMM_WORLD_RANK" in each.environ() else []
    chosen = {
        "everything": family,
        "one rank": draw.sample(ranks, min(1, len(ranks))),
        "mpirun": family[1:2] if ranks else [],
        "eddl-train": family[:1],
    }[victim]
    kill(chosen)
    row = {
        "victim": victim,
        "delay_seconds": delay,
        "training": len(folder.read_events()) > logged,
        "in_a_write": any(folder.path.glob(".*.part")),
    }
    read_all(folder)
    code = process.wait(HANG_SECONDS)
    if psutil.wait_procs(family[1:], HANG_SECONDS)[1]:
        sys.exit(f"A process is left, after {row}")
    read_all(folder)
    for aside in folder.path.glob(".*.part"):
        aside.unlink()
    return {**row, "exit_code": int(code or 0)} if chosen else None


def main(kills: int = 100) -> None:
    draw, rows = random.Random(0), list[dict[str, Any]]()
    with tempfile.TemporaryDirectory() as scratch:
        folder, began = RunFolder(Path(scratch, "run")), time.monotonic()
        start(*SETTINGS, "epochs=1", f"out={folder.path}").wait()
        seconds = time.monotonic() - began
        while len(rows) < kills:
            # Most fall late, where the files are written.
            if row := strike(folder, draw.triangular(0, seconds, 0.85 * seconds), draw):
                rows.append(row)
        code = resume(folder).wait(HANG_SECONDS)
        jobs, summary = (
            benchmark.jobs(folder.path).sort_values("position"),
            benchmark.summary(folder.path),
        )
    total = summary["config"]["epochs"] * summary["train_rows"]
    if code or [*jobs.position, total] != [0, *(jobs.position + jobs.samples)]:
        sys.exit("The run did not end with each entry trained once an epoch.")
    benchmark.publish("kills", rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
