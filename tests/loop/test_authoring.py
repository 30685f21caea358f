"""Whole sessions with a model as the author, through the real OpenAI client."""

import json

import pytest

import p2p
from p2p.workers.render_client import INSTALL
from tests.loop.conftest import (
    AT_THE_END,
    BACKWARD,
    CRITERIA,
    ENV,
    FORWARD,
    INTENT,
    Cast,
    history_of,
    rewards,
)
from tests.model_servers import KEY, answer, blocked, status


def test_faulty_criteria_and_rewards_go_back_to_the_model_before_any_training(run):
    anything_passes = CRITERIA | {"criteria": [AT_THE_END | {"at_least": -2}]}
    crashing = CRITERIA | {"criteria": [AT_THE_END | {"measure": "far", "args": {}}]}
    crashing["code"] = "def far(ep):\n    return ep.pos('wagon')[-1, 0]\n"
    unwatched = CRITERIA | {"criteria": [AT_THE_END, {"name": "grace", "sentence": "It is graceful."}]}
    cast = Cast(
        criteria=[answer(anything_passes), answer(crashing), answer(unwatched), answer(CRITERIA)],
        reward=[
            rewards(FORWARD.replace('s.joint("slider")', "s.cart_position")),
            rewards(FORWARD + "PPO = {'n_envs': 4096}\n"),
            rewards(FORWARD.replace('s.joint("slider")', "s.time * 0")),
            rewards(FORWARD),
        ],
    )
    summary = run(cast)

    assert "does nothing passes 8 of 8" in cast.asked["criteria"][1]
    assert "judge.py line 2" in cast.asked["criteria"][2]
    assert "has: cart, pole" in cast.asked["criteria"][2]
    assert "no video judge" in cast.asked["criteria"][3]
    assert "reward.py line 4" in cast.asked["reward"][1]
    assert "root_pos" in cast.asked["reward"][1].rpartition("cart_position")[2]
    assert "is not allowed" in cast.asked["reward"][2]
    assert "nothing to learn from" in cast.asked["reward"][3]
    assert (summary.status, summary.iterations, summary.verdict.episodes) == ("passed", 1, 32)
    history = history_of(summary)
    assert [trial.candidate.source for trial in history.trials.values()] == [FORWARD]
    assert len(history.calls) == 8
    assert summary.cost_usd == pytest.approx(sum(call.cost_usd for call in history.calls)) != 0
    assert all(call.prompt and call.reply and call.input_tokens for call in history.calls)
    assert summary.video is None
    assert INSTALL in summary.notices
    assert not [
        file
        for file in summary.folder.parents[1].rglob("*")
        if file.is_file() and KEY.encode() in file.read_bytes()
    ]


def test_a_failed_iteration_is_revised_from_its_figures_and_a_regression_loses_nothing(run, monkeypatch):
    # With whole rungs at the full learning rate, the wrong reward has been learned when it is first judged.
    monkeypatch.setattr("p2p.loop.race.FIRST_HEATS", ())
    timid = FORWARD.replace('s.joint("slider")', '-(s.joint("slider") - 0.2).abs()').replace("= 1.0", "= 3.0")
    cast = Cast(reward=[rewards(timid), *[rewards(BACKWARD, edit="term")] * 3, rewards(FORWARD, edit="term")])
    paused = run(cast, pause=True, iterations=2, racing=False, ppo={"desired_kl": None})
    assert (paused.status, paused.iterations) == ("paused", 1)

    regressed = p2p.resume(paused.id)
    revision = cast.asked["reward"][1]
    assert "secret_term: " in revision.partition("Each term's mean per step")[2]
    assert f"at_end: {paused.verdict.findings[0].reading} (median), needs ≥ 0.9" in revision
    history = history_of(regressed)
    assert (regressed.status, regressed.best_iteration, regressed.score) == ("not_passed", 1, paused.score)
    assert history.iterations[1].decided.verdict.score < paused.score
    assert history.iterations[1].trials[0].plan.warm_from == history.best.evaluation
    assert p2p.resume(paused.id) == regressed

    cast.scripts["reward"] = [rewards(FORWARD, edit="term")]
    finished = p2p.resume(paused.id, iterations=3)
    assert "Iteration 2, from iteration 1" in cast.asked["reward"][-1]
    assert "# The best: iteration 1" in cast.asked["reward"][-1]
    assert (finished.status, finished.best_iteration) == ("passed", 3)
    assert history_of(finished).iterations[2].proposed.parent == 1


