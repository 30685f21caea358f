"""A robot starts resting on whatever is under it, and its heights are measured from there."""

import mujoco
import numpy as np
import pytest

from p2p.envs.catalog import Env
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.state import State
from p2p.envs.trajectory import Trajectory
from p2p.judges.measures import exploits, flight, posture
from p2p.reward_templates import terms
from tests.mjcf.models import FEET, STANDING, write_dog, write_stool

PLANE = '<geom type="plane" size="1 1 1"/>'
MESA = '<hfield name="h" nrow="4" ncol="4" size="3 3 0.3 0.1" elevation="0 0 0 0 0 1 1 0 0 1 1 0 0 0 0 0"/>'
WEDGE = '<mesh name="m" vertex="-2 -2 0  2 -2 0  2 2 0  -2 2 0  -1 -1 .4  1 -1 .4  1 1 .4  -1 1 .4"/>'
ASSETS = f"<asset>{MESA}{WEDGE}</asset>"
HEIGHTFIELD = '<geom type="hfield" hfield="h"/>'


def slab(top, thickness=0.04, more=""):
    return f'<geom type="box" size="1 1 {thickness / 2}" pos="0 0 {top - thickness / 2}" {more}/>'


SCENES = {  # what is there, the height that the trunk is drawn at, and that of the ground it belongs on
    "heightfield": (HEIGHTFIELD, 0.57, 0.3),
    "buried in a heightfield": (HEIGHTFIELD, 0.0, 0.3),
    "beneath a heightfield": (HEIGHTFIELD, -2.0, 0.3),
    "high over a platform": (PLANE + slab(0.5, 0.5), 2.0, 0.5),
    "through a table": (PLANE + slab(0.7), 0.8, 0.7),
    "a box and no floor": (slab(0.0, 0.2), 0.0, 0.0),
    "a box below zero": (slab(-0.5), 0.5, -0.5),
    "mesh": (PLANE + '<geom type="mesh" mesh="m"/>', 1.0, 0.4),
    "invisible body": (
        PLANE + '<body pos="0 0 0.1">' + slab(0.1, more='rgba="0 0 0 0"') + "</body>",
        0.6,
        0.2,
    ),
    "mocap platform": (PLANE + f'<body mocap="true" pos="0 0 0.4">{slab(0)}</body>', 0.9, 0.4),
    "loose pallet": (PLANE + f"<body><freejoint/>{slab(0.2, 0.2)}</body>", 0.6, 0.2),
    "under a table": (PLANE + slab(0.45), 0.35, 0.0),
    "head in a ceiling": (PLANE + slab(0.45), 0.4, 0.0),
    "platform under a roof": (
        slab(0.2) + '<geom type="plane" size="1 1 1" pos="0 0 1" zaxis="0 0 -1"/>',
        0.6,
        0.2,
    ),
    "only for show": (PLANE + slab(0.3, more='contype="0" conaffinity="0"'), 0.6, 0.0),
}


def standing(file, seconds=0.5, episodes=6):
    sim = Env.named(str(file)).keep(file.parent).open(episodes)
    return sim, roll_out(sim, do_nothing(sim.robot), range(episodes), seconds)


def overlap(sim, qpos):
    """The deepest that the robot is in anything else, by MuJoCo's own collisions."""
    model = sim.batch.model
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_forward(model, data)
    own = model.body_rootid[model.geom_bodyid[data.contact.geom]] == model.body("trunk").id
    return -data.contact.dist[own[:, 0] != own[:, 1]].min(initial=0)


def assert_each_start_rests(sim, trajectory):
    height = sim.batch.model.jnt_qposadr[sim.batch.model.body("trunk").jntadr[0]] + 2
    for qpos in trajectory.arrays["qpos"][:, 0].copy():
        assert overlap(sim, qpos) < 2e-4
        qpos[height] -= 1e-3
        assert overlap(sim, qpos) > 0


@pytest.mark.parametrize("scene", SCENES)
def test_it_starts_on_what_is_under_it_and_is_measured_from_there(tmp_path, scene):
    scenery, drawn, ground = SCENES[scene]
    sim, trajectory = standing(write_stool(tmp_path, scenery, drawn, ASSETS))
    assert trajectory.arrays["root_pos"][:, 0, 2] == pytest.approx(ground + STANDING, abs=2e-3)
    assert_each_start_rests(sim, trajectory)
    assert (sim.robot.feet, sim.robot.standing_height) == (tuple(f"{name}_foot" for name in FEET), STANDING)

    trajectory.save(tmp_path / "episodes.npz")
    ep = Trajectory.load(tmp_path / "episodes.npz").episode(0).window(0.2)
    assert posture.height(ep) == pytest.approx(STANDING, abs=5e-3)
    assert posture.height(ep, "FL_foot") == pytest.approx(0.02, abs=5e-3)
    assert posture.clearance(ep, "feet") == pytest.approx(0, abs=5e-3)
    assert posture.clearance(ep, "torso") == pytest.approx(STANDING - 0.03, abs=0.01)
    assert (posture.upright(ep), posture.touching(ep, "feet"), posture.touching(ep, "non_feet")) == (1, 1, 0)
    assert exploits.penetration(ep) < 5e-3 and flight.airborne(ep) == 0
    assert terms.height(State(sim.robot, sim.num_envs, sim.read)).numpy() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("degrees", [5, 20])
