"""Run a training to its end: restart it when its job fails, and take in hosts that come."""

import secrets
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from eddl.cluster import processes
from eddl.cluster.backend import Backend, FaultInjector
from eddl.cluster.job import MpiJob
from eddl.config import Config
from eddl.errors import EddlError, report
from eddl.record.display import say
from eddl.record.folder import RunFolder
from eddl.runtimes.beacon import Attempt
from eddl.runtimes.recovery import JOINED, GaveUp, Recovery, ranks_of
from eddl.runtimes.signals import StopSignal

TICK_SECONDS = 0.05
# Reading or saving a large file can keep a slow board's Python from its beacon for this long.
BUSY_SECONDS = 300.0
# From rank 0's last word, or a rank's error, until what is left of the job is killed.
LINGER_SECONDS, HASTY_LINGER_SECONDS = 15.0, 1.5
RESUME = "If training had begun, resume=true continues from the last checkpoint."

# For a job's start.
FIRST_WORD_SECONDS = 60.0  # and one more for each rank
LEAST_SECONDS = 10.0
FACTOR = 4


class Supervisor:
    """The process above mpirun, which runs one job after another until the training ends."""

    def __init__(self, config: Config, backend: Backend, python_arguments: Sequence[str]) -> None:
        self._settings = config.recovery
        self._backend = backend
        self._program = [*processes.PYTHON, *python_arguments]
        self._time_scale = scale = config.time_scale
        faults = [each._replace(seconds=scale * each.seconds) for each in config.schedule().faults]
        self._injector = FaultInjector(faults, backend)
        self._stop = StopSignal()
        self._start_deadline = StartDeadline()
        self._clock: tuple[float, float] | None = None  # seconds into training, and when
        self._recovery = Recovery(config.recovery)
        self._mark: Path | None = None  # by which a page tells a restart from an end

    def run(self) -> int:
        """The exit code. Any but 0, 1 and 2 is mpirun's own, and has not been explained."""
        try:
            return self._run_jobs()
        except GaveUp as error:
            raise EddlError(f"{error} {RESUME}") from error
        finally:
            self._mark_restart(None)

    def _mark_restart(self, out: str | None) -> None:
        """In the run's folder, if that is on this machine. None takes the mark away."""
        with suppress(OSError):
            if out:
                self._mark = RunFolder(out).restarting
                self._mark.touch()
            elif self._mark:
                mark, self._mark = self._mark, None
                mark.unlink()

    def _run_jobs(self) -> int:
        attempt = Attempt(secrets.token_hex(8), sorted(self._backend.hosts))
        while True:
            job, cause = self._run_job(attempt)
            output, code = job.output, job.output.state.get("ended", job.process.returncode)
            if attempt.restart and "training" not in output.state and not self._stop.received:
                newcomers = {*attempt.hosts} - {*attempt.restart.before}
                if newcomers and {*attempt.hosts} != newcomers and code != 0:
                    self._backend.reject(newcomers)
                    attempt = self._next_attempt(attempt, job, attempt.restart.cause)
                    continue
            # The code alone does not tell: once it has passed on a signal, MPICH exits with 0.
            if output.explained:
                return 2 if code == 2 else 1
            if output.state.get("ended") == 0:
                return 0
            if self._stop.received:
                return report(EddlError(output.interrupted or "Interrupted."))
            if not (cause or output.beats or output.killed or attempt.restart):
                return job.process.returncode  # none of EDDL ran, so a restart would not help
            cause = cause or _as_clause(
                output.killed or output.state.get("broken", "A rank or its host died")
            )
            self._recovery.count(cause)
            attempt = self._next_attempt(attempt, job, cause)

    def _run_job(self, attempt: Attempt) -> tuple[MpiJob, str | None]:
        """The job once it has ended, and why it was ended, if this did that."""
        self._injector.new_job(attempt.hosts, attempt.token)
        with self._backend.job(attempt.hosts, [*self._program, attempt.text()]) as command:
            job = MpiJob(*command)
            try:
                cause = self._monitor(job, attempt.hosts)
                if cause or "ended" not in job.output.state:
                    self._mark_restart(job.output.state.get("out"))
            finally:
                self._kill(job, attempt.token)
        if job.output.muted or not job.output.state.get("together"):
            self._backend.recheck_hosts(attempt.token)
        return job, cause

    def _monitor(self, job: MpiJob, hosts: Sequence[int]) -> str | None:
        # Time is counted in ticks, so that a pause of this very process is not taken for the job's.
        beats, beat_tick, plugged_tick = 0, 0, 0
        for tick in count():
            state = job.output.state
            self._injector.step(state)
            if job.output.beats != beats:
                beats, beat_tick = job.output.beats, tick
                self._note(state, hosts)
                if state.get("training"):
                    self._mark_restart(None)
            if job.ends_within(TICK_SECONDS) or "ended" in state or job.output.explained:
                break
            if "broken" in state:
                return _as_clause(state["broken"])
            self._backend.poll()
            newcomers = self._injector.revives or self._backend.hosts - set(hosts)
            if self._stop.received or (newcomers and state.get("training")):
                self._mark_restart(None if self._stop.received else state.get("out"))
                job.stop()
                self._await_end(job, hosts)
                return JOINED
            if job.output.killed_at_start is not None:
                return f"rank {job.output.killed_at_start} was killed while the job was starting"
            if self._start_deadline.is_overdue(tick * TICK_SECONDS, beats > 0, state, len(hosts)):
                return "the job did not start in time"
            plugged_tick = tick if hosts[0] in self._backend.hosts else plugged_tick
            hang_seconds = self._settings.hang_seconds * self._time_scale
            limit = hang_seconds if state.get("training") else BUSY_SECONDS
            if (tick - min(beat_tick, plugged_tick)) * TICK_SECONDS > limit:
                return f"rank 0 was silent for {limit:g} s"
        self._await_end(job, hosts)
        return None

    def _await_end(self, job: MpiJob, hosts: Sequence[int]) -> None:
        """mpirun never ends by itself while a rank is frozen or a link is down."""
        deadline = time.monotonic() + LINGER_SECONDS
        while not job.ends_within(TICK_SECONDS) and time.monotonic() < deadline:
            if job.output.state.get("together") is False:
                deadline = min(deadline, time.monotonic() + HASTY_LINGER_SECONDS)
        self._note(job.output.state, hosts)

    def _note(self, state: dict[str, Any], hosts: Sequence[int]) -> None:
        if "at" in state and (not self._clock or state["at"] != self._clock[0]):
            self._clock = state["at"], time.monotonic()
        if "copy_on" in state:
            self._recovery.copy_on = hosts[ranks_of(hosts).index(state["copy_on"])]

    def _kill(self, job: MpiJob, token: str) -> None:
        family: list[psutil.Process] = []
        if job.process.poll() is None:
            with suppress(psutil.Error):
                family = psutil.Process(job.process.pid).children(recursive=True)
            job.output.muted = True
            job.process.terminate()  # so that it removes its shared memory, if it still can
            processes.kill_ranks(token)
            job.stop([(signal.SIGTERM, 0.5)])
            job.process.kill()
            job.process.wait()
        processes.kill(family)
        self._backend.clear(token)
        job.drain()

    def _next_attempt(self, last: Attempt, job: MpiJob, cause: str) -> Attempt:
        self._injector.step(job.output.state)
        state, previous = job.output.state, last.restart
        restart = self._recovery.restart(
            cause,
            state.get("at", 0.0),
            last.hosts,
            self._backend.hosts,
            disk_lost=bool(state.get("disk_lost")),
            arrange=lambda first, _: self._backend.ordered(first),
        )
        hosts, moved = list(restart.hosts), restart.hosts[0] != last.hosts[0]
        if previous and "at" not in state:  # that restart came to nothing, and has not been logged
            from_copy = restart.from_copy or (previous.from_copy and not moved)
            restart = replace(previous, hosts=hosts, from_copy=from_copy)
        seconds = self._clock and self._clock[0] + time.monotonic() - self._clock[1]
        out = state.get("out", last.out)
        if moved and (name := self._backend.name_of(hosts[0])):
            say(f"note: {name} leads from here on, so the results are on its disk.")
        copied = self._recovery.copy_on in hosts[1:]
        done, run_id = self._injector.done, state.get("run_id", last.run_id)
        token = secrets.token_hex(8)
        return Attempt(token, hosts, out, restart, seconds, time.time(), done, run_id, copied)


