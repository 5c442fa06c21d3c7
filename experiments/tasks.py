"""The example tasks that are judged by accuracy, on real ranks: results/tasks.csv.

    python experiments/tasks.py RECORDINGS IMAGES

experiments/published.yaml says which data the published figures are for.
"""

import sys
from typing import Any

import benchmark

SEEDS = 5
RELEASED_RULE = (  # that of method=auto in release 0.1.0
    *("optimizer=adam", "method.outer=boost", "method.scale_lr=true"),
    *("method.decay_with_loss=false", "method.choose_workers=false"),
)


def row(task: str, path: str, *settings: str) -> dict[str, Any]:
    file = benchmark.ROOT / "examples" / task / "task.yaml"
    summary = benchmark.summary(benchmark.train(f"task={file}", f"data.path={path}", *settings))
    counters = [*summary["net"].get("counters_at_start", []), *summary["net"].get("counters", [])]
    return {
        "task": task,
        "settings": " ".join(settings),
        "accuracy": summary["accuracy"],
        "test_loss": summary["metrics"]["test_loss"],
        "samples": summary["samples_trained"],
        "changing_values": summary["parameters"],
        "bytes_a_job": summary["leader_bytes"] / sum(summary["jobs_per_worker"]),
        "constant_bytes_sent": summary.get("constant_bytes_sent"),
        "updates_and_jobs_mb": (summary["bytes_up"] + summary["bytes_down"]) / 1e6,
        "counted_by_tc_mb": sum(each["sent_bytes"] for each in counters) / 1e6 or None,
    }


if __name__ == "__main__":
    recordings, images = sys.argv[1:]
    slow = ("cluster=testbed", "net.mbps=10")
    rows = [
        row("spoken_digits", recordings, *slow, *rule, f"seed={seed}")
        for rule in ((), RELEASED_RULE)
        for seed in range(SEEDS)
    ]
    benchmark.publish("tasks", [*rows, row("fine_tune", images)])