def test_a_slope_is_the_ground_however_far_down_it_the_robot_is(tmp_path, degrees):
    tilt = f'euler="0 {degrees} 0"'
    file = write_stool(tmp_path, f'<geom type="plane" size="1 1 1" {tilt}/>', 1.0, pose=tilt)
    sim, trajectory = standing(file, 0.02)
    assert_each_start_rests(sim, trajectory)
    assert len(sim.robot.feet) == 4 and "A floor was added." not in sim.robot.notes
    qpos = (
        trajectory.arrays["qpos"][:, 0] + np.eye(11)[0] * 8 - np.eye(11)[2] * 8 * np.tan(np.radians(degrees))
    )
    sim.start_from(np.arange(6), qpos, np.zeros((6, 10)))
    s = State(sim.robot, 6, sim.read)
    assert s.clearance("feet").numpy() == pytest.approx(0, abs=1e-3)
    assert terms.height(s).numpy() == pytest.approx(1, abs=0.05) and not terms.fallen(s).any()


def test_on_rough_ground_every_noisy_start_rests_and_clearance_agrees_with_collisions(tmp_path):
    bumps = " ".join(map(str, np.random.default_rng(0).random(900).round(2)))
    asset = (
        f'<asset><hfield name="h" nrow="30" ncol="30" size="1.5 1.5 0.04 0.1" elevation="{bumps}"/></asset>'
    )
    file = write_stool(tmp_path, HEIGHTFIELD, 0.27, asset, toml="start.joint_noise = 0.4")
    sim, trajectory = standing(file, 0.02, episodes=32)
    assert_each_start_rests(sim, trajectory)
    assert trajectory.arrays["part_clearance"][:, 0].min(1) == pytest.approx(0, abs=3e-3)


def test_noise_neither_sinks_bent_legs_in_a_level_floor_nor_leaves_them_hanging(tmp_path):
    assert_each_start_rests(
        *standing(write_dog(tmp_path, floor=0.2, toml="start.joint_noise = 0.3"), 0.02, 16)
    )


def test_noise_does_not_put_a_leg_into_a_wall_or_the_robot_on_top_of_it(tmp_path):
    wall = '<geom type="box" size="0.1 1 0.5" pos="0.31 0 0.5"/>'
    sim, trajectory = standing(
        write_stool(tmp_path, PLANE + wall, 0.27, toml="start.joint_noise = 0.3"), 0.02, 16
    )
    assert_each_start_rests(sim, trajectory)
    assert trajectory.arrays["root_pos"][:, 0, 2].max() < STANDING + 1e-3
    assert trajectory.arrays["joint_pos"][:, 0].std() > 0.03


@pytest.mark.parametrize(("z", "start"), [(0.4, 0.57), (0.58, 0.57), (1.0, 1.0)])
def test_a_start_keyframe_is_lifted_out_of_the_ground_but_a_drop_is_kept(tmp_path, z, start):
    keys = f'<keyframe><key name="home"/><key name="other" qpos="0 0 {z} 1 0 0 0 0 0 0 0"/></keyframe>'
    file = write_stool(tmp_path, HEIGHTFIELD, 0.57, ASSETS + keys, toml="start.keyframes = ['other']")
    assert standing(file, 0.02)[1].arrays["root_pos"][:, 0, 2] == pytest.approx(start, abs=2e-3)


def test_lying_on_a_platform_is_a_fall_and_sinking_into_it_is_penetration(tmp_path):
    sim, trajectory = standing(write_stool(tmp_path, PLANE + slab(0.5, 0.5), 0.77), 0.02, episodes=1)
    sim.start_from(np.arange(1), trajectory.arrays["qpos"][:, 0] - 0.15 * np.eye(11)[2], np.zeros((1, 10)))
    s = State(sim.robot, 1, sim.read)
    assert float(s.clearance("feet")) == pytest.approx(-0.15, abs=2e-3) and terms.fallen(s).all()


def test_a_robot_that_floats_over_terrain_stays_there_and_has_no_feet(tmp_path):
    file = write_stool(tmp_path, HEIGHTFIELD, 1.5, ASSETS + '<option gravity="0 0 0" density="1000"/>')
    sim, trajectory = standing(file, 0.02)
    assert (sim.robot.feet, sim.robot.swims) == ((), True)
    assert posture.height(trajectory.episode(0)) == pytest.approx(1.2, abs=1e-3)


def test_a_body_without_mass_is_where_its_geoms_are_and_moves_with_them(tmp_path):
    marker = '<body name="goal" mocap="true" pos="1 2 0.5"><site/></body>'
    sim, _ = standing(write_stool(tmp_path, PLANE + marker, 0.27), 0.02, episodes=1)
    foot = sim.robot.parts[sim.robot.index("FL_foot")[0]]
    assert foot.home == pytest.approx((*FEET["FL"], 0.02))
    swinging = np.eye(10)[6:7] * 2
    sim.start_from(np.arange(1), np.array([[0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0]]), swinging)
    s = State(sim.robot, 1, sim.read)
    assert s.pos("FL_foot")[0].numpy() == pytest.approx((*FEET["FL"], 0.75))
    assert s.vel("FL_foot")[0].numpy() == pytest.approx((-0.5, 0, 0), abs=1e-6)
    assert s.pos("goal")[0].numpy() == pytest.approx((1, 2, 0.5))
