"""The page, in a real Chromium. Set EDDL_SCREENSHOTS to a folder to keep what it showed."""

import json
import os
import shutil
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
    assert page.texts("#topology p") == ["Rank 2 is lost."]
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
    (tmp_path / "run").mkdir()
    _, page = watch("run")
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
    page.find("[value=by_class]").click()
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
    assert "not a run's folder" in eddl.refuses("watch", ".")


@pytest.mark.parametrize("case", ["uniform", "by_class", "full", "mixed"])
def test_the_demo_needs_no_download(simulated, monkeypatch, tmp_path, case):
    from eddl.watch.demo import demo_settings
    from eddl.watch.view import View

    monkeypatch.setenv("EDDL_CACHE", str(tmp_path))
    run = simulated(*demo_settings([f"data.partition={case}", "method.budget_seconds=0.2"]))
    state = View(run).state()
    assert ("synthetic data" in state["labels"], len(state["holdings"])) == (True, 5)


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
