"""The demonstration of adaptive aggregation: the viewer picks the data case and the delay.

A new data case starts the run anew. A new delay saves the run and resumes it, so the curves go on
and τ climbs again from 1. Every open page shows the same run. The runs are deleted at the end.
"""

import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from eddl.config import Config
from eddl.data.download import is_at_hand
from eddl.errors import require
from eddl.record.folder import RunFolder
from eddl.use.training import BackgroundTraining
from eddl.watch.view import View

CASES = ("uniform", "by_class", "full", "mixed")
MOST_DELAY_MS = 1000
_SETTINGS = (
    *("method=adaptive_tau", "model=svm", "workers=4", "data.on_leader=true", "batch_size=100"),
    *("step_ms=16.66", "method.budget_seconds=60", "score_every_epochs=0.2"),
    *("data.partition=uniform", "model.bias=false"),  # the SVM of Wang et al.
)


def demo_settings(given: Sequence[str]) -> list[str]:
    """Even against odd on MNIST if that is at hand, and else synthetic data. Nothing is fetched."""
    keys = dict(each.lstrip("+").partition("=")[::2] for each in given)
    for key in ("out", "resume"):
        require(key not in keys, f"The demo keeps no results. Leave out {key}.")
    data = keys.get("data", "mnist" if "data.path" in keys or is_at_hand("mnist") else "synthetic")
    even_odd = ["data.even_odd=true"] if data == "mnist" else []
    return [*_SETTINGS, f"data={data}", *even_odd, *given]


class Demo:
    """A background training that starts anew, or resumes, whenever the viewer's choice changes."""

    title = "the demo"

    def __init__(self, settings: Sequence[str], config: Config) -> None:
        require(
            config.data.partition in CASES and config.net.delay_ms <= MOST_DELAY_MS,
            f"The demo's data.partition is one of {', '.join(CASES)}, "
            f"and its delay is up to {MOST_DELAY_MS} ms.",
        )
        self._settings = settings
        self._choice: dict[str, Any] = {
            "case": config.data.partition,
            "delay_ms": config.net.delay_ms,
        }
        self._starts_anew = False  # at the next switch
        self._training: BackgroundTraining | None = None
        self._switcher = ThreadPoolExecutor(1, "demo")  # its thread outlives each training
        self._lock, self._wanted, self._done = threading.Lock(), 0, 0

    def __enter__(self) -> Self:
        self._scratch = tempfile.TemporaryDirectory(prefix="eddl-demo-")
        self._folder = Path(self._scratch.name, "0")
        self._view = View(self._folder)
        self.choose(self._choice)
        return self

    def __exit__(self, *_: object) -> None:
        self._wanted += 1  # so that switches which are waiting are passed over
        self._switcher.submit(self._stop)
        self._switcher.shutdown()
        self._scratch.cleanup()

    def choose(self, change: Any) -> None:
        """What it leaves out stays as it is. If it changes nothing, the run starts again."""
        with self._lock:
            choice = self._choice | change if isinstance(change, dict) else {}
            delay = choice.get("delay_ms")
            require(
                isinstance(delay, int | float)
                and 0 <= delay <= MOST_DELAY_MS
                and choice["case"] in CASES
                and len(choice) == len(self._choice),
                f"Send a case, one of {', '.join(CASES)}, or a delay_ms from 0 to {MOST_DELAY_MS}.",
            )
            is_whole = len(change) != 1  # one control alone may only repeat another page's change
            if choice == self._choice and not is_whole:
                return
            self._starts_anew |= choice == self._choice or choice["case"] != self._choice["case"]
            self._choice = {"case": choice["case"], "delay_ms": float(choice["delay_ms"])}
            self._wanted += 1
            self._switcher.submit(self._switch, self._wanted)

    def state(
        self, until: float = 1.0, with_samples: bool = True, chosen: str = ""
    ) -> dict[str, Any]:
        is_switching, training = self._done != self._wanted, self._training
        state = self._view.state(until, with_samples)
        state |= {"title": "Adaptive aggregation", "demo": self._choice}
        if is_switching or (training and training.is_running and state["status"] == "interrupted"):
            state["status"] = "switching"
        elif training and training.error:
            state |= {"status": "failed", "error": training.error}
        return state

    def _switch(self, number: int) -> None:
        """A new delay goes on with the same model, and leaves a finished run as it is."""
        with self._lock:
            if number != self._wanted:
                return
            choice, starts_anew, self._starts_anew = self._choice, self._starts_anew, False
        self._stop()
        summary = None if starts_anew else RunFolder(self._folder).read_summary()
        status = summary and summary["status"]
        if status not in ("interrupted", "finished"):
            self._folder = self._folder.with_name(str(number))
            self._view = View(self._folder)
        if status != "finished":
            own = f"data.partition={choice['case']}", f"net.delay_ms={choice['delay_ms']}"
            settings = [*self._settings, *own, f"resume={status == 'interrupted'}"]
            self._training = BackgroundTraining(settings, self._folder)
        else:
            self._training = None
        self._done = number

    def _stop(self) -> None:
        if self._training:
            self._training.stop()
