import gzip
import json
import shutil
import signal
import socket
import sqlite3
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import pytest
import trustme
from apps import apps, json_lines
from launching import FOREVER, HANG_SECONDS, wait_until

from eddl import Results

QUICK = ("model=mlp", "model.hidden=[16]", "batch_size=16", "epochs=5")
NEVER = ("--train-every", "1000000")


@pytest.fixture
def manager(serve, tmp_path):
    def start(*words, **more):
        service = serve("manager", *QUICK, *words, **more)
        token = (tmp_path / "manager" / "token").read_text().strip()
        service.client.headers["Authorization"] = f"Bearer {token}"
        return service

    return start


def status(service):
    return service.client.get("/status").json()


def ended(service, number):
    def task():
        tasks = [each for each in status(service)["tasks"] if each["number"] == number]
        return tasks[0] if tasks and tasks[0]["status"] != "running" else None

    service.until(task, f"the end of task {number}")
    return task()


def post(service, records, **parameters):
    return service.client.post("/entries", content=json_lines(records), params=parameters)


def test_from_twenty_clients_through_a_kill_to_a_prediction(manager, eddl):
    services, acknowledged, back = [manager(*NEVER)], [], threading.Event()

    def upload(device):
        with httpx.Client(
            headers=services[0].client.headers, timeout=HANG_SECONDS, trust_env=False
        ) as client:
            for part in range(10):
                request = {
                    "content": json_lines(apps(4, seed=100 * device + part)),
                    "params": {"device": f"phone {device}"},
                    "headers": {"Idempotency-Key": str(part)},
                }
                if part == 9:  # so that the kill does come midway
                    assert back.wait(HANG_SECONDS)
                try:
                    answer = (
                        client.post(f"{services[0].url}/entries", **request)
                        if not back.is_set()
                        else None
                    )
                except httpx.TransportError:
                    answer = None
                    assert back.wait(HANG_SECONDS)
                answer = answer or client.post(f"{services[1].url}/entries", **request)
                acknowledged.append((device, answer.raise_for_status().json()["batch"]))

    def batches():
        with closing(sqlite3.connect("manager/entries.db")) as database:
            query = "SELECT origin, batch FROM entries JOIN batches ON batch = batches.id"
            return sorted(
                (int(origin.split()[1]), batch) for origin, batch in database.execute(query)
            )

    with ThreadPoolExecutor(20) as clients:
        uploads = [clients.submit(upload, device) for device in range(20)]
        try:
            wait_until(lambda: len(acknowledged) >= 60, "the first uploads")
            services[0].kill()
            assert {*acknowledged} <= {*batches()}
            services.append(service := manager("--train-every", "800"))
        finally:
            back.set()
        for each in uploads:
            each.result()
    assert batches() == sorted(acknowledged * 4)
    assert status(service)["entries"] == 800

    assert ended(service, 1)["status"] == "served"
    assert Results("manager/runs/1").summary["clock"] == "wall"
    Path("model.h5").write_bytes(service.client.get("/model").raise_for_status().content)
    Path("new.jsonl").write_text(json_lines(new := apps(100, seed=9999)))
    predicted = eddl.json("predict", "model.h5", "new.jsonl")
    assert sum(p["class"] == each["label"] for p, each in zip(predicted, new, strict=True)) > 90
    assert httpx.get(f"{service.url}/model", trust_env=False).status_code == 401
    service.stop()


def test_it_starts_warm_and_keeps_the_better_model(manager):
    service = manager("cluster=sim", "--train-every", "200")
    assert service.client.get("/model").status_code == 404
    post(service, [{**app, "label": "benign"} for app in apps(200) if app["label"] == "benign"] * 2)
    assert "only one class" in ended(service, 1)["error"]
    post(service, apps(200, seed=1))
    assert ended(service, 2)["status"] == "served"
    tag = service.client.get("/model").headers["ETag"]
    assert service.client.get("/model", headers={"If-None-Match": tag}).status_code == 304
    exported = service.client.get("/model.onnx").content
    post(service, [{"permissions": ["NFC"], "label": "adware"}] * 200)
    third = ended(service, 3)
    assert (third["status"], third["warm_start"]) == ("served", 2)
    assert Results(service.path / "manager/runs/3").summary["config"]["init"].endswith("2/model.h5")
    best = service.client.get("/model").content
    service.stop()

    service = manager("cluster=sim", "model.hidden=[1]", "lr=1e-9", *NEVER)
    assert service.client.post("/tasks").status_code == 202
    fourth = ended(service, 4)
    assert (fourth["status"], fourth["accuracy_before"]) == ("worse", third["accuracy"])
    assert service.client.get("/model").content == best
    onnx = pytest.importorskip("onnxruntime").InferenceSession(exported)
    assert json.loads(onnx.get_modelmeta().custom_metadata_map["classes"]) == ["benign", "spyware"]


