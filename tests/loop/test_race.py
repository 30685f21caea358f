import pytest

from p2p.loop.race import _lives_longer
from p2p.store.history import Trial
from p2p.training.results import Reached, Update


@pytest.mark.parametrize(
    ("lengths", "gaining"),
    [((50, 100, 110, 130), True), ((50, 100, 140, 110), False), ((50, None, 100, 500), False)],
)
def test_a_trial_whose_episodes_keep_growing_is_still_gaining(lengths, gaining):
    trial = Trial(plan=None, iteration=1, candidate=None)
    for rung, length in enumerate(lengths, 1):
        trial.rungs[rung] = Reached(steps=rung, seconds=1)
        trial.updates.append(
            Update(steps=rung, seconds=1, ppo={}, terms={}, diverged=0, episode_steps=length)
        )
    assert _lives_longer(trial, 4) == gaining
