"""Three of a plan's options, run on the testbed: results/plan_check.csv.

python experiments/plan_check.py MNIST_FOLDER    about 10 minutes, on an idle machine
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import benchmark

from eddl.sweep.published import destination

CHECKED = [("rpi4", "wifi", 4), ("rpi4", "ethernet1000", 8), ("rpi5", "ethernet1000", 4)]


def main(mnist: str) -> None:
    task = ["data=mnist", f"data.path={mnist}", "target_accuracy=0.97"]
    table = destination(benchmark.RESULTS / "plan_check.csv")  # a rerun's figure is named like it
    plot = benchmark.RESULTS / "figures" / f"{table.stem.replace('plan_check', 'plan')}.png"
    with tempfile.TemporaryDirectory() as uncached:
        began = time.monotonic()
        command = [str(Path(sys.executable).with_name("eddl")), "plan", *task, "--json"]
        answer = json.loads(
            subprocess.check_output([*command, "--runs", uncached, "--plot", str(plot)])
        )
        print(*answer["advice"], f"The plan took {time.monotonic() - began:.0f} s.", sep="\n")
    rows = []
    for option in answer["options"]:
        row = {
            key: option[key]
            for key in ("device", "net", "boards", "seconds", "send_seconds", "joules")
        }
        if (option["device"], option["net"], option["boards"]) in CHECKED:
            run = benchmark.summary(benchmark.train(*option["settings"], "cluster=testbed"))
            seconds = run["seconds_to_target"] + run["relay_seconds"]
            row |= {
                "testbed_seconds": seconds,
                "testbed_send_seconds": run["relay_seconds"],
                "time_scale": run["time_scale"],
                "error_percent": 100 * (option["seconds"] / seconds - 1),
            }
        rows.append(row)
    benchmark.publish("plan_check", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
