import json
import os
import signal
import sys
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("launching", "serving")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that docs/development.md describes."""
    folder = Path(os.environ.get("EDDL_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set EDDL_TEST_DATA to the folder of real data sets")
    return folder.resolve()


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    from small_table import write_table

    return write_table(tmp_path_factory.mktemp("data") / "apps.csv")


@pytest.fixture(scope="session")
def small(table):
    """Settings for a quick run. The model is still large enough to travel as a bulk message."""
    return (
        "data=file",
        f"data.path={table}",
        "model=mlp",
        "model.hidden=[128,64]",
        "batch_size=16",
    )


@pytest.fixture
def train(tmp_path):
    from launching import Trainer

    with closing(Trainer(tmp_path)) as trainer:
        yield trainer


class Command:
    """`eddl`, in this process."""

    def __init__(self, capsys, monkeypatch):
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def run(self, *arguments):
        from eddl.cli.main import main

        self._capsys.readouterr()
        self._monkeypatch.setattr(sys, "argv", ["eddl", *map(str, arguments)])
        code = main()
        self.stdout, self.stderr = self._capsys.readouterr()
        return code

    def __call__(self, *arguments):
        assert self.run(*arguments) == 0, self.stderr
        return self.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def refuses(self, *arguments):
        assert self.run(*arguments) == 2, self.stderr
        assert (self.stdout, self.stderr.count("\n")) == ("", 1)
        return self.stderr


@pytest.fixture
def eddl(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return Command(capsys, monkeypatch)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """From settings to the folder of a run that was simulated in this process."""
    from eddl.cli.compose import configure
    from eddl.runtimes.sim.simulation import simulate

    def simulated(*settings):
        out = tmp_path_factory.mktemp("run")
        handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
        try:
            assert simulate(configure(["cluster=sim", *settings, f"out={out}"])) == 0
        finally:
            for number, handler in handlers.items():
                if signal.getsignal(number) != handler:
                    signal.signal(number, handler)
        return out

    return cache(simulated)


@pytest.fixture
def serve(tmp_path):
    from serving import Service

    with ExitStack() as stack:
        yield lambda *words, **more: stack.enter_context(closing(Service(tmp_path, words, **more)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a skip there means that something is missing."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report
