"""Inside the testbed: run the workloads alone, beside training, and alone again.

python -m eddl.sweep.overhead.measure CONFIG_AS_JSON OPTIONS_AS_JSON TRAINING_COMMAND...
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from eddl.config import Config, from_dict
from eddl.errors import explain, report
from eddl.record.files import FORMAT_VERSION, write_atomically
from eddl.runtimes.signals import interrupt_on_stop
from eddl.sweep.overhead.node import Node
from eddl.sweep.overhead.options import MEASUREMENTS, Options
from eddl.sweep.overhead.training import Training
from eddl.sweep.overhead.workloads import WORKLOADS


def measure(config: Config, options: Options, command: Sequence[str]) -> dict[str, Any]:
    node = Node(options.rank(config), peer=config.workers + 1)

    def passes(count: int, seconds: int) -> list[dict[str, Any]]:
        return [node.measure(name, seconds) for _ in range(count) for name in WORKLOADS]

    alone = passes(options.repeats - options.repeats // 2, options.alone_seconds)
    training = Training(config, command)
    training.await_updates()
    node.adopt_processes()
    undisturbed = node.measure(None, options.seconds)
    beside = passes(options.repeats, options.seconds)
    training.await_updates()  # so that the jobs in flight during the last window are on record
    training.stop()
    alone += passes(options.repeats // 2, options.alone_seconds)
    return {
        "format_version": FORMAT_VERSION,
        "options": asdict(options),
        "rank": options.rank(config),
        "training_began": training.began,
        "undisturbed": undisturbed,
        "beside": beside,
        "alone": alone,
    }


def main(config_json: str, options_json: str, *command: str) -> int:
    config = from_dict(Config, json.loads(config_json))
    try:
        interrupt_on_stop()
        measured = measure(config, Options(**json.loads(options_json)), command)
        text = json.dumps(measured, indent=2)
        write_atomically(Path(str(config.out), MEASUREMENTS), f"{text}\n".encode())
    except (Exception, KeyboardInterrupt) as error:
        return report(explain(error, config.traceback))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
