"""A user's Datasets, modules, losses and metrics."""

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset, TensorDataset, random_split

READS = []


class Points(Dataset):
    """Each item is made when it is asked for."""

    def __init__(self, count, first=0, fault=None, jitter=0.0):
        self.count, self.first, self.fault, self.jitter = count, first, fault, jitter
        self.targets = np.arange(first, first + count) % 2

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        READS.append(index)
        label = int(self.targets[index])
        point = torch.randn(2, 3, generator=torch.Generator().manual_seed(self.first + index))
        point += 2 * label - 1 + self.jitter * torch.randn(2, 3)
        if index == 17 and self.fault:
            return FAULTS[self.fault](point, label)
        return point, label


FAULTS = {
    "raises": lambda point, label: open("absent.wav"),  # noqa: SIM115, PTH123
    "shape": lambda point, label: (point[:1], label),
    "infinite": lambda point, label: (point / 0, label),
    "dict": lambda point, label: {"x": point, "y": label},
    "class": lambda point, label: (point, 5),
}


def points(count=200, fault=None, jitter=0.0):
    return Points(count, 0, fault, jitter), Points(60, count)


def own_points(rank):
    return Points(100, 1000 * rank)


def pairs():
    inputs = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
    whole = TensorDataset(inputs, torch.stack([inputs[:, 0], inputs[:, 1] - inputs[:, 2] + 3], 1))
    return random_split(whole, [240, 60], torch.Generator().manual_seed(0))


def sentences():
    tokens = np.random.default_rng(0).integers(1, 300, (400, 5))
    tokens[::2, 0] = 0
    return tokens, tokens[:, 0] == 0


def linear(in_features, num_classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(in_features, num_classes))


def one_logit(in_features):
    return linear(in_features, 1)


def logistic(logits, targets):
    return nn.functional.binary_cross_entropy_with_logits(logits[:, 0], targets.float())


def unreduced(scores, targets):
    return nn.functional.cross_entropy(scores, targets, reduction="none")


def number(scores, targets):
    return 1.0


def counts(logits, targets):
    return {"rows": len(targets), "right": ((logits[:, 0] > 0) == targets).float().mean()}


class Reader(nn.Module):
    def __init__(self, vocab_size, num_classes):
        super().__init__()
        self.embed, self.head = nn.Embedding(vocab_size, 8), nn.Linear(8, num_classes)
        self.attend = nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True)

    def forward(self, tokens):
        return self.head(self.attend(self.embed(tokens))[:, 0])


class Frozen(nn.Module):
    def __init__(self, in_features, num_classes, width=400, is_seeded=True):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(in_features, width), nn.Linear(width, 50))
        self.body.requires_grad_(False)
        if not is_seeded:
            self.body[1].weight.copy_(
                torch.tensor(np.random.default_rng().normal(size=(width, in_features)))
            )
        self.norm, self.head = nn.BatchNorm1d(50), nn.Linear(50, num_classes)
        self.register_buffer("gain", torch.ones(50))

    def forward(self, inputs):
        return self.head(self.norm(self.body(inputs) * self.gain))


def flags():
    """Three labels at once."""
    inputs = torch.randn(300, 3, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, (inputs > 0).float())


def three_logits():
    return linear(3, 3)


def padded():
    """Each token is its own class, and the last places are padding."""
    tokens = torch.randint(4, (200, 6), generator=torch.Generator().manual_seed(0))
    return TensorDataset(tokens.byte(), tokens.masked_fill(torch.arange(6) > 3, -100))


def lookup(vocab_size, num_classes):
    return nn.Embedding(vocab_size, num_classes)
