"""Check the hosts, shape their links, and run the ranks."""

from eddl.cluster.hostfile import first_slots, read_hostfile
from eddl.cluster.hosts.job import mpi_job
from eddl.cluster.hosts.network import choose_places
from eddl.cluster.hosts.plan import plan_shaping
from eddl.cluster.hosts.rehearsal import rehearse
from eddl.cluster.hosts.shaped import shaped
from eddl.cluster.hosts.survey import mismatches, survey
from eddl.cluster.supervise import supervise
from eddl.config import Config
from eddl.errors import EddlError
from eddl.runtimes.mpi.library import library


def launch(config: Config, python_arguments: list[str]) -> int:
    assert config.hostfile
    hosts = first_slots(read_hostfile(config.hostfile), config.workers + 1)
    library()  # loading it may start this program anew, so do that before any host is called
    if config.dry_run:
        print(*rehearse(hosts, config.net, python_arguments), sep="\n")
        return 0
    machines, failures = survey(hosts)
    if failures := failures or list(mismatches(machines)):
        raise EddlError("\n".join(failures))
    places = choose_places(machines, config.net.interface, config.net.subnet)
    plans = plan_shaping(config.net, places)
    with mpi_job(places, python_arguments) as (command, environment), shaped(plans):
        return supervise(command, environment)
