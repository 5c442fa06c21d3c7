"""Keep the hosts' links shaped for as long as a run lasts."""

import json
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from eddl.cluster.hosts.network import Place
from eddl.cluster.hosts.plan import Step
from eddl.cluster.hosts.remote import Call, Unreachable
from eddl.cluster.hosts.survey import in_parallel
from eddl.errors import EddlError

BEAT_SECONDS = 1
PARTING_SECONDS = 10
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
            _hear(holders, _parting)


def _holder(place: Place, steps: Sequence[Step]) -> Call:
    arguments = (place.port.interface, str(SILENCE_SECONDS), json.dumps(steps))
    return Call(place.host, "eddl.cluster.hosts.holder", *arguments)


def _parting(holder: Call) -> None:
    with suppress(Unreachable):  # if it has power, it undoes its shaping by itself
        holder.answer(PARTING_SECONDS)


def _hear(holders: Sequence[Call], listen: Callable[[Call], object] = Call.answer) -> None:
    if failures := in_parallel(listen, holders)[1]:
        raise EddlError("\n".join(failures))


def _beat(holders: Sequence[Call], done: threading.Event) -> None:
    intact = True
    while not done.wait(BEAT_SECONDS):
        alive = [holder.beat() for holder in holders]
        if intact and not all(alive):
            intact = False
            os.kill(os.getpid(), signal.SIGUSR1)  # a link is unshaped: save and stop the run
