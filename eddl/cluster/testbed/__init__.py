"""`cluster=testbed`: one network namespace a node on this machine, with links that tc shapes."""

from eddl.cluster.testbed.links import Links
from eddl.cluster.testbed.nodes import address_of, in_node
from eddl.cluster.testbed.run import launch, run_in_testbed

__all__ = ["Links", "address_of", "in_node", "launch", "run_in_testbed"]