def test_a_task_that_a_kill_cut_short_is_done_again(manager):
    service = manager(FOREVER, "--train-every", "100")
    post(service, apps(100))
    service.until((service.path / "manager/runs/1/run.h5").exists, "training")
    service.process.kill()
    service.wait()  # the ranks end by themselves
    service = manager("cluster=sim", "--train-every", "100")
    assert [ended(service, number)["status"] for number in (1, 2)] == ["interrupted", "served"]


def test_what_is_refused_stores_nothing(manager):
    service, good = manager(*NEVER), json_lines(apps(4)).encode()
    client = service.client
    for method, route in [
        ("POST", "entries"),
        ("POST", "tasks"),
        ("GET", "status"),
        ("GET", "model"),
        ("GET", "batches"),
        ("DELETE", "batches/1"),
    ]:
        for credentials in ("", "Bearer", "Bearer wrong", "Bearer é".encode()):
            headers = {"Authorization": credentials}
            assert client.request(method, route, content=good, headers=headers).status_code == 401
    refusals = [
        (b"", 400, "is empty"),
        (good + b'{"permissions": 5}\n', 400, "The upload, entry 5"),
        (b'{"permissions": ["NFC"]}', 400, "?label="),
        (b"\x89HDF\r\n\x1a\n" + bytes(600), 400, "upload"),
        (bytes(8_000_001), 413, "8,000,000 bytes"),
        (iter([bytes(1_000_000)] * 9), 413, "8,000,000 bytes"),
        (gzip.compress(good * 100_000), 413, "8,000,000 bytes"),
        (json_lines({"permissions": [str(n)], "label": 0} for n in range(5000)), 400, "cells"),
        (json_lines({"permissions": [], "label": n} for n in range(1001)), 400, "1,000 classes"),
    ]
    for content, code, message in refusals:
        answer = client.post("/entries", content=content)
        assert (answer.status_code, message in answer.json()["error"]) == (code, True), answer.text
        assert "/tmp" not in answer.text
    assert client.post("/entries", files={"file": good}).status_code == 415
    assert status(service)["entries"] == 0

    key = {"Idempotency-Key": "k"}
    answers = [
        client.post("/entries", content=good, headers=key),
        client.post("/entries", content=gzip.compress(good), headers=key),
        client.post("/entries", content=json_lines(apps(3)), headers=key),
        *(post(service, apps(4), device=device) for device in "aab"),
        client.post("/entries?label=kind", content="NFC;kind\r\nyes;adware\r\n"),
    ]
    assert [answer.status_code for answer in answers] == [201, 200, 409, 201, 200, 201, 201]
    assert status(service)["entries"] == 13
    service.stop()


def test_tls_and_bad_starts(manager, eddl, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("both.pem")
    service = manager("--tls-cert", "both.pem", verify=context)
    assert service.url.startswith("https://127.0.0.1:")
    assert post(service, apps(2)).status_code == 201
    assert (tmp_path / "manager" / "token").stat().st_mode & 0o77 == 0

    assert "Another manager" in eddl.refuses("manager", "--port", "0")
    assert "Cannot listen" in eddl.refuses("manager", "--port", service.url.rpartition(":")[2])
    assert "Cannot load the certificate" in eddl.refuses("manager", "--tls-cert", "absent.pem")
    assert "decides out" in eddl.refuses("manager", "out=here")
    assert "Did you mean epochs" in eddl.refuses("manager", "epoch=3")
    monkeypatch.setenv("EDDL_TOKEN", "short")
    assert "16 ASCII characters" in eddl.refuses("manager", "--port", "0", "--folder", "other")


def test_format_1_goes_on(manager, tmp_path):
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "manager")
    service = manager("cluster=sim", "--train-every", "20")
    assert status(service)["model"]["number"] == 1
    post(service, apps(20, seed=1))
    assert ended(service, 2)["warm_start"] == 1
    assert service.client.delete("/batches/2").status_code == 200
    assert status(service)["model"]["number"] == 1
    assert service.client.delete("/batches/1").json()["total"] == 0
    assert service.client.get("/model").status_code == 404


