import re
import sys
from pathlib import Path

import pytest
from boards import (
    INTERFACES,
    SMALL,
    assert_ended_well,
    bare_mpirun,
    environment_for,
    hosts_of,
    shipped_hostfile,
)
from launching import BIN, DEBIAN_OPEN_MPI, MPICH, WHEEL, Mpi, Results
from systems import I386

import eddl

every_mpi = pytest.mark.parametrize(
    "mpi",
    [WHEEL, *(pytest.param(m, marks=pytest.mark.needs_64_bit) for m in (DEBIAN_OPEN_MPI, MPICH))],
    ids=["default", "debian", "mpich"],
)


def table_only_on(boards, leader, folder):
    folder.mkdir()
    rows = (f"{n % 2},{n % 7},{'ab'[n % 2]}\n" for n in range(200))
    (folder / "apps.csv").write_text("".join(["x,y,label\n", *rows]))
    for name in INTERFACES.keys() - {leader}:
        boards.cover(name, folder)
    return "data=file", f"data.path={folder / 'apps.csv'}", "data.label=label", "batch_size=16"


@every_mpi
def test_ranks_follow_the_hostfile(boards, tmp_path, mpi):
    """The leader is remote and lacks the working folder, and Docker's bridges are in the way."""
    boards.add_docker()
    data = table_only_on(boards, "bob", tmp_path / "data")
    folder = tmp_path / "here" / "my $HOME; 'folder'"
    folder.mkdir(parents=True)
    boards.cover("bob", folder.parent)
    out = tmp_path / "a $(run) : `x`"
    environment = environment_for(mpi)
    hosts = "bob\nada\npi@cy.lan:2\n"
    result = boards.train(hosts, *data, f"out={out}", cwd=folder, env=environment)
    assert_ended_well(result)
    assert hosts_of(out) == ["bob", "ada", "cy", "cy"]
    assert Results(out).summary["ranks"][2]["mpi"].startswith(mpi.vendor)


def test_the_launcher_need_not_be_listed_and_spare_hosts_are_left_alone(boards, tmp_path):
    result = boards.train("cy\nbob\ngone\n", "workers=1", f"out={tmp_path}")
    assert result.returncode == 0, result.stderr
    assert hosts_of(tmp_path) == ["cy", "bob"]


@every_mpi
def test_a_bare_mpirun_runs_a_rank_a_board_with_the_shipped_hostfile(boards, tmp_path, mpi):
    data = table_only_on(boards, "ada", tmp_path / "data")
    result = bare_mpirun(boards, tmp_path, mpi, shipped_hostfile(), *data)
    assert_ended_well(result)
    assert "several ranks" not in result.stderr
    assert hosts_of(tmp_path / "run") == ["ada", "bob", "cy"]


@pytest.mark.long
@pytest.mark.needs_64_bit
def test_slots_outside_a_comment_are_all_used(boards, tmp_path):
    hosts = "ada slots=1  # slots=1\nbob slots=2\n"
    assert_ended_well(bare_mpirun(boards, tmp_path, WHEEL, hosts))
    assert hosts_of(tmp_path / "run") == ["ada", "bob", "bob"]


@pytest.mark.long
@pytest.mark.needs_64_bit
def test_a_bad_setting_ends_a_job_that_extra_ranks_have_left(boards, tmp_path):
    result = bare_mpirun(boards, tmp_path, WHEEL, shipped_hostfile(), "lr=-1")
    assert result.returncode == 2 and result.stderr.count("eddl: ") == 1


@pytest.mark.long
@pytest.mark.needs_64_bit
def test_a_count_of_ranks_that_defeats_the_comments_gets_a_warning(boards, tmp_path):
    result = bare_mpirun(boards, tmp_path, WHEEL, shipped_hostfile(), options=("-n", "2"))
    assert_ended_well(result)
    assert "several ranks on one host" in result.stderr and "ppr:1:node" in result.stderr