def test_the_prescreen_returns_a_reward_that_prefers_bad_rollouts_then_lets_it_train(run):
    out_of_reach = CRITERIA | {"criteria": [AT_THE_END | {"at_least": 1.3}]}
    cast = Cast(criteria=[answer(out_of_reach)], reward=[rewards(FORWARD), *[rewards(BACKWARD)] * 3])
    summary = run(cast, iterations=2, racing=False)

    assert len(cast.asked["reward"]) == 4
    assert "pays more for a worse policy" in cast.asked["reward"][2]
    assert history_of(summary).iterations[1].trials[0].candidate.source == BACKWARD


def test_the_race_drops_the_candidate_that_the_judge_likes_less_whatever_it_earns(run):
    lavish = BACKWARD.replace("-s.joint", "1000 - 100 * s.joint")
    out_of_reach = CRITERIA | {"criteria": [AT_THE_END | {"at_least": 1.3}]}
    summary = run(Cast(criteria=[answer(out_of_reach)], reward=[rewards(lavish, FORWARD)]), iterations=1)

    loser, winner = history_of(summary).iterations[0].trials
    assert (len(loser.rungs), len(winner.rungs) > 3) == (3, True)
    assert history_of(summary).trial_of(history_of(summary).best.evaluation).plan.id == winner.plan.id


def test_a_reward_that_turns_nan_in_training_is_a_failure_and_not_a_score_of_zero(run):
    late = FORWARD.replace(
        's.joint("slider")', 's.joint("slider") / (s.num_envs != 32)'
    )  # not in the dry run
    summary = run(Cast(reward=[rewards(late)]), iterations=1)

    assert (summary.status, summary.score) == ("failed", None)
    assert "'secret_term' is" in summary.reason


def test_the_cost_cap_stops_the_session_with_its_best_result(run):
    cast = Cast(reward=[rewards(BACKWARD), rewards(FORWARD)])
    summary = run(cast, max_cost=0.07, racing=False, prescreen=False)

    assert (summary.status, summary.iterations, len(cast.asked["reward"])) == ("not_passed", 1, 1)
    assert "--max-cost" in summary.reason
    assert summary.score is not None
    assert summary.cost_usd <= 0.07


def test_a_session_that_the_provider_failed_resumes_without_paying_twice(run, monkeypatch):
    monkeypatch.setenv("P2P_MODEL_RETRIES", "1")
    cast = Cast(reward=[rewards("import nothing_of_the_kind"), status(503), status(503)])
    failed = run(cast)
    assert (failed.status, failed.iterations) == ("failed", 0)

    cast.scripts["reward"] = [blocked()]
    assert p2p.resume(failed.id).status == "failed"
    assert "nothing_of_the_kind" in cast.asked["reward"][-1]  # the stored conversation went on

    cast.scripts["reward"] = [rewards(FORWARD)]
    assert p2p.resume(failed.id).status == "passed"
    assert "nothing_of_the_kind" not in cast.asked["reward"][-1]  # the blocked one was not replayed for ever
    assert len(cast.asked["criteria"]) == 1


def test_criteria_from_a_file_replace_the_authors_and_must_fail_null_rollouts(run, tmp_path):
    file = tmp_path / "criteria.json"
    file.write_text(json.dumps(CRITERIA | {"criteria": [AT_THE_END | {"at_least": -2}]}))
    with pytest.raises(p2p.InputError, match="does nothing passes"):
        run(Cast(), criteria=file)

    file.write_text(json.dumps(CRITERIA | {"reading": "From the file."}))
    cast = Cast()
    summary = run(cast, criteria=file)
    assert (summary.status, summary.reading, cast.asked["criteria"]) == ("passed", "From the file.", [])


def test_a_near_success_gets_a_small_edit_and_leaves_a_lesson(run):
    nearly = CRITERIA | {"criteria": [AT_THE_END | {"at_least": 1.1, "scale": 50}]}
    taught = answer(rewards(FORWARD, edit="term").calls[0][1] | {"lesson": "The rail ends at 1 m."})
    cast = Cast(
        criteria=[answer(nearly)], reward=[rewards(FORWARD), rewards(FORWARD, edit="restructure"), taught]
    )
    first = run(cast, iterations=2, racing=False)
    assert "Make the first candidate a small edit" in cast.asked["reward"][2]

    cast.scripts["criteria"] = [answer(nearly)]
    p2p.run(INTENT, env=ENV, model=first.model, vision_model="none")
    assert "The rail ends at 1 m." in cast.asked["reward"][3]
