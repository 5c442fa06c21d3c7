"""Boards behind firewalls, on two interfaces, with no room for files, or with unequal cores."""

import json
import os
import re
from pathlib import Path

import pytest
from boards import ADDRESSES, SMALL, assert_ended_well, environment_for, hosts_of
from launching import BIN, DEBIAN_OPEN_MPI, MPICH, WHEEL, Results

from eddl.runtimes.host import count_fast_cores

HOSTS = "ada\nbob\ncy\n"


def only_message(result):
    assert result.returncode == 1, result.stderr
    [message] = result.stderr.splitlines()
    return message


def doctor_says(boards, level, hosts=HOSTS):
    lines = boards.run("ada", BIN / "eddl", "doctor", boards.write(hosts)).stdout.splitlines()
    return [line.split(maxsplit=1)[1] for line in lines if line.startswith(level)]


def separate(boards, one, other):
    for name, peer in ((one, other), (other, one)):
        route = f"prohibit {ADDRESSES[peer]}"
        boards.change(name, f"ip route add {route}", f"ip route del {route}")


@pytest.mark.parametrize(
    "settings", [["method=gosgd"], ["method=lrs", "topology=1-1-2"], ["leader=auto"]], ids=str
)
def test_workers_that_must_talk_but_have_no_route_are_named(boards, tmp_path, settings):
    separate(boards, "bob", "cy")
    message = only_message(boards.train(HOSTS, *settings, f"out={tmp_path}"))
    assert message.startswith("eddl: cy: bob cannot connect to it at 10.77.0.3")
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_doctor_names_that_pair_and_not_the_leader(boards):
    separate(boards, "bob", "cy")
    [failure] = doctor_says(boards, "FAIL")
    assert failure.startswith("cy: bob cannot connect to it") and "ada" not in failure


@pytest.mark.long
def test_under_sync_one_of_that_pair_is_left_out_once_mpi_needs_it(boards, tmp_path):
    separate(boards, "bob", "cy")
    result = boards.train(HOSTS, f"out={tmp_path}")
    assert_ended_well(result)
    assert result.stderr.startswith("warning: cy: bob cannot connect to it")
    assert hosts_of(tmp_path) == ["ada", "bob"]
    assert len(Results(tmp_path).logged("restart")) == 1


@pytest.mark.parametrize(
    ("name", "verdict", "others"),
    [("bob", "reject", "ada, cy"), pytest.param("ada", "drop", "bob, cy", marks=pytest.mark.long)],
)
def test_a_board_that_passes_only_ssh(boards, name, verdict, others):
    if not Path("/usr/sbin/nft").exists():
        pytest.skip("nft is missing: apt install nftables")
    rule = f"type filter hook input priority 0; tcp dport != 22 tcp flags == syn {verdict};"
    table = boards.write(f"table ip wall {{\nchain in {{ {rule} }}\n}}\n")
    boards.change(name, f"nft -f {table}", "nft delete table ip wall")
    message = only_message(boards.train(HOSTS))
    assert message.startswith(f"eddl: {name}: {others} cannot connect to it")
    assert "firewalls" in message


@pytest.mark.needs_64_bit
@pytest.mark.parametrize(
    ("options", "cause"), [("ro", "Read-only file system"), ("size=64k", "No space left")]
)
def test_a_temporary_folder_that_open_mpi_cannot_use(boards, options, cause):
    def spoil(name):
        folder = boards.folder / name
        boards.change(name, f"mount -t tmpfs -o {options} none {folder}", f"umount -l {folder}")
        return f"Open MPI cannot write to the temporary folder {folder} ({cause}"

    expected = spoil("bob")
    assert only_message(boards.train(HOSTS)).startswith(f"eddl: bob: {expected}")
    expected = spoil("ada")
    alone = boards.run("ada", BIN / "eddl-train", *SMALL)
    assert only_message(alone).startswith(f"eddl: {expected}")


def add_wifi(boards, name, metric):
    """A second interface on the same subnet. Each answers ARP for its own address alone."""
    address = ADDRESSES[name].replace(".0.", ".0.10")
    port = f"air-{name}"
    boards.change(
        "switch",
        f"ip link add {port} up master switch type veth peer name wlan0 netns {boards.net(name)}",
        f"ip link del {port}",
    )
    arp = "/proc/sys/net/ipv4/conf/wlan0/arp_ignore"
    boards.admin(name, "sh", "-ec", f"echo 1 > {arp}; ip link set wlan0 up")
    boards.admin(name, "ip", "address", "add", f"{address}/24", "dev", "wlan0", "metric", metric)


