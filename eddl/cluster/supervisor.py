"""Run a training to its end: restart it when its job fails, and take in hosts that come."""

import secrets
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

import psutil

from eddl.cluster import leftovers
from eddl.cluster.ground import Ground
from eddl.cluster.injector import Injector
from eddl.cluster.starting import StartWatch
from eddl.cluster.supervise import Job
from eddl.config import Config
from eddl.errors import EddlError, report
from eddl.record.display import say
from eddl.runtimes.beacon import Attempt
from eddl.runtimes.recovery import JOINED, GaveUp, Recovery, ranks_of
from eddl.runtimes.signals import StopSignal

TICK_SECONDS = 0.05
# Reading or saving a large file can keep a slow board's Python from its beacon for this long.
BUSY_SECONDS = 300.0
# From rank 0's last word, or a rank's error, until what is left of the job is killed.
LINGER_SECONDS, HASTY_LINGER_SECONDS = 15.0, 1.5
RESUME = "If training had begun, resume=true continues from the last checkpoint."


class Supervisor:
    def __init__(self, config: Config, ground: Ground, python_arguments: Sequence[str]) -> None:
        self._settings = config.recovery
        self._ground = ground
        self._arguments = python_arguments
        self._injector = Injector(config.schedule().faults, ground)
        self._stop = StopSignal()
        self._start = StartWatch()
        self._clock: tuple[float, float] | None = None  # seconds into training, and when
        self._recovery = Recovery(config.recovery)

    def run(self) -> int:
        """The exit code. Any but 0, 1 and 2 is mpirun's own, and has not been explained."""
        try:
            return self._run_jobs()
        except GaveUp as error:
            raise EddlError(f"{error} {RESUME}") from error

    def _run_jobs(self) -> int:
        attempt = Attempt(secrets.token_hex(8), sorted(self._ground.hosts))
        while True:
            job, cause = self._make(attempt)
            remarks, code = job.remarks, job.remarks.state.get("ended", job.process.returncode)
            if attempt.restart and "training" not in remarks.state and not self._stop.received:
                newcomers = {*attempt.hosts} - {*attempt.restart.before}
                if newcomers and {*attempt.hosts} != newcomers and code != 0:
                    self._ground.reject(newcomers)
                    attempt = self._next(attempt, job, attempt.restart.cause)
                    continue
            # The code alone does not tell: once it has passed on a signal, MPICH exits with 0.
            if remarks.explained:
                return 2 if code == 2 else 1
            if remarks.state.get("ended") == 0:
                return 0
            if self._stop.received:
                return report(EddlError(remarks.interrupted or "Interrupted."))
            if not (cause or remarks.beats or remarks.killed or attempt.restart):
                return (
                    job.process.returncode
                )  # nothing of EDDL's has run, so a restart would not help
            cause = cause or self._cause_of_end(job)
            self._recovery.count(cause)
            attempt = self._next(attempt, job, cause)

    def _make(self, attempt: Attempt) -> tuple[Job, str | None]:
        """The job once it has ended, and why it was ended, if this did that."""
        self._injector.new_job(attempt.hosts, attempt.token)
        with self._ground.job(attempt.hosts, [*self._arguments, attempt.text()]) as command:
            job = Job(*command)
            try:
                cause = self._attend(job, attempt.hosts)
            finally:
                self._end(job, attempt.token)
        if job.remarks.muted or not job.remarks.state.get("together"):
            self._ground.regather(attempt.token)
        return job, cause

    def _attend(self, job: Job, hosts: Sequence[int]) -> str | None:
        # Time is counted in ticks, so that a pause of this very process is not taken for the job's.
        beats, beat_tick, plugged_tick = 0, 0, 0
        for tick in count():
            state = job.remarks.state
            self._injector.step(state)
            if job.remarks.beats != beats:
                beats, beat_tick = job.remarks.beats, tick
                self._note(state, hosts)
            if job.ends_within(TICK_SECONDS) or "ended" in state or job.remarks.explained:
                break
            if "broken" in state:
                return _as_clause(state["broken"])
            self._ground.look(hosts)
            newcomers = self._injector.revives or self._ground.hosts - set(hosts)
            if self._stop.received or (newcomers and state.get("training")):
                job.stop()
                self._linger(job, hosts)
                return JOINED
            if job.remarks.killed_at_start is not None:
                return f"rank {job.remarks.killed_at_start} was killed while the job was starting"
            if self._start.is_overdue(tick * TICK_SECONDS, beats > 0, state, len(hosts)):
                return "the job did not start in time"
            plugged_tick = tick if hosts[0] in self._ground.hosts else plugged_tick
            limit = self._settings.hang_seconds if state.get("training") else BUSY_SECONDS
            if (tick - min(beat_tick, plugged_tick)) * TICK_SECONDS > limit:
                return f"rank 0 was silent for {limit:g} s"
        self._linger(job, hosts)
        return None

    def _linger(self, job: Job, hosts: Sequence[int]) -> None:
        """mpirun never ends by itself while a rank is frozen or a link is down."""
        deadline = time.monotonic() + LINGER_SECONDS
        while not job.ends_within(TICK_SECONDS) and time.monotonic() < deadline:
            if job.remarks.state.get("together") is False:
                deadline = min(deadline, time.monotonic() + HASTY_LINGER_SECONDS)
        self._note(job.remarks.state, hosts)

    def _note(self, state: dict[str, Any], hosts: Sequence[int]) -> None:
        if "at" in state and (not self._clock or state["at"] != self._clock[0]):
            self._clock = state["at"], time.monotonic()
        if "copy_on" in state:
            self._recovery.copy_on = hosts[ranks_of(hosts).index(state["copy_on"])]

    def _end(self, job: Job, token: str) -> None:
        family: list[psutil.Process] = []
        if job.process.poll() is None:
            with suppress(psutil.Error):
                family = psutil.Process(job.process.pid).children(recursive=True)
            job.remarks.muted = True
            job.process.terminate()  # so that it removes its shared memory, if it still can
            leftovers.kill(leftovers.ranks_of_job(token))
            job.stop([(signal.SIGTERM, 0.5)])
            job.process.kill()
            job.process.wait()
        leftovers.kill(family)
        self._ground.clear(token)
        job.drain()

    def _cause_of_end(self, job: Job) -> str:
        if job.remarks.killed:
            return _as_clause(job.remarks.killed)
        return _as_clause(job.remarks.state.get("broken", "A rank or its host died"))

    def _next(self, last: Attempt, job: Job, cause: str) -> Attempt:
        self._injector.step(job.remarks.state)
        state, previous = job.remarks.state, last.restart
        restart = self._recovery.restart(
            cause,
            state.get("at", 0.0),
            last.hosts,
            self._ground.hosts,
            disk_lost=bool(state.get("disk_lost")),
            arrange=lambda first, _: self._ground.arranged(first),
        )
        hosts, moved = list(restart.hosts), restart.hosts[0] != last.hosts[0]
        if previous and "at" not in state:  # that restart came to nothing, and has not been logged
            from_copy = restart.from_copy or (previous.from_copy and not moved)
            restart = replace(previous, hosts=hosts, from_copy=from_copy)
        seconds = self._clock and self._clock[0] + time.monotonic() - self._clock[1]
        out = state.get("out", last.out)
        if moved and (name := self._ground.name_of(hosts[0])):
            say(f"note: {name} leads from here on, so the results are on its disk.")
        copied = self._recovery.copy_on in hosts[1:]
        since = seconds, time.time(), self._injector.done, state.get("run_id", last.run_id)
        return Attempt(secrets.token_hex(8), hosts, out, restart, *since, copied)


def _as_clause(sentence: str) -> str:
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]
