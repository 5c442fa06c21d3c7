"""The roles that a rank holds, beside the leader's on rank 0."""

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model
from eddl.roles.port import Port, Role
from eddl.roles.subleader import SubLeader
from eddl.roles.survey import Prober
from eddl.roles.worker import Worker


def roles_of(
    port: Port, config: Config, model: Model, schema: Schema, entries: Entries
) -> list[Role]:
    roles: list[Role] = [Prober(port)]
    if port.rank in config.worker_ranks:
        roles += [Worker(port, config, model, schema, entries), SubLeader(port, config, model.size)]
    return roles
