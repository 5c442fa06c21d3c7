"""Requests to stop."""

import signal

# mpirun answers Ctrl-C and SIGTERM by killing its ranks a moment later, but only forwards SIGUSR1.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)


def _handled() -> list[signal.Signals]:
    """nohup ignores SIGHUP, and a script's background job SIGINT. They stay ignored."""
    ignored = [n for n in (signal.SIGINT, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_IGN]
    return [number for number in STOP_SIGNALS if number not in ignored]


def interrupt_on_stop() -> None:
    """While nothing is there to save, a request to stop raises KeyboardInterrupt, once."""

    def interrupt(*_: object) -> None:
        StopSignal()  # a second request must not break into the handling of the first
        raise KeyboardInterrupt

    for number in _handled():
        signal.signal(number, interrupt)


class StopSignal:
    """A note of any request to stop, for a loop to act on when its state is whole."""

    def __init__(self) -> None:
        self.received = False
        for number in _handled():
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.received = True
