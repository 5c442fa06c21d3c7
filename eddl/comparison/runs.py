"""The runs that folders and sweep tables hold, all in one form.

A run's bytes are `bytes_up` plus `bytes_down`, in which a push between two peers counts once. Its
energy along a curve is its mean power times the time. Partitions and splits of the same rows count
as one data set. Where each node reads its own file, only the columns and classes can be checked.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from math import nan
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from eddl.config import Config
from eddl.config.overrides import KEYS, as_text, groups, value_at
from eddl.config.run import from_stored
from eddl.errors import BadInput, EddlError, require
from eddl.parts import is_plugin
from eddl.record.folder import RunFolder
from eddl.sweep.records import SUFFIX, Record, record_of, stored_records
from eddl.sweep.table import Cells, stored_rows

SCORES = ("accuracy", "r2", "test_loss", "train_loss")
COSTS = ("seconds", "bytes", "rounds", "joules")
# Runs that differ only in these are repeats of one another.
INCIDENTAL = {
    *("seed", "data.seed", "data.name", "data.path", "out", "resume", "traceback", "tensorboard"),
    *("device.basis", "device.uncertainty"),
}
# The columns of a table that stand for settings, besides those that have a setting's name.
COLUMNS = {
    **{group: f"{group}.name" for group in groups()},
    **{name: name for name in ("case", "stragglers", "slowdown", "part", "scale")},
    "mbps": "net.mbps",
    "duplex": "net.duplex",
    "partition": "data.partition",
    "fraction": "method.fraction",
}
_TASK = ("name", "path", "label", "task", "even_odd", "community", "test_path", "loader")


@dataclass(frozen=True)
class Data:
    """What a run was trained and scored on."""

    name: str
    synthetic: bool
    sha256: str | None = None  # a table alone does not tell
    task: tuple[Any, ...] = ()  # the settings that say what is read and predicted
    split: tuple[Any, ...] = ()  # the others, which may change the digest too

    def is_like(self, other: "Data") -> bool:
        if not (self.sha256 and other.sha256):
            return self.name == other.name
        return self.sha256 == other.sha256 or (
            self.task == other.task and self.split != other.split
        )


@dataclass(eq=False)
class Run:
    """One finished run."""

    name: str
    settings: dict[str, str]
    seeds: tuple[str, ...]
    data: Data
    is_simulated: bool
    is_emulated: bool
    final: dict[str, float]  # each of SCORES and COSTS, or NaN
    curve: pd.DataFrame  # with those as its columns
    has_whole_curve: bool = True  # a table may have only a few of its points
    seconds_to_target: float = nan  # by its own target, and infinite if it missed that
    warnings: list[str] = field(default_factory=list)


def read(path: Path, left_out: list[str]) -> Iterator[Run]:
    """A run, a folder of runs or a sweep's table. What cannot be read is added to `left_out`."""
    try:
        if path.is_dir() and (folders := RunFolder.all_in(path)) and folders != [path]:
            for folder in folders:
                yield from read(folder, left_out)
        elif path.is_dir():
            yield _from_folder(path)
        elif not path.name.endswith(SUFFIX):  # that is read with its table
            yield from _from_table(path, left_out)
    except EddlError as error:
        left_out.append(str(error))
    except (KeyError, TypeError, ValueError, AttributeError, OSError) as error:
        left_out.append(f"{path} is damaged ({type(error).__name__}: {error}).")


def _from_folder(path: Path) -> Run:
    folder = RunFolder(path)
    summary = folder.read_summary() or {}
    require(summary or folder.events.exists(), f"{path} is no run's folder, and holds none.")
    require(summary, f"{path} has no readable summary.json.")
    require(summary["status"] != "failed", f"{path} failed: {summary.get('error')}")
    require(not folder.is_training(), f"{path} is still going, or was killed.")
    require(summary["status"] == "finished", f"{path} was interrupted. resume=true continues it.")
    return _from_record(str(path), record_of(path, summary), {})


def data_name(config: Config) -> str:
    data = config.data
    return PurePath(data.path or data.loader or "").name if data.name == "file" else data.name


def settings_of(config: Config) -> dict[str, str]:
    values = asdict(config)
    keys = [key for key in KEYS if key not in INCIDENTAL] + ["data.path"] * config.data.is_own
    return {key: text for each in keys for key, text in flat(each, value_at(values, each))}