def bytes_on(boards, name, interface):
    [link] = json.loads(boards.admin(name, "ip", "-j", "-s", "link", "show", interface))
    return link["stats64"]["rx"]["bytes"] + link["stats64"]["tx"]["bytes"]


@pytest.mark.parametrize(
    "mpi",
    [
        WHEEL,
        pytest.param(DEBIAN_OPEN_MPI, marks=[pytest.mark.long, pytest.mark.needs_64_bit]),
        pytest.param(MPICH, marks=[pytest.mark.long, pytest.mark.needs_64_bit]),
    ],
    ids=["default", "debian", "mpich"],
)
def test_only_the_chosen_interface_carries_traffic(boards, tmp_path, mpi):
    for name in ("ada", "bob"):
        add_wifi(boards, name, metric="600")
    before = bytes_on(boards, "bob", "eth0")
    settings = ("net.interface=eth0", "model=pernet", f"out={tmp_path}")
    result = boards.train("ada\nbob\n", *settings, env=environment_for(mpi))
    assert_ended_well(result)
    assert bytes_on(boards, "bob", "eth0") - before > 10_000_000
    assert bytes_on(boards, "bob", "wlan0") < 10_000  # ARP, and IPv6's announcements
    assert "routes send" not in result.stderr


@pytest.mark.long
def test_routes_that_prefer_another_interface_get_a_warning(boards, tmp_path):
    for name in ("ada", "bob"):
        add_wifi(boards, name, metric="600")
    result = boards.train("ada\nbob\n", "net.interface=wlan0", f"out={tmp_path}")
    assert re.search("warning: bob: its routes send .* through eth0, not wlan0", result.stderr)
    assert_ended_well(result)


RATES = """
import socket
from eddl.runtimes.device import link_mbps
for address in ("10.78.0.1", "10.77.0.1"):
    with socket.create_server((address, 0)) as server:
        with socket.create_connection(server.getsockname()):
            print(link_mbps())
"""


def test_a_host_s_rate_is_that_of_the_interface_in_use(boards):
    """Like Wi-Fi, an ifb device has no rate. A veth, such as Docker's, says 10,000 Mbps."""
    wifi = "ip link add wlan0 up type ifb; ip address add 10.78.0.1/24 dev wlan0"
    boards.change("ada", wifi, "ip link del wlan0")
    assert boards.admin("ada", BIN / "python", "-c", RATES).split() == ["0.0", "10000.0"]


def test_the_threads_for_big_and_little_cores(tmp_path):
    def threads(capacities):
        for core, capacity in enumerate(capacities):
            (tmp_path / f"cpu{core}").mkdir(exist_ok=True)
            (tmp_path / f"cpu{core}" / "cpu_capacity").write_text(f"{capacity}\n")
        return count_fast_cores(range(len(capacities)), tmp_path)

    assert count_fast_cores(range(4), tmp_path) == 4  # a kernel that does not say
    assert threads([1024] * 4) == 4
    assert threads([377] * 4 + [1024] * 2) == 6
    assert threads([377] * 4 + [1024] * 4) == 4  # an XU4: 539 / 1024 a cycle, at 1.4 and 2 GHz


@pytest.mark.long
def test_a_rank_leaves_out_a_little_core_unless_threads_says_otherwise(boards, tmp_path):
    folder = "/sys/devices/system/cpu"
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        pytest.skip("needs two cores")
    for core in cores:
        boards.cover("ada", f"{folder}/cpu{core}")
        capacity = 1024 if core == cores[0] else 1
        boards.admin("ada", "sh", "-c", f"echo {capacity} > {folder}/cpu{core}/cpu_capacity")
    for threads, used in (("null", 1), ("2", 2)):
        settings = (*SMALL, "workers=0", f"threads={threads}", f"out={tmp_path / threads}")
        assert_ended_well(boards.run("ada", BIN / "eddl-train", *settings))
        assert Results(tmp_path / threads).summary["ranks"][0]["blas_threads"] == used