@pytest.mark.long
def test_32_bit_mpich_under_a_bare_mpirun(boards, tmp_path):
    """Each board's own name means 127.0.1.1 to it, and Docker's bridges are in the way."""
    boards.add_docker()
    mpi, hosts = Mpi("MPICH", str(I386.bin() / "mpirun")), shipped_hostfile("odroids+rpi3")
    assert_ended_well(bare_mpirun(boards, tmp_path, mpi, hosts, programs=I386.bin()))
    assert hosts_of(tmp_path / "run") == ["ada", "bob", "cy"]


@pytest.mark.long
def test_32_bit_mpich_under_cluster_hosts_and_doctor(boards, tmp_path):
    hostfile = boards.write(shipped_hostfile())
    settings = ("cluster=hosts", f"hostfile={hostfile}", *SMALL, f"out={tmp_path}")
    assert_ended_well(boards.run("ada", I386.bin() / "eddl-train", *settings))
    assert hosts_of(tmp_path) == ["ada", "bob", "cy"]
    doctor = boards.run("ada", I386.bin() / "eddl", "doctor", hostfile)
    assert doctor.returncode == 0 and "MPI job of 3 ranks runs" in doctor.stdout


def test_each_host_that_ssh_cannot_enter_is_named_with_its_cure(boards):
    boards.cover("cy", boards.home / ".ssh" / "id_ed25519.pub", "")
    result = boards.train("ada\nbob\ngone\npi@cy\nnameless\n")
    assert result.returncode == 1
    gone, refused, nameless = result.stderr.splitlines()
    assert gone.startswith("eddl: gone: ssh fails") and "power" in gone
    assert refused.startswith("cy: ") and "ssh-copy-id pi@cy" in refused
    assert nameless.startswith("nameless: ") and "/etc/hosts" in nameless


def test_a_host_without_eddl(boards):
    boards.cover("bob", BIN)
    result = boards.train("ada\nbob\n")
    assert result.returncode == 1
    assert result.stderr.startswith("eddl: bob: EDDL does not start")
    assert sys.prefix in result.stderr


def test_hosts_with_another_commit_or_another_mpi(boards):
    environment_for(DEBIAN_OPEN_MPI)
    source = Path(eddl.__file__).with_name("errors.py")
    boards.cover("bob", source, source.read_text() + "# changed\n")
    for library in Path(sys.prefix, "lib").glob("libmpi.so*"):
        boards.cover("cy", library, "")
    result = boards.train("ada\nbob\ncy\n")
    assert result.returncode == 1
    commit, mpi = result.stderr.splitlines()
    assert re.match("eddl: bob: it has EDDL .* but ada has EDDL .* same commit", commit)
    assert re.match("cy: it has (MPICH|Open MPI 4).* but ada has Open MPI 5", mpi)


@pytest.mark.parametrize(
    ("hosts", "setting", "message"),
    [
        ("ada\nbob\n", "workers=2", "need 3 slots"),
        ("ada\nbob slots=x\n", "seed=1", "line 2"),
        ("ada\ncy\n", "net.interface=eth0", "cy: it has no address on eth0 (it has enx001e06"),
    ],
)
def test_bad_input(boards, hosts, setting, message):
    result = boards.train(hosts, setting)
    assert result.returncode == 2
    assert message in result.stderr and len(result.stderr.splitlines()) == 1


def test_a_dry_run_prints_commands_and_calls_no_host(boards, tmp_path):
    logins = (boards.folder / "bob.log").read_text().count("Accepted")
    settings = ("dry_run=true", "net.mbps=10", "net.interface=eth0")
    result = boards.train("ada\nbob\ngone\n", *settings, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    commands = [line for line in result.stdout.splitlines() if not line.startswith("#")]
    assert sum(line.startswith("ssh ") for line in commands) == 2
    assert sum("gone:1" in line for line in commands) == 1
    for action in ("add", "del"):
        assert commands.count(f"tc qdisc {action} dev eth0 clsact") == 3
    assert (boards.folder / "bob.log").read_text().count("Accepted") == logins > 0
    assert "clsact" not in boards.admin("ada", "tc", "qdisc")
    assert not list(tmp_path.iterdir())
