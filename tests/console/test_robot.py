"""A policy that follows commands: in simulation, and on the test robot in a second process."""

import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from p2p.console import robot_link, saved_episodes
from p2p.console.measurements import measure
from p2p.console.messages import Joystick, ManualInput, Steer
from p2p.console.mujoco_robot import MujocoRobot
from p2p.console.robot_episode import SensedFrames
from p2p.console.robot_link import RobotLink, Servos
from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.envs.trajectory import Trajectory
from p2p.errors import InputError
from p2p.exports.lerobot import episodes as lerobot
from p2p.runner.episodes import BRANCHES, Recording
from tests.console.helpers import PATIENCE_SECONDS, act, begun
from tests.console.robots import Relay, robot_process
from tests.mjcf.models import write_dog

CUT = float("inf")


def steer(console, *values, drawn=False):
    console.handle(Steer(joystick=Joystick(values=values, drawn=drawn)))
    return console


def until(console, done):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        assert time.monotonic() < deadline, console.robot.status()
        if not console.robot.poll(console.hand, console.joystick):
            time.sleep(0.001)


def answer(console, states):
    """Each state of the robot's brings a new frame."""
    for _ in range(states):
        until(console, lambda shown=console.robot.frame: console.robot.frame is not shown)
    return console


def start(console):
    until(act(console, "home"), lambda: console.robot.status().mode == "holding")
    return act(console, "play")


def test_commands_are_clamped_recorded_and_given_again_to_the_policys_own_branch(dog):
    with closing(begun(dog, seconds=1)) as console:
        act(steer(console, 9, -9, 0.25, 0.2), 1, "intervene", 2, "abandon", "intervene", 2)
        act(steer(console), 2, "accept")
        act(steer(console, drawn=True), 1)
        with pytest.raises(InputError, match="4 numbers, not 3"):
            steer(console, 0, 0, 0)
    recording = Recording.load(folder := dog.session.episode_folder(1))
    given, rest = recording.column("commands"), [0, 0, 0, 0.1]
    np.testing.assert_allclose(given[:-1], [rest, *[[1, -0.5, 0.25, 0.2]] * 3, rest, rest])
    assert given[-1, 3] > 0.1
    assert not measure(dog, dog.session.history.episodes.by_number[1].saved).gaps
    # The person added nothing, so the policy alone must do just the same.
    branch = Trajectory.load(folder / BRANCHES).episode(0)
    np.testing.assert_array_equal(branch.commands, given)
    np.testing.assert_allclose(branch.action, recording.column("action"), atol=1e-6)


def test_a_failing_link_means_damping_within_100_ms_and_until_home_is_asked_for(dog, tmp_path):
    faults = [{"to_robot": CUT}, {"to_console": CUT}, {"to_robot": 0.15}, {"to_console": 0.15}]
    with robot_process(dog.jobs.env, tmp_path) as robot, Relay(robot.port) as relay:
        link = RobotLink(relay.address, Servos.of(dog.robot), dog.robot.dt)

        def answer_until(done):
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not done():
                assert time.monotonic() < deadline, link.state
                link.send() if link.receive() else time.sleep(0.001)

        def answer_until_heard(moment):
            answer_until(lambda: link.state.heard > moment)

        def fail(fault):
            cut_at = relay.delay(**fault)
            robot.impatience.touch()
            answer_until(lambda: relay.time > cut_at + 0.2)
            answer_until_heard(relay.delay() + 0.2)
            robot.impatience.unlink()
            answer_until_heard(link.state.time + 0.03)
            return cut_at

        for stops, fault in enumerate(faults, 1):
            link.home()
            answer_until(lambda: link.state.mode == "holding")
            link.run(np.zeros(8))
            answer_until(lambda: link.state.mode == "running")
            cut_at = fail(fault)
            *before, (damped_at, mode, reason) = robot.changes(4)
            assert [change[1] for change in before] == ["homing", "holding", "running"]
            assert mode == "damping" and "no timely packet" in reason and damped_at - cut_at <= 0.1
            assert (link.state.mode, link.state.stops, link.moving) == ("damping", stops, False)
        link.close()


