import mujoco
import numpy as np
import pytest

import p2p
from p2p.envs.catalog import Env
from p2p.envs.conditions import STRIP, Conditions
from p2p.envs.mujoco.terrain import Terrain
from p2p.envs.rollout import do_nothing, roll_out
from p2p.reward_templates.contract import Reward
from p2p.training.presets import PPOSettings
from p2p.training.starts import Moment, Starts
from p2p.training.trainer import Trainer
from tests.mjcf.models import write_dog, write_stool

ALIVE = "def reward(s, p, mem):\n    return {'alive': s.height()}"


def on(terrain, folder, **options):
    return Env.named(str(write_dog(folder, **options))).under(Conditions(terrain=terrain))


def ground_along(sim, xs, row=0, y=0.0):
    anatomy = sim.anatomy
    sim.batch.forward()
    mujoco.mj_kinematics(anatomy.model, data := sim.batch.get_data(row, mujoco.MjData(sim.batch.model)))
    terrain = Terrain(anatomy.model, anatomy.shapes, anatomy.terrain, 1)
    terrain.place(data.xpos[None], data.xquat[None])
    return terrain.surface(np.array([[(x, y, 5.0) for x in xs]]))[0][0], data


@pytest.mark.parametrize("name", ["rough", "slope", "stairs"])
def test_it_starts_level_and_heights_are_looked_up_as_mujocos_rays_find_them(tmp_path, name):
    sim = on(name, tmp_path).open(1)
    ep = roll_out(sim, do_nothing(sim.robot), [3], 0.5).episode(0)
    assert ep.touching("feet")[-1] and abs(ep.ground[-1]).max() < 1e-6
    assert sim.robot.objects == ()

    xs = np.random.default_rng(0).uniform(STRIP, 20, 200) * sim.robot.size * np.tile([1, -1], 100)
    heights, data = ground_along(sim, xs, y=0.37)
    rays = [
        5 - mujoco.mj_ray(sim.batch.model, data, (x, 0.37, 5), (0, 0, -1), None, True, -1, None) for x in xs
    ]
    assert heights == pytest.approx(rays, abs=1e-5)
    assert np.ptp(heights) > 0.15 * sim.robot.standing_height


def test_stairs_have_level_treads_and_the_scale_moves_their_rise(tmp_path):
    sim = on("stairs", tmp_path, toml="terrain_scale = 0.5").open(1)
    heights, _ = ground_along(sim, np.linspace(0, 3.2, 2000) * sim.robot.size)
    steps = heights / (0.125 * sim.robot.standing_height)
    assert np.mean(abs(steps - steps.round()) < 0.02) > 0.9
    assert set(steps.round()) == {0, 1, 2, 3, 4, 5}


def test_heights_and_the_scan_count_from_the_ground_and_turn_with_the_robot(tmp_path):
    sim = on("slope", tmp_path).open(2)
    size, home = sim.robot.size, np.array([[joint.home for joint in sim.robot.joints]] * 2)
    qpos = sim.qpos_of(np.array([[2 * size, 0, 1.0]] * 2), np.array([[0, 0, 0], [0, 0, np.pi]]), home)
    sim.start_from(np.arange(2), qpos, np.zeros((2, 14)))
    facing_up, facing_down = sim.read("height_scan").reshape(2, 7, 3)
    rise = 0.25 * size * np.tan(np.radians(15))
    assert np.diff(facing_up, axis=0) == pytest.approx(-rise, abs=1e-4)
    assert np.diff(facing_down, axis=0) == pytest.approx(rise, abs=1e-4)
    assert facing_up[2, 1] == pytest.approx(qpos[0, 2] - (2 - STRIP) * 4 * rise, abs=1e-4)


def test_each_episode_meets_other_ground_and_a_stored_state_keeps_its_own(tmp_path):
    sim, xs = on("rough", tmp_path).open(2), np.linspace(1, 3, 20)
    episodes = roll_out(sim, do_nothing(sim.robot), [0, 1], 0.1).episodes()
    first, second = (ground_along(sim, xs, row)[0] for row in (0, 1))
    assert abs(first - second).max() > 0.02
    Starts.along(episodes, [Moment(1, 3, {})], 1.0).place(sim, np.arange(1), np.zeros(1, int))
    assert ground_along(sim, xs)[0] == pytest.approx(second)


def test_the_curriculum_raises_the_ground_and_waits_for_episodes_that_leave_the_strip(tmp_path):
    settings = PPOSettings(n_envs=8, n_steps=16, batch_size=128, log_std_init=-4)
    trainer = Trainer(on("slope", tmp_path), Reward(f"EPISODE_SECONDS = 0.1\n{ALIVE}"), settings, seed=0)
    assert [trainer.update()["lesson"] for _ in range(3)] == [0, 0, 0]
    tops = []
    for trainer.env.curriculum.level in (0.0, 0.5, 1.0):
        trainer.env.reset()
        xs = [(STRIP + 3.5) * trainer.env.robot.size]
        tops.append(np.mean([ground_along(trainer.env.sim, xs, row)[0] for row in range(8)]))
    assert np.array(tops) / tops[-1] == pytest.approx([0.05, 0.5, 1], abs=0.12)


def test_the_sentence_can_ask_for_it_and_what_would_never_meet_it_is_refused(tmp_path):
    env = str(write_dog(tmp_path))
    assert "up and down stairs" in p2p.preview("climb the stairs", env=env, model="builtin").reading
    for intent, terrain, message in [
        ("cross rough terrain", "slope", 'asks for terrain "rough", but --terrain is slope'),
        ("stand still", "rough", "would never meet the terrain"),
        ("walk forward", "gravel", "Known: rough, slope, stairs"),
    ]:
        with pytest.raises(p2p.InputError, match=message):
            p2p.preview(intent, env=env, model="builtin", terrain=terrain)


def test_a_scene_with_its_own_ground_or_a_fixed_base_is_refused(tmp_path):
    on_a_box = write_stool(tmp_path, '<geom type="box" size="1 1 0.2"/>', 0.5)
    with pytest.raises(p2p.InputError, match="ground of its own"):
        p2p.robot(str(on_a_box), terrain="rough")
    with pytest.raises(p2p.InputError, match="cannot move up and down"):
        p2p.robot("Reacher-v5", terrain="rough")
