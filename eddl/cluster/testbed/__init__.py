"""`cluster=testbed`: one network namespace a node on this machine, with links that tc shapes.

`run_in_testbed` runs any command in a fresh testbed, and `in_node` moves a command into a node:

    run_in_testbed(NetSettings(mbps=10), nodes=2, command=in_node(1, ["hostname"]))

NetSettings is in eddl.config.net. To use several nodes, make the command a program that starts
`in_node(i, ...)` for each. They reach each other as node0, node1 and so on, or at `address_of(i)`.
"""

from eddl.cluster.testbed.links import Links
from eddl.cluster.testbed.nodes import address_of, in_node
from eddl.cluster.testbed.run import launch, run_in_testbed

__all__ = ["Links", "address_of", "in_node", "launch", "run_in_testbed"]
