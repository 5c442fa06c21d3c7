"""The peers' tasks, their predicted times, and the search for their recipes. No testbed is used."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="pip install -e '.[peers]'")

SIZE = 13 * 256 + 257 * 256 + 257 * 3
WIFI_BYTES_A_SECOND = 50e6 / 8 * 1448 / 1514


@pytest.fixture
def task(table, tmp_path, monkeypatch):
    """A task called toy, with tuning's tables in a folder of their own."""
    from peers import grid, tasks

    settings = "data=file data.path={data} model=mlp model.hidden=[256,256] target_accuracy=0.8"
    monkeypatch.setitem(tasks.TASKS, "toy", tasks.Task(settings, epochs=40, batch_size=4))
    monkeypatch.setattr(grid, "TRIALS", tmp_path / "trials.csv")
    monkeypatch.setattr(grid, "WINNERS", tmp_path / "winners.csv")
    return tasks.TASKS["toy"]


@pytest.fixture
def trial_of(task, table):
    from peers.trial import Recipe

    return lambda peer, **recipe: task.trial(peer, Recipe(**recipe), str(table))


@pytest.mark.parametrize(
    ("peer", "models"), [("local_sgd", 3 * 14), ("diloco", 3 * 7), ("fedavg", 5 * 8)]
)
def test_a_prediction_is_the_work_and_the_bytes_on_the_shared_channel(peer, models, trial_of):
    from peers.board import Board
    from peers.estimate import Estimate

    trial = trial_of(peer, local_steps=20)
    work, wire = 60 * Board(trial).gradient, models * 4 * SIZE / WIFI_BYTES_A_SECOND
    assert work > wire / 10
    assert Estimate(trial).seconds(60) == pytest.approx(work + wire, rel=0.06)


def test_power_sgd_sends_factors_and_waits_for_three_rings(trial_of):
    from peers.board import Board
    from peers.estimate import Estimate

    trial = trial_of("powersgd_fp16", rank=2, plain_steps=1, batch_size=1)
    # The last layer, of 3 rows, is not worth compressing.
    sizes = [2 * (256 + 256 + 257 * 3), 2 * 2 * (256 + 256), 2 * 2 * (12 + 256)]
    assert [Board(trial).all_reduces(step) for step in (0, 1)] == [[2 * SIZE], sizes]
    step = Estimate(trial).seconds(3) - Estimate(trial).seconds(2)
    assert step == pytest.approx(3 * 14 * 0.003, rel=0.05)


def test_a_pace_adds_no_wait_for_a_host_that_is_ahead_on_the_whole(monkeypatch):
    from peers import board

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(board, "time", clock := Clock())
    pace = board.Pace(time_scale=2)
    for host_seconds in (3, 0.5):
        pace.charge(1)
        clock.sleep(host_seconds)
    pace.send()
    assert (clock.now, pace.late_seconds) == (4, 0)
    pace.resume(least_seconds=1)
    pace.send()
    assert clock.now == 6
    pace.resume()
    clock.sleep(3)
    pace.send()
    assert pace.late_seconds == 1.5


