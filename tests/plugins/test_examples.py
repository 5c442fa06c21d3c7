"""The examples, copied out of the checkout and run against a wheel."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from launching import HANG_SECONDS, WHEEL, Results

ROOT = Path(__file__).parents[2]
EXAMPLES = ("sign_codec", "trimmed_mean", "ring")
SIZE = ("model.hidden=[512,256]", "epochs=2")

pytestmark = pytest.mark.needs_64_bit


def output(*command, cwd):
    ended = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert not ended.returncode, ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """That of an environment with the wheel in it, and the examples beside it."""
    folder = tmp_path_factory.mktemp("wheel")
    python = folder / "venv" / "bin" / "python"
    output(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    output(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    pip = (sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index")
    output(*pip, *folder.glob("*.whl"), cwd=folder)
    # The dependencies are borrowed. A plain path does not bring the editable checkout along.
    [packages] = folder.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python.with_name("mpirun").symlink_to(WHEEL.launcher)
    conf = output(python, "-c", "from eddl.config.overrides import CONF; print(CONF)", cwd=folder)
    assert Path(conf.strip()) == packages / "eddl" / "conf"
    shutil.copytree(ROOT / "examples", folder / "examples")
    return python


@pytest.fixture
def installed(python, train, small, monkeypatch):
    [library] = Path(sys.prefix, "lib").glob("libmpi.*40*")
    monkeypatch.setenv("MPI4PY_LIBMPI", str(library))
    program = [python.with_name("eddl-train")]
    return lambda *more, **how: train(*small, *SIZE, *more, program=program, **how).succeeds()


def method(python, name):
    return f"method={python.parents[2] / 'examples' / name / 'method.yaml'}"


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_keeps_the_contract_and_runs_everywhere(python, installed, tmp_path, name):
    own = method(python, name)
    assert output(python, "-m", "eddl.contract", own, cwd=tmp_path).count("ok ") == 6
    real = installed(own, under=WHEEL.mpirun(5), out="mpirun")
    assert real.summary["accuracy"] > 0.8
    for cluster in ("testbed", "sim"):
        run = installed(own, "workers=4", f"cluster={cluster}", "net.mbps=1000", out=cluster)
        np.testing.assert_allclose(run.weights, real.weights, atol=1e-5)


def test_signs_take_a_twenty_fifth_of_the_bytes_by_tcs_count_too(python, installed):
    shaped = ("cluster=testbed", "net.mbps=1000")
    plain = installed(*shaped, out="plain").summary
    signs = installed(*shaped, method(python, "sign_codec")).summary
    counted = [sum(n["sent_bytes"] for n in run["net"]["counters"][1:]) for run in (plain, signs)]
    assert signs["bytes_up"] <= plain["bytes_up"] / 25
    assert counted[1] <= counted[0] / 25
    assert signs["bytes_up"] < counted[1] < 1.3 * signs["bytes_up"]  # with headers and ACKs


@pytest.mark.parametrize("workers", [1, 3, 4])
def test_the_ring_gives_syncs_weights(simulated, small, workers):
    usual = (*small, "epochs=2", f"workers={workers}")
    ring = Results(simulated(*usual, f"method={ROOT / 'examples/ring/method.yaml'}"))
    np.testing.assert_allclose(ring.weights, Results(simulated(*usual)).weights, atol=1e-5)


@pytest.mark.parametrize("name", EXAMPLES[:2])
def test_a_part_takes_at_most_25_lines(name):
    assert len((ROOT / "examples" / name / f"{name}.py").read_text().splitlines()) <= 25
