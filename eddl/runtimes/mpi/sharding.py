"""Every rank's part in loading data that stays on its node. No entry is ever sent."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from eddl.config import Config, from_dict
from eddl.data import Dataset, Entries, Schema, shards
from eddl.data.reconcile import Description
from eddl.errors import BadInput, EddlError, explain
from eddl.record.run import resumed_schema
from eddl.runtimes.mpi import world


class Abandoned(EddlError):
    """Rank 0 has left a collective call that the others are still in."""


def gather_data(config: Config, hosts: Sequence[dict[str, Any]]) -> tuple[Dataset, Entries]:
    """On rank 0: the data as a whole, and its own entries."""
    data = config.data
    if not data.is_own:  # before the others, so that a shared cache is filled once
        dataset, parts = shards.partitioned(data, config.holders, config.seed)
        for rank, digest in _ask(config, None, hosts).items():
            if digest != dataset.fingerprint():
                raise BadInput(f"Rank {rank} has other data than rank 0. Give every host the same.")
        return dataset, parts.get(0, dataset.train.none())
    paths = {host["rank"]: shards.path_of(data, host["rank"], host["host"]) for host in hosts}
    shard = shards.read_shard(data, paths[0]) if 0 in config.holders else None
    visible = shards.visible_shards(data, paths)
    answers = _ask(config, shard.description.to_dict() if shard else None, hosts)
    holders = {rank: Description.from_dict(answer) for rank, answer in answers.items()}
    dataset = shards.pooled(data, holders, visible, resumed_schema(config))
    return dataset, shard.entries(dataset.schema) if shard else dataset.train.none()


def load_own(settings: dict[str, Any], rank: int, host: str) -> Callable[[Schema], Entries]:
    """On any other rank: the way to its entries, once the common schema is known."""
    config = from_dict(Config, settings)
    try:
        if config.data.is_own:
            shard = shards.read_shard(config.data, shards.path_of(config.data, rank, host))
            answer, entries = shard.description.to_dict(), shard.entries
        else:
            dataset, parts = shards.partitioned(config.data, config.holders, config.seed)
            own = parts.get(rank, dataset.train.none())
            answer, entries = dataset.fingerprint(), lambda _: own  # type: ignore[assignment]
    except Exception as cause:
        error = explain(cause, config.traceback)
        world.all_gather({"failure": str(error), "is_input": isinstance(error, BadInput)})
        return _unreachable
    world.all_gather({"answer": answer})
    return entries


def _ask(config: Config, own: Any, hosts: Sequence[dict[str, Any]]) -> dict[int, Any]:
    """Rank 0 waits as long as the slowest board takes to read its file."""
    try:
        world.broadcast({"load": asdict(config), "ranks": [host["rank"] for host in hosts]})
        everything = world.all_gather({"answer": own})
    except KeyboardInterrupt as error:
        raise Abandoned("Interrupted.") from error
    answers = {}
    for host, said in zip(hosts, everything, strict=True):
        if "failure" in said:
            kind = BadInput if said["is_input"] else EddlError
            raise kind(f"Rank {host['rank']} on {host['host']}: {said['failure']}")
        if said["answer"] is not None:
            answers[host["rank"]] = said["answer"]
    return answers


def _unreachable(schema: Schema) -> Entries:
    raise AssertionError("rank 0 ends the job when a rank cannot read its data")
