"""A robot packed in format 1 means what it did, because stored policies were trained on that."""

import json

import mujoco
import numpy as np
import pytest

from p2p.envs.catalog import Env
from tests.mjcf.models import FEET, write_stool

HOME = [0, 0, 0.27, 1, 0, 0, 0, 0, 0, 0, 0]
SETUP = {
    "root": "trunk",
    "home": HOME,
    "feet": [f"{name}_foot" for name in FEET],
    "roles": {},
    "controls": [
        {"name": name, "kind": "position", "offset": 1, "scale": 0.5, "strength": 20} for name in FEET
    ],
    "substeps": 10,
    "quick_substeps": 4,
    "episode_seconds": 10,
    "starts": [HOME + [0] * 10],
    "joint_noise": 0.05,
    "velocity_noise": 0.05,
    "randomisation": {"mass": [1, 1], "friction": [1, 1], "push": 0, "push_every": 4},
    "notes": [],
    "format_version": 1,
}


def test_its_starts_actions_and_readings_are_those_that_its_policy_knows(tmp_path):
    scenery = '<geom type="plane" size="1 1 1"/><geom type="box" size="1 1 0.01"/>'
    spec = mujoco.MjSpec.from_file(str(write_stool(tmp_path, scenery, 0.27)))
    for index, geom in enumerate(spec.geoms):
        geom.name = f"p2p_geom_{index}"
    spec.add_text(name="p2p_setup", data=json.dumps(SETUP))
    spec.encode(str(tmp_path / "old.mjz"), spec.compile())
    sim = Env.named(str(tmp_path / "old.mjz")).keep(tmp_path).open(1)

    sim.reset(np.arange(1), [3])
    rng = np.random.default_rng(3)
    rng.integers(1)
    angles, speeds = 0.05 * rng.uniform(-1, 1, (2, 4))
    assert sim.observation[0] == pytest.approx([*HOME[2:7], *angles, *[0] * 6, *speeds, *[0] * 4])
    foot = sim.robot.index("FL_foot")[0]
    assert sim.read("part_pos")[0, foot] == pytest.approx(sim._poses.xipos[0, 3])
    assert sim.read("part_clearance")[0, foot] == pytest.approx(0, abs=1e-3)
    sim.step(np.array([[1, -1, 0, 0.5]]))
    assert sim.batch.ctrl[0] == pytest.approx([1.5, 0.5, 1, 1.25])
