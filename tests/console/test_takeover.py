import queue
import time

import gymnasium
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import p2p
from p2p.console import live, saved_episodes
from p2p.console.live import LiveConsole
from p2p.console.messages import ManualInput, Move, Pace, Press, Seen
from p2p.envs.trajectory import Trajectory
from p2p.errors import InputError
from p2p.runner.episodes import Recording, read_terms
from p2p.workers.errors import JobFailed
from tests.console.helpers import ENV, PATIENCE_SECONDS, SHOVE, STEPS, act, begun, console_context, saved
from tests.training.controlled import EVERYTHING, HOLDING

# Its input counts the frames that it has seen, and it tries to harm what it should not reach.
REMEMBERING = """
import os
EPISODE_SECONDS = 1.0

def reward(s, p, mem):
    return {"position": s.joint("slider")}

def observe(s, p, mem):
    mem["seen"] = mem.get("seen", 0.0) + 1 + s.action[:, 0]
    if s.num_envs == 1 and s.time[0] > 1.1:
        os.listdir(HOME)
    return {"seen": mem["seen"]}
"""
hands = st.builds(
    ManualInput, mode=st.sampled_from(["offset", "absolute"]), values=st.floats(-5, 5).map(lambda v: [v])
)
takeovers = st.tuples(st.integers(0, 3), hands, st.integers(0, 3), st.sampled_from(["accept", "abandon"]))


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(takeovers, min_size=1, max_size=5))
def test_every_frame_has_one_source_and_an_abandoned_takeover_leaves_no_trace(ctx, script):
    console, expected = begun(ctx), []
    for before, hand, during, ending in script:
        act(console, hand, before, "intervene", during, ending)
        expected += [None] * before + [hand] * during * (ending == "accept")
    recording = act(console, 1).episode.recording
    by_hand = [step for segment in recording.segments for step in range(segment.start, segment.end)]
    assert by_hand == [step for step, hand in enumerate(expected) if hand]
    assert len(console.episode.values) == len(recording.frames) == len(expected) + 2

    env = gymnasium.make(ENV).unwrapped
    observation, _ = env.reset(seed=0)
    for step, hand in enumerate([*expected, None]):
        action = proposed = np.clip(
            console.episode.policy.predict([{"observation": observation[None]}]).action, -3, 3
        )
        if hand:
            action = np.clip(hand.values + proposed * (hand.mode == "offset"), -3, 3).astype(np.float32)
        observation, *_ = env.step(action)
        np.testing.assert_allclose(recording.frames[step + 1]["action"][0], action, atol=1e-6)
        np.testing.assert_allclose(recording.frames[step + 1]["observation"][0], observation, atol=1e-7)


def test_nothing_is_saved_or_discarded_while_a_takeover_is_unresolved(ctx):
    console = act(begun(ctx), STEPS - 2, "intervene", SHOVE, 2)
    assert console.episode.ended == "time"
    with pytest.raises(InputError, match="unresolved"):
        act(console, "save")
    assert not ctx.session.history.episodes.kept
    with pytest.raises(InputError, match="1 numbers, not 2"):
        act(console, ManualInput(values=[0, 0]))
    before = act(console, "abandon", 1, "intervene", 1, "accept").episode.recording
    act(console, "save")
    after = Recording.load(ctx.session.episode_folder(1))
    assert after.segments == before.segments and after.steps == STEPS
    np.testing.assert_array_equal(after.column("sim_state"), before.column("sim_state"))
    assert (console.episode.recording.steps, console.episode.recording.seed, len(console.episode.values)) == (
        0,
        1,
        1,
    )


def test_an_episode_that_cannot_be_written_is_kept(ctx):
    (ctx.session.folder / "episodes").touch()
    console = act(begun(ctx), 3)
    with pytest.raises(InputError, match="still here"):
        act(console, "save")
    (ctx.session.folder / "episodes").unlink()
    assert act(console, "save").saved == [1] and ctx.session.history.episodes.kept[0].saved.steps == 3


def test_the_critic_is_in_the_reward_s_units_and_falls_with_the_pole(ctx):
    console = act(begun(ctx), 20, "intervene", SHOVE, 6, "accept")
    live_values, trial = console.episode.values, ctx.session.history.trials["1.1"]
    best = sum(term.max for term in trial.updates[-1].terms.values()) / (1 - trial.plan.ppo.gamma)
    assert 0.4 * best < live_values[20] < 1.2 * best and live_values[-1] < live_values[20] / 2
    act(console, "save")
    assert saved_episodes.critic_values(ctx, 1, 1, False) == live_values[:-1]


