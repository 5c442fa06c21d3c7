"""The EdgeGossip paper's three networks, for 32×32 images. They need PyTorch."""

import torch
from torch import nn


def alexnet(in_channels: int = 3, num_classes: int = 10, hidden: int = 4096) -> nn.Module:
    """Krizhevsky, Sutskever and Hinton (2012), with 3×3 filters throughout."""
    layers: list[nn.Module] = []
    stages = [(64, 2, True), (192, 1, True), (384, 1, False), (256, 1, False), (256, 1, True)]
    for width, stride, pools in stages:
        layers += [nn.Conv2d(in_channels, width, 3, stride, padding=1), nn.ReLU()]
        if pools:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        in_channels = width
    layers += [nn.AdaptiveAvgPool2d(2), nn.Flatten()]
    for inputs in (4 * in_channels, hidden):
        layers += [nn.Dropout(0.5), nn.Linear(inputs, hidden), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Linear(hidden, num_classes))
    # With PyTorch's default scale and no batch norm, the signal dies out on the way.
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="conv2d")
    return network


def squeezenet(in_channels: int = 3, num_classes: int = 10) -> nn.Module:
    """Iandola and others (2016), with batch norm."""
    layers, width = [_unit(in_channels, 96, 3), nn.MaxPool2d(2)], 96
    for index, outputs in enumerate((128, 128, 256, 256, 384, 384, 512, 512)):
        layers.append(Fire(width, outputs))
        if index in (2, 6):
            layers.append(nn.MaxPool2d(2))
        width = outputs
    return nn.Sequential(*layers, *_head(width, num_classes))


def mobilenet_v2(in_channels: int = 3, num_classes: int = 10) -> nn.Module:
    """Sandler and others (2018), without the first two strides."""
    layers, width = [_unit(in_channels, 32, 3), Bottleneck(32, 16, 1, expansion=1)], 16
    stages = [(24, 2, 1), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for outputs, repeats, stride in stages:
        for repeat in range(repeats):
            layers.append(Bottleneck(width, outputs, 1 if repeat else stride, expansion=6))
            width = outputs
    return nn.Sequential(*layers, _unit(width, 1280, 1), *_head(1280, num_classes))


class Fire(nn.Module):
    """SqueezeNet's block: a 1×1 squeeze, then 1×1 and 3×3 expansions side by side."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.squeeze = _unit(inputs, outputs // 8, 1)
        self.expand = nn.ModuleList(_unit(outputs // 8, outputs // 2, size) for size in (1, 3))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        squeezed = self.squeeze(x)
        return torch.cat([branch(squeezed) for branch in self.expand], dim=1)


class Bottleneck(nn.Module):
    """MobileNetV2's inverted residual block."""

    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.is_residual = stride == 1 and inputs == outputs
        self.body = nn.Sequential(
            *([_unit(inputs, wide, 1)] if expansion > 1 else []),
            _unit(wide, wide, 3, stride, groups=wide),
            nn.Conv2d(wide, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.body(x)
        return x + y if self.is_residual else y


def _unit(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU6())


def _head(width: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)]
