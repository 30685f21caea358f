"""In Isaac Lab's interpreter: on uneven ground, heights count from whatever is underneath."""

import numpy as np
import pytest
import torch
from pxr import UsdGeom

from p2p.envs.isaac import stand_ins, worker  # noqa: F401 - worker redirects the assets
from p2p.envs.isaac.terrain import TerrainMesh
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.trajectory import Trajectory
from tests.isaac.inside.test_curricula import SMALL_ROUGH
from tests.isaac.inside.test_tasks import ALL, ENVS, idle, state


@pytest.fixture(scope="module")
def sim():
    return SMALL_ROUGH.open(ENVS)


def test_a_robot_that_stands_below_its_start_is_at_its_usual_height_with_its_feet_down(sim):
    terrain, robot = sim.task.scene.terrain, sim.robot
    sim.reset(ALL, ALL)
    snapshot = sim.snapshot()
    # Each episode starts on top of a pyramid of stairs, facing its own way. The robot is at their foot.
    top, border = terrain.terrain_origins[2, 0].numpy(), np.array([0, -4.5])
    assert top[2] > robot.standing_height + 0.1
    heading, qpos = snapshot["heading"], snapshot["qpos"].copy()
    assert np.ptp(heading) > 1
    qpos[:, 0] = border[0] * np.cos(heading) + border[1] * np.sin(heading)
    qpos[:, 1] = border[1] * np.cos(heading) - border[0] * np.sin(heading)
    qpos[:, 2] = robot.standing_height + 0.02 - top[2]
    origins = np.tile(top, (ENVS, 1))
    sim.restore(snapshot | {"qpos": qpos, "qvel": 0 * snapshot["qvel"], "terrain/env_origins": origins})
    np.testing.assert_allclose(state(sim).height(), robot.standing_height + 0.02, atol=1e-3)

    for _ in range(30):
        sim.step(idle(sim))
    s = state(sim)
    assert s.touching("feet").all() and (s.root_pos[:, 2] < -0.1).all()
    assert (s.height() > 0.5 * robot.standing_height).all()
    np.testing.assert_allclose(s.clearance("feet"), 0, atol=0.01)
    assert (s.clearance("torso") > 0.05).all()


def test_the_ground_is_stored_with_an_episode(sim, tmp_path):
    roll_out(sim, do_nothing(sim.robot), ALL, 3 * sim.robot.dt).save(tmp_path / "t.npz")
    stored = [ep.height()[-1] for ep in Trajectory.load(tmp_path / "t.npz").episodes()]
    np.testing.assert_allclose(stored, state(sim).height(), atol=1e-6)


def test_a_roof_is_not_the_ground_but_a_slab_that_a_point_has_sunk_into_is(sim):
    stage = stand_ins.blank("World")
    for name, z, scale in (("slab", 0, (1, 1, 0.5)), ("roof", 3, (-1, 1, 0.1))):
        cube = UsdGeom.Cube.Define(stage, f"/World/{name}")
        cube.AddTranslateOp().Set((0, 0, z))
        cube.AddScaleOp().Set(scale)
    mesh = TerrainMesh(stage.GetDefaultPrim().GetChildren(), "cpu")
    points = torch.tensor([[0.3, 0.1, 1.0], [0.3, 0.1, 0.5], [0.3, 0.1, 0.4], [0.3, 0.1, 5.0], [9.0, 0, 1.0]])
    np.testing.assert_allclose(mesh.surface(points)[0], [0.5, 0.5, 0.5, 3.1, np.inf], atol=1e-5)
