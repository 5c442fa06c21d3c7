"""ResNet-18 (He et al., 2016) with weights from the Hugging Face hub. Only its new head trains.

It needs `pip install huggingface_hub`. Each host downloads the weights once, so they never cross
the cluster's links.
"""

from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def pretrained(
    num_classes: int, weights: str = "timm/resnet18.a1_in1k", side: int = 112
) -> nn.Module:
    """`weights` is a repository on the hub or a safetensors file. Images are resized to `side`."""
    if not Path(weights).is_file():
        from huggingface_hub import hf_hub_download

        weights = hf_hub_download(weights, "model.safetensors")
    network = ResNet18(side)
    network.load_state_dict(load_file(weights))
    network.requires_grad_(False)
    network.fc = nn.Linear(network.fc.in_features, num_classes)
    return network


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = _convolution(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = _convolution(outputs, outputs, 3, 1)
        shortcut = _convolution(inputs, outputs, 1, stride) if stride > 1 else ()
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return torch.relu(change + self.downsample(x))


class ResNet18(nn.Module):
    """Its parts have the names that torchvision and timm give them."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, width // 2), width), Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its pretrained statistics, so those need not travel either."""
        return super().train(False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = functional.interpolate(images, (self.side, self.side), mode="bilinear")
        mean, deviation = torch.tensor([IMAGENET_MEAN, IMAGENET_DEVIATION])[:, :, None, None]
        x = self.bn1(self.conv1((x - mean) / deviation)).relu()  # grey becomes three channels
        x = self.layer1(functional.max_pool2d(x, 3, 2, 1))
        scores: torch.Tensor = self.fc(self.layer4(self.layer3(self.layer2(x))).mean((2, 3)))
        return scores


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
