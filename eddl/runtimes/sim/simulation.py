"""`cluster=sim`: a whole run in this process."""

import numpy as np
from threadpoolctl import threadpool_limits

from eddl.config import Config
from eddl.data import Entries
from eddl.data.shards import load_all
from eddl.errors import explain, report
from eddl.policies.effort import DENSE_STEP_MS_PER_PARAMETER, LENET_STEP_MS, reference_step_ms
from eddl.record.run import Run, resumed_schema
from eddl.runtimes.conditions import schedule_rates_from
from eddl.runtimes.host import describe_host, for_the_record
from eddl.runtimes.keeper import Keeper
from eddl.runtimes.signals import StopSignal
from eddl.runtimes.sim.cluster import SimCluster
from eddl.runtimes.sim.supervisor import SimSupervisor

__all__ = ["DENSE_STEP_MS_PER_PARAMETER", "LENET_STEP_MS", "simulate"]

LEAST_BUDGETED_STEP_MS = 5.0  # or a tiny model would take hours to fill its virtual seconds


def simulate(config: Config, columns: int | None = None) -> int:
    """Run to the end, and return the exit code."""
    # The number of threads changes the last bits of a product, so it matches the testbed's.
    with threadpool_limits(config.threads or 1), np.errstate(all="ignore"):
        dataset, own = None, None
        if config.method.keeps_data_on_nodes:
            dataset, own = load_all(
                config.data, config.holders, config.seed, resumed_schema(config)
            )
        run = Run(config, columns, dataset=dataset)
        try:
            return run.recall() if run.is_finished else _complete(run, own or run.dataset.train)
        finally:
            run.folder.release()  # this process may go on to other runs


def _complete(run: Run, entries: Entries | dict[int, Entries]) -> int:
    failure = None
    try:
        _train(run, entries)
    except Exception as error:
        failure = explain(error, run.config.traceback)
    if failure := run.conclude(failure):
        return report(failure)
    run.sign_off()
    return 0


def _train(run: Run, entries: Entries | dict[int, Entries]) -> None:
    config, signal = run.config, StopSignal()
    assumed_ms = reference_step_ms(config.model.name, run.parameters)
    if config.method.budget:
        assumed_ms = max(assumed_ms, LEAST_BUDGETED_STEP_MS)
    if config.step_ms_of(1) is None:
        run.about["warnings"].append(
            f"No device was named, so the simulation assumes {assumed_ms:.2g} ms for 128 samples. "
            "Set step_ms or device."
        )
    data = run.dataset.schema, entries
    cluster = SimCluster(config, run.build_network(), *data, run.parameters, assumed_ms)
    setting = {"simulated_on": for_the_record(describe_host()), "emulated_devices": True}
    recorder = run.begin(cluster.ports[0], "virtual", setting)
    supervisor = SimSupervisor(config, cluster, run.model, run.ledger, recorder)
    keepers = {
        node: Keeper(node, config, run.parameters, run.model.version) for node in cluster.nodes
    }

    def save_residuals(version: int) -> None:
        for node in cluster.nodes:
            if node not in keepers:  # it has restarted
                keepers[node] = Keeper(node, config, run.parameters, 0)
            keepers[node].save(version)

    recorder.on_checkpoint = save_residuals
    schedule_rates_from(config, cluster.network, cluster.clock.now, cluster.clock.after, recorder)
    supervisor.run(until=lambda: signal.received or recorder.wants_stop())
    run.stopped_by = supervisor.gave_up
    save_residuals(run.model.version)
    for keeper in keepers.values():
        keeper.settle()
    run.about["net"]["counters"] = cluster.network.counters()
