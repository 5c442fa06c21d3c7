"""Each method through each kind of fault on the testbed: results/faults.csv.

    python experiments/faults.py NATICUSDROID_CSV [wheel] [mpich] [ompi4] [untimed]

Keep the machine otherwise idle, or else say `untimed`: the runs made then report no times.
Finished runs are kept in runs/cache, so it resumes.
"""

import os
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any

import benchmark
import numpy as np
import psutil

from eddl.config.overrides import as_text

UNTIMED = "untimed"
AT = 3  # seconds into training
SETTINGS = (
    *("cluster=testbed", "net.mbps=100", "workers=6", "step_ms=100", "epochs=5"),
    *("data=file", "model=mlp", "model.hidden=[128,64]"),
)
METHODS = {"sync": None, "async": None, "lrs": "1-2-6", "auto": None}
LIBRARIES = {"wheel": None, "mpich": "libmpich.so.12", "ompi4": "libmpi.so.40"}


def fault(kind: str, rank: int, **more: float) -> dict[str, Any]:
    return {"kind": kind, "rank": rank, "at": AT, **more}


CASES = {
    "undisturbed": [],
    "worker killed": [fault("kill", 3)],
    "worker frozen": [fault("freeze", 3)],
    "worker cut off and back": [fault("cut", 3, seconds=5)],
    "worker 20x slower": [fault("slow", 3, factor=20, seconds=9)],
    "half the workers killed": [fault("kill", rank) for rank in (2, 3, 4)],
    "leader killed": [fault("kill", 0)],
    "leader frozen": [fault("freeze", 0)],
    "host lost": [fault("host_loss", 3)],
    "leader's host lost": [fault("host_loss", 0)],
    "host joins": [fault("join", 7)],
    "grouped, undisturbed": [],
    "grouped, sub-leader killed": [fault("kill", 4)],
    # Rank 5's leaving calls for new groups, and rank 6 is frozen when they are made.
    "grouped, worker frozen in a split": [fault("leave", 5, seconds=8), fault("freeze", 6)],
    # The same while a slow worker holds up the round, so that rank 6 has no job to be missed by.
    "grouped, idle worker frozen in a split": [
        fault("slow", 2, at=AT - 0.5, seconds=2),
        fault("leave", 5, seconds=8),
        fault("freeze", 6, at=AT + 1),
    ],
}
KILLS = ("worker killed", "leader killed", "grouped, sub-leader killed")


def train(data: str, mpi: str, method: str, case: str) -> Path:
    topology = METHODS[method] or ("1-2-6" if case.startswith("grouped") else "null")
    own = (f"method={method}", f"topology={topology}", f"faults={as_text(CASES[case])}")
    settings, began = (*SETTINGS, f"data.path={data}", *own), time.time()
    os.environ.pop("MPI4PY_LIBMPI", None)
    if library := LIBRARIES[mpi]:
        folder = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
        os.environ["MPI4PY_LIBMPI"] = str(folder / library)
        benchmark.train_in_new_process(*settings)
    run = benchmark.train(*settings)
    if UNTIMED in sys.argv and (run / "summary.json").stat().st_mtime > began:
        (run / UNTIMED).touch()
    commands = (" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
    if any(str(run) in command for command in commands):
        sys.exit(f"A process of {run} is left.")
    return run


def pause_seconds(run: Path) -> float:
    """From the first fault on, the longest time without an update. Undone updates do not count."""
    events, times = benchmark.summary(run)["events"], benchmark.jobs(run).applied_at.to_numpy()
    fell_at = min((event["at"] for event in events if event["kind"] == "fault"), default=AT)
    return float(np.diff([fell_at, *times[times > fell_at]]).max())


def measure(data: str, mpi: str, method: str, case: str) -> dict[str, Any]:
    calm = "grouped, undisturbed" if case.startswith("grouped") else "undisturbed"
    baseline = benchmark.summary(train(data, "wheel", method, calm))["accuracy"]
    run = train(data, mpi, method, case)
    summary, jobs = benchmark.summary(run), benchmark.jobs(run).sort_values("position")
    ends = (jobs.position + jobs.samples).tolist()
    total = summary["config"]["epochs"] * summary["train_rows"]
    events = {
        kind: [event for event in summary["events"] if event["kind"] == kind]
        for kind in ("loss", "join", "restart")
    }
    times = {
        "train_seconds": summary["train_seconds"],
        "pause_seconds": pause_seconds(run),
        "repeated_seconds": sum(event["repeated_seconds"] for event in events["restart"]),
    }
    return {
        "library": summary["ranks"][0]["mpi"],
        "method": method,
        "case": case,
        "accuracy": summary["accuracy"],
        "points_off": 100 * (summary["accuracy"] - baseline),
        **(dict.fromkeys(times) if (run / UNTIMED).exists() else times),
        "losses": len(events["loss"]),
        "joins": len(events["join"]),
        "restarts": len(events["restart"]),
        "lost_while_regrouping": any(event.get("regrouping") for event in events["loss"]),
        "each_entry_once": [*jobs.position, total] == [0, *ends],
    }


def main(data: str, *mpis: str) -> None:
    rows = [
        measure(str(Path(data).resolve()), mpi, method, case)
        for mpi in mpis or LIBRARIES
        for case in (CASES if mpi == "wheel" else KILLS)
        for method in METHODS
    ]
    benchmark.publish("faults", rows)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not {*sys.argv[2:]} <= {*LIBRARIES, UNTIMED}:
        sys.exit(__doc__)
    main(*(word for word in sys.argv[1:] if word != UNTIMED))
