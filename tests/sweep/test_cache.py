"""A cached run is reused only while all that decides it stays the same."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
from launching import MPICH

from eddl.cli.compose import configure
from eddl.errors import EddlError
from eddl.sweep import cache, sources, training
from eddl.sweep.procedure import Point

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    importlib.invalidate_caches()


def key(*settings):
    """As a new process would give it."""
    training._KNOWN.clear()
    return cache.key_of(Point(configure(["cluster=sim", *settings])))


def test_a_setting_leads_to_its_package_and_all_that_this_imports_or_names():
    files = {
        "nets/deep/big.py": "from ..parts import x\ndef f():\n    import helper\n",
        "nets/parts.py": "import numpy\nx = open('widths.txt'), open('beside.txt')\n",
        "nets/beside.txt": "1",
        "helper.py": "from inner.most import y\n",
        "inner/most.py": "import helper\n",
        "widths.txt": "1",
        "given.npy": "1",
        "given/a": "1",
    }

    def digests():
        found = sources.Sources()
        found.add_settings({"any": [{"key": "nets.deep.big:Net"}, "given.npy", "given/"]})
        return found.digests

    write(files)
    assert digests()["numpy"].startswith(sys.modules["numpy"].__version__)
    for name, text in files.items():
        before = digests()
        write({name: f"{text} "})
        assert digests() != before, name
    before = digests()
    write({"unrelated.py": ""})
    assert digests() == before
    write({"helper.py": "import importlib\n"})
    assert "unrelated.py" in digests()


def test_the_key_follows_files_and_libraries(small, table, simulated, monkeypatch):
    header, *rows = table.read_text().splitlines(keepends=True)
    own = (*small, "method=gosgd", "data.path={rank}.csv")
    write({"1.csv": "".join([header, *rows[:200]]), "2.csv": "".join([header, *rows[200:]])})
    write({"board.yaml": "step_ms: {mlp: 5}", "hosts": "a\nb\n", "t.csv": table.read_text()})
    shutil.copy(simulated(*small, "epochs=1") / "model.h5", "start.h5")
    other = (simulated(*small, "epochs=2") / "model.h5").read_bytes()
    for settings, name, content in [
        (own, "2.csv", "".join([header, *rows[201:]]).encode()),
        ((*small, "device=board.yaml"), "board.yaml", b"step_ms: {mlp: 6}"),
        ((*small, "cluster=hosts", "hostfile=hosts"), "hosts", b"a\nc\n"),
        ((*small, "init=start.h5"), "start.h5", other),
        ((*small, "data.path=t.csv"), "t.csv", table.read_bytes().replace(b"f1,", b"g1,")),
    ]:
        before = key(*settings)
        assert key(*settings) == before
        Path(name).write_bytes(content)
        assert key(*settings) != before, name
    unseen = (*own, "cluster=hosts", "hostfile=hosts")
    assert key(*unseen) != key(*unseen)

    before = key(*small)
    monkeypatch.setattr(cache, "_libraries", cache._libraries.__wrapped__)
    assert key(*small) == before
    monkeypatch.setattr(cache, "version_of", lambda name: sources.version_of(name) + "rc1")
    assert key(*small) != before


def test_a_run_whose_file_changed_meanwhile_is_not_kept(small, table):
    shutil.copy2(table, "t.csv")
    point, runs = Point(configure([*small, "data.path=t.csv"])), cache.Cache(Path("runs"))
    runs.create()
    runs.renew(point)
    write({"t.csv": "other"})
    with pytest.raises(EddlError, match="has changed"):
        runs.seal(point, {})
    assert not runs.has(point)


@pytest.mark.long
def test_a_sweep_runs_again_after_an_edit_to_what_its_model_imports(lab, small):
    pytest.importorskip("torch")
    mine = (
        "import torch, width\n"
        "def net():\n"
        "    return torch.nn.Sequential(torch.nn.Linear(12, width.W), torch.nn.Linear(width.W, 3))"
    )
    grid = ("--multirun", "name=x", "cluster=sim", *small[:2], "model=torch", "epochs=1")
    for text in ("W = 1", "W = 64"):
        write({"mine.py": mine, "width.py": text})
        assert "0 cached, 1 to run" in lab(*grid, "model.module=mine:net").stdout
    assert "1 cached, 0 to run" in lab(*grid, "model.module=mine:net").stdout


def test_a_benchmark_runs_again_after_a_change_to_the_code(small, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    import benchmark

    monkeypatch.setattr(benchmark, "RUNS", tmp_path)
    settings = ("cluster=sim", *small, "epochs=1")
    first = benchmark.train(*settings)
    assert benchmark.train(*settings) == first
    assert capsys.readouterr().out.count("eddl-train") == 1
    assert first.parent == cache.Cache(tmp_path).path

    shutil.copytree(cache.PACKAGE, "edited", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache, "PACKAGE", tmp_path / "edited")
    for name in ("code_version", "_own_code"):
        monkeypatch.setattr(cache, name, getattr(cache, name).__wrapped__)
    assert benchmark.train(*settings) == first
    write({"edited/serving.py": "# no part of a run", "edited/watch/view.py": "# nor is this"})
    assert benchmark.train(*settings) == first
    write({"edited/nn/dense.py": "# another program"})
    assert benchmark.summary(again := benchmark.train(*settings))["status"] == "finished"
    assert again != first


def test_a_benchmark_makes_its_data_in_a_checkout_that_has_no_runs_yet(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    from calibrate import table_of

    monkeypatch.setattr("benchmark.RUNS", tmp_path / "runs" / "published")
    table = table_of(rows=3)
    assert table.is_relative_to(tmp_path)
    assert len(table.read_text().splitlines()) == 4


@pytest.mark.long
def test_a_benchmark_can_choose_another_mpi_than_it_has_loaded(small, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    import benchmark

    monkeypatch.setattr(benchmark, "RUNS", tmp_path)
    for name, value in MPICH.environment().items():
        monkeypatch.setenv(name, value)
    benchmark.train_in_new_process(*small, "epochs=1")
    (run,) = tmp_path.glob("cache/*/")
    assert benchmark.summary(run)["ranks"][0]["mpi"].startswith("MPICH")
