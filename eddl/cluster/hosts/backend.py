"""A run on a hostfile's machines: which of them answer, and which have been added since."""

import platform
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from eddl.cluster.backend import Backend, Command
from eddl.cluster.hostfile import Host, first_slots, read_hostfile
from eddl.cluster.hosts.command import job_command
from eddl.cluster.hosts.links import plan_shaping, shaped
from eddl.cluster.hosts.network import Nic, Place, check_reach, choose_places
from eddl.cluster.hosts.remote import ask, config_for_mpirun, in_parallel, is_local, python_on
from eddl.cluster.hosts.survey import (
    Machine,
    gather_facts,
    mismatches,
    survey,
    visit,
    with_launcher,
)
from eddl.cluster.processes import PYTHON, kill_ranks
from eddl.cluster.supervisor import Supervisor
from eddl.config import Config
from eddl.config.net import NetSettings
from eddl.errors import EddlError
from eddl.runtimes.mpi.library import library

POLL_SECONDS = 2.0
RETRY_SECONDS = 15.0  # for a host that did not answer or fit
LEAST_ANSWER_SECONDS = 4.0

Slot = tuple[str, int]  # a machine's name, and which of its slots


def launch(config: Config, python_arguments: list[str]) -> int:
    assert config.hostfile
    hosts = first_slots(read_hostfile(config.hostfile), config.workers + 1)
    library()  # loading it may start this program anew, so do that before any host is called
    if config.dry_run:
        print(*dry_run(hosts, config.net, python_arguments), sep="\n")
        return 0
    return Supervisor(config, HostsBackend(config), python_arguments).run()


def dry_run(hosts: Sequence[Host], net: NetSettings, arguments: Sequence[str]) -> Iterator[str]:
    """`dry_run=true`: the commands of a run, without contact with any host."""
    folder, places = str(Path.cwd()), []
    yield "# Check each host. Its answer fills in what stands in <angle brackets> below."
    for host in with_launcher(hosts):
        yield shlex.join(python_on(host, gather_facts, folder))
        interface = net.interface or f"<{host.name}-interface>"
        nic = Nic(interface, f"<{host.name}-address>", net.subnet or "<subnet>")
        places.append(Place(host, nic, folder))
    plans = plan_shaping(net, places)
    for place, steps in plans.items():
        yield f"# Shape, on {place.host.name}, as root or with sudo -n."
        yield from (f"{step.program} {line}" for step in steps for line in step.lines)
    yield f"# Run, on {platform.node()}, with this in a temporary ssh config:"
    yield from (f"#   {line}" for line in config_for_mpirun(hosts).splitlines())
    with job_command(places, [*PYTHON, *arguments]) as (command, _):
        yield shlex.join(command)
    for place, steps in plans.items():
        yield f"# Undo, on {place.host.name}."
        yield from (f"{step.program} {step.undo}" for step in reversed(steps) if step.undo)


