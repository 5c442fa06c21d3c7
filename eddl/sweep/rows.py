"""A point's rows in the table: what describes it, and what its procedure measured."""

import re
from pathlib import PurePath

from eddl.record.folder import RunFolder
from eddl.sweep.cache import Cache, code_version, key_of
from eddl.sweep.point import Point, Row

# A table is published, so of a path it keeps only the last name.
FOLDERS = re.compile(r"(?<![\w.)])/(?:[^\s/]+/)+")


def measured_rows(point: Point, cache: Cache) -> list[Row]:
    rows = point.procedure.rows(point, cache.folder(point))
    outcome: Row = {"status": "finished", "warnings": " ".join(warnings_of(point, cache))}
    if point.config.target_accuracy and (summary := RunFolder(cache.folder(point)).read_summary()):
        seconds = summary["seconds_to_target"]
        outcome |= {"seconds_to_target": seconds, "reached": seconds is not None}
    return [_public(point, {**_describe(point), **outcome, **row}) for row in rows]


def warnings_of(point: Point, cache: Cache) -> list[str]:
    """A procedure that trains nothing has none."""
    summary = RunFolder(cache.folder(point)).read_summary()
    return list(summary["warnings"]) if summary else []


def failed_row(point: Point, error: str) -> Row:
    return _public(point, {**_describe(point), "status": "failed", "error": error})


def _describe(point: Point) -> Row:
    config, work = point.config, point.work
    asked = config.topology or config.method.default_topology
    grouped = asked == "auto" or not config.first_topology().is_flat
    shown_below = ("net.duplex", None if isinstance(config.net.mbps, list) else "net.mbps")
    return {
        **{key: text for key, text in point.varied.items() if key not in shown_below},
        "part": point.part,
        "case": point.case,
        "cluster": config.cluster.name,
        "clock": point.clock,
        "data": PurePath(config.data.path or "").name
        if config.data.name == "file"
        else config.data.name,
        "synthetic": work.synthetic,
        "model": config.model.name,
        "device": config.device.name,
        "emulated_devices": point.clock == "virtual" or config.step_ms_of(1) is not None,
        "method": config.method.name,
        "topology": asked if grouped else None,
        "dispatch": config.dispatch,
        "workers": config.workers,
        "stragglers": 0,
        "mbps": config.net.rate_of(0),
        "duplex": config.net.duplex,
        "batch_size": config.batch_size,
        "seed": config.seed,
        "epochs": config.epochs,
        "extrapolated": False,
        "train_rows": work.train_rows,
        "test_rows": work.test_rows,
        "run": key_of(point),
        "code": code_version(point.procedure_name),
        **point.labels,
    }


def _public(point: Point, row: Row) -> Row:
    def without_folders(text: str) -> str:
        for path in filter(None, (point.config.data.path, point.config.hostfile)):
            text = text.replace(path, PurePath(path).name)  # these may hold spaces
        return FOLDERS.sub("", text)

    return {key: without_folders(v) if isinstance(v, str) else v for key, v in row.items()}
