import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("launching")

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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so a skip there means that something is missing."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report
