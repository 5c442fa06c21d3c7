"""How the ranks set up together: their own data, their parts, and the weights that they share."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any

from mpi4py import MPI

from eddl.config import Config, from_dict
from eddl.data import Dataset, Schema
from eddl.devices.workload import Workload
from eddl.errors import BadInput, EddlError, explain
from eddl.nn import Model
from eddl.nn.buffers import checksums, constants_of, with_constants
from eddl.nn.models import model_for
from eddl.nn.network import Network
from eddl.node.compression import Origin
from eddl.node.held_out import HeldOut
from eddl.node.ledger import Holdings
from eddl.node.node import NodeContext
from eddl.protocols import Rank, try_parts
from eddl.runtimes.device import HostDevice
from eddl.runtimes.mpi import world
from eddl.runtimes.mpi.port import MpiPort, Notice
from eddl.runtimes.pace import Pace
from eddl.runtimes.recovery import workers_of


class MpiRank(Rank):
    """One of MPI's ranks, set up for training. All make theirs at the same point of starting."""

    def __init__(
        self,
        config: Config,
        hosts: list[dict[str, Any]],
        model: Model,
        own_data: Dataset,
        holdings: Holdings | None,
        on_notice: Callable[[int, Notice], None],
        workload: Workload,
    ) -> None:
        """`hosts` describes each of MPI's ranks."""
        own, ranks = hosts[MPI.COMM_WORLD.rank], [host["rank"] for host in hosts]
        pids = [host["pid"] for host in hosts if host["kernel_id"] == own["kernel_id"]]
        pace = Pace(config, own["rank"], workload)
        networked = any(host["host"] != own["host"] for host in hosts)
        device = HostDevice(config, own["rank"], pace, pids, networked)
        world.connect_to_rank_0()
        self.constant_bytes_sent = _share_constants(model)
        origin, self.first_weights_sent = _shared_origin(model, config)
        latency_seconds = config.net.latency_ms / 1000 if own.get("lacks_netem") else 0.0
        is_serial = config.net.sends == "serial"
        self.port = MpiPort(
            pace, on_notice, ranks, device, config.time_scale, latency_seconds, is_serial
        )
        workers, size = workers_of(ranks, config), 4 * model.size
        schema, held_out = own_data.schema, None
        if config.data.is_own and len(own_data.test):
            scoring = model_for(config.model, schema)
            held_out = HeldOut(with_constants(scoring, constants_of(model)), own_data)
        context = NodeContext(
            config, model, schema, own_data.train, workers, size, holdings, origin, held_out
        )
        super().__init__(self.port, context)


def _share_constants(model: Model) -> int:
    """Rank 0's hold, since a module may have drawn its own at random. Returns the bytes sent."""
    own, is_source = constants_of(model), MPI.COMM_WORLD.rank == 0
    held = checksums(own)
    if not (wanted := world.broadcast(held)):
        return 0
    differing = [name for name, checksum in wanted.items() if held.get(name) != checksum]
    names = sorted({*chain(*world.all_gather(differing))})
    for name in names:
        with_constants(model, {name: world.broadcast_array(own[name] if is_source else None)})
    return sum(own[name].nbytes for name in names)


def _shared_origin(model: Model, config: Config) -> tuple[Origin | None, bool]:
    """The weights that a codec's mirrors start from, and whether they had to be sent.

    Each rank makes them from the seed, but another processor or libc may round them differently.
    """
    if not config.method.is_coded:
        return None, False
    weights = model.initial_weights(config.seed)
    # Making a PyTorch module's would seed the generator that a step may be using.
    is_pure = isinstance(model, Network)
    origin = Origin(weights, partial(model.initial_weights, config.seed) if is_pure else None)
    if len(set(world.all_gather(origin.checksum))) == 1:
        return origin, False
    return Origin(world.broadcast_array(None if MPI.COMM_WORLD.rank else weights)), True


class Abandoned(EddlError):
    """The failure of rank 0 to stay in a collective call that the others are still in."""


def gather_data(config: Config, hosts: Sequence[dict[str, Any]]) -> tuple[Dataset, Dataset]:
    """On rank 0: the data as a whole, and its own part."""
    from eddl.data import shards
    from eddl.data.shards import Description
    from eddl.record.run import resumed_schema

    data = config.data
    if not data.is_own:  # before the others, so that a shared cache is filled once
        dataset, parts = shards.partitioned(data, config.holders, config.seed)
        load_everywhere(dataset, config, hosts)
        return dataset, parts.get(0) or replace(dataset, train=dataset.train.none())
    shard = shards.read_shard(data, 0, hosts[0]["host"]) if 0 in config.holders else None
    described = shard.description.to_dict() if shard else None
    answers = ask_ranks({"load": True}, config, described, hosts)
    holders = {rank: Description.from_dict(answer) for rank, answer in answers.items()}
    dataset = shards.pooled(data, holders, resumed_schema(config))
    return dataset, shard.dataset(dataset.schema) if shard else dataset


def load_everywhere(dataset: Dataset, config: Config, hosts: Sequence[dict[str, Any]]) -> None:
    """On rank 0: have every rank read this data for itself."""
    for rank, digest in ask_ranks({"load": True}, config, None, hosts).items():
        if digest != dataset.fingerprint():
            raise BadInput(f"Rank {rank} has other data than rank 0. Give every host the same.")


def answer(question: dict[str, Any], rank: int, host: str) -> Callable[[Schema], Dataset] | None:
    """On any other rank. If asked to load its data, it returns the way to its entries."""
    config, said, entries = from_dict(Config, question["config"]), None, None
    try:
        if "parts" in question:
            schema = Schema.from_dict(question["parts"])
            try_parts(config, model_for(config.model, schema), rank)
        else:
            said, entries = _load(config, rank, host)
    except Exception as cause:
        error = explain(cause, config.traceback)
        world.all_gather({"failure": str(error), "is_input": isinstance(error, BadInput)})
    else:
        world.all_gather({"answer": said})
    return entries


def _load(config: Config, rank: int, host: str) -> tuple[Any, Callable[[Schema], Dataset]]:
    from eddl.data import shards  # only a rank with data of its own needs the readers
    from eddl.data.load import load_dataset

    if config.data.is_own:
        shard = shards.read_shard(config.data, rank, host)
        return shard.description.to_dict(), shard.dataset
    if config.keeps_data_on_nodes:
        dataset, parts = shards.partitioned(config.data, config.holders, config.seed)
        own = parts[rank]
    else:  # a user's Dataset, which is too large to relay
        own = dataset = load_dataset(config.data, rank)
    return dataset.fingerprint(), lambda schema: replace(own, schema=schema)


def ask_ranks(
    question: dict[str, Any], config: Config, own: Any, hosts: Sequence[dict[str, Any]]
) -> dict[int, Any]:
    """Their answers, or the first one's failure. Rank 0 waits as long as the slowest takes."""
    try:
        world.broadcast({**question, "config": asdict(config), "ranks": [h["rank"] for h in hosts]})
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
