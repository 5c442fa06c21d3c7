"""`cluster=sim`: a whole run in this process."""

import numpy as np
from threadpoolctl import threadpool_limits

from eddl.config import Config
from eddl.errors import explain, report
from eddl.record.run import Run
from eddl.roles.courier import Courier
from eddl.roles.leader import Leader
from eddl.roles.node import build_node
from eddl.runtimes.conditions import schedule_rates
from eddl.runtimes.host import describe_host
from eddl.runtimes.keeper import Keeper
from eddl.runtimes.pace import Pace
from eddl.runtimes.signals import StopSignal
from eddl.runtimes.sim.clock import Clock
from eddl.runtimes.sim.network import Network
from eddl.runtimes.sim.port import SimPort

# Timing the host would make runs differ, so unpaced nodes get about one x86-64 core's speed.
DENSE_STEP_MS_PER_PARAMETER = 1.2e-5
LENET_STEP_MS = 9.0


def simulate(config: Config, columns: int | None = None) -> int:
    """Run to the end, and return the exit code."""
    # The number of threads changes the last bits of a product, so it matches the testbed's.
    with threadpool_limits(config.threads or 1), np.errstate(all="ignore"):
        run = Run(config, columns)
        failure = None
        try:
            _train(run)
        except Exception as error:
            failure = explain(error, config.traceback)
        if failure := run.conclude(failure):
            return report(failure)
    run.sign_off()
    return 0


def _train(run: Run) -> None:
    config, signal = run.config, StopSignal()
    clock = Clock()
    network = Network(config.net, config.workers + 1, clock)
    ports, nodes = _build_nodes(run, clock, network)
    host = {key: value for key, value in describe_host().items() if key != "kernel_id"}
    recorder = run.begin(ports[0], "virtual", {"simulated_on": host, "emulated_devices": True})
    keepers = [Keeper(node, config, run.parameters, run.model.version) for node in nodes]

    def save_residuals(version: int) -> None:
        for keeper in keepers:
            keeper.save(version)

    recorder.on_checkpoint = save_residuals
    schedule_rates(config, network, ports[0], recorder)
    leader = Leader(nodes[0], config, run.model, run.ledger, recorder, 4 * run.parameters)
    nodes[0].roles.append(leader)
    leader.start()
    clock.run(lambda: leader.done or signal.received or recorder.wants_stop())
    leader.stop()
    clock.run(lambda: leader.done)
    save_residuals(run.model.version)
    for keeper in keepers:
        keeper.settle()
    run.about["net"]["counters"] = network.counters()


def _build_nodes(run: Run, clock: Clock, network: Network) -> tuple[list[SimPort], list[Courier]]:
    config, model = run.config, run.build_network()  # nodes compute in turn, so they share it
    dense_ms = run.parameters * DENSE_STEP_MS_PER_PARAMETER
    assumed_ms = LENET_STEP_MS if config.model.name == "lenet" else dense_ms
    if config.step_ms_of(1) is None:
        run.about["warnings"].append(
            f"No device was named, so the simulation assumes {assumed_ms:.2g} ms for 128 samples. "
            "Set step_ms or device."
        )
    hollow_bytes = 4 * (run.parameters - model.size)
    ports: list[SimPort] = []
    nodes = []
    for rank in range(config.workers + 1):
        pace = Pace(config, rank, run.parameters, assumed_ms)
        ports.append(SimPort(rank, ports, clock, network, pace, hollow_bytes))
        nodes.append(build_node(ports[rank], config, model, run.dataset.schema, run.dataset.train))
        ports[rank].roles.append(nodes[rank])
    return ports, nodes
