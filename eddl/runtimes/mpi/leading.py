"""How rank 0 starts: as manager it reads the data and relays it, and then it leads."""

import signal
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, NoReturn

from mpi4py import MPI

from eddl.config import Config
from eddl.errors import EddlError, explain, report, require
from eddl.policies.tuner import for_crowded_cores
from eddl.record.restart import ranks_of
from eddl.record.run import Run
from eddl.runtimes.beacon import Beacon
from eddl.runtimes.conditions import rate_warnings
from eddl.runtimes.host import outnumber_cores, share_of_cores, use_threads
from eddl.runtimes.mpi import world
from eddl.runtimes.mpi.leadership import Leadership
from eddl.runtimes.mpi.probe import probe_links, require_shaped
from eddl.runtimes.mpi.sharding import Abandoned, gather_data
from eddl.runtimes.signals import interrupt_on_stop
from eddl.runtimes.site import Site


def lead(
    configure: Callable[[], Config],
    host: dict[str, Any],
    columns: int | None,
    site: Site | None = None,
    beacon: Beacon | None = None,
) -> NoReturn:
    beacon = beacon or Beacon()
    try:
        code, together = _lead(configure, world.all_gather(host), columns, site, beacon)
    except world.Broken as error:
        if beacon.attempt:
            beacon.say(broken=str(error))
            world.leave(1, together=False, supervised=True)
        code, together = (
            report(EddlError(f"{error}. Check the hosts, then resume=true goes on.")),
            False,
        )
    beacon.say(ended=code, together=together)
    world.leave(code, together, supervised=beacon.attempt is not None)


def _lead(
    configure: Callable[[], Config],
    hosts: list[dict[str, Any]],
    columns: int | None,
    site: Site | None,
    beacon: Beacon,
) -> tuple[int, bool]:
    """The exit code, and whether every rank is ready to exit."""
    config, attempt = None, beacon.attempt
    for host, rank in zip(
        hosts, ranks_of(attempt.hosts if attempt else range(len(hosts))), strict=True
    ):
        host["rank"] = rank
    try:
        interrupt_on_stop()
        beacon.say(gathered=True)
        _require_alike(hosts)
        config = configure()
        if attempt and attempt.out:
            config = replace(config, out=attempt.out, resume=True)
        dataset, own = None, None
        if config.method.keeps_data_on_nodes:
            dataset, own = gather_data(config, hosts)
        restart, run_id = (attempt.restart, attempt.run_id) if attempt else (None, None)
        run = Run(config, columns, restart, run_id, dataset)
    except world.Broken:
        raise
    except Abandoned as error:
        return report(error), False
    except (Exception, KeyboardInterrupt) as error:
        code = report(explain(error, bool(config and config.traceback)))
        world.broadcast(None)
        return code, True
    try:
        beacon.say(out=run.config.out, run_id=run.id)
        if attempt and attempt.copied and not run.folder.checkpoint.exists():
            beacon.say(disk_lost=True)
            raise world.Broken("Rank 0 has lost the run's folder")
        if run.is_finished:
            world.broadcast(None)
            return run.recall(), True
        # mpirun sends this when a worker has aborted, and that worker has said why.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        fitted = _fitted(run.config, hosts)
        _relay(run, fitted, hosts, probing=not (attempt and attempt.restart))
        return Leadership(run, fitted, hosts, site, beacon, own).train()
    except world.Broken:
        raise
    except MPI.Exception as error:
        raise world.Broken.by(error) from error
    except (Exception, KeyboardInterrupt) as error:
        return report(explain(error, config.traceback)), False


def _require_alike(hosts: list[dict[str, Any]]) -> None:
    for host in hosts:
        require(
            host["eddl"] == hosts[0]["eddl"],
            f"{host['host']} has EDDL {host['eddl']}, but {hosts[0]['host']} has "
            f"{hosts[0]['eddl']}. Install the same version on every host.",
        )


def _fitted(config: Config, hosts: list[dict[str, Any]]) -> Config:
    """It is not stored, since a run may resume on other hosts."""
    paced = any(map(config.step_ms_of, config.worker_ranks))
    crowded = config.workers and not paced and outnumber_cores(hosts[1:])
    return replace(config, method=for_crowded_cores(config.method)) if crowded else config


def _relay(run: Run, config: Config, hosts: list[dict[str, Any]], probing: bool) -> None:
    """Workers prefetch every entry, so that a job need only name its batch."""
    # The number of threads changes the last bits of a product, and the simulator uses one.
    asked = config.threads or config.cluster.name == "testbed"
    threads = [int(asked) or share_of_cores(hosts, place) for place in range(len(hosts))]
    for host, count in zip(hosts, threads, strict=True):
        host["blas_threads"] = count
    use_threads(threads[0])
    probing &= bool(config.net.mbps)
    setup = {"config": asdict(config), "schema": run.dataset.schema.to_dict(), "hosts": hosts}
    world.broadcast({**setup, "version": run.model.version, "probing": probing})
    if not config.method.keeps_data_on_nodes:
        world.broadcast_array(run.dataset.train.features)
        world.broadcast_array(run.dataset.train.labels)
    if probing:
        world.all_gather(None)  # the relay is over, so the links are idle
        probes = probe_links(config)
        require_shaped(probes)
        run.about["net"]["measured"] = probes
        run.about["warnings"] += rate_warnings(probes)
    world.all_gather(None)  # making a port blocks, so all should get there together