def test_format_2_goes_on(manager, tmp_path):
    shutil.copytree(Path(__file__).parent / "format-2", tmp_path / "manager")
    shutil.copytree(Path(__file__).parent / "format-1/runs/1", tmp_path / "manager/runs/2")
    now = status(manager(*NEVER))
    assert [task["status"] for task in now["tasks"]] == ["withdrawn", "served"]
    assert (now["model"]["number"], now["entries"], now["new_entries"]) == (2, 20, 0)


@pytest.mark.long
def test_tasks_go_on_as_if_a_withdrawn_batch_had_never_come(manager, table, eddl):
    service = manager("cluster=sim", *NEVER)
    client = service.client

    def trained(number):
        client.post("/tasks").raise_for_status()
        return ended(service, number)

    def weights(number):
        return Results(f"manager/runs/{number}").summary["weights_sha256"]

    header = table.read_text().partition("\n")[0]
    outliers = f"{header}\n" + f"{'999999,' * 12}adware\n" * 2
    client.post("/entries", content=table.read_bytes()).raise_for_status()
    assert trained(1)["accuracy"] > 0.8
    first = client.get("/model").content
    shutil.copytree("manager", "undisturbed")
    assert client.post("/entries?device=odd", content=outliers).json()["batch"] == 2
    trained(2)
    batches = client.get("/batches").json()["batches"]
    assert [(each["batch"], each["entries"]) for each in batches] == [(1, 375), (2, 2)]
    assert batches[1]["origin"] == "odd at 127.0.0.1"
    assert client.delete("/batches/2").json() == {"batches": [2], "entries": 2, "total": 375}
    assert client.delete("/batches/2").status_code == 404
    assert [task["status"] for task in status(service)["tasks"]] == ["served", "withdrawn"]
    assert (status(service)["new_entries"], client.get("/model").content) == (0, first)
    third = trained(3)
    assert third["warm_start"] == 1 and third["accuracy"] > 0.8
    after = weights(3)

    eddl("data", "withdraw", 1, "--store", "manager/entries.db")  # while the manager runs
    assert client.get("/model").status_code == 404
    service.stop()
    shutil.rmtree("manager")
    shutil.move("undisturbed", "manager")
    service = manager("cluster=sim", *NEVER)
    client = service.client
    assert trained(2)["status"] == third["status"]
    assert weights(2) == after


def test_a_withdrawal_ends_the_task_that_trains_on_the_batch(manager):
    service = manager("cluster=sim", FOREVER, "--train-every", "100")
    post(service, apps(100))
    service.until(lambda: service.process.children(), "training")
    service.client.delete("/batches/1").raise_for_status()
    service.until(lambda: "Task 1 is given up" in service.stdout, "its end")
    assert not service.process.children()


def test_a_post_may_not_flood_the_store_with_classes_or_permissions(manager):
    service = manager(*NEVER)
    flood = [{"permissions": [f"P{n}" for n in range(50_000)], "label": "benign"}]
    assert "50,000 new" in post(service, flood).json()["error"]
    assert "900 classes" in post(service, apps(900), label="package").json()["error"]
    post(service, apps(4)).raise_for_status()
    sized = [{**app, "size": f"{n % 300} kB"} for n, app in enumerate(apps(900))]
    for answer in (post(service, flood), post(service, sized, label="size")):
        assert (answer.status_code, "may add" in answer.json()["error"]) == (400, True)
    assert (status(service)["entries"], status(service)["classes"]) == (4, ["benign", "spyware"])


def test_over_256_connections_get_an_error_in_json(manager):
    service = manager(*NEVER)
    address = "127.0.0.1", httpx.URL(service.url).port
    with ExitStack() as held:
        for _ in range(255):
            held.enter_context(socket.create_connection(address))
        assert service.client.get("/status").status_code == 200
        held.enter_context(socket.create_connection(address))
        service.until(lambda: "256 connections" in status(service).get("error", ""), "a refusal")
    service.until(lambda: service.client.get("/status").status_code == 200, "room again")


def test_an_ignored_sigint_stays_ignored(manager):
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        service = manager(*NEVER)
    finally:
        signal.signal(signal.SIGINT, before)
    assert status(service)["entries"] == 0
    about = Path(f"/proc/{service.process.pid}/status").read_text()
    assert int(about.partition("SigIgn:")[2].split()[0], 16) >> (signal.SIGINT - 1) & 1
    service.stop()
