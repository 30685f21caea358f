"""`STAGES`: when stages end, and that the reward and the policy are always in the same one."""

import numpy as np
import pytest
import torch

from p2p.envs.catalog import Env
from p2p.envs.user_code import CodeError
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.memory import Memory
from p2p.reward_templates.replay import memories_at, state_at
from p2p.training.vec_env import BatchVecEnv
from tests.envs.helpers import step_env
from tests.envs.scripted import Script, trajectory_of
from tests.reward_templates.test_independence import run

FILE = """\
import torch
from p2p.reward_templates import terms
EPISODE_SECONDS = 2.0
def tilted(s, p, mem): return s.pitch > 0.5
def moved(s, p, mem): return terms.travelled(s, mem) > 2.5
def calls(s, p, mem):
    mem["n"] = mem.get("n") + 1
    return (mem["n"] >= 3) & (s.action[:, 0] > 0)
STAGES = {}
def reward(s, p, mem):
    far = terms.travelled(s, s.stage_mem)
    return {{"done": s.stages_done, "time": s.stage_time, "repeats": s.repeats, "far": far}}
"""


def play(stages, script):
    """The stage after each step, by its first letter, and each term. A step is 0.05 s."""
    reward, paying, observing = Reward(FILE.format(stages)), Memory(1), Memory(1)
    reward.observe(script.state([0]), observing)
    letters, rows = "", []
    for row in range(1, len(script.time)):
        rows.append(reward.terms(script.state([row]), paying)[:, 0])
        shown = reward.observe(script.state([row]), observing)[0, : len(reward.stages.names)]
        assert shown.argmax() == reward.stages.index(paying)
        letters += reward.stages.names[shown.argmax()][0]
    return letters, dict(zip(reward.term_names, torch.stack(rows).T.tolist(), strict=True))


def cheetah(rows):
    return Script("HalfCheetah-v5", rows)


@pytest.mark.parametrize(("event", "expected"), [(2, "abbbbb"), (6, "aaabbb"), (0, "aaabbb")])
def test_a_stage_ends_on_its_event_or_its_clock_and_never_at_the_reset(event, expected):
    script = cheetah(7)
    script.pitch[event] = 1
    assert play("[{'name': 'a', 'until': tilted, 'seconds': 0.2}, {'name': 'b'}]", script)[0] == expected


def test_a_hold_starts_again_after_a_break_and_in_each_stage():
    script = cheetah(12)
    script.pitch[1:3] = script.pitch[4:] = 1
    held = "'until': tilted, 'hold': 0.15"
    assert (
        play(f"[{{'name': 'a', {held}}}, {{'name': 'b', {held}}}, {{'name': 'c'}}]", script)[0]
        == "aaaaabbbccc"
    )


def ticks(*repeats):
    stages = [{"name": "abc"[i], "seconds": 0.05, "repeat": repeat} for i, repeat in enumerate(repeats)]
    return play(repr(stages), cheetah(12))


def test_repeats_count_nest_and_go_on_for_ever():
    letters, terms = ticks(None, ("a", 3), None)
    assert letters == "bababcccccc"
    assert terms["repeats"] == [0, 1, 1, 2, 2, 3, 3, 3, 3, 3, 3]
    assert terms["done"] == [1, 2, 3, 4, 5, 6, 7, 7, 7, 7, 7]
    assert ticks(None, ("b", 2), ("a", 2))[0] == "bbcabbccccc"
    letters, terms = ticks(None, None, ("b", None))
    assert letters == "bcbcbcbcbcb"
    assert terms["repeats"] == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5]
    assert terms["done"] == list(range(1, 12))


