from torch import nn


def network(in_features, num_classes):
    body = nn.Linear(in_features, 4).requires_grad_(False)
    return nn.Sequential(body, nn.BatchNorm1d(4), nn.Linear(4, num_classes))
