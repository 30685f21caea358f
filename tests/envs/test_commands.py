from dataclasses import replace

import numpy as np
import pytest

import p2p
from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.envs.errors import EnvError
from p2p.envs.rollout import do_nothing, roll_out
from p2p.envs.trajectory import Episode
from p2p.judges.measures import LIBRARY
from p2p.reward_templates.declared import conditions_of
from p2p.reward_templates.reader import read

ASKED = Conditions(
    commands={"base_velocity": [(-1, 2), (0, 0), (-1, 1)], "lift": (3, 4)}, command_seconds=0.2
)
CART = """
COMMANDS = {"place": (-0.5, 0.5)}
COMMAND_SECONDS = 60
EPISODE_SECONDS = 1.0

def reward(s, p, mem):
    return {"there": -(s.joint("slider") - s.command("place")[:, 0]).abs()}

def observe(s, p, mem):
    return {"place": s.command("place")}
"""


def test_commands_are_drawn_in_their_ranges_held_for_their_time_and_leave_the_start_as_gymnasiums():
    sim, plain = Env("Ant-v5").under(ASKED).open(64), Env("Ant-v5").open(64)
    drawn, bare = (roll_out(one, do_nothing(one.robot), range(64), 0.55).arrays for one in (sim, plain))
    assert np.array_equal(drawn["qpos"], bare["qpos"])
    held = drawn["commands"].reshape(64, 3, 4, 4)
    assert not np.ptp(held, axis=2).any() and np.diff(held[..., 3], axis=1).all()
    assert held.min((0, 1, 2)) == pytest.approx([-1, 0, -1, 3], abs=0.1)
    assert held.max((0, 1, 2)) == pytest.approx([2, 0, 1, 4], abs=0.1)
    assert 0.05 < np.mean(~held[..., :3].any(-1)) < 0.3

    sim.commands = np.tile([0.5, 0, 0, 3], (64, 1))
    assert np.array_equal(sim.read("commands"), sim.commands)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('COMMANDS = {"speed": (2, 1)}', "least and most"),
        ('COMMANDS = {"speed": 2}', "least and most"),
        ('COMMANDS = {"base_velocity": (0, 1)}', "three ranges"),
        ('TOP = 2\nCOMMANDS = {"speed": (0, TOP)}', "line 2, must be a dict, written out"),
        ("COMMAND_SECONDS = 0", "0.1 or more"),
        ('RANDOMISE = {"wind": 1}', "unknown key 'wind'"),
        (f"COMMANDS = {{'a': {[(0, 1)] * 17}}}", "16 numbers in all"),
    ],
)
def test_a_bad_declaration_names_its_fault(source, message):
    with pytest.raises(EnvError, match=message):
        conditions_of(source, Conditions())


def test_a_files_own_constant_of_that_name_is_left_alone():
    assert conditions_of("COMMANDS = [1, 2]\nx = COMMANDS[0]", Conditions()) == Conditions()


def test_a_policy_learns_to_follow_a_command_of_the_reward_files_own(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    (file := tmp_path / "reward.py").write_text(CART)
    summary = p2p.train(env="InvertedPendulum-v5", reward=file, steps=60_000, cores=1)
    with (
        p2p.api.controller.opened(summary.id) as session,
        np.load(session.trajectory(session.history.best.evaluation)) as stored,
    ):
        asked, reached = stored["commands"][:, -1, 0], stored["joint_pos"][:, -1, 0]
    assert np.corrcoef(asked, reached)[0, 1] > 0.9


def moving(robot, asked, done):
    """It does each row of `done` for 3 s, in its own frame, and is asked for that row of `asked`."""
    asked, done = (np.repeat(rows, round(3 / robot.dt), axis=0) for rows in (asked, done))
    yaw = 2.0 + np.cumsum([0, *done[:, 2]]) * robot.dt
    place = np.cumsum([0, *((done[:, 0] + 1j * done[:, 1]) * np.exp(1j * yaw[1:]))]) * robot.dt
    arrays = {"time": 0 * yaw, "yaw": yaw, "com_pos": np.column_stack([place.real, place.imag, 0 * yaw])}
    return Episode(robot, arrays | {"commands": np.vstack([asked, asked[-1]])})


def test_tracking_is_measured_in_the_robots_own_frame_and_by_the_worst_command():
    robot = Env("Ant-v5").under(replace(ASKED, commands={"base_velocity": [(-1, 1)] * 3})).describe()
    asked = np.array([[1, 0, 0.5], [0, -0.5, 0], [-1, 0, -1]])

    def errors(done):
        return [
            LIBRARY[name].function(moving(robot, asked, done))
            for name in ("velocity_error", "turn_rate_error")
        ]

    assert errors(asked) == pytest.approx([0, 0], abs=1e-9)
    assert errors(asked * [[1], [0], [1]]) == pytest.approx([0.5, 0], abs=1e-9)
    assert errors(asked * [1, 1, -1]) == pytest.approx([0, 2], abs=1e-9)


@pytest.mark.parametrize(
    ("intent", "asked"),
    [
        ("follow velocity commands", {"commands": {"base_velocity": [(-1.3, 1.3), (-0.67, 0.67), (-1, 1)]}}),
        (
            "Track joystick commands at up to 0.4 m/s.",
            {"commands": {"base_velocity": [(-0.4, 0.4), (-0.2, 0.2), (-1, 1)]}},
        ),
        ("stand up to pushes of 0.7 m/s", {"randomise": {"push": 0.7, "push_every": 3.0}}),
        ("walk forward while being pushed", {"randomise": {"push": 1.1, "push_every": 3.0}}),
        ("run over uneven ground", {"terrain": "rough"}),
        ("walk forward", {}),
    ],
)
def test_a_sentence_sets_its_environment_up(intent, asked):
    assert read(intent, Env("Ant-v5").describe()).composition.conditions(Conditions()) == Conditions(**asked)
