"""Check the hosts, shape their links, and run the ranks."""

from eddl.cluster.hostfile import first_slots, read_hostfile
from eddl.cluster.hosts.command import Place
from eddl.cluster.hosts.job import mpi_job
from eddl.cluster.hosts.network import choose_ports
from eddl.cluster.hosts.survey import mismatches, survey
from eddl.cluster.supervise import supervise
from eddl.config import Config
from eddl.errors import EddlError


def launch(config: Config, python_arguments: list[str]) -> int:
    assert config.hostfile
    hosts = first_slots(read_hostfile(config.hostfile), config.workers + 1)
    machines, failures = survey(hosts)
    if failures := failures or list(mismatches(machines)):
        raise EddlError("\n".join(failures))
    ports = choose_ports(machines, config.net.interface, config.net.subnet)
    places = [
        Place(machine.host, port, machine.facts.folder)
        for machine, port in zip(machines, ports, strict=True)
    ]
    with mpi_job(places, python_arguments) as (command, environment):
        return supervise(command, environment)
