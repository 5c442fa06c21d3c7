"""Distributed deep learning on edge devices and slow links."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eddl.errors import BadInput, EddlError

if TYPE_CHECKING:
    from eddl.comparison.comparison import Comparison, compare
    from eddl.use.classifier import Classifier, Evaluation, Prediction
    from eddl.use.training import Results, train

__version__ = "0.1.0"
__all__ = [
    "BadInput",
    "Classifier",
    "Comparison",
    "EddlError",
    "Evaluation",
    "Prediction",
    "Results",
    "compare",
    "train",
]
_MODULES = {
    **dict.fromkeys(("Classifier", "Evaluation", "Prediction"), "use.classifier"),
    **dict.fromkeys(("Results", "train"), "use.training"),
    **dict.fromkeys(("Comparison", "compare"), "comparison.comparison"),
}


def __getattr__(name: str) -> Any:
    """Every worker imports this package, so the rest is loaded on first use."""
    if name not in _MODULES:
        raise AttributeError(f"module 'eddl' has no attribute '{name}'")
    return getattr(import_module(f"eddl.{_MODULES[name]}"), name)
