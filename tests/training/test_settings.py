import pytest

from p2p.envs.catalog import ENV_IDS
from p2p.training.presets import PRESETS, BadSetting, PPOSettings
from tests.training.trials import advance, small_trial


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lr": 0.1}, "Unknown PPO setting 'lr'. Known: .*learning_rate"),
        ({"gamma": 1.5}, "gamma=1.5: .*less than or equal to 1"),
        ({"learning_rate": "fast"}, "learning_rate='fast': .*number"),
        ({"learning_rate": float("nan")}, "learning_rate=nan: .*finite"),
        ({"n_envs": 0}, "n_envs=0: .*greater than or equal to 1"),
        ({"n_steps": 2.5}, "n_steps=2.5: .*integer"),
        ({"net_arch": []}, "net_arch=.*at least 1"),
        ({"net_arch": [64, 0]}, "each width in net_arch"),
        ({"n_envs": 8192, "n_steps": 8192}, "n_envs times n_steps must be at most"),
    ],
)
def test_a_bad_setting_is_named_with_its_bounds(changes, message):
    with pytest.raises(BadSetting, match=message):
        PPOSettings().changed(changes)


@pytest.mark.parametrize(
    "changes",
    [{"n_envs": 1, "n_steps": 2}, {"batch_size": 10**6}, {"net_arch": (1,)}, {"target_kl": 1e-12}],
    ids=str,
)
def test_settings_at_their_bounds_still_train(changes):
    trial = small_trial(**changes)

    assert advance(trial, 2)[-1]["steps"] == 2 * trial.settings.steps_per_update


def test_every_robot_has_a_preset():
    assert set(PRESETS) == set(ENV_IDS)
