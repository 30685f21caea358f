import numpy as np
import pytest

from p2p.envs.catalog import Env
from p2p.envs.readings import FIELDS
from p2p.envs.trajectory import SIMULATOR_FIELDS, Episode
from p2p.reward_templates.contract import Reward
from p2p.training.starts import Moment, Starts
from p2p.training.vec_env import BatchVecEnv
from tests.envs.helpers import step_env

ALIVE = "def reward(s, p, mem):\n    return {'alive': 1.0}\n"
CLOCK = ALIVE + "def observe(s, p, mem):\n    return {'time': s.time}\n"
COUNTING = """
EPISODE_SECONDS = 0.5

def count(mem):
    mem["calls"] = mem.get("calls", 0.0) + 1
    return mem["calls"]

def reward(s, p, mem):
    return {"calls": count(mem)}

def observe(s, p, mem):
    return {"calls": count(mem)}
"""


def batch(env_id, source, count=4, stagger=False):
    sim = Env(env_id).open(count, stock=source is None)
    return BatchVecEnv(sim, source and Reward(source), stagger=stagger)


@pytest.mark.parametrize("env_id", ["Hopper-v5", "InvertedPendulum-v5"])
def test_no_health_check_ends_an_episode_under_a_custom_reward(env_id):
    def first_ending(source):
        env = batch(env_id, source, count=1)
        for step in range(1, 1000):
            _, _, done, timed_out = step_env(env, env.bounds[1])
            if done[0]:
                return step * env.sim.robot.dt, timed_out[0]
        return None

    seconds, timed_out = first_ending(None)
    assert seconds < 0.8 and not timed_out
    assert first_ending("EPISODE_SECONDS = 0.8\n" + ALIVE) == (pytest.approx(0.8), True)


def test_a_fall_on_the_last_step_is_no_time_out():
    falls = "def terminated(s, p, mem):\n    return s.time > 0.09\n"
    env = batch("HalfCheetah-v5", "EPISODE_SECONDS = 0.1\n" + ALIVE + falls)

    assert not step_env(env)[2].any()
    last = step_env(env)
    assert last.done.all() and not last.timed_out.any()