def test_observe_runs_confined_as_in_evaluation_and_forgets_an_abandoned_takeover(ctx, tmp_path):
    (file := tmp_path / "reward.py").write_text(
        REMEMBERING.replace("HOME", repr(str(ctx.session.store.home)))
    )
    summary = p2p.train(env=ENV, reward=file, steps=1, cores=1, ppo={"n_envs": 32})
    with console_context(summary.id) as ctx:
        evaluated = Trajectory.load(ctx.session.trajectory("1.1-rung1")).episode(0)
        console = act(
            begun(ctx, seed=summary.evaluation_seeds[0], seconds=2), 5, "intervene", SHOVE, 4, "abandon", 5
        )
        console.release()  # a new worker must catch up
        act(console, 15)
        np.testing.assert_allclose(console.episode.recording.column("action"), evaluated.action, atol=1e-6)
        with pytest.raises(JobFailed, match=r"reward.py line 11.*PermissionError"):
            act(console, 5)
        assert console.episode.recording.steps == 28


def test_under_the_stock_reward_a_fall_ends_the_episode_and_its_terms_are_stored(ctx):
    with console_context(p2p.train(env=ENV, reward="stock", steps=1, cores=1, ppo={"n_envs": 32}).id) as ctx:
        console = act(begun(ctx), "intervene", SHOVE)
        while not console.episode.ended:
            act(console, 1)
        steps = console.episode.recording.steps
        assert console.episode.ended == "terminated"
        act(console, "accept", "save")
        assert list(read_terms(ctx.session.episode_folder(1)).values()) == [[1.0] * (steps - 1) + [0.0]]


class Screen:
    def __init__(self):
        self.updates, self.dismissed = queue.Queue(), None

    def show(self, update):
        self.updates.put(update.status)

    def dismiss(self, replaced):
        self.dismissed = replaced

    def until(self, console, wanted):
        while not wanted(status := self.updates.get(timeout=PATIENCE_SECONDS)):
            console.send(self, Seen())
        console.send(self, Seen())
        return status


def test_it_pauses_for_a_viewer_that_leaves_or_falls_silent_and_loses_nothing(ctx, monkeypatch):
    console, first, second, third = LiveConsole(ctx, lambda number: None), Screen(), Screen(), Screen()
    console.attach(first)
    began = time.monotonic()
    for command in (Press(do="intervene"), Move(hand=SHOVE), Pace(speed=0.1), Press(do="play")):
        console.send(first, command)
    first.until(console, lambda status: status.episode and status.episode.steps >= 2)
    assert time.monotonic() - began >= ctx.robot.dt / 0.1
    console.detach(first)
    console.attach(second)
    back = second.until(console, lambda status: True)
    assert not back.playing and back.episode.takeover == 0 and not any(back.hand.values)
    assert len(back.episode.values) == back.episode.steps + 1 > 1 and "OpenGL" in back.warnings[0]

    monkeypatch.setattr(live, "SILENCE_SECONDS", 0.0)
    console.send(second, Pace(speed=1))
    console.send(second, Press(do="play"))
    while console._console.playing or second.updates.qsize() < live.MOST_UNSEEN:
        time.sleep(0.01)
    assert second.until(console, lambda status: status.fault).episode.steps < STEPS
    console.attach(third)
    console.send(second, Press(do="abandon"))
    console.close()
    assert (second.dismissed, third.dismissed) == (True, False) and console._console.episode.takeover


def test_a_file_that_is_damaged_or_gone_is_a_clear_error(ctx):
    number, policy = saved(ctx, 2), ctx.session.policy("1.1-rung1-confirm")
    with pytest.raises(InputError, match="These have one: 1"):
        saved_episodes.critic_values(ctx, number, 7, False)
    for file, cause in (
        (policy, "policy at .* cannot be read"),
        (ctx.session.episode_folder(number) / "steps.npz", "episode in .* cannot be read"),
    ):
        file.write_bytes(file.read_bytes()[:100])
        with pytest.raises(InputError, match=cause):
            saved_episodes.critic_values(ctx, number, 1, False)
        file.unlink()
        with pytest.raises(InputError, match=cause):
            saved_episodes.critic_values(ctx, number, 1, False)


@pytest.mark.parametrize("source", [HOLDING, EVERYTHING], ids=["pd", "sketch and stages"])
def test_a_policy_with_a_controller_acts_as_in_evaluation_after_a_rewind(ctx, source, tmp_path):
    (file := tmp_path / "reward.py").write_text(source)
    summary = p2p.train(env="Hopper-v5", reward=file, steps=1, cores=1, ppo={"n_envs": 32})
    with console_context(summary.id) as ctx:
        evaluated = Trajectory.load(ctx.session.trajectory("1.1-rung1")).episode(0)
        console = begun(ctx, seed=summary.evaluation_seeds[0])
        act(console, 10, "intervene", ManualInput(values=[0.5, -1, 0]), 50, "abandon", 90)
        np.testing.assert_allclose(console.episode.recording.column("action"), evaluated.action, atol=1e-3)
        values = console.episode.values
        act(console, "save")
        assert np.ptp(values) > 0 and saved_episodes.critic_values(ctx, 1, 1, False) == values[:-1]
