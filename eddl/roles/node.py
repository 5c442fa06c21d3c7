"""The roles that a rank holds, beside the manager's on rank 0."""

from collections.abc import Sequence

from eddl.codecs.feedback import Origin
from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model
from eddl.roles.checker import Checker
from eddl.roles.courier import Courier
from eddl.roles.deputy import Deputy
from eddl.roles.port import Port
from eddl.roles.presence import Presence
from eddl.roles.protocols import HANDS
from eddl.roles.survey import Prober


def build_node(
    port: Port,
    config: Config,
    model: Model,
    schema: Schema,
    entries: Entries,
    workers: Sequence[int] | None = None,
    model_bytes: int | None = None,
    origin: Origin | None = None,
) -> Courier:
    """The port must hand its messages to the result. Its first timer starts the roles."""
    workers = config.worker_ranks if workers is None else workers
    checker = Checker(model.size, len(entries), config.method.codec != "none", [0, *workers])
    node = Courier(port, config, model, checker, len(workers), origin)
    presence = Presence(node, config)
    port.after(0, presence.start)
    node.roles += [Prober(node), presence]
    if port.rank in workers:
        node.roles += HANDS[config.method.protocol](
            (node, config, model, schema, entries), presence
        )
    if port.rank and config.leader == "auto":
        size = model_bytes or 4 * model.size
        node.roles.append(Deputy(node, config, model, len(entries), workers, size))
    return node
