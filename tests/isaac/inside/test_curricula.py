"""In Isaac Lab's interpreter: tasks are judged at their full difficulty."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from p2p.envs.catalog import Env
from p2p.envs.errors import EnvError
from p2p.envs.isaac import (
    curricula,
    loader,
    worker,  # noqa: F401 - worker redirects the assets
)
from p2p.envs.isaac.scene_camera import CameraScene
from p2p.envs.isaac.tasks import tasks
from p2p.envs.shot import Shot
from tests.isaac.inside.test_tasks import ALL, ENVS, idle, state

LIFT = "Own-Lift-v0"
GRID = {"num_rows": 3, "num_cols": 2, "border_width": 1.0}
SMALL_ROUGH = Env(
    "Isaac-Velocity-Rough-UnitreeGo2",
    {f"scene.terrain.terrain_generator.{name}": value for name, value in GRID.items()}
    | {"scene.terrain.max_init_terrain_level": 0},
)


def gravity(sim):
    """From how fast the crate falls after a reset."""
    sim.reset(ALL, ALL)
    for _ in range(5):
        sim.step(idle(sim))
    return -state(sim).vel("crate")[:, 2].numpy() / (5 * sim.robot.dt)


@pytest.mark.parametrize("options", [{}, {"stock": True}, {"training": True}], ids=str)
def test_judging_and_training_have_full_gravity_and_the_last_commands(options):
    sim = Env(LIFT).open(ENVS, **options)
    # As in a checkpoint that was taken at the curriculum's start.
    sim.restore(sim.snapshot() | {"steps": np.array([3])})
    np.testing.assert_allclose(gravity(sim), 9.81, rtol=0.01)
    np.testing.assert_allclose(state(sim).command("goal")[:, 0], 0.7, atol=1e-6)
    if sim.step(idle(sim)).terms:
        np.testing.assert_allclose(sim.step(idle(sim)).terms["success"], 3 * sim.robot.dt, rtol=1e-5)


def test_training_on_the_stock_reward_climbs_the_tasks_own_curriculum_across_a_checkpoint():
    first = Env(LIFT).open(ENVS, stock=True, training=True)
    np.testing.assert_allclose(gravity(first), 0, atol=1e-3)
    for _ in range(4):
        first.reset(ALL)
    snapshot, second = first.snapshot(), Env(LIFT).open(ENVS, stock=True, training=True)
    second.restore(snapshot)
    assert gravity(second).min() > 0.35 * 9.81


def test_rough_ground_is_judged_on_its_hardest_row_and_trained_on_all():
    for training, rows in ((False, {2}), (True, {0, 1, 2})):
        sim, tiles = SMALL_ROUGH.open(2, training=training), set()
        terrain = sim.task.scene.terrain
        for seed in range(20):
            sim.reset(ALL[:1], [seed])
            where = sim.task.scene["robot"].data.root_pos_w.torch[0, :2]
            nearest = (terrain.terrain_origins[..., :2] - where).norm(dim=-1).argmin()
            tiles.add(divmod(int(nearest), 2))
        assert tiles == {(row, column) for row in rows for column in (0, 1)}


def test_every_registered_task_that_can_be_driven_has_a_known_end():
    for task in tasks():
        if not task.problem or "PhysX" in task.problem:
            cfg, _ = loader.configure(task.id, {})
            curricula.require_known_end(task.id, cfg)
            curricula.move_to_end(cfg, training=False)


@pytest.mark.parametrize(
    "id", ["Isaac-Lift-Franka", "Isaac-Reorient-KukaAllegro", "IsaacContrib-Factory-Franka"]
)
def test_the_real_configurations_come_to_full_gravity_at_their_first_reset(id):
    """Their assets are not at hand, so the real manager runs their terms on the configuration alone."""
    from isaaclab.managers import CurriculumManager

    cfg, _ = loader.configure(id, {})
    curricula.move_to_end(cfg, training=False)
    failing = SimpleNamespace(succeeded=torch.zeros(2, dtype=torch.bool), monitor_success_rate=None)
    managers = {
        f"{name}_manager": SimpleNamespace(
            cfg=getattr(cfg, f"{name}s"), get_term_cfg=lambda name: SimpleNamespace(func=failing)
        )
        for name in ("event", "observation", "reward", "termination")
    }
    env = SimpleNamespace(num_envs=2, device="cpu", sim=SimpleNamespace(is_playing=lambda: True), **managers)
    env.scene, env.curriculum_manager = None, None
    env.curriculum_manager = CurriculumManager(cfg.curriculum, env)
    curricula.hold_at_end(env)
    env.curriculum_manager.compute()
    np.testing.assert_allclose(
        cfg.events.variable_gravity.params["gravity_distribution_params"], [[0, 0, -9.81]] * 2, rtol=1e-6
    )
    if "Factory" not in id:
        assert cfg.observations.proprio.joint_pos.noise.n_max == pytest.approx(0.1)


def test_no_judged_episode_starts_with_the_work_partly_done():
    def easy_starts(training):
        ids = ("Isaac-Lift-Franka", "IsaacContrib-Factory-Franka", "IsaacContrib-Keyboard-SO101")
        lift, factory, keyboard = configs = [loader.configure(id, {})[0] for id in ids]
        for cfg in configs:
            curricula.move_to_end(cfg, training)
        in_hand = lift.events.conditional_reset.params["terms"]["reset_object_to_target"]
        choice = factory.events.reset_strategies.params["reset_term"].params["terms"]["reset_strategies"]
        return (
            in_hand.params["probability"],
            len(choice.params["terms"]) - 1,
            keyboard.commands.typing.reset.enabled,
        )

    assert (easy_starts(training=False), easy_starts(training=True)) == ((0, 0, False), (0.75, 2, True))


@pytest.mark.parametrize(
    "modify",
    [
        lambda env, ids, old: 1e-6 * env.common_step_counter,
        lambda env, ids, old: old + 1,
        lambda env, ids, old: 2.0 if env.reward_buf.mean() > 1 else 1.0,
        lambda env, ids, old: 2.0 if env.common_step_counter == 1000 else old,
        None,
    ],
    ids=["never ends", "adds up", "reads the reward", "acts once", "a term of one's own"],
)
def test_a_curriculum_whose_end_cannot_be_known_is_refused_until_it_is_switched_off(modify, monkeypatch):
    cfg, _ = loader.configure(LIFT, {})
    if modify:
        cfg.curriculum.reach.params |= {"modify_fn": modify, "modify_params": None}
    else:
        cfg.curriculum.reach.func = lambda env, ids: None
    monkeypatch.setattr(loader, "configure", lambda id, kwargs: (cfg, None))
    with pytest.raises(EnvError, match=r'{"curriculum.reach": null}'):
        CameraScene(LIFT, {}, Shot())
    loader.override(cfg, {"curriculum.reach": None})
    curricula.require_known_end(LIFT, cfg)