class HostsBackend(Backend):
    """`cluster=hosts`: the hostfile's machines. The file is read again while the run lasts."""

    def __init__(self, config: Config) -> None:
        super().__init__(range(config.workers + 1))
        self._net, self._path = config.net, str(config.hostfile)
        listed = read_hostfile(self._path)
        used = first_slots(listed, config.workers + 1)
        began = time.monotonic()
        machines, failures = survey(used)
        if failures := failures or list(mismatches(machines)):
            raise EddlError("\n".join(failures))
        self._answer_seconds = max(LEAST_ANSWER_SECONDS, 2 * (time.monotonic() - began))
        self._machines = {machine.name: machine for machine in machines}
        self._slots = _slots_of(used)  # by number
        self._spare = set(_slots_of(listed)) - set(self._slots)  # by `workers`, or rejected
        self._poller = ThreadPoolExecutor(1, "hostfile")
        self._polling: Future[list[Machine]] | None = None
        self._poll_at = 0.0
        self._tried_at: dict[Host, float] = {}
        self._warned: set[str] = set()
        self._is_first = True
        self._require_reach(config)

    def _require_reach(self, config: Config) -> None:
        reach = check_reach(self._places(self.ordered(0)))
        is_flat = config.first_topology().is_flat and not config.plans_topology
        workers_talk = (
            config.method.protocol not in ("jobs", "tau") or config.leader == "auto" or not is_flat
        )
        if reach.blocked and (reach.leader_is_affected or workers_talk):
            raise EddlError("\n".join(reach.blocked.values()))
        # Whether MPI's own start needs that pair of workers depends on the number of ranks.
        for message in (*reach.detours, *reach.blocked.values()):
            self._warn(message, outcome="The run starts all the same.")

    def ordered(self, first: int) -> list[int]:
        """mpirun gives a machine's ranks consecutive numbers."""
        names = [self._slots[first][0], *self._machines]
        return sorted(self.hosts, key=lambda h: (names.index(self._slots[h][0]), h != first, h))

    @contextmanager
    def job(self, hosts: Sequence[int], program: Sequence[str]) -> Iterator[Command]:
        places, net = self._places(hosts), self._net
        if isinstance(net.mbps, list):
            net = replace(net, mbps=[net.rate_of(host) for host in hosts])
        alone = len({self._slots[host][0] for host in hosts}) == 1 and not self._is_first
        plans, self._is_first = {} if alone else plan_shaping(net, places), False
        with job_command(places, program) as command, shaped(plans):
            yield command

    def poll(self) -> None:
        if self._polling and self._polling.done():
            newcomers, self._polling = self._polling.result(), None
            for machine in newcomers:
                self._take_in(machine)
        elif not self._polling and time.monotonic() >= self._poll_at:
            self._poll_at = time.monotonic() + POLL_SECONDS
            busy = self._spare | {self._slots[host] for host in self.hosts}
            names = {self.name_of(host) for host in self.hosts}
            present = [m for m in self._machines.values() if m.name in names or is_local(m.host)]
            self._polling = self._poller.submit(self._find_newcomers, busy, present)

    def recheck_hosts(self, token: str) -> None:
        def clear(name: str) -> str:
            host = self._machines[name].host
            if not is_local(host):
                ask(host, kill_ranks, token, seconds=self._answer_seconds)
            return name

        answering, _ = in_parallel(clear, {self._slots[host][0] for host in self.hosts})
        self.hosts = {host for host in self.hosts if self._slots[host][0] in answering}
        with suppress(EddlError):  # a host that has gone since fails the next job
            self._leave_out_blocked()

    def _leave_out_blocked(self) -> None:
        places = self._places(self.ordered(min(self.hosts))) if self.hosts else []
        for place, message in check_reach(places).blocked.items():
            self._warn(message)
            self._tried_at[place.host] = time.monotonic()
            self.hosts = {host for host in self.hosts if self.name_of(host) != place.host.name}

    def reject(self, hosts: set[int]) -> None:
        super().reject(hosts)
        self._spare |= {self._slots[host] for host in hosts}
        self._warn(f"{', '.join(sorted({*map(self.name_of, hosts)}))}: no job starts with it.")

    def name_of(self, host: int) -> str:
        return self._slots[host][0]

    def _places(self, hosts: Sequence[int]) -> list[Place]:
        counts = {name: len([*own]) for name, own in groupby(map(self.name_of, hosts))}
        launcher = next(each for each in self._machines.values() if is_local(each.host))
        if not any(is_local(self._machines[name].host) for name in counts):
            counts[launcher.name] = 0
        machines = [self._machines[name] for name in counts]
        sized = [
            Machine(replace(each.host, slots=counts[each.name]), each.facts) for each in machines
        ]
        return choose_places(sized, self._net.interface, self._net.subnet)

    def _find_newcomers(self, busy: set[Slot], present: list[Machine]) -> list[Machine]:
        try:
            listed = read_hostfile(self._path)
        except EddlError as error:
            self._warn(str(error))
            return []
        now = time.monotonic()
        new = [host for host in listed if set(_slots_of([host])) - busy]
        due = [
            host for host in new if now - self._tried_at.get(host, -RETRY_SECONDS) >= RETRY_SECONDS
        ]
        self._tried_at |= dict.fromkeys(due, now)
        machines, failures = in_parallel(lambda host: self._checked(visit(host), present), due)
        for failure in failures:
            self._warn(failure)
        return machines

    def _checked(self, machine: Machine, present: list[Machine]) -> Machine:
        # The launcher's machine may be known under its own name, with no slots.
        others = [
            each
            for each in present
            if each.name != machine.name and (each.host.slots or not is_local(machine.host))
        ]
        if failures := list(mismatches([*others, machine])):
            raise EddlError(failures[0])
        places = choose_places([*others, machine], self._net.interface, self._net.subnet)
        if message := check_reach(places).blocked.get(places[-1]):
            raise EddlError(message)
        return machine

    def _take_in(self, machine: Machine) -> None:
        # Hosts that come at the same time have not been compared with each other yet.
        others = [m for m in self._machines.values() if m.name != machine.name and m.host.slots]
        if failures := list(mismatches([*others, machine])):
            self._warn(failures[0])
            return
        self._machines[machine.name] = machine
        own = [slot for slot in _slots_of([machine.host]) if slot not in self._spare]
        self._slots += [slot for slot in own if slot not in self._slots]
        self.hosts |= set(map(self._slots.index, own))

    def _warn(self, message: str, outcome: str = "The run goes on without.") -> None:
        if (line := f"warning: {message} {outcome}") not in self._warned:
            self._warned.add(line)
            print(line, file=sys.stderr, flush=True)


def _slots_of(hosts: Sequence[Host]) -> list[Slot]:
    return [(host.name, slot) for host in hosts for slot in range(host.slots)]
