"""Check the hosts, shape their links, and run the ranks."""

from eddl.cluster.hostfile import first_slots, read_hostfile
from eddl.cluster.hosts.fleet import Fleet
from eddl.cluster.hosts.rehearsal import rehearse
from eddl.cluster.supervisor import Supervisor
from eddl.config import Config
from eddl.runtimes.mpi.library import library


def launch(config: Config, python_arguments: list[str]) -> int:
    assert config.hostfile
    hosts = first_slots(read_hostfile(config.hostfile), config.workers + 1)
    library()  # loading it may start this program anew, so do that before any host is called
    if config.dry_run:
        print(*rehearse(hosts, config.net, python_arguments), sep="\n")
        return 0
    return Supervisor(config, Fleet(config), python_arguments).run()
