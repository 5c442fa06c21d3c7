"""Keep the hosts' links shaped for as long as a run lasts."""

import json
import os
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from eddl.cluster.hosts.network import Place
from eddl.cluster.hosts.plan import Step
from eddl.cluster.hosts.remote import Call
from eddl.cluster.hosts.survey import in_parallel
from eddl.errors import EddlError

BEAT_SECONDS = 1
SILENCE_SECONDS = 60  # long, as the heartbeat crosses the link that is being slowed


@contextmanager
def shaped(plans: Mapping[Place, Sequence[Step]]) -> Iterator[None]:
    with ExitStack() as stack:
        holders = [stack.enter_context(_holder(place, steps)) for place, steps in plans.items()]
        _hear(holders)
        done = threading.Event()
        heart = threading.Thread(target=_beat, args=(holders, done), daemon=True)
        heart.start()
        try:
            yield
        finally:
            done.set()
            heart.join()
            for holder in holders:
                holder.hang_up()
            _hear(holders)


def _holder(place: Place, steps: Sequence[Step]) -> Call:
    arguments = (place.port.interface, str(SILENCE_SECONDS), json.dumps(steps))
    return Call(place.host, "eddl.cluster.hosts.holder", *arguments)


def _hear(holders: Sequence[Call]) -> None:
    if failures := in_parallel(Call.answer, holders)[1]:
        raise EddlError("\n".join(failures))


def _beat(holders: Sequence[Call], done: threading.Event) -> None:
    intact = True
    while not done.wait(BEAT_SECONDS):
        alive = [holder.beat() for holder in holders]
        if intact and not all(alive):
            intact = False
            os.kill(os.getpid(), signal.SIGUSR1)  # a link is unshaped: save and stop the run
