"""The roles that a rank holds, beside the leader's on rank 0."""

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model
from eddl.roles.courier import Courier
from eddl.roles.port import Port
from eddl.roles.subleader import SubLeader
from eddl.roles.survey import Prober
from eddl.roles.worker import Worker


def build_node(
    port: Port, config: Config, model: Model, schema: Schema, entries: Entries
) -> Courier:
    """The port must hand its messages to the result."""
    node = Courier(port, config, model)
    node.roles.append(Prober(node))
    if port.rank in config.worker_ranks:
        node.roles.append(Worker(node, config, model, schema, entries))
        node.roles.append(SubLeader(node, config, model.size))
    return node
