import numpy as np
import pytest

from p2p.training.trainer import LEAST_EXPLORATION, columns
from tests.training.trials import advance, small_trial

INPUTS = {"time": "s.time", "last": "s.action", "height": "s.root_pos[:, 2]"}


def observing(*names):
    source = "def reward(s, p, mem):\n    return {'speed': s.com_vel[:, 0]}\n"
    inputs = ", ".join(f"{name!r}: {INPUTS[name]}" for name in names)
    return source + (f"def observe(s, p, mem):\n    return {{{inputs}}}\n" if names else "")


@pytest.fixture(scope="module")
def parent():
    trial = small_trial(source=observing("time", "last"), learning_rate=0.02)
    advance(trial, 3)
    return trial.checkpoint()


@pytest.mark.parametrize(
    "names", [("time", "last"), ("height", "time", "last"), ("last", "time"), ("last",), ()], ids=str
)
def test_the_parents_actions_survive_added_moved_and_dropped_inputs(parent, names):
    trial = small_trial(source=observing(*names), seed=5)
    trial.start_from(parent)
    child, actor, rng = trial.checkpoint(), parent.actor(), np.random.default_rng(0)
    old, new = columns(parent.header), columns(child.header)
    theirs = actor.mean + actor.scale * rng.normal(size=(32, len(old)))
    ours = np.stack([theirs[:, old.index(c)] if c in old else rng.normal(size=32) for c in new], axis=1)
    dropped = [column not in new for column in old]
    theirs[:, dropped] = actor.mean[dropped]

    assert actor(theirs).std() > 0.05
    np.testing.assert_allclose(child.actor()(ours), actor(theirs), atol=2e-3)
    assert advance(trial, 1)[0]["steps"] == 64


def test_it_explores_again_and_predicts_returns_afresh(parent):
    converged = type(parent)(parent.header, parent.arrays | {"policy/log_std": np.float32([-5, -1, 0])})
    trial = small_trial(source=observing("time", "last"), seed=5, log_std_init=-0.5)
    fresh = trial.checkpoint().arrays
    trial.start_from(converged)
    child = trial.checkpoint().arrays

    assert child["policy/log_std"] == pytest.approx([-0.5 - LEAST_EXPLORATION, -1, 0])
    np.testing.assert_array_equal(child["policy/value_net.weight"], fresh["policy/value_net.weight"])


def test_a_warm_start_that_is_held_to_a_kl_takes_small_first_steps():
    def first_kl(**changes):
        child = small_trial(learning_rate=0.02, **changes)
        child.start_from(small_trial(seed=1).checkpoint())
        return advance(child, 1)[0]["ppo"]["approx_kl"]

    assert first_kl(desired_kl=0.02) < first_kl() / 100
