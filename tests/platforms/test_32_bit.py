"""Debian 13 for i386, which runs at full speed, seen from 64 bits."""

import json
import shutil
import subprocess
import sys

import pytest
from launching import BIN, HANG_SECONDS, Results
from lower_bounds import lower_bounds
from packaging.version import Version
from systems import CHECKOUT, I386

pytestmark = [pytest.mark.long, pytest.mark.needs_64_bit]


def output(*command, seconds=HANG_SECONDS):
    done = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_make_train_compiles_nothing_under_a_64_bit_kernel(tmp_path):
    """With the system's /usr, which has what make asks of apt and no compiler."""
    for name in ("Makefile", "pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, tmp_path)
    for name in (".ci", "conf", "eddl"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    script = (
        'mount --bind "$0/usr" /usr; cd "$1"; unset MAKEFLAGS; export PATH=/usr/bin; uname -m; '
        "make train ARGS='model=svm epochs=1 out=run'"
    )
    said = output("unshare", "-Urm", "sh", "-ec", script, I386.root(), tmp_path, seconds=600)
    assert said.startswith("x86_64")
    ranks = Results(tmp_path / "run").summary["ranks"]
    assert {(rank["bits"], rank["mpi"].split()[0]) for rank in ranks} == {(32, "MPICH")}
    assert not list(tmp_path.glob(".venv/lib/**/*.so"))


def test_the_32_bit_tests_run_at_the_bounds_that_only_32_bit_systems_have():
    narrow, wide = (lower_bounds(platform_machine=name) for name in ("i686", "x86_64"))
    names = [name for name in narrow if narrow[name] != wide[name]]
    assert names
    for name in names:
        script = f"from importlib.metadata import version; print(version('{name}'))"
        assert Version(output(I386.bin() / "python", "-c", script)) == narrow[name]


@pytest.mark.parametrize(
    ("bits", "method"), [((32, 64), "sync"), ((32, 64), "auto"), ((64, 32), "auto")], ids=str
)
def test_a_stored_run_predicts_and_resumes_at_the_other_word_size(
    train, small, table, bits, method
):
    first, second = ({32: I386.bin(), 64: BIN}[each] for each in bits)
    run = train(*small, f"method={method}", "epochs=2", program=[first / "eddl-train"]).succeeds()
    assert run.summary["ranks"][0]["bits"] == bits[0]
    own, other = (
        json.loads(output(each / "eddl", "evaluate", run.path, table, "--json"))
        for each in (first, second)
    )
    assert own["accuracy"] == other["accuracy"] > 0.5
    assert len(output(second / "eddl", "predict", run.path, table).splitlines()) == 1 + 375

    resumed = train("resume=true", "epochs=4", program=[second / "eddl-train"]).succeeds()
    summary = resumed.trained_each_entry_once().summary
    assert summary["ranks"][0]["bits"] == bits[1]
    assert [event["kind"] for event in summary["events"]].count("resumed") == 1
    assert summary["accuracy"] > 0.8


def test_the_default_data_is_the_same_at_both_word_sizes():
    script = (
        "from eddl.data import DataSettings\nfrom eddl.data.load import load_dataset\n"
        "print(load_dataset(DataSettings()).fingerprint())"
    )
    assert output(I386.bin() / "python", "-c", script) == output(sys.executable, "-c", script)
