"""`eddl-train`: be one rank under mpirun, or else start the ranks.

Imports sit in the branches that need them, so that a worker on a small board loads little.
"""

import atexit
import gc
import io
import json
import os
import platform
import re
import sys
import time
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import NoReturn

from eddl import __version__
from eddl.cli.terminal import launcher_columns, launcher_hostfile, terminal_columns
from eddl.config import Config, from_dict
from eddl.errors import BadInput, explain, printable, report, require
from eddl.runtimes.mpi.library import (
    Launcher,
    find_launcher,
    library,
    require_single_task,
    start_mpi,
)

# The launching process composes the config once, and hands it to its ranks after this flag.
COMPOSED = "--composed"
PATIENCE_SECONDS = 8


def main() -> int:
    arguments = sys.argv[1:]
    launcher = find_launcher()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a board's locale may lack é or ━
    try:
        if {"-h", "--help", "--version"} & set(arguments):
            if not launcher or launcher.rank == 0:
                from eddl.cli.help import help_text

                after = dropwhile(lambda each: each not in ("-h", "--help"), arguments)
                words = [each for each in after if re.fullmatch(r"\w[\w.]*", each)]
                _show(__version__ if "--version" in arguments else help_text(words))
            return 0
        if {"-c", "--cfg"} & {each.partition("=")[0] for each in arguments}:
            if not launcher or launcher.rank == 0:
                _show_config(arguments, launcher.size if launcher else None)
            return 0
        if not launcher:
            require_single_task()
        if {"-m", "--multirun"} & set(arguments):
            require(not launcher, "--multirun starts its own ranks. Run it without mpirun.")
            from eddl.cli import sweep

            return sweep.main(arguments, Path())
        return _be_rank(launcher, arguments) if launcher else _launch(arguments)
    except (Exception, KeyboardInterrupt) as error:
        failure = explain(error, "traceback=true" in arguments)
        if launcher and launcher.rank:
            # Most likely rank 0 cannot start either. It then says why, and ends the job.
            time.sleep(PATIENCE_SECONDS)
            failure.args = (f"Rank {launcher.rank} on {platform.node()}: {failure}",)
        report(failure)
        if launcher:
            launcher.abort(failure.exit_code)
        return failure.exit_code


def _show(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # as under `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_config(arguments: list[str], world_size: int | None) -> None:
    from eddl.cli.compose import compose, configure
    from eddl.cli.hydra_flags import as_yaml, split_flags

    values = compose(arguments, world_size).values
    _show(as_yaml(values, split_flags(arguments)[0].package).rstrip())
    try:
        configure(arguments, world_size)
    except BadInput as error:
        print(printable(f"warning: These settings would be refused. {error}"), file=sys.stderr)


def _launch(arguments: list[str]) -> int:
    from eddl.cli.compose import configure
    from eddl.cluster.launch import launch, rank_arguments
    from eddl.cluster.time_scale import with_time_scale
    from eddl.runtimes.signals import interrupt_on_stop

    interrupt_on_stop()
    config = with_time_scale(configure(arguments))
    if config.cluster.name == "sim":
        from eddl.runtimes.sim.simulation import simulate

        atexit.register(gc.freeze)  # taking a large cluster apart would take a while
        return simulate(config, terminal_columns())
    return launch(config, rank_arguments(config, terminal_columns()))


def _be_rank(launcher: Launcher, arguments: list[str]) -> NoReturn:
    from eddl.runtimes.beacon import Attempt, Beacon
    from eddl.runtimes.host import describe_host

    launched = arguments[:1] == [COMPOSED]
    attempt = Attempt.parse(arguments[2]) if launched and arguments[2:] else None
    beacon = Beacon(attempt if launcher.rank == 0 else None)
    fills = launcher.fills_several_hosts and not launched
    if fills:
        launcher = _start_as_the_hostfile_asks(launcher)
    else:
        start_mpi(launcher)
    host = {**describe_host(), "mpi": " ".join(library())}
    composed = json.loads(arguments[1]) if launched else {}
    if launched and composed["config"]["net"]["latency_ms"]:
        from eddl.cluster.shaping import has_netem

        host["lacks_netem"] = not has_netem()  # the rank then holds its messages back itself
    if launcher.rank:
        from eddl.runtimes.mpi.working import work

        work(launcher.rank, host, supervised=attempt is not None)
    from eddl.runtimes.mpi.leading import lead

    if launched:
        config, site = from_dict(Config, composed["config"]), None
        if config.cluster.name == "testbed":
            from eddl.cluster.testbed import Links

            site = Links(config)
        lead(lambda: config, host, composed["columns"], site, beacon)
    from eddl.cli.compose import configure

    if launcher.ranks_on_host > 1 and not fills and _one_rank_a_host_is_asked():
        print(
            "warning: Open MPI has put several ranks on one host, although the hostfile's comments "
            "ask for one. Add --map-by ppr:1:node, or write slots=1 outside the comments.",
            file=sys.stderr,
        )
    lead(lambda: configure(arguments, launcher.size), host, launcher_columns())


def _start_as_the_hostfile_asks(launcher: Launcher) -> Launcher:
    """Start MPI, and give this rank's place among the ranks that stay.

    Open MPI starts a rank for each core unless a line has slots=1, which MPICH rejects. So a
    hostfile for both has that in a comment, and the extra ranks leave.
    """
    os.environ.setdefault("OMPI_MCA_async_mpi_finalize", "1")  # so they need not wait for the end
    start_mpi(launcher)
    from mpi4py import MPI

    from eddl.runtimes.mpi.world import dismiss_extra_ranks

    dismiss_extra_ranks(launcher.rank == 0 and _one_rank_a_host_is_asked())
    return replace(launcher, rank=MPI.COMM_WORLD.rank, size=MPI.COMM_WORLD.size)


def _one_rank_a_host_is_asked() -> bool:
    from eddl.cluster.hostfile import asks_for_one_rank_a_host

    path = launcher_hostfile()
    return path is not None and path.is_file() and asks_for_one_rank_a_host(path)


if __name__ == "__main__":
    sys.exit(main())
