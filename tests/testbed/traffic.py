"""Send plain TCP flows through a testbed, all at once, and print their times and tc's counters.

python traffic.py '{"nodes": 2, "net": {"mbps": 10}, "flows": [[0, 1, 1000]], "changes": []}'

A flow is a sender, a receiver and a size. The changes of rate are made once the flows have begun.
"""

import json
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from eddl.cluster.testbed import Links, address_of, run_in_testbed
from eddl.cluster.testbed.isolate import NEW_NET, call_libc
from eddl.cluster.testbed.nodes import NETWORKS, name_of
from eddl.config import Config
from eddl.config.net import NetSettings, RateChange
from eddl.config.run import ClusterSettings


def connect(sender, receiver):
    call_libc("setns", os.open(NETWORKS / name_of(receiver), os.O_RDONLY), NEW_NET)
    with socket.create_server((address_of(receiver), 0)) as server:
        call_libc("setns", os.open(NETWORKS / name_of(sender), os.O_RDONLY), NEW_NET)
        return socket.create_connection(server.getsockname()), server.accept()[0]


def receive(end, size):
    assert len(end.recv(size, socket.MSG_WAITALL)) == size
    return time.monotonic()


def measure(links, flows, changes):
    ends = [(*connect(sender, receiver), size) for sender, receiver, size in flows]
    began = time.monotonic()
    with ThreadPoolExecutor(2 * len(flows)) as pool:
        arrivals = [pool.submit(receive, end, size) for _, end, size in ends]
        for end, _, size in ends:
            pool.submit(end.sendall, bytes(size))
        for change in changes:
            links.set_rate(RateChange(0, **change))
    return {"seconds": [each.result() - began for each in arrivals], "counters": links.counters()}


if __name__ == "__main__":
    plan = json.loads(sys.argv[1])
    net = NetSettings(**plan["net"])
    if sys.argv[2:] != ["inside"]:
        sys.exit(run_in_testbed(net, plan["nodes"], [sys.executable, *sys.argv, "inside"]))
    config = Config(cluster=ClusterSettings("testbed"), net=net, workers=plan["nodes"] - 1)
    print(json.dumps(measure(Links(config), plan["flows"], plan["changes"])))