def test_an_episode_on_a_robot_is_taken_over_saved_and_kept_from_judges_and_training(dog, tmp_path):
    with (
        robot_process(dog.jobs.env, tmp_path) as robot,
        closing(begun(dog, robot=robot.address, seconds=9)) as console,
    ):
        with pytest.raises(InputError, match="Press Home"):
            act(console, "play")
        answer(steer(start(console), 0.5, 0, 0, 0), 3)
        answer(act(console, ManualInput(mode="absolute", values=[0.5] * 8), "intervene"), 4)
        answer(act(console, "accept"), 2)
        with pytest.raises(InputError, match="real time"):
            act(console, "step")
        answer(act(console, "intervene"), 3)
        act(console, "abandon")
        assert [change[1:] for change in robot.changes(4)][-1] == ["damping", "The console stopped it."]
        with pytest.raises(InputError, match="over"):
            act(console, "home")
    episodes, folder = dog.session.history.episodes, dog.session.episode_folder(1)
    recording, [episode] = Recording.load(folder), episodes.listed
    by_hand = (recording.column("action")[1:] == 0.5).all(1)
    assert [(s.start, s.end) for s in episode.saved.segments] == [(3, 7), (9, 11)]
    assert np.flatnonzero(by_hand).tolist() == [3, 4, 5, 6, 9, 10]
    assert (recording.column("commands")[:, 0] == 0.5).all()

    saved_episodes.review(dog.session, 1, True, "")
    assert not (episodes.kept or episodes.taken_over or dog.session.history.examples)
    measured = measure(dog, episode.saved)
    assert measured.gaps and not (measured.outcomes or measured.terms or measured.differences[0].outcomes)
    assert "Centre of mass velocity, m/s" not in saved_episodes.timeline(folder, on_robot=True).states
    exported = lerobot._saved(dog, 1, folder, lerobot.Verdicts())
    assert np.isnan(exported.episode.arrays["qpos"][0]).tolist() == [True] * 7 + [False] * 8
    assert np.isnan(exported.reward).all()


def test_a_console_that_closes_saves_a_robot_s_episode_that_has_no_takeover(dog, tmp_path):
    with robot_process(dog.jobs.env, tmp_path) as robot, closing(begun(dog, robot=robot.address)) as console:
        answer(start(console), 3)
    [episode] = dog.session.history.episodes.listed
    assert episode.saved.robot and episode.saved.steps and not episode.saved.segments


def test_the_policy_does_not_start_on_a_robot_that_has_fallen_over(dog, tmp_path):
    with robot_process(dog.jobs.env, tmp_path) as robot, closing(begun(dog, robot=robot.address)) as console:
        until(act(console, "home"), lambda: console.robot.status().mode == "holding")
        console.robot.frame["part_tilt"][0, 0] = np.pi / 2
        with pytest.raises(InputError, match="leans by 90°"):
            act(console, "play")
        assert not console.robot.running


def test_the_policy_reads_from_a_robot_what_it_would_from_the_simulator(tmp_path):
    env = Env.named(str(write_dog(tmp_path, heading=1.0))).under(Conditions(deployable=True)).keep(tmp_path)
    robot, sim, servos = MujocoRobot(env), env.open(1, nominal=True), Servos.of(env.describe())
    robot._data.qvel[3:] = np.linspace(-3, 3, 11)
    robot._data.qpos[2] += 1
    for _ in range(10):
        sensed = robot.read()
    sim.start_from(np.arange(1), robot._data.qpos[None], robot._data.qvel[None])
    frames = SensedFrames(env, servos)
    assert np.linalg.norm(sensed.gyro) > 2
    # An IMU's reading is a substep older than the joints'.
    np.testing.assert_allclose(frames.frame(sensed, None)["observation"], sim.observation, atol=0.05)
    np.testing.assert_allclose(frames.frame(sensed, None)["qpos"], sim.read("qpos"), atol=0.02)
    unplaced = frames.frame(sensed.model_copy(update={"base_position": None}), None)
    assert 0.2 < unplaced["root_pos"][0, 2] < 0.4 and np.isnan(unplaced["com_vel"]).all()


def test_the_command_serves_a_robot_whose_death_the_console_notices(dog, monkeypatch):
    with subprocess.Popen(
        [sys.executable, "-m", "p2p", "robot", "last", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as robot:
        try:
            link = RobotLink(
                address := robot.stdout.readline().split()[1], Servos.of(dog.robot), dog.robot.dt
            )
        finally:
            robot.kill()
    assert address.startswith("127.0.0.1:") and link.state.mode == "limp"
    link.receive()
    monkeypatch.setattr(robot_link, "SILENCE_SECONDS", 0.01)
    link.home()
    while link.moving:
        link.receive()
    assert link.reason
    link.close()
    monkeypatch.setattr(robot_link, "CONNECT_SECONDS", 0.01)
    for wrong, cause in ((address, "does not answer"), ("127.0.0.1:port", "not a robot's address")):
        with pytest.raises(InputError, match=cause):
            RobotLink(wrong, Servos.of(dog.robot), dog.robot.dt)


def test_a_policy_that_reads_the_true_state_is_refused(ctx):
    with pytest.raises(InputError, match="--deployable"):
        begun(ctx, robot="127.0.0.1:0")
