"""Flower's own server and strategies, with PyTorch clients, on the same split and batches."""

import numpy as np
import pytest

torch, flwr = pytest.importorskip("torch"), pytest.importorskip("flwr")
pytestmark = pytest.mark.long


class Client(flwr.client.NumPyClient):
    def __init__(self, entries, jobs):
        self.entries, self.jobs = entries, iter(jobs)

    def fit(self, parameters, config):
        net = torch.nn.Sequential(torch.nn.Linear(5, 6), torch.nn.ReLU(), torch.nn.Linear(6, 3))
        start = torch.tensor(parameters[0])
        torch.nn.utils.vector_to_parameters(start.clone(), net.parameters())
        optimizer = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-3)
        for batch in next(self.jobs):
            inputs, labels = self.entries.features[batch], self.entries.labels[batch]
            loss = torch.nn.functional.cross_entropy(
                net(torch.tensor(inputs)), torch.tensor(labels).long()
            )
            drift = torch.nn.utils.parameters_to_vector(net.parameters()) - start
            optimizer.zero_grad()
            (loss + config.get("proximal_mu", 0) / 2 * drift.square().sum()).backward()
            optimizer.step()
        weights = torch.nn.utils.parameters_to_vector(net.parameters()).detach().numpy()
        return [weights], len(self.entries), {}


class Proxy(flwr.server.client_proxy.ClientProxy):
    """The link to a client in this process."""

    get_properties = get_parameters = evaluate = reconnect = None

    def __init__(self, rank, client):
        super().__init__(str(rank))
        self.client = client.to_client()

    def fit(self, ins, timeout, group_id):
        return self.client.fit(ins)


@pytest.mark.parametrize(
    ("method", "strategy", "options"),
    [
        ("fedavg", "FedAvg", {}),
        ("fedprox method.local_rule_options.mu=0.5", "FedProx", {"proximal_mu": 0.5}),
    ],
)
def test_the_weights_are_flower_s(federation, method, strategy, options):
    run = federation(f"method={method} lr=0.05 optimizer.momentum=0.9 optimizer.weight_decay=1e-3")
    clients = flwr.server.SimpleClientManager()
    for rank, entries in run.held.items():
        own = [job[2] for jobs in run.rounds.values() for job in jobs if job[0] == rank]
        clients.register(Proxy(rank, Client(entries, own)))
    chosen = getattr(flwr.server.strategy, strategy)(
        initial_parameters=flwr.common.ndarrays_to_parameters([run.first_weights]),
        fraction_evaluate=0,
        accept_failures=False,
        **options,
    )
    server = flwr.server.Server(client_manager=clients, strategy=chosen)
    server.fit(num_rounds=5, timeout=None)
    (weights,) = flwr.common.parameters_to_ndarrays(server.parameters)
    assert np.abs(weights - run.first_weights).max() > 0.5
    np.testing.assert_allclose(run.model.weights, weights, atol=1e-5)
