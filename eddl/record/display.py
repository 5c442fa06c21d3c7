"""What the user sees of a run: a bar on a terminal, plain lines elsewhere, and a summary."""

import time
from contextlib import suppress
from datetime import timedelta
from math import isnan
from pathlib import PurePath
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar

from eddl.errors import printable
from eddl.record.hdf5 import Progress
from eddl.record.journal import Score

BAR_SECONDS = 0.2
LINE_SECONDS = 10.0  # between plain lines within an epoch

METRICS = {
    "accuracy": "accuracy",
    "unseen_accuracy": "without duplicates",
    "macro_f1": "macro-F1",
    "recall": "recall",
    "precision": "precision",
    "detection_accuracy": "detection accuracy",
}
OTHER_METRICS = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "test_loss": "test loss"}

ANNOUNCEMENTS = {
    "saturation": "the leader's link saturates at {size} workers",
    "bandwidth": "the link's speed changed: workers over sync time went from {buc_before:.1f} to "
    "{buc:.1f}",
    "split": "split into {topology}, predicted {predicted_gain:.2f} times as fast",
    "regroup": "regrouped into {topology}, predicted {predicted_gain:.2f} times as fast",
    "merge": "merged into {topology}, predicted {predicted_gain:.2f} times as fast",
    "gain": "{topology} is {achieved_gain:.2f} times as fast",
    "undo": "that is slower, so going back to {topology}",
    "straggler": "a round went on without rank {rank}, which is late",
    "balance": "rank {rank} trains {ratio:.0%} of its entries",
    "balancing_halted": "too many platforms have failed, so the shares stay as they are",
    "fault": "fault: {fault} of rank {rank}",
    "loss": "lost rank {rank}",
    "leave": "rank {rank} stands by",
    "join": "rank {rank} joined",
    "idle": "trains on {workers} of {present} workers, since more would cost accuracy or gain no "
    "time. method.choose_workers=false uses all.",
    "refit": "going on as {topology}",
    "waiting": "no worker is left: waiting {seconds:g} s for one",
    "handover": "rank {rank} leads now",
    "restart": "restarted with {workers} workers, since {cause}",
    "drift": "the nodes drift apart (correlation {drift:.2f}), so they send gradients from now on",
    "synchrony": "switched to {aggregation}",
    "tuned": "at {mbps:,.1f} Mbps and {step_ms:,.0f} ms a step, chose "
    "{local_steps:.2g} local steps, updates of {update_bytes:,} bytes (codec {codec}), "
    "lr {lr:.2g} and an outer boost of {outer_boost:.1f}",
}


def say(text: str) -> None:
    with suppress(OSError):  # a closed terminal or pipe must not cost the run
        print(text, flush=True)


