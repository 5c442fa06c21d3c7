"""Perform points, each in a process of its own, so that none can take the sweep down with it."""

import ctypes
import multiprocessing
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from threadpoolctl import threadpool_info

from eddl.cluster.processes import die_with_parent
from eddl.errors import explain, report, require
from eddl.runtimes.signals import interrupt_on_stop
from eddl.sweep.cache import Cache
from eddl.sweep.procedure import Point
from eddl.sweep.provenance import provenance
from eddl.sweep.published import is_publishing
from eddl.sweep.training import logged_error

OMP_PAUSE_SOFT = 1
LOG = "output.log"
STOP_SECONDS = 45  # longer than a launcher gives its ranks to leave

Ended = Callable[[Point, float, str | None], None]  # with its seconds, and its error if it failed


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def execute(points: list[Point], cache: Cache, ended: Ended) -> None:
    """Simulations share the cores. A point in wall time has the machine to itself."""
    cache.create()
    _perform_all([each for each in points if each.clock == "virtual"], cores(), cache, ended)
    _perform_all([each for each in points if each.clock == "wall"], 1, cache, ended)


def _perform_all(points: list[Point], at_once: int, cache: Cache, ended: Ended) -> None:
    waiting, origin = deque(points), provenance() if points else {}
    is_fit = not (points and is_publishing()) or origin["clean"] == "True"
    require(is_fit, "The checkout was changed while publishing. Commit that, and publish again.")
    running: dict[BaseProcess, tuple[Point, float]] = {}
    # A fork starts at once, with the imports done, and needs nothing serialised.
    context = multiprocessing.get_context("fork")
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                point = waiting.popleft()
                new = context.Process(target=_perform, args=(point, cache, os.getpid(), origin))
                _end_openmp_threads()
                new.start()
                running[new] = point, time.monotonic()
            wait([process.sentinel for process in running], timeout=0.2)
            for process in [each for each in running if not each.is_alive()]:
                point, began = running.pop(process)
                crash = f"Its process was killed or crashed, with status {process.exitcode}."
                error = logged_error(cache.folder(point) / LOG) or crash
                ended(point, time.monotonic() - began, None if cache.has(point) else error)
    finally:
        for process in running:
            process.terminate()
        for process in running:
            process.join(STOP_SECONDS)
            process.kill()


def _end_openmp_threads() -> None:
    """PyTorch starts them to load data. A forked process lacks them, and would wait for ever."""
    for pool in threadpool_info():
        if pool["user_api"] == "openmp":
            ctypes.CDLL(pool["filepath"]).omp_pause_resource_all(OMP_PAUSE_SOFT)


def _perform(point: Point, cache: Cache, parent: int, origin: dict[str, str]) -> None:
    try:
        interrupt_on_stop()
        die_with_parent()
        with cache.locked(point):
            if os.getppid() == parent and not cache.has(point):
                folder = cache.renew(point)
                with (folder / LOG).open("ab") as log:
                    os.dup2(log.fileno(), 1)
                    os.dup2(log.fileno(), 2)
                point.procedure.perform(point, folder)
                cache.seal(point, origin)
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(report(explain(error, point.config.traceback)))
