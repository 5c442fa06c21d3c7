"""Inside fresh namespaces: build the network, then become the command.

python -m eddl.cluster.testbed.build NODES NET_AS_JSON COMMAND...
"""

import json
import os
import shutil
import signal
import sys

from eddl.cluster.testbed.iproute import Refused
from eddl.cluster.testbed.nodes import create_nodes
from eddl.cluster.testbed.tcp import SYSCTLS
from eddl.cluster.testbed.wiring import wire
from eddl.config.net import NetSettings
from eddl.errors import BadInput, explain, report, require
from eddl.runtimes.signals import interrupt_on_stop


def build(net: NetSettings, nodes: int) -> None:
    try:
        create_nodes(nodes, SYSCTLS)
        wire(net, nodes)
    except (Refused, OSError) as error:
        raise BadInput(
            f"The testbed cannot be built here: {error}. It needs the kernel modules bridge, "
            "veth, ifb, sch_htb, sch_ingress, cls_u32 and act_mirred. Load them with "
            "'sudo modprobe -a', run with sudo, or use cluster=sim."
        ) from error


def main(nodes: str, net: str, *command: str) -> int:
    try:
        interrupt_on_stop()
        build(NetSettings(**json.loads(net)), int(nodes))
        require(shutil.which(command[0]), f"The testbed cannot find the program {command[0]}.")
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would too
        os.execvp(command[0], command)
    except (Exception, KeyboardInterrupt) as error:
        return report(explain(error))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
