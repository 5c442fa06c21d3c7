"""What eddl-train shows, and how it takes its arguments."""

import fcntl
import os
import pty
import re
import shutil
import struct
import termios
from contextlib import suppress
from threading import Thread

import pytest
from launching import HANG_SECONDS, WHEEL

from eddl.cli.compose import configure
from eddl.config.overrides import groups

BOTH_WAYS = pytest.mark.parametrize("bare", [False, True], ids=["self-launched", "bare"])


@BOTH_WAYS
def test_help_lists_every_group_once(train, bare):
    run = train("--help", under=WHEEL.mpirun(2) if bare else ())
    assert run.wait() == 0
    assert run.stdout.count("Examples") == 1
    for group, options in groups().items():
        for option in options:
            assert re.search(rf"^  {group}={option} +\w", run.stdout, re.MULTILINE)
    examples = re.findall(r"^  eddl-train (\w+=.*)", run.stdout, re.MULTILINE)
    need_no_file = [each for each in examples if not re.search(r"resume|\.yaml", each)]
    assert [configure(example.split()) for example in need_no_file]


@pytest.mark.parametrize(
    "bare",
    [False, pytest.param(True, marks=pytest.mark.needs_64_bit)],  # for Open MPI's terminal
    ids=["self-launched", "bare"],
)
def test_a_terminal_gets_a_bar(train, small, bare):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 70, 0, 0))
    shown = bytearray()

    def watch():
        with suppress(OSError), os.fdopen(screen, "rb", 0) as output:
            while chunk := output.read(4096):
                shown.extend(chunk)

    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    under = WHEEL.mpirun(3) if bare else ()
    run = train(*small, "epochs=2", under=under, terminal=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    run.succeeds()
    watcher.join(HANG_SECONDS)
    text = shown.decode()
    assert text.rindex("\x1b[?25h") > text.rindex("\x1b[?25l"), "the cursor stays hidden"
    lines = re.split("[\r\n]+", re.sub(r"\x1b\[[?\d;]*\w", "", text))
    bars = [line for line in lines if "━" in line]
    assert "epoch 2.0/2" in bars[-1] and "100%" in bars[-1]
    assert max(map(len, bars)) <= 70
    assert "Finished on" in text


@BOTH_WAYS
def test_a_pipe_gets_plain_lines(train, small, bare, tmp_path):
    piped = ("sh", "-c", '"$@" | cat', "sh", *(WHEEL.mpirun(3) if bare else ()))
    variables = {"TERM": "xterm", "TMPDIR": str(tmp_path)}  # clear of what a killed mpirun left
    run = train(*small, "epochs=2", under=piped, env=variables).succeeds()
    assert "\x1b" not in run.stdout
    assert "epoch 1.0/2  loss" in run.stdout and "epoch 2.0/2  loss" in run.stdout
    assert re.search(rf"accuracy +{run.summary['accuracy']:.2%}", run.stdout)
    assert run.stderr == ""


def test_a_closed_pipe_does_not_cost_the_run(train, small):
    piped = ("bash", "-o", "pipefail", "-c", '"$@" | true', "bash")
    train(*small, "epochs=2", under=piped).succeeds()


@BOTH_WAYS
def test_awkward_paths_survive_the_launch_and_a_resume(train, small, table, tmp_path, bare):
    name = "é (1) {rank} ${x} 'a\" 2024_01"
    shutil.copy(table, tmp_path / f"~{name}.csv")
    under = WHEEL.mpirun(3) if bare else ()
    train(*small, f"data.path=~{name}.csv", "epochs=1", under=under, out=name).succeeds()
    run = train("resume=true", "epochs=2", under=under, out=name).succeeds()
    assert run.summary["config"]["data"]["path"] == f"~{name}.csv"


def test_a_path_that_the_terminal_cannot_encode(train, small):
    train(*small, "epochs=1", "workers=0", env={"PYTHONIOENCODING": "ascii"}, out="é").succeeds()


def test_without_out_the_run_gets_a_new_folder(train, small, tmp_path):
    assert train(*small, "epochs=1", out=None).wait() == 0
    assert len(list(tmp_path.glob("runs/*"))) == len(list(tmp_path.glob("runs/*/model.h5"))) == 1
