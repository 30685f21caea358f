"""The reference checks on trajectory files from the real simulator."""

from dataclasses import replace
from functools import cache

import mujoco
import numpy as np
import pytest

from p2p.benchmarks.judging import stored_policies
from p2p.benchmarks.suite import REFERENCES, acrobatics, balance, gait, reaching, robustness, style
from p2p.benchmarks.suite.paths import GO1, PANDA, QUADRUPED
from p2p.benchmarks.suite.trajectory import STATE, read
from p2p.envs.catalog import Env
from p2p.envs.conditions import Conditions
from p2p.envs.rollout import do_nothing, random_actions, roll_out
from p2p.envs.trajectory import Trajectory

# The Isaac Lab checks read only recorded fields, which a MuJoCo robot of the same shape records too.
ALIKE = {
    "Isaac-Ant": "Ant-v5",
    "Isaac-Cartpole": "InvertedPendulum-v5",
    "Isaac-Cartpole-Direct": "InvertedPendulum-v5",
}
# These need more than Gymnasium's own environment. Menagerie's robots need the network, and are only posed.
CONDITIONS = {
    gait.follow: Conditions(commands={"base_velocity": [(-1.3, 1.3), (-0.67, 0.67), (-1, 1)]}),
    gait.urdf_walk: Conditions(),
    robustness.cross: Conditions(terrain="rough"),
    robustness.resist: Conditions(randomise={"push": 1.1, "push_every": 3}),
}


@cache
def rollout(env_id, policy, seconds, episodes=5):
    sim = Env(env_id).open(episodes)
    act = stored_policies.load(policy, sim.robot, episodes) if policy else idle_and_random(sim.robot)
    return roll_out(sim, act, range(100, 100 + episodes), seconds)


def idle_and_random(robot):
    """The first episode does nothing, and the second acts at random."""
    policies = (do_nothing(robot), random_actions(robot, 0))
    return lambda *seen: np.array([policy(*seen)[0] for policy in policies])


def relabelled(trajectory, env_id, **arrays):
    return replace(trajectory, robot=replace(trajectory.robot, id=env_id), arrays=trajectory.arrays | arrays)


@pytest.fixture
def saved(tmp_path):
    def save(trajectory):
        trajectory.save(tmp_path / "trajectory.npz")
        return tmp_path / "trajectory.npz"

    return save


def null_rollout(env_id):
    seconds = max(check.seconds for check in REFERENCES if check.env_id == env_id)
    if env_id in ALIKE:
        return relabelled(rollout(ALIKE[env_id], None, seconds, episodes=2), env_id)
    # Only qpos is recorded: it is all that these checks may read, and several times quicker.
    sim = Env(env_id).open(2, state=False)
    sim.reset(np.arange(2), [100, 101])
    act, qpos = idle_and_random(sim.robot), [sim.read("qpos")]
    for _ in range(round(seconds / sim.robot.dt)):
        sim.step(act(sim.observation, {}))
        qpos.append(sim.read("qpos"))
    return Trajectory(sim.robot, {"qpos": np.stack(qpos, 1)}, np.full(2, len(qpos) - 1), np.array([100, 101]))


@pytest.mark.parametrize("env_id", sorted({check.env_id for check in REFERENCES} - {GO1, PANDA, QUADRUPED}))
def test_no_check_passes_doing_nothing_or_acting_at_random(env_id, saved):
    path = saved(null_rollout(env_id))
    for check in (check for check in REFERENCES if check.env_id == env_id):
        finding = check.check(path)
        assert (finding.passed, finding.episodes, finding.passes) == (False, 2, 0), check.instruction
        assert finding.reasons


def under_its_conditions(check, folder, seconds):
    env = Env.named(check.env_id).under(CONDITIONS[check]).keep(folder)
    sim = env.open(2)
    return roll_out(sim, idle_and_random(sim.robot), [100, 101], seconds), env.packed if env.is_own else None


@pytest.mark.parametrize("check", CONDITIONS, ids=lambda check: check.instruction)
def test_nor_does_one_under_its_own_conditions(check, saved, tmp_path):
    trajectory, packed = under_its_conditions(check, tmp_path, check.seconds)
    assert check.check(saved(trajectory), packed).passes == 0


def test_terrain_is_recomputed_where_each_episode_had_it(saved, tmp_path):
    trajectory, packed = under_its_conditions(robustness.cross, tmp_path, 0.1)
    qpos = trajectory.arrays["qpos"].copy()
    qpos[1], qpos[..., 0] = qpos[0], np.linspace(3, 8, qpos.shape[1])
    path = saved(relabelled(trajectory, trajectory.robot.id, qpos=qpos))
    model = mujoco.MjSpec.from_file(str(packed)).compile()
    data, terrain = mujoco.MjData(model), model.geom_type.tolist().index(mujoco.mjtGeom.mjGEOM_HFIELD)
    first, second = read(path, packed).episodes
    assert not np.allclose(first.ground, second.ground, atol=0.01)
    mujoco.mj_setState(model, data, trajectory.arrays["sim_state"][0, 0].astype(float), STATE)
    mujoco.mj_kinematics(model, data)
    rays = [mujoco.mj_rayHfield(model, data, terrain, (x, y, 1), (0, 0, -1)) for x, y in qpos[0, :, :2]]
    assert np.allclose(first.ground, 1 - np.array(rays), atol=0.02)
    with pytest.raises(ValueError, match=r"robot\.mjz"):
        read(path)


