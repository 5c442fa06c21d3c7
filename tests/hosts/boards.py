"""Machines with real sshd servers, in namespaces on a bridge with no uplink.

Keys, accounts and names exist only in a temporary folder and in private mounts. The servers run as
the user `pi`, since sshd as root needs more user ids than an ordinary user can map. So each machine
is a user namespace that owns its network, which a node of the testbed is not.
"""

import os
import re
import shlex
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from launching import AS_ROOT, BIN, DEBIAN_OPEN_MPI, HANG_SECONDS, Results, wait_until
from systems import CACHE, CHECKOUT

PATH = "/usr/local/bin:/usr/bin:/bin"
SYSTEM_PATH = f"{PATH}:/usr/sbin:/sbin"
SMALL = ("model=svm", "epochs=1", "batch_size=2048")
SUBNET = "10.77.0.0/24"
# `gone` has an address, but no machine.
ADDRESSES = {"ada": "10.77.0.1", "bob": "10.77.0.2", "cy": "10.77.0.3", "gone": "10.77.0.9"}
INTERFACES = {"ada": "eth0", "bob": "eth0", "cy": "enx001e06"}

SWITCH = """
mount --bind passwd /etc/passwd
mount -t tmpfs none /etc/ssh
mount -t tmpfs none /usr/local/bin
ip link add switch type bridge
ip link set switch up
echo ready
exec cat
"""
BOARD = """
mount -t sysfs none /sys
mount -t tmpfs none /dev/shm
mount --bind "$0.hosts" /etc/hosts
hostname "$0"
ip link set lo up
ip address add "$2/24" dev "$1"
ip link set "$1" up
"""


def environment_for(mpi):
    mpi.mpirun(1)  # which skips the test if it is missing
    return mpi.environment()


def assert_ended_well(result):
    assert result.returncode == 0, result.stderr
    assert "Finished" in result.stdout, result.stderr


def hosts_of(out):
    summary = Results(out).summary
    assert summary["status"] == "finished"
    return [rank["host"] for rank in summary["ranks"]]


def shipped_hostfile(name="odroids"):
    """Its first three boards, under the names of ours."""
    text = (CHECKOUT / "hostfiles" / name).read_text()
    for number, board in enumerate(INTERFACES):
        text = text.replace(f"odroid0{number}", board)
    return re.sub(r"(?m)^(odroid|rpi)\d.*\n", "", text)


def bare_mpirun(boards, folder, mpi, hosts, *settings, programs=BIN, options=()):
    """With nothing activated, and only the links that the docs ask for."""
    for name in INTERFACES:
        links = [programs / "eddl-train", *([mpi.launcher] if name == "ada" else [])]
        boards.cover(name, "/usr/local/bin")
        boards.admin(name, "ln", "-s", *filter(os.path.isabs, links), "/usr/local/bin")
    (folder / "odroids").write_text(hosts)
    # With several MPIs installed, the ranks must be told which. MPICH passes that on by itself.
    choice = ["-x", "MPI4PY_LIBMPI"] if mpi == DEBIAN_OPEN_MPI else []
    command = [Path(mpi.launcher).name, *choice, *options, "-hostfile", "odroids", "eddl-train"]
    environment = AS_ROOT | environment_for(mpi)
    return boards.run("ada", *command, *SMALL, *settings, "out=run", cwd=folder, env=environment)


