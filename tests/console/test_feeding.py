"""What the loop makes of saved episodes."""

import numpy as np
import pytest

import p2p
from p2p.console import saved_episodes
from p2p.console.messages import ManualInput
from p2p.envs.trajectory import Trajectory
from p2p.llm.agents.model_author import ModelAuthor
from p2p.llm.agents.pictures import Pictures
from p2p.llm.agents.synthesizer import Explanation, Synthesizer
from p2p.llm.client import ModelClient
from p2p.llm.errors import Rejected
from p2p.loop.prescreen import misranking
from p2p.loop.proposals import propose
from p2p.loop.starts import write_starts
from p2p.loop.takeover_weights import lean
from p2p.loop.verdicts import Judges
from p2p.reward_templates.contract import Reward
from p2p.runner.episodes import BRANCHES, Recording, read_terms, score_episodes
from p2p.store.episodes import EpisodeDeleted, StartsSet
from p2p.store.events import Candidate, CriteriaFrozen
from p2p.training.starts import Starts
from p2p.training.vec_env import BatchVecEnv
from p2p.triage_agent.report import triage_text
from tests.console.helpers import SHOVE, STEPS, measured, run_of, saved
from tests.envs.helpers import step_env
from tests.loop.conftest import Cast, history_of, rewards, serve, short_rungs  # noqa: F401

UPRIGHT = 'def reward(s, p, mem):\n    return {"upright": s.joint("hinge").cos()}\n'
TOPPLE = (10, "intervene", SHOVE, 10, "accept", STEPS - 20)


def test_a_takeover_is_measured_against_the_policy_from_the_same_state(ctx):
    episode, untouched = measured(ctx, *TOPPLE), saved(ctx, STEPS)
    others = Trajectory.load(ctx.session.episode_folder(1) / BRANCHES)
    np.testing.assert_array_equal(
        others.arrays["qpos"][0], Recording.load(ctx.session.episode_folder(untouched)).column("qpos")
    )
    [difference], scored = episode.differences, episode.scores[1]
    assert difference.actions[0].person == 3 and sum(t.person - t.policy for t in difference.terms) < 0
    hinge = next(outcome for outcome in difference.outcomes if "hinge" in outcome.name)
    assert hinge.policy == pytest.approx(others.episode(0).joint("hinge")[20]) and hinge.person < -1
    assert scored.alone.passed and not scored.judged.passed and scored.judged.missed


def test_verdicts_screen_rewards_and_check_the_judge(ctx):
    session, history = ctx.session, ctx.session.history
    toppled = measured(ctx, *TOPPLE, passed=True)
    balanced = measured(ctx, STEPS, passed=False)
    assert history.misjudged == [toppled, balanced]

    for episode in (toppled, balanced):
        saved_episodes.review(session, episode.number, not episode.passed, "")
    assert not history.misjudged and misranking(run_of(ctx), UPRIGHT) is None
    # No null rollout meets these, so only the person's verdict stands against them.
    shoves = {"measure": "shoves", "args": {}, "start": 0.0, "at_least": 10.0}
    repaired = history.criteria.model_copy(
        update={
            "criteria": [criterion.model_copy(update=shoves) for criterion in history.criteria.criteria],
            "code": "def shoves(ep):\n    return float((ep.action == 3).sum())",
        }
    )
    bench, best = Judges(run_of(ctx), None, None), history.evaluations[history.best.evaluation]
    bench.check_repair(history.criteria)
    inquiry = Synthesizer(session, ctx.jobs, None, best, bench.check_repair)
    inquiry.measure("nothing", "def measure(ep):\n    return 0")
    with pytest.raises(Rejected, match="marked saved episode 1 a fail"):
        inquiry._check(Explanation(finding="code_judge_wrong", diagnosis="", repaired=repaired))

    longer = history.criteria.model_copy(update={"seconds": 3.0})
    session.emit(CriteriaFrozen(version=2, criteria=longer, by_person=True))
    score_episodes(session, ctx.jobs)
    assert history.examples == [toppled]
    session.emit(EpisodeDeleted(number=1, deleted=True))
    assert not history.examples and [episode.number for episode in p2p.show(session.id).saved_episodes] == [2]