def test_pushes_are_told_from_the_robots_own_jerks(saved, tmp_path):
    trajectory, _ = under_its_conditions(robustness.resist, tmp_path, 6)
    assert [np.sum(episode.pushes > 0.02) for episode in read(saved(trajectory)).episodes] == [2, 2]


@pytest.mark.parametrize(
    ("check", "policy", "words"),
    [
        (acrobatics.backflip, "backflip", None),
        (acrobatics.backflip, "front_flip", "rotation in the direction asked was typically -"),
        (acrobatics.backflip, "tumble_back", "on the floor while upside down"),
        (acrobatics.front_flips, "front_flip", "went over was typically 1; it should be 2."),
        (gait.run, "run", "it should be 2.4 to 3.6 m/s."),
        (style.crawl, "run_back", "mean height"),
        (gait.swim, "swim", None),
        (balance.poles, "poles", None),
        (reaching.reach, "reach", None),
    ],
)
def test_a_trained_policy_passes_only_its_own_behaviour(check, policy, words, saved):
    finding = check.check(saved(rollout(check.env_id, policy, max(check.seconds, 4))))
    assert finding.passed == (words is None), finding.reasons
    assert words is None or words in " ".join(finding.reasons)


@pytest.mark.parametrize(("ended", "passed"), [(1, True), (2, False)])
def test_four_episodes_in_five_must_pass_and_one_that_ends_early_does_not(ended, passed, saved):
    whole = rollout("InvertedDoublePendulum-v5", "poles", 5)
    finding = balance.poles.check(
        saved(replace(whole, length=np.where(np.arange(5) < ended, 40, whole.length)))
    )
    assert (finding.passed, finding.episodes, finding.passes) == (passed, 5, 5 - ended)
    assert finding.reasons == (
        f"In {ended} of 5 episodes, the time until the simulation ended was typically 2 s; "
        "it should be at least 5 s.",
    )


def test_a_trajectory_that_cannot_tell_is_an_error_and_not_a_failure(saved):
    path = saved(rollout("InvertedDoublePendulum-v5", "poles", 5))
    with pytest.raises(ValueError, match="needs 10 s"):
        balance.shuttle.check(path)
    with pytest.raises(ValueError, match="this check is for InvertedPendulum-v5"):
        balance.pole.check(path)


@pytest.mark.parametrize(
    "env_id", ["Ant-v5", "HalfCheetah-v5", "Humanoid-v5", "HumanoidStandup-v5", "Walker2d-v5"]
)
def test_recomputed_poses_agree_with_the_recorded_fields(env_id, saved):
    trajectory = rollout(env_id, None, 1.0, episodes=2)
    ours, theirs = (read(saved(relabelled(trajectory, name))).episodes[1] for name in (env_id, "Other"))
    assert np.allclose(ours.axes, theirs.axes, atol=1e-4)
    assert np.allclose(ours.height, theirs.height, atol=1e-4)
    assert np.allclose(ours.gap().clip(0), theirs.gap().clip(0), atol=0.025)


@pytest.mark.parametrize(("speed", "passed"), [(1.0, True), (1.3, False)])
def test_the_isaac_ant_is_checked_from_fields(speed, passed, saved):
    walk = rollout("Ant-v5", "ant_walk", 5)
    places, x = walk.arrays["part_pos"].copy(), walk.arrays["root_pos"][..., 0]
    places[..., 0] += (speed * walk.arrays["time"] - x)[..., None]
    assert gait.walk.check(saved(relabelled(walk, "Isaac-Ant", part_pos=places))).passed == passed


@pytest.mark.parametrize(
    ("check", "angle", "passed"),
    [
        (balance.managed_pole, lambda t: 0.7 * np.exp(-2 * t), True),
        (balance.managed_pole, lambda t: 0.7 * np.cos(t), False),
        (balance.direct_pole, lambda t: 2 * np.pi + 0 * t, True),
        (balance.direct_pole, lambda t: np.pi + 0 * t, False),
        (acrobatics.whirl, lambda t: -6 * t % (2 * np.pi), True),
        (acrobatics.whirl, lambda t: 12 * t, False),
        (acrobatics.whirl, lambda t: 6 * np.sin(t), False),
    ],
)
def test_an_isaac_pole_is_found_by_its_kind_of_joint(check, angle, passed, saved):
    cart = null_rollout(check.env_id)
    time = cart.arrays["time"]
    swapped = replace(cart, robot=replace(cart.robot, joints=cart.robot.joints[::-1]))
    path = saved(relabelled(swapped, check.env_id, joint_pos=np.stack([angle(time), 0 * time], axis=-1)))
    assert check.check(path).passed == passed
