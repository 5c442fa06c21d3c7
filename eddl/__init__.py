"""Distributed deep learning on edge devices and slow links."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eddl.errors import BadInput, EddlError

if TYPE_CHECKING:
    from eddl.use.classifier import Classifier, Evaluation, Prediction
    from eddl.use.training import Results, train

__version__ = "0.1.0"
__all__ = ["BadInput", "Classifier", "EddlError", "Evaluation", "Prediction", "Results", "train"]


def __getattr__(name: str) -> Any:
    """Every worker imports this package, so the rest is loaded on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'eddl' has no attribute '{name}'")
    module = "training" if name in ("Results", "train") else "classifier"
    return getattr(import_module(f"eddl.use.{module}"), name)