def _as_clause(sentence: str) -> str:
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]


class StartDeadline:
    """How long a job may take to start. Nothing else ends one whose rank has frozen by then."""

    def __init__(self) -> None:
        self._scale = 1  # doubles whenever it has run out, in case the hosts were only slow
        self._took: dict[str, float] = {}  # at the first start that got so far

    def is_overdue(self, seconds: float, heard: bool, state: Mapping[str, Any], ranks: int) -> bool:
        stages = {"heard": heard, "gathered": "gathered" in state, "training": "training" in state}
        awaited = None
        for stage, reached in reversed(stages.items()):
            if reached:
                self._took.setdefault(stage, seconds)
            else:
                awaited = stage
        overdue = awaited is not None and seconds > self._scale * self._limit(awaited, ranks)
        self._scale *= 2 if overdue else 1
        return overdue

    def _limit(self, stage: str, ranks: int) -> float:
        if stage in self._took:
            return LEAST_SECONDS + FACTOR * self._took[stage]
        if stage == "gathered":  # the other ranks load what rank 0 has loaded
            return 2 * LEAST_SECONDS + ranks / 2 + FACTOR * self._took["heard"]
        # Rank 0 may be downloading the data, and minds the rest of a first start itself.
        return FIRST_WORD_SECONDS + ranks if stage == "heard" else float("inf")
