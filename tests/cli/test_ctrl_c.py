"""Ctrl-C ends `eddl manager` and `eddl watch` cleanly, whenever it comes and however often."""

import time

from apps import apps, json_lines
from launching import FOREVER, HANG_SECONDS

TOKEN = "a token for the tests"


def assert_ends_cleanly(service):
    deadline = time.monotonic() + HANG_SECONDS
    while service.process.poll() is None and time.monotonic() < deadline:
        service.descendants()
        service.press_ctrl_c()
        time.sleep(0.05)
    assert not service.descendants()
    assert (service.process.poll(), service.stderr) == (0, "")


def test_a_manager_that_is_training(serve, tmp_path):
    settings = ("model=mlp", "workers=1", FOREVER, "--train-every", "1")
    service = serve("manager", *settings, env={"EDDL_TOKEN": TOKEN})
    headers = {"Authorization": f"Bearer {TOKEN}"}
    service.client.post("/entries", content=json_lines(apps(60)), headers=headers)
    service.until((tmp_path / "manager/runs/1/events.jsonl").exists, "training")
    assert_ends_cleanly(service)
    assert "Task 1 was interrupted" in service.stdout


def test_a_demo_that_has_only_just_begun(serve, tmp_path):
    assert_ends_cleanly(serve("watch", "--demo", "data=synthetic", env={"TMPDIR": str(tmp_path)}))
    assert not list(tmp_path.glob("eddl-demo-*"))
