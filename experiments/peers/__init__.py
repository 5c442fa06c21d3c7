"""PyTorch DDP and Flower, run inside EDDL's testbed on EDDL's data, weights and timing rules."""

import os

# Flower reads these as it is imported.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1", FLWR_LOG_LEVEL="ERROR")