@pytest.mark.parametrize("back_to", ["a", "b"])
def test_an_event_counts_from_where_its_stage_began(back_to):
    script = cheetah(10)
    script.com_pos[:, 0] = np.arange(10)
    stages = (
        f"[{{'name': 'a', 'seconds': 0.1}}, {{'name': 'b', 'until': moved, 'repeat': ('{back_to}', None)}}]"
    )
    _, terms = play(stages, script)
    expected = {"a": [0, 0, 1, 2, 0, 1, 0, 1, 2], "b": [0, 0, 1, 2, 0, 1, 2, 0, 1]}[back_to]
    assert terms["far"] == expected
    assert terms["time"][1:] == pytest.approx([0.05 * steps for steps in expected[1:]], abs=1e-6)


def test_a_stage_that_begins_in_the_air_ends_on_that_landing():
    stages = (
        "[{'name': 'jump', 'until': lambda s, p, mem: terms.airborne(s)},"
        " {'name': 'fly', 'until': lambda s, p, mem: terms.landed(s, mem), 'repeat': ('jump', None)}]"
    )
    assert play(stages, cheetah(12).fly(2, 5).fly(7, 10))[0] == "jfffjjfffjj"


BUSY = FILE.format(
    "[{'name': 'a', 'until': calls, 'repeat': ('a', 2)}, {'name': 'b', 'seconds': 0.125},"
    " {'name': 'c', 'until': lambda s, p, mem: s.action[:, 1] > 0, 'hold': 0.1, 'repeat': ('a', None)}]"
)


@pytest.mark.parametrize("handed_over", [False, True])
def test_the_policy_sees_the_stage_that_it_is_paid_for_through_resets(handed_over):
    class Watched(Reward):
        paying = None

        def terms(self, s, mem):
            terms = super().terms(s, mem)
            self.paid, self.paying = self.stages.inputs(s, mem), mem
            return terms

        def observe(self, s, mem, observation=None):
            if handed_over and self.paying:
                hand_over(self.paying, mem)
            return super().observe(s, mem)

    reward, rng = Watched(BUSY + "LATEST_START = 1.0\n"), np.random.default_rng(0)
    hand_over, reward.stages.hand_over = reward.stages.hand_over, lambda *_: None
    env, visits = BatchVecEnv(Env("HalfCheetah-v5").open(8), reward), 0
    assert reward.input_sizes == {"stage": 3, "stage_time": 1, "stage_repeats": 1}
    for _ in range(120):
        seen, _, done, _ = step_env(env, rng.uniform(-1, 1, (8, 6)))
        assert (seen[done, -5:] == [1, 0, 0, 0, 0]).all()
        np.testing.assert_array_equal(seen[~done, -5:], torch.column_stack([*reward.paid.values()])[~done])
        visits += seen[:, -5:-2].sum(0)
    assert visits.min() > 50


def test_a_start_in_mid_episode_keeps_the_recorded_stage_though_the_restored_state_differs():
    script = cheetah(8)
    script.pitch[3] = 1
    reward = Reward(
        FILE.format("[{'name': 'a', 'until': tilted}, {'name': 'b', 'seconds': 0.1}, {'name': 'c'}]")
    )
    paying, observing = memories_at(reward, trajectory_of([script]), np.zeros(3, int), np.array([0, 2, 3]))
    level = cheetah(8)
    for step, expected in enumerate([[0, 0, 1], [0, 0, 1], [0, 0, 2]]):
        state = level.state(np.array([0, 2, 3]) + step)
        if step:
            reward.terms(state, paying)
        assert reward.observe(state, observing)[:, :3].argmax(1).tolist() == expected
        assert reward.stages.index(paying).tolist() == expected


