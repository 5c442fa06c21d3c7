"""The life of a rank that works. It imports neither Hydra nor HDF5, and reads no data file."""

from typing import Any, NoReturn

from eddl.config import Config, from_dict
from eddl.data import Entries, Schema
from eddl.errors import EddlError, explain, report
from eddl.nn import build_model
from eddl.roles.node import build_node
from eddl.runtimes import heap
from eddl.runtimes.host import Usage, use_threads
from eddl.runtimes.keeper import Keeper
from eddl.runtimes.mpi import world
from eddl.runtimes.mpi.port import MpiPort
from eddl.runtimes.mpi.probe import probe_links
from eddl.runtimes.pace import Pace
from eddl.runtimes.signals import StopSignal

CODED_MODEL_COPIES = 9  # that a worker's jobs need under a codec


def work(rank: int, host: dict[str, Any]) -> NoReturn:
    signal = StopSignal()
    stop: dict[str, Any] = {}

    def noticed(source: int, notice: dict[str, Any]) -> None:
        if "checkpoint" in notice:
            keeper.save(notice["checkpoint"])
        else:
            stop.update(notice)

    where = f"Rank {rank} on {host['host']}"
    try:
        world.all_gather(host)
        setup = world.broadcast()
        if setup is None:
            world.leave(0, together=True)  # rank 0 reports why, and its exit code is the job's
        config = from_dict(Config, setup["config"])
        schema = Schema.from_dict(setup["schema"])
        use_threads(setup["threads"][rank])
        entries = Entries(world.broadcast_array(), world.broadcast_array())
        model = build_model(config.model, schema.shape, len(schema.classes))
        if config.net.mbps:
            world.all_gather(None)
            probe_links(config)
        world.all_gather(None)
        port = MpiPort(Pace(config, rank, model.size), noticed)
        node = build_node(port, config, model, schema, entries)
        port.roles.append(node)
        keeper = Keeper(node, config, model.size, setup["version"])
        if node.uplink:
            heap.claim(CODED_MODEL_COPIES * 4 * model.size)
        world.all_gather(None)
    except Exception as error:
        world.leave(report(EddlError(f"{where}: {explain(error)}")), together=False)

    usage = Usage()
    port.set_clock(setup["seconds"])
    try:
        port.run(until=lambda: bool(stop) or signal.received)
        if not stop:
            port.notify(0, interrupt=True)
            port.run(until=lambda: bool(stop))
    except Exception as error:
        port.silence()
        port.notify(0, failure=f"{where}: {explain(error, config.traceback)}")
        port.run(until=lambda: bool(stop))
    about = {"pace_overrun": port.pace_overrun, "residual_restored": keeper.restored}
    port.notify(0, usage={**usage.read(), **about})
    keeper.settle()
    # Rank 0 ends the job if closing takes too long. This deadline is for when it is gone.
    closed = port.close(stop["close_seconds"] + 60)
    world.leave(0 if closed else 1, together=closed)
