"""Another program on the device: python competitor.py count|sort|send DUTY FOLDER

It counts words, sorts them to disk or sends them over loopback, for the share DUTY of the time.
"""

import os
import random
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable

WORDS = [f"{random.Random(n).random():.3f}" for n in range(10_000)]
TEXT = " ".join(WORDS).encode()


def counting(folder: str) -> Callable[[], object]:
    return lambda: Counter(TEXT.split())


def sorting(folder: str) -> Callable[[], object]:
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def sort() -> None:
        os.pwrite(file.fileno(), b" ".join(sorted(TEXT.split())), 0)
        os.fsync(file.fileno())

    return sort


def sending(folder: str) -> Callable[[], object]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        sender, (receiver, _) = socket.create_connection(server.getsockname()), server.accept()
    return lambda: receiver.recv(sender.send(TEXT[:30_000]), socket.MSG_WAITALL)


def main(workload: str, duty: str, folder: str) -> None:
    work = {"count": counting, "sort": sorting, "send": sending}[workload](folder)
    print("ready", flush=True)
    while True:
        began = time.monotonic()
        while (busy := time.monotonic() - began) < 0.01:
            work()
        time.sleep(busy * (1 / float(duty) - 1))


if __name__ == "__main__":
    main(*sys.argv[1:])
