"""The model, its optimiser and the ledger, into a message and back."""

from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from eddl.codecs.codec import Reader, join
from eddl.policies.ledger import Ledger
from eddl.policies.model import AVERAGE, VELOCITY, GlobalModel
from eddl.roles.leader import Term
from eddl.roles.messages import Baton
from eddl.roles.records import JobRecord

OPTIONAL = (VELOCITY, AVERAGE)  # a model has them only once it has stepped
WHOLE_NUMBERS = 4  # a JobRecord starts with as many


def pack(
    model: GlobalModel,
    ledger: Ledger,
    term: int,
    absent: Collection[int],
    own_channels: bool,
    leader_bytes: int,
    jobs: Sequence[JobRecord] = (),
    final: bool = False,
) -> Baton:
    # Under most methods the leader's optimiser never steps, and its zeros need not travel.
    state = model.state()
    names = [*sorted(state.keys() - OPTIONAL), *OPTIONAL]
    sent = [name for name in names if name in state and state[name].any()]
    return Baton(
        term,
        final,
        own_channels,
        model.version,
        leader_bytes,
        np.array(sorted(absent), np.int32),
        np.array([(span.start, span.stop) for span in ledger.applied], np.float64).ravel(),
        np.array(jobs, np.float64).ravel(),
        join(np.isin(names, sent), *(state[name] for name in sent)),
        model.weights,
    )


def unpack(baton: Baton, model: GlobalModel, ledger: Ledger) -> list[JobRecord]:
    """Both ends have the same kind of optimiser, so its arrays need no names or sizes."""
    reader = Reader(baton.optimizer)
    state = {name: np.zeros_like(values) for name, values in model.optimizer.state().items()}
    names = [*sorted(state), *OPTIONAL]
    for name in compress(names, reader.take(np.uint8, len(names))):
        like = state.get(name, model.weights)
        state[name] = reader.take(like.dtype, len(like))
    reader.finish()
    model.weights, model.version = baton.weights, baton.version
    model.load(state)
    ledger.load(range(*edges) for edges in baton.applied.astype(np.int64).reshape(-1, 2).tolist())
    rows = baton.records.reshape(-1, len(JobRecord._fields)).tolist()
    return [JobRecord._make([*map(int, row[:WHOLE_NUMBERS]), *row[WHOLE_NUMBERS:]]) for row in rows]


def term_of(baton: Baton, workers: Sequence[int]) -> Term:
    return Term(baton.term, workers, set(baton.absent.tolist()) & set(workers), baton.own_channels)
