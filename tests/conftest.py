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

# A script's `pytest &` ignores Ctrl-C, and so would every command that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parent.parent
IS_32_BIT = sys.maxsize < 2**32
NO_32_BIT_BUILD = (
    "androguard",
    "flwr",
    "libmpi.so.40",
    "onnxruntime",
    "pyarrow",
    "safetensors",
    "tensorboard",
    "torch",
    "[peers]",
)

# Starting processes is what takes time, so a test that uses one of these fixtures is `long`.
LONG_FIXTURES = {"boards", "browser", "lab", "namespaces", "serve", "shared_lab", "train"}
# So is one whose name starts like one of these.
LONG = (
    "test_a_damaged_table_gets_one_error",
    "test_a_doubtful_run_says_why[method=async method.max_staleness=0",
    "test_a_run_is_as_it_was",
    "test_a_script_redraws_its_figure",
    "test_a_verdict_follows_the_data",
    "test_auto_does_not_flap",
    "test_auto_is_close_to_the_best_group_count",
    "test_each_entry_once_an_epoch_whatever_changes",
    "test_lenet_on_real_images",
    "test_overlap_hides_an_exchange",
    "test_pernet_on_real_apps",
    "test_random_faults_end",
    "test_real_apps_without_labels",
    "test_slow_peers_train_less",
    "test_the_committed_report",
    "test_training_goes_on_soon_after_a_loss",
)
# But these stay in `make test`, so that it runs each method and each library for real.
QUICK = (
    "test_a_finished_run_whose_names_are_markup",
    "test_a_grid_gives_a_row_and_a_run",
    "test_a_request_to_stop_leaves_a_resumable_run[False-ctrl-c-sync]",
    "test_a_script_redraws_its_figure_from_the_table_alone[buc]",
    "test_a_terminal_gets_a_bar[self-launched]",
    "test_each_entry_is_trained_once_an_epoch[async-dynamic]",
    "test_each_entry_is_trained_once_an_epoch[ssp-static]",
    "test_from_twenty_clients_through_a_kill",
    "test_it_learns_says_what_it_chose",
    "test_it_resumes_with_its_whole_history[1]",
    "test_ranks_follow_the_hostfile[default]",
    "test_ranks_train_on_their_own_files[gosgd]",
    "test_real_ranks_give_the_simulator_s_figures[fedavg]",
    "test_sync_is_one_process_on_the_n_fold_batch[3-sgd]",
    "test_uneven_groups_train_each_entry_once[wheel]",
)
# These simulate many runs to test decisions. Other files take the same code through each platform.
LOGIC = (
    *("test_charges", "test_controls", "test_drift", "test_employing", "test_gossip"),
    *("test_local_steps", "test_parts", "test_regression", "test_schedules"),
    *("test_scoring_on_nodes", "test_simulated_churn", "test_warm_start", "test_warnings"),
)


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


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        is_long = LONG_FIXTURES.intersection(item.fixturenames) or item.name.startswith(LONG)
        if is_long and not item.name.startswith(QUICK):
            item.add_marker("long")
        if item.path.stem in LOGIC:
            item.add_marker("logic")
        if IS_32_BIT and item.get_closest_marker("needs_64_bit"):
            item.add_marker(pytest.mark.skip("needs a 64-bit system"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped_in_ci((yield))


def _failed_if_skipped_in_ci(report):
    """CI installs all that can be installed, so a skip there means that something is missing."""
    if report.skipped and os.environ.get("CI") == "true":
        reason = report.longrepr[-1]
        if not (IS_32_BIT and any(word in reason for word in ("64-bit", *NO_32_BIT_BUILD))):
            report.outcome, report.longrepr = "failed", f"skipped in CI: {reason}"
    return report
