"""Choose one interface on each machine. Left to itself MPI tries them all, and hangs on some."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Interface, IPv4Network

from eddl.cluster.hostfile import Host
from eddl.cluster.hosts.ssh import is_local
from eddl.cluster.hosts.survey import Machine
from eddl.errors import BadInput, require


@dataclass(frozen=True)
class Port:
    """Where a machine joins the cluster's network."""

    interface: str
    address: str
    subnet: str


@dataclass(frozen=True)
class Place:
    """A host's part in a run. One with no slots only runs mpirun."""

    host: Host
    port: Port
    folder: str

    @property
    def name(self) -> str:
        return platform.node() if is_local(self.host) else self.host.name


def choose_places(
    machines: Sequence[Machine], interface: str | None = None, subnet: str | None = None
) -> list[Place]:
    ports = _choose_ports(machines, interface, subnet)
    return [
        Place(machine.host, port, machine.facts.folder)
        for machine, port in zip(machines, ports, strict=True)
    ]


def _choose_ports(
    machines: Sequence[Machine], interface: str | None, subnet: str | None
) -> list[Port]:
    """With no choice made, the subnet that all are on. Among several, the one that ssh used."""
    if interface or subnet:
        return _ports(machines, interface, subnet)
    choices, obstacles = [], []
    for candidate in dict.fromkeys(port.subnet for port in ports_of(machines[0])):
        try:
            choices.append(_ports(machines, None, candidate))
        except BadInput as error:
            obstacles.append(str(error))
    if not choices and len(machines) == 1:
        return [Port("lo", "127.0.0.1", "127.0.0.0/8")]
    if not choices:
        raise BadInput(next(iter(obstacles), f"{machines[0].name}: it has no IPv4 address."))
    arrivals = {machine.facts.ssh_address for machine in machines}
    return max(choices, key=lambda ports: sum(port.address in arrivals for port in ports))


def ports_of(machine: Machine) -> list[Port]:
    return [
        Port(interface, str(address.ip), str(address.network))
        for interface, addresses in machine.facts.addresses.items()
        for address in map(IPv4Interface, addresses)
    ]


def _ports(machines: Sequence[Machine], interface: str | None, subnet: str | None) -> list[Port]:
    owners: dict[str, Machine] = {}
    ports = []
    for machine in machines:
        port = _port(machine, interface, subnet)
        owner = owners.setdefault(port.address, machine)
        require(
            owner is machine,
            f"{machine.name}: its {port.interface} has the address {port.address}, as has "
            f"{owner.name}, so it does not join them. Set net.subnet to the network that does.",
        )
        ports.append(port)
    return ports


def _port(machine: Machine, interface: str | None, subnet: str | None) -> Port:
    ports, network = ports_of(machine), IPv4Network(subnet or "0.0.0.0/0")
    fitting = [
        port
        for port in ports
        if interface in (None, port.interface) and IPv4Interface(port.address).ip in network
    ]
    wanted = " in ".join(filter(None, (interface, subnet)))
    own = ", ".join(f"{port.interface} {port.address}" for port in ports) or "none"
    require(
        fitting,
        f"{machine.name}: it has no address on {wanted} (it has {own}). Connect it, or set "
        "net.subnet to a network that covers every host and the machine that starts the run.",
    )
    port = max(fitting, key=lambda port: port.address == machine.facts.ssh_address)
    return Port(port.interface, port.address, subnet or port.subnet)