def test_episodes_can_begin_at_any_stage():
    stages = (
        "[{'name': 'a', 'seconds': 0.1, 'repeat': ('a', 2)}, {'name': 'b', 'seconds': 0.1}, {'name': 'c'}]"
    )
    reward, paying, observing = Reward(FILE.format(stages)), Memory(3), Memory(3)
    episodes = trajectory_of([cheetah(9)] * 3)
    for memory in (paying, observing):
        reward.stages.begin(memory, torch.tensor([False, True, True]), torch.arange(3))
    reward.observe(state_at(episodes, 5), observing)
    for frame, expected in ((6, [0, 1, 2]), (7, [0, 2, 2])):
        reward.terms(state_at(episodes, frame), paying)
        reward.observe(state_at(episodes, frame), observing)
        assert reward.stages.index(paying).tolist() == reward.stages.index(observing).tolist() == expected
    assert reward.succeeded(paying, torch.tensor([True, True, False])).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ("['a', 'b']", 'a dict with a "name"'),
        ("{'a': 1}", "must be a list"),
        ("[{'name': 'a', 'untill': tilted}]", "unknown key 'untill'"),
        ("[{'name': 'a'}, {'name': 'b'}]", "'a' never ends"),
        ("[{'name': 'a', 'until': 2.0}]", "must be a function"),
        ("[{'name': 'a', 'seconds': float('nan')}]", "above 0"),
        ("[{'name': 'a', 'hold': 1}]", "must stay true"),
        ("[{'name': 'a', 'seconds': 1}] * 2", "Two stages"),
        ("[{'name': 'a', 'seconds': 1, 'repeat': 3}]", "go back to"),
        ("[{'name': 'a', 'seconds': 1, 'repeat': ('b', 3)}, {'name': 'b'}]", "one of: a"),
        ("[{'name': 'a', 'seconds': 1, 'repeat': ('a', None)}, {'name': 'b'}]", "never begin"),
        ("[{'name': 'a', 'seconds': 1, 'repeat': ('a', 10**9)}]", "more than 1000"),
    ],
)
def test_stages_that_cannot_run_are_refused(stages, message):
    with pytest.raises(CodeError, match=message):
        Reward(FILE.format(stages))


def test_a_files_own_constants_and_helpers_of_the_same_names_are_left_alone():
    reward = Reward(
        "PARAMS = {'speed': 1.0}\n"
        "STAGES = [{'name': 'a', 'seconds': 1.0}, {'name': 'b', 'seconds': 2.0}]\n"
        "CURRICULUM = {'speed': (0.5, 2.0)}\n"
        "PLAN, ACTIONS, ACTION_RATE, TRACKING = 'crouch, then jump', 6, 0.01, -1\n"
        "def assist(s, p, mem): return s.time * CURRICULUM['speed'][0]\n"
        "def success(s): return s.time > STAGES[0]['seconds']\n"
        "def reward(s, p, mem): return {'a': assist(s, p, mem) + success(s)}\n"
    )
    assert not (reward.stages or reward.observes or reward.has_curriculum or reward.plan)
    assert (reward.params, reward.actions) == ({"speed": 1.0}, "direct")
    assert not reward.terminated(cheetah(2).state(), Memory(2)).any()


def late(until="s.time < 0", term="s.time"):
    """Random actions never reach its second stage."""
    return (
        "import torch\nSTAGES = [{'name': 'a', 'until': lambda s, p, mem: s.time < 0},\n"
        f"    {{'name': 'b', 'until': lambda s, p, mem: {until}}}]\n"
        f"def reward(s, p, mem): return {{'x': torch.where(s.stage('b'), {term}, 0)}}\n"
    )


def test_the_dry_run_visits_every_stage():
    result = run(late())
    assert result["stages"] == ["a", "b"] and result["terms"]["x"]["max"] > 0
    assert run(BUSY)["inputs"]["stage"] == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (late(term="(-s.time - 1).sqrt()"), "'x' is nan"),
        (late(term="s.pitch.mean()"), "'x' mixes environments"),
        (late(term="s.stage('c')"), "Unknown stage 'c'"),
        (late(until="s.time"), "stage 'b' must return bools"),
        (late(until="s.pitch > s.pitch.mean()"), "stage 'b' mixes environments"),
        (late(until="torch.rand_like(s.time) < 0.1"), "stage 'b' depends on a random value"),
        (late() + "def observe(s, p, mem): return {'stage': s.time}", "rename it"),
    ],
    ids=lambda value: value[-20:],
)
def test_the_dry_run_finds_faults_in_late_stages(source, message):
    with pytest.raises(CodeError, match=message):
        run(source)
