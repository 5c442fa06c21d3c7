"""The page, in a real Chromium. Set EDDL_SCREENSHOTS to a folder to keep what it showed."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from apps import apps, json_lines
from launching import FOREVER, wait_until
from selenium import webdriver

from eddl import Results

FORMAT_1 = Path(__file__).parent.parent / "record" / "format-1"
OFFLINE = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
        return self.driver.execute_script(script, selector)

    def until(self, selector, text=""):
        wait_until(lambda: any(text in each for each in self.texts(selector)), f"{selector} {text}")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def shows(self, run):
        """The figures and the topology are those of summary.json."""
        summary = Results(run).summary
        self.until("#status", summary["status"])
        accuracy, seconds, epochs, traffic = self.texts("#figures dd")
        assert accuracy == f"{summary['accuracy']:.2%}"
        assert epochs == f"{summary['samples_trained'] / summary['train_rows']:.1f}"
        numbers = [float(each.split()[0].replace(",", "")) for each in (seconds, traffic)]
        assert numbers == pytest.approx(
            [summary["train_seconds"], summary["leader_bytes"] / 1e6], 0.005
        )
        workers = int(summary["topology"].rpartition("-")[2])
        assert len(self.texts("#topology .node")) == workers + 1
        is_gossip = summary["config"]["method"]["protocol"] == "gossip"
        [shape] = self.texts("#topology p")
        assert shape.startswith(f"{workers} peers" if is_gossip else f"{summary['topology']}:")

    def numbers(self, selector, attribute):
        found = "[...document.querySelectorAll(arguments[0])]"
        script = f"return {found}.map(each => +each.getAttribute('{attribute}'))"
        return self.driver.execute_script(script, selector)

    def check(self, name):
        assert not [line for line in self.driver.get_log("browser") if line["level"] == "SEVERE"]
        assert "NaN" not in self.driver.page_source
        if folder := os.environ.get("EDDL_SCREENSHOTS"):
            self.driver.save_screenshot(f"{folder}/{name}.png")


@pytest.fixture(scope="module")
def browser():
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    if not all(programs):
        pytest.skip("apt install chromium chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for option in (*OFFLINE, "--window-size=1300,1400", *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(option)
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


@pytest.fixture
def watch(serve, browser):
    def watch(*words, **more):
        service = serve("watch", *words, **more)
        browser.get("about:blank")
        browser.get_log("browser")  # of the page before
        browser.get(service.url)
        return service, Page(browser)

    return watch


def test_a_finished_run_whose_names_are_markup(watch, simulated, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    records = [
        {"permissions": [markup, *app["permissions"]], "label": f"{markup}{app['label']}"}
        for app in apps(600)
    ]
    (path := tmp_path / "apps.jsonl").write_text(json_lines(records))
    run = simulated(
        *("data=file", f"data.path={path}", "model=mlp", "batch_size=16", "step_ms=100"),
        *(
            "method=lrs",
            "net.mbps=1000",
            "topology=1-2-6",
            "epochs=20",
            "faults=[{kind:kill,rank:2,at:0.5}]",
        ),
    )
    service, page = watch(run)
    page.until("#status", "finished")
    assert f"{Results(run).accuracy:.2%}" in page.texts("#figures dd")
    assert page.texts("#labels span") == ["simulated time", "emulated devices"]
    assert len(page.texts("#accuracy .curve, #loss .curve, #buc .curve")) == 3
    assert sorted(page.texts("#topology .node")) == ["0", "1", "3", "4", "5", "6"]
    assert page.texts("#topology p")[1:] == ["Rank 2 is lost."]
    page.until("#samples figure")
    assert all(markup in each for each in page.texts("#samples figcaption, #holdings .legend"))
    assert (len(page.texts("#samples figure")), page.texts("img")) == (12, [])
    page.check("finished")
    assert not any("Rank 2" in job for job in page.texts("#timeline .job"))
    page.find("#timeline input").send_keys(webdriver.Keys.HOME)
    page.until("#timeline .job", "Rank 2")

    assert service.client.get("/state", headers={"Host": "example.org"}).status_code == 400
    assert service.client.post("/demo", json={}).status_code == 404
    service.stop()
    page.until("#problem", "does not answer")


def test_a_run_in_progress(watch, train, small, tmp_path):
    _, page = watch("run")  # which does not exist yet
    page.until("#status", "waiting")
    # Its first epoch and its own checkpoints are far off, so only watching brings news.
    run = train(*small, FOREVER, "batch_size=1", "step_ms=300000", "checkpoint_seconds=9999")
    page.until("#status", "running")
    page.until("#timeline .job")
    seen = len(page.texts("#timeline .job"))
    wait_until(lambda: len(page.texts("#timeline .job")) > seen, "more jobs")
    page.until("#samples figure")
    page.check("running")
    run.press_ctrl_c()
    page.until("#status", "interrupted")
    assert not (run.path / ".watched").exists()


def test_the_demo(watch, real_data):
    service, page = watch("--demo", f"data.path={real_data / 'mnist'}", "method.budget_seconds=900")

    def state():
        return service.client.get("/state").json()

    page.until("#estimates .curve")
    assert service.client.post("/demo", json={"case": "by_class"}).status_code == 202
    wait_until(page.find("[value=by_class]").is_selected, "this page to follow another")
    wait_until(lambda: len((state().get("holdings") or [{}])[0].get("classes", ())) == 2, "case 2")
    assert list(state()["holdings"][0]["classes"]) == ["0", "5"]
    wait_until(lambda: len(state()["series"]["tau"]) > 3, "rounds")
    page.find("[name=delay]").send_keys(webdriver.Keys.HOME, "25", webdriver.Keys.ENTER)
    page.until("#events p", "resumed")

    def is_delayed():
        return state()["series"]["aggregation_seconds"][-1][1] >= 0.5

    wait_until(is_delayed, "a round with 250 ms each way")
    page.until("#samples canvas")
    page.until("#accuracy .curve")
    assert state()["demo"] == {"case": "by_class", "delay_ms": 250}
    page.check("demo")
    for refused in ({"case": "own", "delay_ms": 0}, {"case": "full", "delay_ms": "0 out=x"}, []):
        assert service.client.post("/demo", json=refused).status_code == 400
    as_a_form = json.dumps({"case": "full", "delay_ms": 0})
    assert service.client.post("/demo", content=as_a_form).status_code == 400
    service.stop()


def test_an_old_run_whose_data_has_moved(eddl, tmp_path):
    from eddl.watch.view import View

    shutil.copytree(FORMAT_1 / "run", "old")
    assert "--data PATH" in View(Path("old")).state()["no_samples"]
    assert View(Path("old"), str(FORMAT_1 / "apps.csv")).state()["samples"]
    assert "no run in runs/" in eddl.refuses("watch")
    assert "not a run's folder" in eddl.refuses("watch", FORMAT_1.parent / "format-2/run/history")


@pytest.mark.parametrize("case", ["uniform", "by_class", "full", "mixed"])
def test_the_demo_needs_no_download(simulated, monkeypatch, tmp_path, case):
    from eddl.watch.demo import demo_settings
    from eddl.watch.view import View

    monkeypatch.setenv("EDDL_CACHE", str(tmp_path))
    run = simulated(*demo_settings([f"data.partition={case}", "method.budget_seconds=0.2"]))
    state = View(run).state()
    assert ("synthetic data" in state["labels"], len(state["holdings"])) == (True, 5)
    assert {sample["probability"] for sample in state["samples"]} == {None}  # an SVM has none


def test_a_regression(watch, simulated, tmp_path):
    rows = (f"{n % 17},{'ab'[n % 2]},{3 * (n % 17) + n % 2 / 2}\n" for n in range(300))
    (path := tmp_path / "table.csv").write_text("wear,kind,life\n" + "".join(rows))
    run = simulated("data=file", f"data.path={path}", "data.task=regression", "step_ms=10")
    _, page = watch(run)
    page.until("#samples figcaption", " for ")
    assert page.texts("#figures dt")[0] == "R²"
    assert page.texts("#figures dd")[0] == f"{Results(run).summary['metrics']['r2']:.3f}"
    assert page.find("#r2 svg").is_displayed() and not page.find("#accuracy").is_displayed()
    page.check("regression")


def test_a_restart_brings_back_a_killed_rank(watch, train, small):
    service, page = watch("run")
    faults = "faults=[{kind:kill,rank:2,at:0.3},{kind:join,at:1}]"
    run, statuses = train(*small, "step_ms=200", "epochs=6", faults), set()

    def has_ended():
        statuses.add(service.client.get("/state?samples=0").json()["status"])
        return run.process.poll() is not None

    wait_until(has_ended, "the run to end")
    run.succeeds()
    assert "restarting" in statuses and "interrupted" not in statuses
    assert run.summary["topology"] == "1-3" and not (run.path / ".restarting").exists()
    page.shows(run.path)
    page.check("restarted")


def test_a_planned_tree_of_three_levels_gossip_and_both_on_one_page(
    watch, simulated, small, browser
):
    links = "net.mbps=2", "net.duplex=half", "step_ms=20", "workers=64", "model.hidden=[32]"
    auto = "epochs=20", "method=auto", "method.codec=none", "method.choose_workers=false"
    tree = simulated(*small, *links, *auto)
    gossip = simulated(*small, "method=gosgd", "step_ms=100", "workers=4", "epochs=3")
    _, page = watch(tree, gossip)
    page.shows(tree)
    assert not [each for each in Results(tree).summary["events"] if each["kind"] == "undo"]
    levels = Results(tree).summary["topology"].count("-") + 1
    assert len(set(page.numbers("#topology circle", "cy"))) == levels > 3
    assert max(map(len, page.texts("#events p"))) < 300
    assert (
        len(set(page.numbers("#accuracy circle, #loss circle, #buc circle, #tau circle", "cx")))
        == 1
    )
    assert len(page.texts("#scores .curve")) == 2 and "method=gosgd" in page.texts(".run")[1]
    page.check("tree")

    page.find(".run:nth-child(2)").click()
    page.until("#about", "gosgd")
    page.shows(gossip)
    assert page.find("#loss .curve").get_attribute("d").count("L") == len(Results(gossip).curve)
    browser.set_window_size(380, 800)
    try:
        fits = "return document.documentElement.scrollWidth <= innerWidth && innerWidth < 600"
        wait_until(lambda: browser.execute_script(fits), "the page to fit a phone")
    finally:
        browser.set_window_size(1300, 1400)


def test_a_finished_demo_outlasts_a_new_delay_and_three_ctrl_cs_end_it(serve, tmp_path):
    service = serve("watch", "--demo", "data=synthetic", "workers=1", "method.budget_seconds=0.3")

    def finished():
        wait_until(lambda: service.client.get("/state").json()["status"] == "finished", "the end")
        return service.client.get("/state").json()

    before = finished()
    service.client.post("/demo", json={"delay_ms": 30})
    assert finished() == before | {"demo": {"case": "uniform", "delay_ms": 30}}
    service.client.post("/demo", json={})
    service.until(service.descendants, "a new run")
    for _ in range(3):
        service.process.send_signal(signal.SIGINT)
        time.sleep(0.05)
    assert (service.wait(), service.stderr) == (0, "")