class Display:
    """A run's progress and events, as the terminal shows them."""

    def __init__(self, rows: int, length: tuple[str, float], columns: int | None) -> None:
        """`columns` is the terminal's width, or None if the output does not reach one."""
        self._rows = rows
        self._unit, self._total = length
        self._shown_at = time.monotonic()
        self._shown_stage = 0
        self._bar = None
        if columns:
            self._bar = Bar(
                TextColumn("{task.description}"),
                BarColumn(bar_width=None),
                TaskProgressColumn(),
                TimeRemainingColumn(),
                console=Console(force_terminal=True, width=columns),
                auto_refresh=False,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task("starting", total=self._total)

    def update(self, progress: Progress, loss: float | None, score: Score | None) -> None:
        epochs = progress.samples / self._rows
        done = {"epochs": epochs, "rounds": progress.rounds}.get(self._unit, progress.seconds)
        stage = int(done if self._unit == "epochs" else 10 * done / self._total)
        waited = time.monotonic() - self._shown_at
        if stage == self._shown_stage and waited < (BAR_SECONDS if self._bar else LINE_SECONDS):
            return
        self._shown_at, self._shown_stage = time.monotonic(), stage
        text = f"round {done}" if self._unit == "rounds" else f"epoch {epochs:.1f}"
        if self._unit in ("epochs", "rounds"):
            text += f"/{self._total}"
        if loss is not None:
            text += f"  loss {loss:.3f}"
        if score:
            shown = f"R² {score.r2:.3f}" if isnan(score.accuracy) else f"{score.accuracy:.1%}"
            text += f"  last score {shown}"
        if self._bar:
            with suppress(OSError):
                if not self._bar.live.is_started:
                    self._bar.start()
                    self._bar.console.show_cursor()  # a killed rank could not bring it back
                self._bar.update(self._task, completed=done, description=text, refresh=True)
        else:
            say(f"{timedelta(seconds=round(progress.seconds))}  {text}")

    def announce(self, event: dict[str, Any]) -> None:
        if event["kind"] in ANNOUNCEMENTS and None not in event.values():
            text = f"{timedelta(seconds=round(event['at']))}  {ANNOUNCEMENTS[event['kind']]}"
            if self._bar:
                with suppress(OSError):
                    self._bar.console.print(text.format(**event), highlight=False)
            else:
                say(text.format(**event))

    def close(self) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()


def describe_start(about: dict[str, Any], length: tuple[str, float]) -> str:
    config, data = about["config"], about["data"]
    return "\n".join(
        [
            f"Training {config['model']['name']} ({about['parameters']:,} parameters) on "
            f"{data['train_rows']:,} entries of {_data_name(about)}: method "
            f"{config['method']['name']}, {_count(config['workers'], 'worker')}, "
            f"{_length(*length)}",
            *(f"note: {note}" for note in [*data["notes"], *_pretence(about)]),
            *describe_warnings(about["warnings"]),
        ]
    )


def _length(unit: str, value: float) -> str:
    return _count(int(value), unit[:-1]) if unit in ("epochs", "rounds") else f"{value:g} s"


def _pretence(about: dict[str, Any]) -> list[str]:
    if about["config"]["cluster"]["name"] == "sim":
        return ["All times are simulated."]
    notes = ["The devices' speed is emulated."] if about["emulated_devices"] else []
    if (scale := about["time_scale"]) != 1:
        notes.append(
            f"Devices and links take {scale:g} times as long as the real ones, and all times are "
            f"divided by {scale:g}."
        )
    return notes


def describe_end(summary: dict[str, Any]) -> str:
    seconds = "simulated seconds" if summary["clock"] == "virtual" else "seconds"
    rows = {
        name: f"{summary['metrics'][key]:.2%}"
        for key, name in METRICS.items()
        if summary["metrics"].get(key) is not None
    }
    others = {k: x for k, x in summary["metrics"].items() if k not in (*METRICS, "largest_class")}
    rows |= {
        printable(OTHER_METRICS.get(k, k)): f"{x:.4g}" for k, x in others.items() if x is not None
    }
    if known := [each for each in summary.get("node_accuracy") or () if each is not None]:
        rows["on each node"] = f"{min(known):.2%} to {max(known):.2%}"
    rows[seconds] = f"{summary['train_seconds']:,.1f}"
    if summary.get("time_scale", 1) != 1:
        rows["time scale"] = f"{summary['time_scale']:g} wall seconds for each of these"
    if summary.get("joules"):
        rows["modelled energy"] = f"{summary['joules']:,.0f} J"
    if target := _target(summary["config"]):
        reached = summary["seconds_to_target"]
        rows[f"to {target}"] = "not reached" if reached is None else f"{reached:,.1f} {seconds}"
    if summary["topology"].count("-") > 1:
        rows["topology"] = summary["topology"]
    if summary["saturation_size"]:
        rows["saturates at"] = _count(summary["saturation_size"], "worker")
    if summary["config"].get("rounds") or summary["config"]["method"].get("local_epochs"):
        rows["rounds"] = f"{summary['rounds'] or 'none'}"
    rows["samples trained"] = f"{summary['samples_trained']:,}"
    megabytes = summary["leader_bytes"] / 1e6
    rows["leader traffic"] = f"{megabytes:,.{1 if megabytes >= 1 else 3}f} MB"
    rows["results"] = summary["config"]["out"]
    return "\n".join(
        [
            f"Finished on {_data_name(summary)}",
            *(f"  {name:<19} {value}" for name, value in rows.items()),
            *describe_warnings(summary["warnings"]),
        ]
    )


def _target(config: dict[str, Any]) -> str | None:
    score, loss = config["target_accuracy"], config.get("target_loss")
    if score:
        return f"R² {score:g}" if config["data"].get("task") == "regression" else f"{score:.1%}"
    return None if loss is None else f"loss {loss:g}"


def describe_warnings(warnings: list[str]) -> list[str]:
    return [printable(f"warning: {warning}") for warning in warnings]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _data_name(about: dict[str, Any]) -> str:
    data = about["data"]
    if data["name"] == "file":
        return PurePath(about["config"]["data"]["path"]).name
    return "synthetic data" if data["synthetic"] else str(data["name"])
