import numpy as np
import pytest
import torch

from p2p.envs import hands
from p2p.envs.catalog import Env
from p2p.envs.user_code import CodeError
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.grasp import Grasp
from p2p.reward_templates.reader import read
from p2p.reward_templates.reward_file import routes, write_reward
from p2p.training import grasp_planner, trainer
from p2p.training.guide import Guide
from p2p.training.presets import preset_for
from tests.mjcf.scenes import ARM, HAND, copy_of, described, planned


def trial_of(intent, plan, tmp_path):
    composition = read(intent, described(ARM)).composition
    Guide(plan.trajectory.episode(0), grasps=plan.demonstrations).save(tmp_path / "plan.npz")
    guide, settings = Guide.load(tmp_path / "plan.npz", described(ARM)), preset_for(described(ARM), True).ppo
    reward = Reward(write_reward(composition, route=routes(composition)[0]))
    trial = trainer.Trainer(Env.named(ARM), reward, settings.changed({"n_envs": 64}), 0, guide=guide)
    trial.env.start_along(guide.motions)
    return trial


def test_episodes_that_start_along_a_grasp_have_its_grip_and_its_target(tmp_path):
    plan = planned("cube", "target", True)
    env = trial_of("put the cube on the target", plan, tmp_path).env
    observation, s = env.reset(), env.state()
    holding, targets = hands.held(s, "cube"), s.pos("target")
    assert holding.sum() > 8 and len(targets.unique(dim=0)) > 3
    own = env.sim.observation.shape[1]
    assert observation[:, own - 3 : own].numpy() == pytest.approx(targets.numpy(), abs=1e-6)
    going_on = ~env.step(torch.tensor([0.0, 0, 0.2, 0, 0, 0, -1]).expand(64, -1)).done
    assert hands.held(env.state(), "cube")[holding & going_on].float().mean() > 0.9


def test_a_new_policy_imitates_the_grasps(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CLONING_STEPS", 300)
    trial = trial_of("pick up the cube", planned("cube"), tmp_path)
    trial.imitate()
    inputs, actions = trial.env.demonstrated()
    chosen = trial.ppo.network.actor(trial.ppo.normaliser.normalised(inputs))
    assert (chosen[:, -1].sign() == actions[:, -1].sign()).float().mean() > 0.9
    assert np.corrcoef(chosen[:, 2], actions[:, 2])[0, 1] > 0.7


@pytest.mark.parametrize(
    ("toml", "changes", "cause"),
    [
        ("", [('size="0.02 0.02 0.02" rgba="0', 'size="0.07 0.07 0.02" rgba="0')], "too large"),
        ("place.cube.x = 1.5", [], "no nearer"),
    ],
)
def test_a_grasp_that_cannot_be_had_says_why(tmp_path, monkeypatch, toml, changes, cause):
    monkeypatch.setattr(grasp_planner, "STARTS", 2)
    monkeypatch.setattr(grasp_planner, "MOST_PASSES", 1)
    env = copy_of(tmp_path, f'actions = "end_effector"\n{toml}', *changes).keep(tmp_path)
    assert cause in grasp_planner.GraspPlanner(env, Grasp("cube"), 0, 1, lambda: None).plan(4.0).failure


@pytest.mark.parametrize(
    ("scene", "given", "message"),
    [
        (ARM, {"to": "target"}, "must name a part"),
        (ARM, {"part": "cube", "release": 1}, "must name a part"),
        (ARM, "target", "solid object.*cube, cabinet"),
        (ARM, {"part": "cube", "to": "shelf"}, "shelf"),
        (ARM, {"part": "drawer", "to": 20}, "from 0 to 1"),
        (ARM, "cabinet", "with a joint"),
        (HAND, "cube", "end-effector actions"),
    ],
)
def test_a_bad_declaration_names_its_cause(scene, given, message):
    with pytest.raises(CodeError, match=message):
        Grasp.parse(given).tip(described(scene))
