import hashlib
import io
import socket
import sys
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from eddl.data import DataSettings, download
from eddl.data.download import NAMED_SETS, Remote, cache_folder, fetch
from eddl.data.load import load_dataset
from eddl.errors import EddlError

_buffer = io.BytesIO()
with zipfile.ZipFile(_buffer, "w") as _archive:
    _archive.writestr("data.csv", "INTERNET,Result\n" + "0,0\n1,1\n" * 10)
CONTENT = _buffer.getvalue()


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/absent":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(
            {"/good": CONTENT, "/cut": CONTENT[:9], "/wrong": CONTENT[::-1]}[self.path]
        )

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def remote(port, *paths):
    urls = tuple(f"http://127.0.0.1:{port}/{path}" for path in paths)
    return Remote("data.zip", urls, "sha256", hashlib.sha256(CONTENT).hexdigest())


def test_a_named_set_downloads_once(server, tmp_path, monkeypatch, capsys):
    local = replace(NAMED_SETS["naticusdroid"], files=(remote(server.server_port, "good"),))
    monkeypatch.setitem(NAMED_SETS, "naticusdroid", local)
    monkeypatch.setenv("EDDL_CACHE", str(tmp_path))
    for _ in range(2):
        data = load_dataset(DataSettings("naticusdroid"))
        assert (len(data.train), data.schema.benign) == (16, 0)
    assert server.requests == ["/good"]
    assert [path.name for path in (tmp_path / "naticusdroid").iterdir()] == ["data.zip"]
    assert "data.zip: 100%" in capsys.readouterr().err


def test_a_terminal_gets_a_bar(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    fetch(remote(server.server_port, "good"), tmp_path)
    assert f"{len(CONTENT)}/{len(CONTENT)}" in capsys.readouterr().err


def test_a_damaged_copy_is_replaced_from_the_first_sound_mirror(server, tmp_path):
    (tmp_path / "data.zip").write_bytes(b"damaged")
    mirrors = remote(server.server_port, "absent", "cut", "wrong", "good")
    assert fetch(mirrors, tmp_path).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("path", "message"), [("absent", "Not Found"), ("cut", "closed after 9"), ("wrong", "checksum")]
)
def test_a_failed_download_leaves_nothing(server, tmp_path, path, message):
    with pytest.raises(EddlError, match=f"{message}.*data.path"):
        fetch(remote(server.server_port, path), tmp_path)
    assert not list(tmp_path.iterdir())


def test_offline(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    with pytest.raises(EddlError, match=r"offline.*data\.path"):
        fetch(remote(port, "good"), tmp_path)


def test_a_silent_server_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(EddlError, match="timed"):
        fetch(remote(silent.getsockname()[1], "good"), tmp_path)


def test_a_cache_that_cannot_be_written(server, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(EddlError, match="Set EDDL_CACHE"):
        fetch(remote(server.server_port, "good"), tmp_path / "file" / "cache")


def test_the_cache_follows_xdg(tmp_path, monkeypatch):
    monkeypatch.delenv("EDDL_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder() == tmp_path / "eddl"
