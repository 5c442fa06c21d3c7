"""EDDL's networks and optimisers written in PyTorch, for benchmarks and tests to compare with."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import prod

import torch
from torch import nn

from eddl.nn import OptimizerSettings, Vector


def dense(shape: Sequence[int], hidden: Sequence[int], classes: int) -> nn.Sequential:
    widths = [prod(shape), *hidden]
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], classes))


def pernet(shape: Sequence[int], classes: int) -> nn.Sequential:
    return dense(shape, [512, 512, 256, 256, 128], classes)


def lenet(shape: Sequence[int], classes: int) -> nn.Sequential:
    # Pooling before ReLU gives the same function with less work, as in eddl.nn.
    features = nn.Sequential(
        nn.Conv2d(shape[0], 6, 5, padding=2 if min(shape[1:]) < 32 else 0),
        nn.MaxPool2d(2),
        nn.ReLU(inplace=True),
        nn.Conv2d(6, 16, 5),
        nn.MaxPool2d(2),
        nn.ReLU(inplace=True),
    )
    return features + dense(features(torch.zeros(shape)).shape, [120, 84], classes)


def load(twin: nn.Module, weights: Vector) -> None:
    """Copy in EDDL's flat weights, whose order is that of PyTorch's parameters."""
    parameters = list(twin.parameters())
    parts = torch.split(torch.tensor(weights), [parameter.numel() for parameter in parameters])
    with torch.no_grad():
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.copy_(part.view(parameter.shape))


def optimizer(
    parameters: Iterable[torch.Tensor],
    settings: OptimizerSettings,
    lr: float,
    *,
    foreach: bool = False,
    fused: bool = False,
) -> torch.optim.Optimizer:
    decay = settings.weight_decay
    if settings.name == "adam":
        betas = settings.beta1, settings.beta2
        return torch.optim.Adam(
            parameters, lr, betas, settings.epsilon, decay, foreach=foreach, fused=fused
        )
    return torch.optim.SGD(
        parameters, lr, settings.momentum, weight_decay=decay, foreach=foreach, fused=fused
    )
