"""Mistakes in model files: each is the worst finding, and is gone from the corrected copy."""

from pathlib import Path

import numpy as np
import pytest

from p2p.benchmarks.triage import cases
from p2p.envs.catalog import Env
from p2p.envs.rollout import random_actions, roll_out
from p2p.triage_agent.causes.robot import FAULTS
from p2p.triage_agent.robot_checks import CHECKS, corrected, findings
from tests.mjcf.models import MOTOR, SERVO, write_dog

FILES = cases.CaseSet.read(Path(cases.__file__).with_name("development.toml")).files


def robot(folder, name, old="", new="", toml=""):
    assert old in FILES[f"{name}.xml"]
    (folder / "bot.xml").write_text(FILES[f"{name}.xml"].replace(old, new))
    (folder / "bot.toml").write_text(toml)
    return Env.named(str(folder / "bot.xml")).keep(folder)


MISTAKES = [
    ("strengthen_motors", "dog", '"-20 20"', '"-0.5 0.5"', ""),
    ("strengthen_motors", "dog", 'size="0.2 0.07 0.04"', 'size="0.2 0.07 0.04" mass="300"', ""),
    ("soften_motors", "arm", 'kp="30"', 'kp="30000"', ""),
    ("restore_action_range", "arm", "", "", "action_scale = 0.2"),
    ("restore_action_range", "dog", "", "", "action_scale = 30"),
    ("restore_action_range", "arm", 'ctrlrange="-2 2"', 'ctrlrange="-0.2 0.2"', ""),
    ("widen_joint_ranges", "arm", '<compiler angle="radian"/>', "", ""),
    ("loosen_joints", "dog", 'damping="1"', 'damping="80"', ""),
    ("loosen_joints", "arm", 'damping="1"', 'damping="1" stiffness="300"', ""),
    ("loosen_joints", "arm", 'kp="30"', 'kp="30" kv="100"', ""),
    ("drive_every_joint", "arm", '<position joint="pan"', '<position joint="elbow"', ""),
    ("drive_every_joint", "dog", '<position joint="RR_knee"/>', "", ""),
    ("turn_joint_axis", "arm", 'axis="0 0 1"', 'axis="0 1 0"', ""),
    ("move_the_target", "arm", "", "", "[place.target]\nx = [0.9, 1.0]"),
    ("clear_the_body", "dog", 'size="0.2 0.07 0.04"', 'size="0.1 0.05 0.3" mass="4"', ""),
    ("restore_friction", "dog", 'friction="1"', 'friction="0.02"', ""),
    ("restore_gravity", "dog", "<option", '<option gravity="0 -9.81 0"', ""),
    ("shorten_time_step", "dog", 'timestep="0.005" integrator="implicitfast"', 'timestep="0.05"', ""),
    ("raise_control_rate", "dog", "", "", "step_seconds = 0.2"),
    ("restore_start", "dog", "", "", "[start]\nvelocity_noise = 20"),
    ("drop_randomisation", "dog", "", "", "[randomise]\nmass = [0.1, 12]"),
]


@pytest.mark.parametrize(("correction", "name", "old", "new", "toml"), MISTAKES)
def test_a_mistake_is_found_and_corrected_in_a_copy_that_runs(tmp_path, correction, name, old, new, toml):
    faulty = robot(tmp_path, name, old, new, toml)
    before, found = faulty.packed.read_bytes(), findings(faulty)
    assert max(found, key=lambda check: found[check].severity) == correction
    assert found[correction].severity >= 1

    mended = corrected(faulty, correction, tmp_path / "mended")
    assert getattr(findings(mended).get(correction), "severity", 0) < 1
    sim = mended.open(2)
    moved = roll_out(sim, random_actions(sim.robot, 0), [0, 1], 0.5)
    assert np.ptp(moved.arrays["joint_pos"], axis=1).min() > 0.01
    assert faulty.packed.read_bytes() == before


def test_every_check_has_a_cause_and_a_case():
    assert CHECKS.keys() == FAULTS.keys() == {correction for correction, *_ in MISTAKES}


@pytest.mark.parametrize("actuator", [SERVO, MOTOR])
def test_a_sound_robot_has_nothing_unusual(tmp_path, actuator):
    toml = "[randomise]\nmass = [0.8, 1.2]\nfriction = [0.5, 1.25]\npush = 0.5\ndelay = 0.02"
    dog = Env.named(str(write_dog(tmp_path, actuator=actuator, toml=toml))).keep(tmp_path)
    assert max(finding.severity for finding in findings(dog).values()) < 1
