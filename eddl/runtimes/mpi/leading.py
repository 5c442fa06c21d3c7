"""The life of rank 0. As manager it reads the data and relays it, and then it leads."""

import signal
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, NoReturn

from eddl.config import Config
from eddl.errors import EddlError, explain, report, require
from eddl.policies.tuner import for_crowded_cores
from eddl.record.run import Run
from eddl.roles.leader import Leader
from eddl.roles.node import build_node
from eddl.runtimes import heap
from eddl.runtimes.conditions import counted_since, pace_warnings, rate_warnings, schedule_rates
from eddl.runtimes.host import Usage, outnumber_cores, share_of_cores, use_threads
from eddl.runtimes.mpi import world
from eddl.runtimes.mpi.port import MpiPort
from eddl.runtimes.mpi.probe import probe_links, require_shaped
from eddl.runtimes.pace import Pace
from eddl.runtimes.signals import StopSignal, interrupt_on_stop
from eddl.runtimes.site import Site

# How long transfers in flight get to end. The results are on disk by then.
CLOSE_SECONDS = 60.0
HASTY_CLOSE_SECONDS = 3.0
CODED_MODEL_COPIES = 24  # that the updates of a round and the snapshots need


def lead(
    configure: Callable[[], Config],
    host: dict[str, Any],
    columns: int | None,
    site: Site | None = None,
) -> NoReturn:
    hosts = world.all_gather(host)
    config = None
    try:
        interrupt_on_stop()
        _require_alike(hosts)
        config = configure()
        run = Run(config, columns)
    except (Exception, KeyboardInterrupt) as error:
        code = report(explain(error, bool(config and config.traceback)))
        world.broadcast(None)
        world.leave(code, together=True)
    try:
        if run.is_finished:
            world.broadcast(None)
            world.leave(run.recall(), together=True)
        # mpirun sends this when a worker has aborted, and that worker has said why.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        fitted = _fitted(run.config, hosts)
        _relay(run, hosts)
        world.leave(*Leadership(run, fitted, hosts, site).train())
    except (Exception, KeyboardInterrupt) as error:
        world.leave(report(explain(error, config.traceback)), together=False)


def _require_alike(hosts: list[dict[str, Any]]) -> None:
    for host in hosts:
        require(
            host["eddl"] == hosts[0]["eddl"],
            f"{host['host']} has EDDL {host['eddl']}, but {hosts[0]['host']} has "
            f"{hosts[0]['eddl']}. Install the same version on every host.",
        )


def _fitted(config: Config, hosts: list[dict[str, Any]]) -> Config:
    """For the leader alone. It is not stored, since a run may resume on other hosts."""
    paced = any(map(config.step_ms_of, config.worker_ranks))
    crowded = config.workers and not paced and outnumber_cores(hosts[1:])
    return replace(config, method=for_crowded_cores(config.method)) if crowded else config


def _relay(run: Run, hosts: list[dict[str, Any]]) -> None:
    """Workers prefetch every entry, so that a job need only name its batch."""
    # The number of threads changes the last bits of a product, and the simulator uses one.
    asked = run.config.threads or run.config.cluster.name == "testbed"
    threads = [int(asked) or share_of_cores(hosts, rank) for rank in range(len(hosts))]
    for rank, host in enumerate(hosts):
        host.update(rank=rank, blas_threads=threads[rank])
        del host["kernel_id"]
    use_threads(threads[0])
    schema = run.dataset.schema.to_dict()
    setup = {"config": asdict(run.config), "schema": schema, "threads": threads}
    world.broadcast({**setup, "seconds": run.resumed_seconds, "version": run.model.version})
    world.broadcast_array(run.dataset.train.features)
    world.broadcast_array(run.dataset.train.labels)
    if run.config.net.mbps:
        world.all_gather(None)  # the relay is over, so the links are idle
        probes = probe_links(run.config)
        require_shaped(probes)
        run.about["net"]["measured"] = probes
        run.about["warnings"] += rate_warnings(probes)
    world.all_gather(None)  # making a port blocks, so all should get there together


class Leadership:
    def __init__(
        self, run: Run, fitted: Config, hosts: list[dict[str, Any]], site: Site | None
    ) -> None:
        self._fitted = fitted
        self._site = site
        self._run = run
        self._hosts = hosts
        self._signal = StopSignal()
        self._failure: EddlError | None = None
        self._port = MpiPort(Pace(run.config, 0, run.parameters), self._noticed)
        schema, entries = run.dataset.schema, run.dataset.train
        self._node = build_node(self._port, run.config, run.build_network(), schema, entries)
        self._port.roles.append(self._node)
        if self._node.uplink:
            heap.claim(CODED_MODEL_COPIES * 4 * run.parameters)
        world.all_gather(None)  # the clock starts once every worker is ready

    def train(self) -> tuple[int, bool]:
        """The exit code, and whether every rank is ready to exit."""
        usage = Usage()
        try:
            self._lead()
        except Exception as error:
            self._failure = explain(error, self._run.config.traceback)
        self._port.silence()
        self._hosts[0].update(usage.read(), pace_overrun=self._port.pace_overrun)
        if not self._failure:
            self._announce_checkpoint(self._run.model.version)
        failure = self._run.conclude(self._failure)
        seconds = HASTY_CLOSE_SECONDS if failure else CLOSE_SECONDS
        for rank in range(1, len(self._hosts)):
            self._port.notify(rank, close_seconds=seconds)
        code = report(failure) if failure else 0
        closed = self._port.close(seconds)
        if not failure:
            overruns = [host.get("pace_overrun", 0.0) for host in self._hosts]
            self._run.about["warnings"] += pace_warnings(overruns)
            self._run.sign_off()
        return code, closed

    def _lead(self) -> None:
        run, port = self._run, self._port
        counters = self._site.counters() if self._site else []
        recorder = run.begin(port, "wall", {"ranks": self._hosts})
        recorder.on_checkpoint = self._announce_checkpoint
        if self._site:
            schedule_rates(run.config, self._site, port, recorder)
        leader = Leader(
            self._node, self._fitted, run.model, run.ledger, recorder, 4 * run.parameters
        )
        self._node.roles.append(leader)
        leader.start()
        port.run(lambda: leader.done or self._stop_wanted() or recorder.wants_stop())
        leader.stop()
        port.run(lambda: leader.done or self._failure is not None)
        if self._site:
            run.about["net"]["counters"] = counted_since(counters, self._site)

    def _announce_checkpoint(self, version: int) -> None:
        if self._node.uplink:
            for rank in range(1, len(self._hosts)):
                self._port.notify(rank, checkpoint=version)

    def _stop_wanted(self) -> bool:
        return self._signal.received or self._failure is not None

    def _noticed(self, source: int, notice: dict[str, Any]) -> None:
        self._hosts[source].update(notice.get("usage", {}))
        self._signal.received |= "interrupt" in notice
        if "failure" in notice and not self._failure:
            self._failure = EddlError(notice["failure"])
