"""Time and memory of `eddl data import` on a synthetic table: results/import_table.csv.

    python experiments/import_table.py

The table has ten times the paper's rows. Keep the machine otherwise idle.
"""

import gzip
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import benchmark
import numpy as np

ROWS, FEATURES, CLASSES = 330_000, 427, 71
NAMES = [f"android.permission.P_{number}" for number in range(FEATURES)]
WORDS = {"0/1": ("0", "1"), "true/false": ("false", "true"), "0.0/1.0": ("0.0", "1.0")}
FORMS = (*WORDS, "0/1, gzipped", "0/1, with gaps", "JSON lines")


def write(form: str, path: Path) -> None:
    random, words = np.random.default_rng(0), np.array([*WORDS.get(form, WORDS["0/1"]), "?"])
    with (gzip.open if "gzipped" in form else open)(path, "wt") as file:
        if form != "JSON lines":
            print("id", *NAMES, "label", sep=",", file=file)
        for row in range(ROWS):
            draws, label = random.random(FEATURES), f"family {row % CLASSES}"
            flags = (draws < 0.02).astype(int)
            if form == "JSON lines":
                names = [NAMES[column] for column in np.flatnonzero(flags)]
                print(json.dumps({"id": row, "permissions": names, "label": label}), file=file)
            else:
                flags[draws > 0.999] = 2 if "gaps" in form else 0
                print(row, ",".join(words[flags].tolist()), label, sep=",", file=file)


def once(path: Path) -> tuple[float, float]:
    store = path.with_name("entries.db")
    store.unlink(missing_ok=True)
    eddl = shutil.which("eddl", path=Path(sys.executable).parent) or "eddl"
    began = time.monotonic()
    command = [eddl, "data", "import", str(path), "--store", str(store)]
    _, status, usage = os.wait4(os.posix_spawn(eddl, command, os.environ), 0)
    if status:
        sys.exit("The import failed.")
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6


def measure(form: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        # In another process, since a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write, args=(form, path := Path(scratch, "table")))
        writer.start()
        writer.join()
        seconds, megabytes = once(path)
        return {
            "form": form,
            "file_mb": path.stat().st_size / 1e6,
            "seconds": seconds,
            "peak_memory_mb": megabytes,
        }


if __name__ == "__main__":
    benchmark.publish("import_table", [measure(form) for form in FORMS])
