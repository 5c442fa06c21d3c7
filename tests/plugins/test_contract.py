"""The contract that ships in the package: every method keeps it, and each check can fail."""

import pytest

from eddl.config.overrides import groups
from eddl.contract import Breach, Contract, check

STATEFUL = "method.aggregation=users_parts:Mindful method.local_rule=users_parts:Counting"


@pytest.mark.long
@pytest.mark.parametrize(
    "settings",
    [
        *(f"method={name}" for name in groups()["method"]),
        "method=auto data.partition=dirichlet",
        "method=lrs topology=1-2-4 data.partition=by_class method.codec=topk",
        STATEFUL,
    ],
)
def test_a_method_keeps_the_contract(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check(*settings.split())


@pytest.mark.parametrize(
    ("part", "name", "cause"),
    [
        ("Unseeded", "repeats from a seed", "weights_sha256 differed"),
        ("Forgetful", "resumes", "Put all of its state in state"),
    ],
)
def test_a_breach_is_found(tmp_path, part, name, cause):
    contract = Contract([f"method.aggregation=users_parts:{part}"], tmp_path)
    with pytest.raises(Breach, match=cause):
        contract.checks[name]()


def test_the_state_of_parts_on_the_leader_and_on_workers_is_resumed(tmp_path):
    Contract(STATEFUL.split(), tmp_path).resumes()
