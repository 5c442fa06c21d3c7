"""The rules for going on from a checkpoint. They are the same in every runtime and protocol.

Jobs that were in flight at the stop are trained again, so each row still counts once an epoch.
Scores that were pending at a kill are missing from the curve. Without history/ a run still
resumes, but its run.h5 then lacks the earlier jobs.
"""

from dataclasses import asdict, replace
from typing import Any

from eddl.config import Config
from eddl.config.run import from_stored
from eddl.errors import listed, require
from eddl.nn.buffers import Constants, checksums
from eddl.node.ledger import ENDLESS, Holdings, Ledger
from eddl.record.folder import RunFolder
from eddl.record.hdf5 import (
    Checkpoint,
    Identity,
    Progress,
    open_hdf5,
    read_checkpoint,
    read_large_constants,
    stored_schema,
)

# These decide what is learnt. They may change, but the run is then no longer one experiment.
LEARNING = (
    *("lr", "data.partition", "data.alpha", "data.shards", "data.on_leader"),
    *("data.flip", "data.shift", "data.scaling", "data.deviations"),
)
NOT_OF_THE_RESULT = (
    *("out", "resume", "traceback", "faults", "cluster.needed_scale"),
    *("data.path", "data.test_path", "data.facts", "method.folder", "model.folder"),
)

Summary = dict[str, Any] | None


def resume(folder: RunFolder, config: Config, now: Identity) -> tuple[Checkpoint, list[str]]:
    """The checkpoint as this run goes on from it, and any warnings."""
    checkpoint, summary = read_checkpoint(folder.checkpoint), folder.read_summary()
    then = checkpoint.identity
    require(
        then.data_sha256 == now.data_sha256,
        f"The data differs from what the run in {config.out} began with. "
        "Resume on the same data, or choose another out.",
    )
    warnings = _renamed_columns(then.schema or _model_schema(folder), now, config)
    if summary:
        warnings += [each for each in summary["warnings"] if each.startswith("The run resumed")]
        warnings += [
            f"The run resumed with {key}={new}, but had {key}={old} until then. "
            "Its settings describe only the later part."
            for key, (old, new) in _changes(config, summary).items()
            if key in LEARNING
        ]
    assert now.rows
    applied = checkpoint.applied
    rows = then.rows or (summary["train_rows"] if summary else now.rows)
    # These two ledgers count epochs, which have other rows once a node's file has grown or gone.
    if config.method.protocol == "gossip" and applied:
        applied = [range(applied[0].stop // rows * now.rows)]
    elif config.is_federated and applied:
        applied = [range(applied[-1].stop * now.rows // rows)]
    elif then.holdings != now.holdings:
        applied = _divided_anew(applied, then, now)
    _require_not_past(config, checkpoint.progress, applied, now.rows, summary)
    constants = _constants(folder, then, now)
    identity = replace(now, run_id=then.run_id, constants=constants, checksums=then.checksums)
    return replace(checkpoint, identity=identity, applied=applied), warnings


def _constants(folder: RunFolder, then: Identity, now: Identity) -> Constants:
    """A copy on another host lacks the large ones, but the module may well build the same."""
    if not then.checksums:
        return then.constants or now.constants
    constants = (
        read_large_constants(folder.constants) if folder.constants.exists() else now.constants
    )
    require(
        checksums(constants) == then.checksums,
        f"{folder.constants} is missing or changed, and the module builds other frozen weights. "
        "Copy the file from the host where the run began.",
    )
    return constants


def _require_not_past(
    config: Config, progress: Progress, applied: list[range], rows: int, summary: Summary
) -> None:
    """A budget, or a federated run's last round, may have gone a little beyond its own length."""
    key, length = config.length
    epochs = max((span.stop for span in applied), default=0) / rows
    done = {"epochs": epochs, "rounds": progress.rounds}.get(key, progress.seconds)
    if config.method.budget or config.is_federated:
        earlier_key, earlier = (
            from_stored(Config, summary["config"]).length if summary else (key, length)
        )
        done = min(done, earlier) if earlier_key == key else done
    require(
        length >= done, f"The run in {config.out} is already past {key}={length:g}. Ask for more."
    )


def _divided_anew(applied: list[range], then: Identity, now: Identity) -> list[range]:
    """The nodes hold other rows than before, so all go on from where the slowest was."""
    rows = then.rows or now.rows
    assert rows and now.rows
    old = Ledger(rows, ENDLESS, applied, Holdings(then.holdings))
    done = (old.next_untrained(rank)[0] / count for rank, count in then.holdings.items())
    epochs = min(done, default=old.frontier / rows)
    if not now.holdings:
        return [span for span in [range(round(epochs * now.rows))] if span]
    new = Ledger(
        now.rows, ENDLESS, filter(None, [range(int(epochs) * now.rows)]), Holdings(now.holdings)
    )
    for rank, count in now.holdings.items():
        new.pass_over(rank, round(epochs * count))
    return new.applied


def is_finished(config: Config, summary: Summary) -> bool:
    """Whether the run with this summary did all that `config` asks."""
    if not summary or summary["status"] != "finished":
        return False
    ends = {config.length[0], "rounds", "target_accuracy", "target_loss", "stop_after_jobs"}
    return not _changes(config, summary).keys() & ends


def unused_settings(config: Config, summary: dict[str, Any]) -> list[str]:
    """Those that were given to a run that is finished."""
    more = config.length[0]
    earlier = summary["config"].get("without_effect", {})
    return [warning for key, warning in config.without_effect.items() if key not in earlier] + [
        f"{key}={new} had no effect, since the run is finished. Raise {more} to train on."
        for key, (_, new) in _changes(config, summary).items()
        if key not in (*NOT_OF_THE_RESULT, *config.without_effect)
    ]


def _changes(config: Config, summary: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    old, new = _flat(asdict(from_stored(Config, summary["config"]))), _flat(asdict(config))
    return {key: (old[key], value) for key, value in new.items() if old[key] != value}


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    del settings["without_effect"]
    groups = {name: each for name, each in settings.items() if isinstance(each, dict)}
    inner = {f"{name}.{key}": v for name, each in groups.items() for key, v in each.items()}
    return {name: each for name, each in settings.items() if name not in groups} | inner


def _model_schema(folder: RunFolder) -> dict[str, Any] | None:
    """For a checkpoint of version 1, which seldom has a schema."""
    if not folder.model.exists():
        return None
    with open_hdf5(folder.model, "model") as file:
        return stored_schema(file)


def _renamed_columns(then: dict[str, Any] | None, now: Identity, config: Config) -> list[str]:
    """The values are the same, or the data's hash would differ."""
    if not (then and now.schema):
        return []
    pairs = zip(then["feature_names"], now.schema["feature_names"], strict=False)
    renamed = {old: new for old, new in pairs if old != new}
    moved = [new for new in renamed.values() if new in renamed]
    require(
        not moved,
        f"The data differs from what the run in {config.out} began with: the names "
        f"{listed(moved)} stand over other columns. Restore the header, or choose another out.",
    )
    if not renamed:
        return []
    return [
        f"The run resumed with new names for the columns {listed(list(renamed))}. "
        "The model now asks for the new ones."
    ]
