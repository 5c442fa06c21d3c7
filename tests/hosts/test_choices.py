"""Decisions about machines that cannot be built in a namespace, such as 32-bit ones."""

import pytest

from eddl.cluster.hostfile import Host
from eddl.cluster.hosts.links import plan_shaping
from eddl.cluster.hosts.network import choose_places
from eddl.cluster.hosts.survey import Facts, Machine, mismatches
from eddl.config.net import NetSettings
from eddl.errors import BadInput


def machine(number, slots=1, **changes):
    addresses = {
        "docker0": ["172.17.0.1/16"],
        "wlan0": [f"192.168.1.{number}/24"],
        "eth0": [f"10.0.0.{number}/24"],
    }
    usual = {"bits": 64, "python": "3.11.2", "eddl": "1", "mpi": "MPICH 4.0.2", "mpirun": "/mpirun"}
    own = {"hostname": f"pi{number}", "addresses": addresses, "ssh_address": None, "folder": "/"}
    return Machine(Host(f"pi{number}", slots), Facts(**usual | own | changes))


def interfaces(machines, **choice):
    return [place.nic.interface for place in choose_places(machines, **choice)]


def test_word_size_is_blamed_before_what_follows_from_it():
    odd = machine(3, bits=32, mpi="Open MPI 4.1.4")
    [message] = mismatches([machine(1), machine(2, python="3.11.9"), odd])
    assert message.startswith("pi3: it has a 32-bit Python, but pi1 has a 64-bit Python.")


def test_boards_from_one_image_need_names_of_their_own():
    [message] = mismatches([machine(1, hostname="odroid"), machine(2, hostname="odroid")])
    assert message.startswith("pi2: ") and "set-hostname" in message


def test_the_network_that_ssh_used_wins_unless_another_is_named():
    machines = [machine(1), machine(2, ssh_address="10.0.0.2")]
    assert interfaces(machines) == ["eth0", "eth0"]
    assert interfaces(machines, subnet="192.168.0.0/16") == ["wlan0", "wlan0"]
    assert interfaces(machines, interface="wlan0") == ["wlan0", "wlan0"]
    with pytest.raises(BadInput, match=r"pi2: its docker0 has the address 172\.17\.0\.1, as has"):
        interfaces(machines, interface="docker0")


def test_routed_hosts_need_a_subnet_that_covers_them():
    machines = [machine(n, addresses={f"end{n}": [f"10.0.{n}.5/24"]}) for n in (1, 2)]
    with pytest.raises(BadInput, match=r"pi2: it has no address on 10\.0\.1\.0/24.*net\.subnet"):
        interfaces(machines)
    assert interfaces(machines, subnet="10.0.0.0/16") == ["end1", "end2"]


def test_a_host_has_one_rate():
    places = choose_places([machine(1, slots=2), machine(2)])
    first, second = map(str, plan_shaping(NetSettings(mbps=[7, 7, 3]), places).values())
    assert "rate 7000000bit" in first and "rate 3000000bit" in second
    with pytest.raises(BadInput, match="ranks on pi1 share one link"):
        plan_shaping(NetSettings(mbps=[7, 3, 3]), places)
    with pytest.raises(BadInput, match="no link to shape"):
        plan_shaping(NetSettings(latency_ms=5), places[:1])
