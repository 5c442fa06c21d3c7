"""What every method does in the simulator, with and without faults, is pinned to the last bit.

After a change that is meant to alter it, record it anew and say why in the commit:

    EDDL_REPIN=1 python -m pytest tests/sim/test_pinned.py
"""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
from launching import Results
from threadpoolctl import threadpool_info

PINNED = Path(__file__).with_name("pinned.json")
COMMON = "workers=6 epochs=3 step_ms=[400,400,400,800,800,1600] net.mbps=10 net.latency_ms=2"
METHODS = [
    *(f"method={name}" for name in ("sync", "async", "ssp", "lrs", "auto", "gosgd", "edgegossip")),
    "method=adaptive_tau method.budget_seconds=8",
    "method=adaptive_tau method.budget_seconds=8 method.tau=3 data.partition=full",
    "method=sync dispatch=static optimizer=adam",
    "method=sync topology=1-2-6 method.codec=int8",
    "method=sync topology=1-1-2-6 method.group_aggregation=async",
    "method=sync method.aggregation=auto net.mbps=100 epochs=12",
    "method=sync method.local_steps=3 method.overlap=true method.codec=topk",
    "method=async method.max_staleness=3 method.staleness_decay=0.5 method.sized_batches=true",
    "method=async saturation.ramp=true net.duplex=half epochs=8",
    "method=async leader=auto net.mbps=[5,10,50,10,10,10,10]",
    "method=lrs net.mbps=2 net.duplex=half device.aggregate_ms_per_mb=500 device.jitter=0.2",
    "method=auto net.mbps=0.1 epochs=8 method.choose_workers=false",
    "method=lrs topology=1-2-6 cluster.timing_only=true",
]
FAULTS = {
    "none": "",
    "workers": "faults=[{kind:kill,rank:2,at:0.5},{kind:freeze,rank:1,at:1,seconds:6}]",
    "leader": "faults=[{kind:kill,rank:0,at:1.2},{kind:join,at:8}] checkpoint_seconds=0.5",
}
FIELDS = ("train_seconds", "leader_bytes", "samples_trained", "jobs_per_worker", "topology")


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def arithmetic():
    """Tells apart the processors and libraries that round differently."""
    a = np.random.default_rng(0).standard_normal((70, 130), np.float32)
    # BLAS picks its kernel by the shapes, and by the processor.
    products = [a[:rows] @ a[-16:].T.copy() for rows in (3, 64)] + [a[:16].T @ a[-16:]]
    results = [a @ a.T, *products, np.exp(a), np.linalg.qr(a.T).Q]
    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    return digest([sorted(kernels), *(each.tolist() for each in results)])


def ties():
    """Which of several equal values top-k sends depends on the processor's vector instructions."""
    values = np.random.default_rng(0).integers(8, size=1000).astype(np.float32)
    return digest(sorted(np.argpartition(values, -200)[-200:].tolist()))


@pytest.mark.parametrize("faults", FAULTS)
@pytest.mark.parametrize("method", METHODS)
def test_a_run_is_as_it_was(simulated, small, method, faults):
    run = Results(simulated(*small, *f"{COMMON} {method} {FAULTS[faults]}".split()))
    summary, jobs, name = run.summary, run.table("jobs"), f"{method}, faults: {faults}"
    timings = {field: summary[field] for field in FIELDS}
    exact = {
        "weights": (summary["weights_sha256"] or "")[:16],
        "events": digest(summary["events"]),
        "jobs": digest({column: values.tolist() for column, values in jobs.items()}),
    }
    pinned = json.loads(PINNED.read_text()) if PINNED.exists() else {}
    if os.environ.get("EDDL_REPIN"):
        pinned |= {"arithmetic": arithmetic(), "ties": ties(), name: timings | exact}
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in pinned.items())
        PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    if pinned["arithmetic"] == arithmetic() and ("topk" not in method or pinned["ties"] == ties()):
        assert timings | exact == pinned[name]
    else:  # τ, and the size of a patch, may follow the last bits of the weights
        for field in ("train_seconds", "leader_bytes", "samples_trained"):
            assert timings[field] == pytest.approx(pinned[name][field], rel=0.05)
