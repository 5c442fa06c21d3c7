"""What work costs on one x86-64 core. An emulated device is charged for it in that proportion.

Timing the host instead would make simulated runs differ. sweep=edgegossip measures the real costs.
"""

DENSE_STEP_MS_PER_PARAMETER = 1.2e-5
LENET_STEP_MS = 9.0
STEP_SAMPLES = 128
LEAST_STEP_MS = 0.15  # the smallest model still pays for its calls into NumPy

FORWARD_SHARE = 0.5  # of a training step
# For building aggregated points, by any of the pipelines.
POINTS_SECONDS_PER_VALUE = 1.2e-8
POINTS_SECONDS_PER_ROW = 8e-6


def reference_step_ms(model: str, parameters: int) -> float:
    return LENET_STEP_MS if model == "lenet" else parameters * DENSE_STEP_MS_PER_PARAMETER


def building_samples(rows: int, width: int, step_ms: float) -> int:
    """The training samples that take as long as building points from these rows."""
    seconds = rows * (POINTS_SECONDS_PER_ROW + width * POINTS_SECONDS_PER_VALUE)
    return round(seconds / (max(step_ms, LEAST_STEP_MS) / 1000 / STEP_SAMPLES))
