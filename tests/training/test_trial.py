import gymnasium
import numpy as np
import pytest
import torch

from p2p.envs.catalog import Env
from p2p.training.checkpoint import Checkpoint
from p2p.training.ppo import UpdateDevice
from p2p.training.presets import PRESETS
from p2p.training.trainer import LearnerDiverged, Trainer
from tests.training.trials import STATEFUL, advance, small_trial


def test_it_learns_to_balance_a_pole():
    trial = Trainer(Env("InvertedPendulum-v5"), None, PRESETS["InvertedPendulum-v5"].ppo, seed=0)
    env = gymnasium.make("InvertedPendulum-v5", max_episode_steps=300)

    def balances(seed):
        actor, (obs, _), fell, lasted = trial.checkpoint().actor(), env.reset(seed=seed), False, False
        while not (fell or lasted):
            obs, _, fell, lasted, _ = env.step(actor(obs))
        return not fell

    assert not balances(0)
    advance(trial, 8)
    assert all(balances(seed) for seed in range(3))


def test_the_seed_decides_the_weights_and_the_thread_count_does_not():
    def trained(seed, threads):
        trial = small_trial(seed=seed, threads=threads)
        advance(trial, 3)
        return trial.checkpoint().arrays

    first = trained(seed=1, threads=1)
    np.testing.assert_equal(trained(seed=1, threads=1), first)
    np.testing.assert_equal(trained(seed=1, threads=2), first)
    assert (trained(seed=2, threads=1)["policy/action_net.weight"] != first["policy/action_net.weight"]).all()


@pytest.mark.parametrize(
    ("env", "source", "updates"),
    [("Hopper-v5", STATEFUL, 2), ("Hopper-v5", STATEFUL, 0), ("Ant-v5", None, 2)],
    ids=["mem and observe", "before any update", "stock Ant"],
)
def test_a_restored_trial_goes_on_bit_for_bit(env, source, updates, tmp_path):
    straight = small_trial(env, source)
    advance(straight, updates)
    straight.checkpoint().save(tmp_path / "checkpoint")
    reports, final = advance(straight, 2), straight.checkpoint()

    resumed = small_trial(env, source)
    resumed.restore(Checkpoint.load(tmp_path / "checkpoint"))
    assert advance(resumed, 2) == reports
    np.testing.assert_equal(resumed.checkpoint().arrays, final.arrays)


def test_training_on_leaves_the_restored_checkpoint_as_it_was():
    parent, child = small_trial(), small_trial()
    advance(parent, 1)
    checkpoint = parent.checkpoint()
    child.restore(checkpoint)
    advance(child, 1)

    child.restore(checkpoint)
    np.testing.assert_equal(child.checkpoint().arrays, parent.checkpoint().arrays)


def test_a_checkpoints_actor_is_the_policys_mean():
    trial = small_trial()
    advance(trial, 2)
    obs = np.random.default_rng(0).normal(0, 3, (32, trial.env.num_inputs))
    expected = trial.ppo.network.actor(trial.ppo.normaliser.normalised(torch.tensor(obs).float()))

    np.testing.assert_allclose(trial.checkpoint().actor()(obs), expected, atol=1e-6)


def test_a_checkpoint_from_a_newer_version_says_to_upgrade(tmp_path):
    checkpoint = small_trial().checkpoint()
    checkpoint.header.format_version += 1
    checkpoint.save(tmp_path / "checkpoint")

    with pytest.raises(ValueError, match="Upgrade p2p"):
        Checkpoint.load(tmp_path / "checkpoint")


def test_weights_that_are_not_finite_stop_the_trial():
    trial = small_trial()
    trial.ppo.network.weights["value_net.bias"].fill_(np.inf)

    with np.errstate(invalid="ignore"), pytest.raises(LearnerDiverged, match="step 64"):
        trial.update()


def test_the_learning_rate_falls_to_hold_the_kl_and_a_restored_trial_keeps_it():
    held, free = small_trial(learning_rate=0.05, desired_kl=1e-3), small_trial(learning_rate=0.05)
    slowed, unslowed = advance(held, 8)[-1]["ppo"], advance(free, 8)[-1]["ppo"]
    assert slowed["learning_rate"] < 0.01 < unslowed["learning_rate"]
    assert slowed["approx_kl"] < unslowed["approx_kl"]

    resumed = small_trial(learning_rate=0.05, desired_kl=1e-3)
    resumed.restore(held.checkpoint())
    assert advance(resumed, 1)[0]["ppo"]["learning_rate"] == advance(held, 1)[0]["ppo"]["learning_rate"]


@pytest.mark.parametrize(("source", "differs"), [(STATEFUL, True), (None, False)], ids=["own", "stock"])
def test_quick_physics_never_applies_to_the_stock_reward(source, differs):
    reports = [advance(small_trial(source=source, quick_physics=quick), 1) for quick in (False, True)]
    assert (reports[0] != reports[1]) == differs


@pytest.mark.parametrize(
    ("cpu", "cuda", "chosen"),
    [
        ([1.0], [], "cpu"),
        ([1, 0.01], [], "cpu"),
        ([1, 1], [5], "cuda"),
        ([1, 1], [5, 0.2], "cuda"),
        ([1, 1], [5, 2], "cpu"),
    ],
)
def test_a_gpu_is_tried_only_for_slow_updates_and_kept_only_if_quicker(cpu, cuda, chosen, monkeypatch):
    placement = UpdateDevice("auto")
    placement.timings = {"cpu": cpu, "cuda": cuda}
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert placement.choose() == chosen
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert placement.choose() == "cpu"
