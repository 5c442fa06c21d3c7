"""Run `eddl manager` or `eddl watch` as a user does, on a free port of the loopback."""

import re
import signal
from contextlib import suppress

import httpx
import psutil
from launching import BIN, HANG_SECONDS, Training


class Service(Training):
    def __init__(self, folder, words, env=(), verify=True):
        super().__init__([BIN / "eddl", *words, "--port", "0"], folder, "", dict(env))
        self.until(lambda: "http" in self.stdout, "its address")
        self.url = re.search(r"https?://[\d.:]+", self.stdout)[0]
        self.client = httpx.Client(
            base_url=self.url, timeout=HANG_SECONDS, trust_env=False, verify=verify
        )

    def stop(self):
        self.descendants()
        self.process.send_signal(signal.SIGTERM)
        assert self.wait() == 0, self.stderr
        assert "Traceback" not in self.stderr

    def close(self):
        self.client.close()
        with suppress(psutil.NoSuchProcess):
            self.kill()