class Boards:
    def __init__(self, folder: Path):
        self.folder, self.home = folder, folder / "home"
        self._write_files()
        self._pids, self._servers, self._undo = {}, [], []
        # All else is in this process's PID namespace, and ends when its input closes.
        unshare = ["unshare", "-Urnmpf", "--mount-proc", "--kill-child"]
        self._switch = self._start_ready([*unshare, "sh", "-ec", SWITCH])
        self._pids["switch"] = psutil.Process(self._switch.pid).children()[0].pid
        for name in INTERFACES:
            self._boot(name)
        for name in INTERFACES:
            wait_until(lambda n=name: not self.run("ada", "ssh", n, "true").returncode, "sshd")

    def close(self):
        for process in (*self._servers, self._switch):
            process.stdin.close()
        for process in (*self._servers, self._switch):
            process.wait(HANG_SECONDS)

    def start(self, name, *command, cwd=None, env=None, **streams):
        """As root on that machine, with no environment activated."""
        enter = [*self._enter(name), "env", "-C", cwd or self.home]
        environment = {"PATH": PATH, "HOME": self.home, "TMPDIR": self.folder / name, **(env or {})}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*enter, *command], env=environment, text=True, **pipes | streams)

    def run(self, name, *command, seconds=HANG_SECONDS, **options):
        process = self.start(name, "timeout", "-k5", str(seconds), *command, **options)
        output, errors = process.communicate(timeout=seconds + 20)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def admin(self, name, *command):
        result = self.run(name, *command, cwd=self.folder, env={"PATH": SYSTEM_PATH})
        assert result.returncode == 0, result.stderr
        return result.stdout

    def change(self, name, script, undo):
        """Until the test ends."""
        self.admin(name, "sh", "-ec", script)
        self._undo.append((name, undo))

    def cover(self, name, path, text=None):
        """On that machine the file has this text, or the folder is empty."""
        source = "-t tmpfs none" if text is None else f"--bind {self.write(text)}"
        path = shlex.quote(str(path))
        self.change(name, f"mount {source} {path}", f"umount -l {path}")

    def add_docker(self):
        for name in INTERFACES:
            bridge = "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0"
            self.change(name, bridge, "ip link del docker0")

    def restore(self):
        for process in {*self.processes(str(BIN)), *self.processes(str(CACHE))}:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        while self._undo:
            name, script = self._undo.pop()
            self.admin(name, "sh", "-ec", script)

    def write(self, text):
        with tempfile.NamedTemporaryFile("w", dir=self.folder, delete=False) as file:
            file.write(text)
        return file.name

    def training(self, hosts, *settings):
        hostfile = f"hostfile={self.write(hosts)}"
        return [BIN / "eddl-train", "cluster=hosts", hostfile, *SMALL, *settings]

    def train(self, hosts, *settings, **options):
        return self.run("ada", *self.training(hosts, *settings), **options)

    def processes(self, word, name="switch"):
        """Those on one machine, or on any, whose command line holds the word."""
        kind, found = "pid" if name == "switch" else "net", []
        own = Path(f"/proc/{self._pids[name]}/ns/{kind}").readlink()
        for process in psutil.process_iter(["cmdline"]):
            with suppress(OSError):
                inside = Path(f"/proc/{process.pid}/ns/{kind}").readlink() == own
                if inside and word in " ".join(process.info["cmdline"] or []):
                    found.append(process)
        return found

    def net(self, name):
        """That machine's network, as `ip` on the switch names it."""
        return self._servers[list(INTERFACES).index(name)].first_line

    def _enter(self, name):
        switch, own = (f"/proc/{self._pids[each]}/ns" for each in ("switch", name))
        spaces = [f"--user={switch}/user", f"--pid={switch}/pid", f"--net={own}/net"]
        spaces += [f"--mount={own}/mnt"]
        spaces += [f"--uts={own}/uts", f"--ipc={own}/ipc"] if name != "switch" else []
        return ["nsenter", "--preserve-credentials", *spaces]

    def _start_ready(self, command):
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        process.first_line = process.stdout.readline().strip()
        assert process.first_line, f"{command} failed"
        return process

    def _boot(self, name):
        # The capabilities that `pi` keeps let it run tc, as root on a board can.
        unshare = ["unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "-nmui"]
        stem = self.folder / name
        sshd = shlex.join(["/usr/sbin/sshd", "-D", "-E", f"{stem}.log", "-f", f"{stem}.sshd"])
        script = f"echo $$; read plugged; exec {sshd}"
        server = self._start_ready(
            [*self._enter("switch"), "env", "-C", self.folder, *unshare, "sh", "-c", script]
        )
        self._servers.append(server)
        self._pids[name] = psutil.Process(server.pid).children()[0].pid
        peer = ["peer", "name", INTERFACES[name], "netns", server.first_line]
        self.admin("switch", "ip", "link", "add", f"to-{name}", "type", "veth", *peer)
        self.admin("switch", "ip", "link", "set", f"to-{name}", "master", "switch", "up")
        self.admin(name, "sh", "-ec", BOARD, name, INTERFACES[name], ADDRESSES[name])
        print(file=server.stdin, flush=True)

    def _write_files(self):
        ssh = self.home / ".ssh"
        ssh.mkdir(parents=True)
        for key in (ssh / "id_ed25519", self.folder / "host_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        (ssh / "known_hosts").write_text("* " + (self.folder / "host_key.pub").read_text())
        (ssh / "config").write_text("Host cy.lan\nUser nobody\nHost *\nUser pi\n")
        (ssh / "config").chmod(0o600)
        accounts = (("root", 0), ("pi", 1000))
        (self.folder / "passwd").write_text(
            "".join(f"{user}:x:{id_}:{id_}::{self.home}:/bin/sh\n" for user, id_ in accounts)
        )
        for name in ("switch", *INTERFACES):
            (self.folder / name).mkdir()
            # As on Debian, a machine's own name means 127.0.1.1 to it.
            names = {each: f"{address} {each} {each}.lan" for each, address in ADDRESSES.items()}
            lines = ["127.0.0.1 localhost", *(names | {name: f"127.0.1.1 {name}"}).values(), ""]
            (self.folder / f"{name}.hosts").write_text("\n".join(lines))
            (self.folder / f"{name}.sshd").write_text(
                f"HostKey {self.folder}/host_key\nAuthorizedKeysFile {ssh}/id_ed25519.pub\n"
                "StrictModes no\nPidFile none\nKexAlgorithms curve25519-sha256\n"
                f"SetEnv PATH={PATH} TMPDIR={self.folder / name}\n"
            )