def test_the_built_in_author_leans_towards_a_takeover_and_training_starts_from_it(ctx, short_rungs, tmp_path):  # noqa: F811
    session, history = ctx.session, ctx.session.history
    episode = measured(ctx, 10, "intervene", ManualInput(mode="absolute", values=[0.0]), 3, "accept", 1)
    weights = history.trials["1.1"].candidate.dry_run.params
    leaned, _ = lean(history, weights)
    for term in episode.differences[0].terms:
        assert (abs(leaned[term.name]) - abs(weights[term.name])) * (term.person - term.policy) >= 0
    assert leaned != weights
    saved_episodes.review(session, 1, False, "")
    assert lean(history, weights) == (weights, "")
    saved_episodes.review(session, 1, None, "")
    session.emit(StartsSet(on=True))

    fork = p2p.fork(session.id)
    assert fork.saved_episodes == session.summary().saved_episodes
    p2p.delete(session.id, forever=True)
    p2p.overrule(fork.id, 1, False)

    def stop_once_it_trains(session, event):
        if event.kind == "trained":
            p2p.cancel(session.id, wait=False)

    p2p.resume(fork.id, on_event=stop_once_it_trains)
    after = history_of(fork)
    trial = after.trials["2.1"]
    assert "Towards your takeovers" in trial.candidate.rationale and trial.candidate.dry_run.params == leaned
    assert lean(after, leaned) == (leaned, "")
    with np.load(fork.folder / trial.plan.starts) as starts:
        taken = Recording.load(fork.folder / "episodes/1").frames[10]
        assert all(np.array_equal(starts[name], taken[name]) for name in ("qpos", "qvel", "time"))
    assert trial.plan.starts in (fork.folder / "trials/2.1/spec.json").read_text()
    assert p2p.verify(p2p.export(fork.id, format="evidence", out=tmp_path / "evidence.zip")[0]).ok


COUNTING = """
EPISODE_SECONDS = 1.0

def count(mem):
    mem["calls"] = mem.get("calls", 0.0) + 1
    return mem["calls"]

def reward(s, p, mem):
    return {"calls": count(mem)}

def observe(s, p, mem):
    return {"calls": count(mem), "action": s.action, "time": s.time}
"""


def starts_for(ctx, source):
    candidate = Candidate(source=source, edit="by_hand", rationale="", dry_run=ctx.jobs.dry_run(COUNTING))
    return Starts.load(ctx.session.folder / write_starts(run_of(ctx), "2-1", candidate))


def test_a_takeover_starts_with_its_memory_and_its_clock_even_past_the_end_of_training_episodes(ctx):
    nudge = ("intervene", ManualInput(mode="offset", values=[0.01]), 2, "accept")
    number = saved(ctx, 10, *nudge, 28, *nudge)
    ctx.session.emit(StartsSet(on=True))
    env = BatchVecEnv(ctx.jobs.env.open(64), Reward(COUNTING), stagger=False)
    env.add_starts("takeovers", starts_for(ctx, COUNTING))

    calls, actions, time = env.reset().numpy()[:, -3:].T
    frames = np.round(time / ctx.robot.dt).astype(int)
    assert set(frames) == {0, 10, 40} and (calls == frames + 1).all()
    assert (actions == Recording.load(ctx.session.episode_folder(number)).column("action")[frames, 0]).all()
    steps = [step_env(env) for _ in range(25)]
    assert (steps[0][1] == frames + 1).all()
    ends = frames + 1 + np.argmax([done for _, _, done, _ in steps], axis=0)
    assert (ends == np.where(frames < 25, 25, STEPS)).all()

    undefined_later = COUNTING.replace('{"calls": count(mem)}', '{"left": (1.1 - s.time).log()}')
    assert starts_for(ctx, undefined_later).time == pytest.approx([0.4])
    assert any(f"episode {number}" in notice for notice in ctx.session.history.notices)


def test_a_model_is_shown_the_differences_and_is_held_to_the_verdicts(ctx, serve):  # noqa: F811
    measured(ctx, *TOPPLE, passed=True, note="Let it fall.")
    pushing = UPRIGHT.replace("}", ', "push": 100.0 * (s.action[:, 0] == 3) * (s.prev_action[:, 0] == 3)}')
    cast = Cast(reward=[rewards(UPRIGHT, edit="term"), rewards(pushing, edit="term")])
    client, pictures = (
        ModelClient(serve(cast).model, ctx.session),
        Pictures(ctx.session, ctx.jobs, ctx.renders, None),
    )
    author = ModelAuthor(client, ctx.session, ctx.robot, triage_text, pictures)
    measured(ctx, STEPS, passed=False)
    measured(ctx, 5, passed=False)
    propose(run_of(ctx), author)
    [candidate] = ctx.session.history.iterations[-1].proposed.candidates
    first, second = cast.asked["reward"]
    _, toppled, balanced, short = first.split("Saved episode ")
    for text in (
        "The person marked the result of both together a pass.",
        "Let it fall.",
        "The code judge disagrees: it fails",
        "Takeover 1, from 0.40 s to 0.80 s",
        "slider: person 3, policy ",
        "with no takeover, the code judge passes it",
    ):
        assert text in toppled
    assert "drove, alone. The person marked it a fail. The code judge disagrees: it passes" in balanced
    # With neither a takeover nor a score, a fail still comes with figures.
    folder = ctx.session.episode_folder(3)
    hinge, effort = Recording.load(folder).episode().joint("hinge")[-1], sum(read_terms(folder)["effort"])
    for text in ("since it needs 2 s", f"joint hinge at the end {hinge:.3g} rad", f"effort {effort:.3g}"):
        assert text in short
    assert "Worse: saved episode 2, which the person marked a fail" in second and candidate.source == pushing