def flat(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """A setting as text. One that holds options gives each of those."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from flat(f"{key}.{name}", each)
    else:
        yield key, f"{value:.12g}" if isinstance(value, float) else as_text(value)


def _from_record(name: str, record: Record, named: Mapping[str, str]) -> Run:
    summary = record["summary"]
    config = from_stored(Config, summary["config"])
    data = asdict(config.data) | ({} if config.data.name == "file" else {"path": None})
    task = tuple(data.pop(key) for key in _TASK)
    end = summary | summary["metrics"] | {"seconds": summary["train_seconds"]}
    final, curve = _measures(
        end, pd.DataFrame(record["curve"]), summary["topology"], config.method.protocol
    )
    return Run(
        name,
        {**named, **settings_of(config)},
        (str(config.seed), str(config.data.seed)),
        Data(
            data_name(config),
            summary["data"]["synthetic"],
            summary["data"]["sha256"],
            task,
            tuple(data.values()),
        ),
        summary["clock"] == "virtual",
        summary["emulated_devices"],
        final,
        curve,
        warnings=summary["warnings"],
    )


def _measures(
    end: Mapping[str, Any], curve: pd.DataFrame, topology: str, protocol: str
) -> tuple[dict[str, float], pd.DataFrame]:
    """The final figures and the curve, from the names that a summary and a history have."""
    columns = [*SCORES, *COSTS, "bytes_up", "bytes_down", "leader_bytes"]
    last = pd.DataFrame([{name: end.get(name) for name in columns}], dtype=float)
    rows = pd.concat([curve.reindex(columns=columns).astype(float), last], ignore_index=True)
    rows["bytes"] = rows.bytes_up + rows.bytes_down
    if protocol == "gossip":  # each push is in both
        rows["bytes"] = rows.bytes_up
    elif is_plugin(protocol):  # what passed between peers is in both, and not in the leader's
        rows["bytes"] = np.fmin(rows.bytes, (rows.bytes + rows.leader_bytes) / 2)
    elif topology.count("-") == 1:  # the first release counted only the leader's
        rows["bytes"] = rows.bytes.fillna(rows.leader_bytes)
    rows["joules"] = rows.seconds * (last.joules / last.seconds).iloc[0]
    rows["rounds"] = rows.rounds if last.rounds.notna().all() else nan
    rows = rows[[*SCORES, *COSTS]]
    return {name: float(rows[name].iloc[-1]) for name in rows.columns}, rows[:-1]


def _from_table(path: Path, left_out: list[str]) -> Iterator[Run]:
    require(path.exists(), f"{path} does not exist.")
    try:
        rows = stored_rows(path)
    except BadInput as error:
        raise BadInput(
            f"{path} is neither a run's folder nor a sweep's table, which is UTF-8 text that "
            "starts with the line sweep,scale,part,... and has commas between its cells."
        ) from error
    require(rows, f"{path} has no rows.")
    records, by_run = stored_records(path), dict[tuple[str, str], list[Cells]]()
    for row in rows:
        by_run.setdefault((row["run"], row["case"]), []).append(row)
    for (key, case), own in by_run.items():
        first, name = own[0], f"{path}, run {key}"
        try:
            require(first["status"] != "failed", f"{name} failed: {first['error']}")
            require(all(row["code"] for row in own), f"{name} is cut short.")
            if key in records:
                named = ({"case": case} if case else {}) | records[key]["labels"]
                run = _from_record(name, records[key], named)
            else:
                run = _from_rows(name, path, own)
            yield _extrapolated(run, own)
        except BadInput as error:
            left_out.append(str(error))
        except (KeyError, TypeError, ValueError) as error:
            left_out.append(f"{name} is damaged ({type(error).__name__}: {error}).")


def _extrapolated(run: Run, rows: Sequence[Cells]) -> Run:
    """Where a table extrapolates the time, the other figures of the few jobs do not go with it."""
    times = [float(row["train_seconds"]) for row in rows if row["extrapolated"].lower() == "true"]
    if not times:
        return run
    return replace(
        run,
        settings=run.settings | {"extrapolated": "true"},
        final=dict.fromkeys(run.final, nan) | {"seconds": max(times)},
        curve=run.curve[:0],
    )


def _from_rows(name: str, path: Path, rows: Sequence[Cells]) -> Run:
    """A table without its records has the settings that it varied, and some points of a curve."""
    scores = [row | {"seconds": row["at"]} for row in rows if row.get("shows") == "score"]
    ends = [row | {"seconds": row["train_seconds"]} for row in rows if row["train_seconds"]]
    require(scores or ends, f"{name} has neither a training time nor a curve.")
    end = max(ends or scores, key=lambda row: float(row["seconds"]))
    given = {COLUMNS.get(key, key): text for key, text in end.items() if text}
    known = {*KEYS, *COLUMNS.values()} - INCIDENTAL
    if end.get("reached") or end.get("rounds") or "." in end["epochs"]:
        known.remove("epochs")  # those that it happened to train
    if end.get("reached") and end.get("shows"):
        known.remove("rounds")
    options = tuple(f"{key}." for key in KEYS)
    settings = {key: text for key, text in given.items() if key in known or key.startswith(options)}
    figures = [{key: text or None for key, text in row.items()} for row in (*(scores or ends), end)]
    final, curve = _measures(
        figures[-1],
        pd.DataFrame(figures[:-1]),
        end["final_topology"] or end["topology"] or "1-N",
        "gossip" if end["method"] in ("gosgd", "edgegossip") else "jobs",
    )
    return Run(
        name,
        settings | {"table": str(path)},
        (end["seed"], end.get("data.seed") or "0"),
        Data(end["data"], end["synthetic"].lower() == "true"),
        end["clock"] == "virtual",
        end["emulated_devices"].lower() == "true",
        final,
        curve.sort_values("seconds"),
        bool(scores),
        float(end["seconds_to_target"] or "inf") if end.get("reached") else nan,
        [end["warnings"]] if end["warnings"] else [],
    )
