"""Rank 0 from the first job until the results are stored and the other ranks have left."""

from contextlib import suppress
from functools import partial
from typing import Any

from eddl.config import Config
from eddl.data import Entries
from eddl.errors import EddlError, explain, report
from eddl.record.recorder import Recorder
from eddl.record.run import Run
from eddl.roles.protocols import HEADS, Head
from eddl.runtimes import heap
from eddl.runtimes.beacon import Beacon
from eddl.runtimes.conditions import counted_since, pace_warnings, schedule_rates
from eddl.runtimes.host import Usage, for_the_record
from eddl.runtimes.mpi import world
from eddl.runtimes.mpi.copier import Copier
from eddl.runtimes.mpi.port import Notice
from eddl.runtimes.mpi.rank import Rank
from eddl.runtimes.signals import StopSignal
from eddl.runtimes.site import Site

# How long transfers in flight get to end. The results are on disk by then.
CLOSE_SECONDS = 60.0
HASTY_CLOSE_SECONDS = 3.0
CODED_MODEL_COPIES = 24  # that the updates of a round and the snapshots need


class Leadership:
    def __init__(
        self,
        run: Run,
        fitted: Config,
        hosts: list[dict[str, Any]],
        site: Site | None,
        beacon: Beacon | None = None,
        own: Entries | None = None,
    ) -> None:
        self._fitted = fitted
        self._site = site
        self._run = run
        self._beacon = beacon or Beacon()
        self._pids = {host["rank"]: host["pid"] for host in hosts}
        self._hosts = {host["rank"]: for_the_record(host) for host in hosts}
        self._others = list(self._hosts)[1:]
        self._signal = StopSignal()
        self._failure: EddlError | None = None
        self._manager: Head | None = None
        self._copier: Copier | None = None
        data = run.dataset.schema, run.dataset.train if own is None else own
        self._rank = Rank(fitted, hosts, run.build_network(), *data, self._noticed)
        self._port, self._node = self._rank.port, self._rank.node
        if self._node.uplink:
            run.about["first_weights_sent"] = self._rank.first_weights_sent
            heap.claim(CODED_MODEL_COPIES * 4 * run.parameters)
        ready = world.all_gather(True)  # the clock starts once every worker is ready
        self._absent = [
            rank for rank, at_hand in zip(self._hosts, ready, strict=True) if not at_hand
        ]
        self._seconds = self._beacon.seconds_into_training() or run.resumed_seconds
        world.broadcast(self._seconds)

    def train(self) -> tuple[int, bool]:
        """The exit code, and whether every rank is ready to exit."""
        usage = Usage()
        try:
            self._lead()
        except world.Broken:
            raise
        except Exception as error:
            self._failure = explain(error, self._run.config.traceback)
        self._port.silence()
        self._copier, self._beacon.is_stuck = None, lambda: False
        self._beacon.say(training=False)
        self._hosts[0].update(usage.read(), pace_overrun=self._port.pace_overrun)
        if not self._failure:
            with suppress(world.Broken):
                self._announce_checkpoint(self._run.model.version)
        failure = self._run.conclude(self._failure)
        code = report(failure) if failure else 0
        closed = False
        with suppress(world.Broken):
            closed = self._dismiss(hastily=failure is not None)
        if not failure:
            overruns = [
                self._hosts.get(r, {}).get("pace_overrun", 0.0) for r in range(max(self._hosts) + 1)
            ]
            self._run.about["warnings"] += pace_warnings(overruns)
            self._hosts[0]["peak_memory_mb"] = usage.read()["peak_memory_mb"]  # saving needs some
            self._run.sign_off()
        return code, closed

    def _lead(self) -> None:
        run, port = self._run, self._port
        counters = self._site.counters() if self._site else []
        recorder = run.begin(port, "wall", {"ranks": list(self._hosts.values())}, self._seconds)
        recorder.on_checkpoint = self._announce_checkpoint
        self._beacon.clock, self._beacon.is_stuck = port.now, port.is_stuck
        self._beacon.say(training=True)
        if self._site:
            schedule_rates(run.config, self._site, port, recorder)
        self._schedule_faults(recorder)
        parts = self._fitted, run.model, run.ledger, recorder, 4 * run.parameters
        manager = self._manager = HEADS[run.config.method.protocol](
            self._node, *parts, self._rank.workers, self._absent
        )
        self._node.roles.append(manager)
        self._keep_copies(recorder, manager)
        manager.start()
        port.run(lambda: manager.done or self._stop_wanted() or recorder.wants_stop())
        manager.stop()
        port.run(lambda: manager.done or self._failure is not None)
        run.stopped_by = manager.gave_up
        if self._site:
            run.about["net"]["counters_at_start"] = counters
            run.about["net"]["counters"] = counted_since(counters, self._site)

    def _schedule_faults(self, recorder: Recorder) -> None:
        """Rank 0 has the clock, so it says when each is due. The supervisor inflicts it."""
        faults, attempt = self._run.config.schedule().faults, self._beacon.attempt
        first = attempt.faults_done if attempt else None
        if first is None:
            first = sum(fault.at < self._run.resumed_seconds for fault in faults)

        def fall_due(at: float) -> None:
            for fault in faults[first:]:
                if fault.at == at:
                    recorder.event("fault", fault=fault.kind, rank=fault.rank)
            self._beacon.say(faults_due=sum(fault.at <= at for fault in faults))

        if faults:
            self._beacon.say(pids=self._pids, faults_before=first, faults_due=first)
        for at in sorted({fault.at for fault in faults[first:]}):
            self._port.after(at - self._port.now(), partial(fall_due, at))

    def _keep_copies(self, recorder: Recorder, manager: Head) -> None:
        config, own = self._run.config, self._hosts[0]["host"]
        ranks = [rank for rank in self._others if self._hosts[rank]["host"] != own]
        # An experiment on the testbed should time the method alone.
        of_use = config.cluster.name != "testbed" or bool(config.faults)
        if not ranks or not (of_use if config.recovery.copy is None else config.recovery.copy):
            return

        def copied(rank: int) -> None:
            self._run.about["copy_on"] = self._hosts[rank]["host"]
            self._beacon.say(copy_on=rank)

        self._copier = Copier(
            self._port, self._run.folder.bundle, ranks, lambda: manager.lost, copied
        )
        recorder.on_saved = partial(self._port.soon, self._copier.offer)
        if self._run.folder.checkpoint.exists():
            self._copier.offer()

    def _dismiss(self, hastily: bool) -> bool:
        """Whether all that live have finished their transfers."""
        port, lost = self._port, self._manager.lost if self._manager else set()
        seconds = HASTY_CLOSE_SECONDS if hastily else CLOSE_SECONDS
        for rank in self._others:
            port.notify(rank, close_seconds=seconds)

        def have_answered(ranks: set[int]) -> bool:
            return all("cpu_share" in self._hosts[rank] for rank in ranks - port.dead)

        def patience() -> float:
            quiet_seconds = min(seconds, self._fitted.recovery.hang_seconds)
            return seconds if port.device.link_is_busy() else quiet_seconds

        # One that has fallen silent is not waited for, unless its last update is still coming in.
        awaited, began = set(self._others) - lost, port.now()
        port.run(lambda: have_answered(awaited) or port.now() - began > patience())
        answered = port.run_for(0.2, lambda: have_answered(set(self._others)))
        return answered and port.close(seconds)

    def _announce_checkpoint(self, version: int) -> None:
        if self._node.uplink:
            for rank in self._others:
                self._port.notify(rank, checkpoint=version)

    def _stop_wanted(self) -> bool:
        return self._signal.received or self._failure is not None

    def _noticed(self, source: int, notice: Notice) -> None:
        self._hosts[source].update(notice.get("usage", {}))
        self._signal.received |= "interrupt" in notice
        if "failure" in notice and not self._failure:
            self._failure = EddlError(notice["failure"])
        if "copied" in notice and self._copier:
            self._copier.noticed(notice)
        if "call" in notice:
            self._port.notify(source, answer=True)