@pytest.mark.parametrize("source", [None, CLOCK], ids=["stock", "custom"])
def test_a_diverged_simulation_resets_alone_pays_nothing_and_is_counted(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs the blow-up to a file
    env, twin = batch("Hopper-v5", source), batch("Hopper-v5", source)
    env.sim.batch.qvel[2] = np.nan
    (obs, rewards, done, timed_out), (calm_obs, calm_rewards, *_) = step_env(env), step_env(twin)

    assert done.tolist() == [False, False, True, False]
    assert rewards[2] == 0 and not timed_out[2]
    assert np.isfinite(obs).all()
    np.testing.assert_array_equal(obs[~done], calm_obs[~done])
    np.testing.assert_array_equal(rewards[~done], calm_rewards[~done])
    _, rewards, done, _ = step_env(env)
    assert not done.any() and (rewards > 0.9).all()
    assert env.tally.drain()["diverged"] == 1


def test_each_memory_advances_once_per_step_while_other_envs_reset():
    env = batch("HalfCheetah-v5", COUNTING, count=6, stagger=True)
    age, partial_resets = np.zeros(6), 0
    for _ in range(25):
        obs, rewards, done, _ = step_env(env)
        age += 1
        assert rewards.tolist() == age.tolist()
        age[done] = 0
        assert obs[:, -1].tolist() == (age + 1).tolist()
        partial_resets += 0 < done.sum() < 6
    assert partial_resets > 5


def test_a_reset_leaves_what_other_envs_observe_alone():
    seeing = "def observe(s, p, mem):\n    return {'z': s.part_clearance, 'force': s.contact_force}\n"
    ends = "def terminated(s, p, mem):\n    return (s.time > 0.2) & (torch.arange(4) == 1)\n"
    env = batch("HalfCheetah-v5", "import torch\n" + ALIVE + seeing + ends)
    twin = batch("HalfCheetah-v5", ALIVE + seeing)
    for _ in range(12):
        np.testing.assert_array_equal(step_env(env)[0][[0, 2, 3]], step_env(twin)[0][[0, 2, 3]])
    assert env.tally.drain()["terminated_share"] == 1


def test_latest_start_begins_episodes_late_and_ends_them_on_time():
    env = batch("HalfCheetah-v5", "EPISODE_SECONDS, LATEST_START = 0.5, 0.2\n" + CLOCK, count=16)
    starts, ends = [], []
    for _ in range(30):
        clocks = env.sim.read("time") + env.robot.dt
        obs, _, done, _ = step_env(env)
        starts += obs[done, -1].tolist()
        ends += clocks[done].tolist()

    assert set(np.round(starts, 4)) == {0, 0.05, 0.1, 0.15, 0.2}
    np.testing.assert_allclose(ends, 0.5, atol=1e-5)


def test_the_tally_reports_terms_per_step_and_returns_per_episode():
    env = batch("HalfCheetah-v5", COUNTING)
    for _ in range(10):
        step_env(env)
    report = env.tally.drain()

    assert report["terms"]["calls"] == pytest.approx({"mean": 5.5, "std": 8.25**0.5, "min": 1, "max": 10})
    assert (report["episode_return"], report["episode_steps"], report["terminated_share"]) == (55, 10, 0)
    step_env(env)
    assert "episode_return" not in env.tally.drain()


def test_a_start_state_keeps_its_count_of_turns():
    env = batch("HalfCheetah-v5", ALIVE, count=40)
    qpos = np.eye(9)[[1]] - 4 * np.eye(9)[[2]]
    env.add_starts("takeovers", Starts(qpos, np.zeros((1, 9)), np.ones(1), np.array([[0, -4.0, 0]])))
    env.reset()
    step_env(env)
    assert env.sim.read("pitch").min() == pytest.approx(-4, abs=0.05)


def test_a_share_of_episodes_start_from_the_given_states_at_their_time(tmp_path):
    np.savez(tmp_path / "starts.npz", qpos=[[0.7, 0.1]], qvel=[[0.0, -1.0]], time=[0.2])
    env = batch("InvertedPendulum-v5", "EPISODE_SECONDS = 0.4\n" + CLOCK, count=200)
    env.add_starts("takeovers", Starts.load(tmp_path / "starts.npz"))
    obs = env.reset().numpy()
    moved = obs[:, 0] > 0.5
    assert 0.15 < moved.mean() < 0.35
    assert np.allclose(obs[moved], [0.7, 0.1, 0, -1, 0.2])
    assert not obs[~moved, -1].any()
    ended = [step_env(env)[2] for _ in range(5)]
    assert (ended[-1] == moved).all() and not np.any(ended[:-1])


REMEMBERING = """
import torch
from p2p.reward_templates import terms

EPISODE_SECONDS = 1.0

def reward(s, p, mem):
    mem["path"] = mem.get("path", 0.0).reshape(s.num_envs, -1) + s.com_vel.abs()
    return {"path": mem["path"].sum(1), "best": terms.best(mem, "z", s.com_pos[:, 2]), "jerk": terms.jerk(s)}

def terminated(s, p, mem):
    mem["steps"] = mem.get("steps", 0.0) + 1
    return mem["steps"] == 17

def observe(s, p, mem):
    mem["force"] = mem.get("force", 0.0) + s.force("feet") + s.touched("feet") + 1
    return {"force": mem["force"], "away": terms.displacement(s, mem), "last": s.prev_action, "time": s.time}
"""


def stored_episode(env, actions):
    """What training sees and pays along one episode, and its starts at each frame."""
    frames, snapshots, seen, paid = [], [], [env.reset().numpy()[0]], []
    for action in actions:
        frames.append({name: env.sim.read(name)[0] for name in (*FIELDS, *SIMULATOR_FIELDS)})
        snapshots.append(env.sim.snapshot())
        obs, rewards, _, _ = step_env(env, action[None])
        seen.append(obs[0]), paid.append(rewards[0])
    arrays = {name: np.stack([frame[name] for frame in frames]) for name in frames[0]}
    return Episode(env.sim.robot, arrays), snapshots, seen, paid


@pytest.mark.parametrize("env_id", ["HalfCheetah-v5", "Ant-v5"])
def test_an_episode_from_a_stored_state_goes_on_as_the_stored_one_did(env_id, tmp_path):
    first = batch(env_id, REMEMBERING, count=1)
    actions = np.random.default_rng(0).uniform(-0.5, 0.5, (16, len(first.bounds[0]))).astype(np.float32)
    episode, snapshots, seen, paid = stored_episode(first, actions)
    moments = [Moment(0, frame, snapshots[frame]) for frame in (0, 7, 12)]
    Starts.along([episode], moments, horizon=1.0).save(tmp_path / "starts.npz")

    env = batch(env_id, REMEMBERING, count=48)
    env.add_starts("takeovers", Starts.load(tmp_path / "starts.npz"))
    for _ in range(2):  # first with nothing in the memories, then over other episodes' values
        obs = env.reset().numpy()
        frames = np.round(obs[:, -1] / episode.dt).astype(int)
        moved = np.abs(env.sim.read("qpos") - episode.arrays["qpos"][frames]).max(1) == 0
        assert set(frames[moved]) == {0, 7, 12} and not frames[~moved].any()
        for step in range(3):
            np.testing.assert_allclose(obs[moved], np.array(seen)[frames[moved] + step], rtol=1e-4, atol=1e-5)
            obs, rewards, _, _ = step_env(env, actions[frames + step])
            np.testing.assert_allclose(rewards[moved], np.array(paid)[frames[moved] + step], rtol=1e-4)
        assert not step_env(env)[2].any() and (step_env(env)[2] == (frames == 12)).all()


def test_stored_starts_leave_the_other_environments_alone():
    episode, snapshots, *_ = stored_episode(
        batch("Ant-v5", REMEMBERING, count=1), np.ones((9, 8), np.float32)
    )
    env, twin = (batch("Ant-v5", REMEMBERING, count=16, stagger=True) for _ in range(2))
    env.add_starts("takeovers", Starts.along([episode], [Moment(0, 8, snapshots[8])], horizon=1.0))
    running, began_late = np.ones(16, bool), False
    for _ in range(12):
        (obs, rewards, done, _), (twin_obs, twin_rewards, *_) = step_env(env), step_env(twin)
        running &= ~done
        began_late |= (obs[done, -1] > 0).any()
        np.testing.assert_array_equal(obs[running], twin_obs[running])
        np.testing.assert_array_equal(rewards[running], twin_rewards[running])
    assert began_late and running.any()


def test_one_state_is_copied_to_many_environments_with_its_memory_and_its_time_limit():
    source, many = batch("Hopper-v5", COUNTING, count=3), batch("Hopper-v5", COUNTING, count=160)
    actions = np.random.default_rng(0).uniform(-1, 1, (70, 3, 3)).astype(np.float32)
    for action in actions[:40]:
        step_env(source, action)
    many.copy_state(source, 2)
    for action in actions[40:]:
        seen, paid, done, _ = step_env(source, action)
        copies = step_env(many, np.tile(action[2], (160, 1)))
        assert (copies[1] == paid[2]).all() and (copies[2] == done[2]).all()
        if done[2]:
            break
        np.testing.assert_allclose(copies[0], np.tile(seen[2], (160, 1)), atol=1e-6)
    assert done[2]
