"""Models and optimisers in NumPy, on one flat float32 buffer."""

from eddl.nn.interface import Model, Optimizer, Vector
from eddl.nn.models import ModelSettings, build_model
from eddl.nn.optimizers import OptimizerSettings, build_optimizer

__all__ = [
    "Model",
    "ModelSettings",
    "Optimizer",
    "OptimizerSettings",
    "Vector",
    "build_model",
    "build_optimizer",
]