def test_accumulated_gradients_equal_one_large_batch_and_cost_more(trial_of):
    from peers.board import Board
    from peers.twins import snapshots

    shared = {"optimizer": "sgd", "lr": 0.05, "rank": 2}
    trials = [
        replace(trial_of("powersgd", batch_size=8 // n, accumulation=n, **shared), limit_steps=3)
        for n in (1, 4)
    ]
    whole, accumulated = ([*snapshots(each)][-1][1] for each in trials)
    np.testing.assert_allclose(accumulated, whole, atol=1e-5)
    assert Board(trials[0]).gradient < Board(trials[1]).gradient


def test_diloco_with_a_plain_outer_step_is_local_sgd(trial_of):
    from peers.twins import snapshots

    def final(peer, **outer):
        trial = replace(trial_of(peer, local_steps=2, batch_size=4, **outer), limit_steps=4)
        return [*snapshots(trial)][-1][1]

    plain = final("local_sgd")
    np.testing.assert_allclose(final("diloco", outer_lr=1.0), plain, atol=1e-5)
    assert np.abs(final("diloco", outer_lr=1.0, outer_momentum=0.5) - plain).max() > 1e-3


def test_the_judge_agrees_with_scoring_every_row(trial_of, monkeypatch):
    from peers import tune
    from peers.problem import problem_of
    from peers.twins import snapshots

    monkeypatch.setattr(tune, "ROWS_AT_ONCE", 10)
    trial = replace(trial_of("ddp", batch_size=4, lr=0.0003), limit_steps=20)
    problem = problem_of(trial)
    judge, models = tune.Judge(problem), [weights for _, weights in snapshots(trial)]
    verdicts = [judge.reaches(each) for each in models]
    assert verdicts == [problem.score(each)[0] >= 0.8 for each in models]
    assert {*verdicts} == {False, True}


def test_tuning_finds_the_best_prunes_and_resumes_until_the_task_changes(task, table, monkeypatch):
    from peers import grid, tasks, tune

    performed = []

    def stand_in(trial):
        """It needs the fewest steps at a rate of 0.01, and no other setting matters."""
        performed.append(trial)
        steps = 10 + round(20 * abs(np.log10(trial.recipe.lr / 0.01)))
        return grid.Tried(min(steps, trial.limit_steps), steps <= trial.limit_steps)

    monkeypatch.setattr(tune, "run_twin", stand_in)
    tune.main(str(table), "none", "toy", "ddp")
    winners, count = grid.read_winners(), len(performed)
    best = winners["toy", "ddp"]
    assert (best.recipe.lr, best.recipe.batch_size, best.steps, best.settled) == (0.01, 1, 10, True)
    assert performed[-1].limit_steps <= 10 < performed[0].limit_steps
    assert winners["toy", "ddp_fp16"].predicted_seconds < 0.6 * best.predicted_seconds

    monkeypatch.setitem(tasks.TASKS, "toy", replace(task, lr=0.1))
    tune.main(str(table), "none", "toy", "ddp")
    assert (len(performed), grid.read_winners()) == (count, winners)
    monkeypatch.setitem(tasks.TASKS, "toy", replace(task, settings=f"{task.settings}5"))
    assert not grid.read_winners() and not grid.read_trials()


def test_each_committed_winner_is_a_committed_trial_that_reached_its_target():
    from peers import grid
    from peers.tasks import TASKS
    from peers.trial import PEERS

    trials, winners = grid.read_trials(), grid.read_winners()
    assert {task for task, _ in winners} == {*TASKS}
    assert {("unpaced", peer) for peer in ("ddp", "powersgd", "fedavg", "torch")} <= {*winners}
    for (task, peer), winner in winners.items():
        assert trials[task, PEERS[peer].method, winner.recipe] == (winner.steps, True)


def test_each_speaker_s_worker_trains_on_its_own_rows_alone(real_data):
    from peers.problem import problem_of
    from peers.tasks import TASKS
    from peers.trial import Recipe

    trial = TASKS["spoken_digits"].trial("fedavg", Recipe(batch_size=450), str(real_data))
    problem = problem_of(trial)
    rows = [{each.tobytes() for each in problem.batch(trial, at, 1)[0]} for at in range(6)]
    assert [len(each) for each in rows] == [450] * 6
    assert len(set().union(*rows)) == problem.rows
    assert rows[2] == {each.tobytes() for each in problem.batch(trial, 2, 0)[0]}


@pytest.mark.parametrize("name", ["characters", "lenet"])
def test_a_peer_s_gradient_is_eddl_s_and_is_charged_no_more(name, real_data):
    import torch
    from peers.problem import Loss, problem_of
    from peers.tasks import TASKS, Task
    from peers.trial import Recipe
    from peers.twins import BorrowedGradient

    from eddl.devices.workload import count_workload

    cifar = "data=cifar10 data.path={data}/cifar10/cifar-10-binary-subset.tar.gz model=lenet"
    trial = TASKS.get(name, Task(cifar)).trial("ddp", Recipe(batch_size=4), str(real_data))
    problem = problem_of(trial)
    module, batch = problem.module(3), problem.batch(trial, 0, 0)
    Loss(module)(*batch).backward()
    expected = np.empty(problem.model.size, np.float32)
    problem.model.gradient(problem.model.initial_weights(3), *batch, expected)
    gradient = torch.cat([each.grad.flatten() for each in module.parameters()])
    np.testing.assert_allclose(gradient, expected, atol=1e-5)
    module.zero_grad()
    BorrowedGradient(problem.model, module)(*batch).backward()
    np.testing.assert_allclose(
        next(module.parameters()).grad.flatten()[:9], gradient[:9], atol=1e-5
    )
    eddls = count_workload(problem.config, problem.model, problem.parts[0])
    seconds = [
        eddls.rates(problem.config, 1).seconds(x.gradient(4)) for x in (problem.workload, eddls)
    ]
    assert 0.8 * seconds[1] < seconds[0] <= seconds[1]


def test_only_a_new_trial_gets_the_present_provenance(task, monkeypatch):
    from peers import grid
    from peers.trial import Recipe

    for commit, lr in (("first", 0.1), ("second", 0.2)):
        origin = dict.fromkeys(grid.PROVENANCE, "a, b") | {"commit": commit}
        monkeypatch.setattr(grid, "origin", origin.copy)
        grid.record_trial(("toy", "ddp", Recipe(lr=lr)), grid.Tried(5, True))
    rows = pd.read_csv(grid.TRIALS)
    assert rows[["lr", "commit", "cpu"]].values.tolist() == [
        [0.1, "first", "a, b"],
        [0.2, "second", "a, b"],
    ]


def test_repeating_renews_the_trials_of_other_commits_and_the_winner(task, table, monkeypatch):
    from peers import grid, tune
    from peers.trial import Recipe

    def at(commit, date):
        origin = dict.fromkeys(grid.PROVENANCE, "") | {"commit": commit, "date": date}
        monkeypatch.setattr(grid, "origin", origin.copy)

    def stand_in(trial):
        performed.append(trial.recipe.lr)
        steps = {0.1: 9, 0.2: 7, 0.4: 8}[trial.recipe.lr]
        return grid.Tried(min(steps, trial.limit_steps), steps <= trial.limit_steps)

    performed = []
    for lr, date, tried in ((0.1, "2", (5, True)), (0.2, "3", (7, True)), (0.4, "1", (4, False))):
        at("old", date)
        grid.record_trial(("toy", "ddp", Recipe(lr=lr)), grid.Tried(*tried))
    at("new", "4")
    monkeypatch.setattr(tune, "run_twin", stand_in)
    for _ in range(2):
        tune.main(str(table), "none", "toy", "--repeat")
    assert performed == [0.4, 0.1, 0.2]
    assert list(grid.read_trials().values()) == [(9, True), (7, True), (4, False)]
    assert {*pd.read_csv(grid.TRIALS).commit} == {"new"}
    assert grid.read_winners()["toy", "ddp_fp16"].recipe.lr == 0.2
