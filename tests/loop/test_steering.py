import pytest

import p2p
from p2p.judges.criteria import Criteria
from p2p.store import events as ev
from tests.loop.conftest import AT_THE_END, BACKWARD, CRITERIA, ENV, FORWARD, Cast, history_of, once, rewards
from tests.model_servers import answer

AT_THE_START = AT_THE_END | {"args": {"joint": "slider", "stat": "max"}, "at_least": None, "at_most": -0.9}
REVERSED = CRITERIA | {"reading": "Drive backward and stay there.", "criteria": [AT_THE_START]}


def amendment(criteria, enforced_by=("at_end",), **rest):
    return answer({"reading": "The other end.", "criteria": criteria, "enforced_by": enforced_by, **rest})


def test_a_correction_cuts_the_race_short_and_the_judge_enforces_it_from_then_on(run):
    cast = Cast(correction=[amendment(REVERSED)], reward=[rewards(FORWARD), rewards(BACKWARD)])
    summary = run(cast, iterations=1, on_event=once(ev.Progressed, lambda id: p2p.steer(id, "the other way")))
    history = history_of(summary)
    assert summary.passed and summary.best_iteration == 2
    assert summary.verdict.findings[0].value < -0.9
    assert [(c.text, c.state, c.version) for c in summary.corrections] == [("the other way", "met", 2)]
    assert all(len(trial.rungs) <= 1 for trial in history.iterations[0].trials)
    assert "- the other way" in cast.asked["reward"][1]


def test_a_correction_reopens_a_finished_session_and_a_later_one_overrides_it(run, serve):
    longer = REVERSED | {"seconds": 4.0}
    cast = Cast(
        correction=[
            answer({"refusal": "That asks nothing of the cart."}),
            amendment(CRITERIA),  # the policy meets these already, so they go back
            amendment(longer),
            amendment(CRITERIA | {"seconds": 4.0}, overrides=[2]),
        ],
        reward=[rewards(FORWARD), rewards(BACKWARD)],
    )
    first = run(cast, iterations=1)
    refused = p2p.steer(first.id, "nice weather")
    assert refused.passed and refused.iterations == 1
    assert (refused.corrections[0].state, refused.corrections[0].reading[:9]) == ("refused", "That asks")

    reversed_ = p2p.steer(first.id, "go the other way, and stay longer")
    history = history_of(reversed_)
    assert "meets these already" in cast.asked["correction"][2]
    assert reversed_.passed and reversed_.best_iteration == 2
    assert not history.iterations[0].verdict.passed
    corrected = history.iterations[0].decided.evaluation
    assert history.evaluations[corrected].made.seconds == 4.0
    assert history.iterations[1].trials[0].plan.warm_from == corrected

    back = p2p.steer(first.id, "no, forward after all")
    assert back.passed and (back.iterations, back.best_iteration) == (2, 1)
    assert [c.state for c in back.corrections] == ["refused", "overridden", "met"]


def test_a_correction_that_comes_while_a_reward_is_drafted_discards_the_draft(run):
    def steer_during_the_draft(session, event):
        if isinstance(event, ev.ModelCalled) and event.call.key == "reward/1/1":
            p2p.steer(session.id, "the other way")

    cast = Cast(correction=[amendment(REVERSED)], reward=[rewards(FORWARD), rewards(BACKWARD)])
    summary = run(cast, on_event=steer_during_the_draft)
    assert summary.passed and summary.iterations == 1
    assert history_of(summary).iterations[0].proposed.candidates[0].source == BACKWARD


def test_criteria_under_review_can_be_edited_but_not_into_ones_that_idling_meets(run):
    summary = run(Cast(reward=[rewards(BACKWARD)]), review=True)
    assert (summary.status, summary.iterations) == ("paused", 0)
    lax = Criteria(**CRITERIA | {"criteria": [AT_THE_END | {"at_least": -5}]})
    with pytest.raises(p2p.InputError, match="does nothing passes"):
        p2p.edit_criteria(summary.id, lax)
    assert (p2p.show(summary.id).status, history_of(summary).version) == ("paused", 1)
    p2p.edit_criteria(summary.id, Criteria(**REVERSED))
    assert p2p.resume(summary.id).verdict.findings[0].value < -0.9


def test_an_edit_whose_code_fails_on_any_stored_rollout_is_refused(run):
    summary = run(Cast())
    rung = history_of(summary).evaluations["1.1-rung1"]
    value = rung.report.measured[0].values[0]
    code = f"def odd(ep):\n    return 1 / float(ep.window(-1).joint('slider').min() - {value!r})\n"
    odd = {"name": "odd", "sentence": "Odd.", "measure": "odd", "at_least": 0, "required": False}
    with pytest.raises(p2p.InputError, match="stored episodes"):
        p2p.edit_criteria(summary.id, Criteria(**CRITERIA | {"criteria": [AT_THE_END, odd], "code": code}))
    assert p2p.show(summary.id).passed


def test_a_fork_trains_a_reward_by_hand_and_leaves_its_source_alone(run):
    first = run(Cast(reward=[rewards(BACKWARD)]), iterations=1)
    assert first.status == "not_passed"
    copy = p2p.fork(first.id)
    assert (copy.status, copy.forked_from, copy.score) == ("paused", first.id, first.score)
    with pytest.raises(p2p.InputError, match="slider"):
        p2p.edit_reward(copy.id, source=FORWARD.replace("slider", "sledge"))
    assert p2p.edit_reward(copy.id, source=FORWARD).status == "paused"
    p2p.delete(first.id, forever=True)
    done = p2p.resume(copy.id)
    assert done.passed and not first.folder.exists()
    assert history_of(done).iterations[1].proposed.candidates[0].edit == "by_hand"


def test_an_overruled_pass_ranks_last_and_its_note_reaches_the_reviser(run):
    cast = Cast(reward=[rewards(FORWARD), rewards(FORWARD, edit="parameters")])
    first = run(cast, iterations=1)
    failed = p2p.overrule(first.id, 1, False, "It slams into the stop.")
    assert (failed.status, failed.verdict.passed, failed.overruled.passed) == ("not_passed", False, False)
    second = p2p.resume(first.id)
    assert second.passed and second.best_iteration == 2
    assert "ruled it a fail. It slams into the stop." in cast.asked["reward"][1]

    p2p.overrule(first.id, 2, False)
    assert p2p.overrule(first.id, 1, True).best_iteration == 1
    assert p2p.show(first.id).passed


def test_builtin_refuses_unknown_words_before_storing_them():
    reviewed = p2p.run("keep the pole upright", env=ENV, model="builtin", review=True)
    with pytest.raises(p2p.InputError, match="juggle"):
        p2p.steer(reviewed.id, "now juggle")
    for text in (" ", "x" * 1001):
        with pytest.raises(p2p.InputError, match="1 to 1000"):
            p2p.steer(reviewed.id, text)
    assert p2p.show(reviewed.id).corrections == []


def test_titles_and_deletion_can_be_undone():
    made = p2p.run("keep the pole upright", env=ENV, model="builtin", review=True)
    assert p2p.rename(made.id, "  my\npole ").title == "my pole"
    p2p.delete(made.id)
    assert made.id not in [s.id for s in p2p.sessions()]
    assert made.id in [s.id for s in p2p.sessions(deleted=True)]
    for train in (
        lambda: p2p.resume(made.id),
        lambda: p2p.steer(made.id, "for 3 seconds"),
        lambda: p2p.edit_reward(made.id, source=FORWARD),
        lambda: p2p.edit_criteria(made.id, Criteria(**CRITERIA)),
        lambda: p2p.triage(made.id, repair=True),
    ):
        with pytest.raises(p2p.InputError, match="deleted"):
            train()
    assert p2p.restore("last").id == made.id
    assert (p2p.show("last").id, p2p.sessions()[0].title) == (made.id, "my pole")
    assert p2p.pause_each_iteration(made.id).pause


def test_the_prescreen_sends_back_a_reward_that_prefers_what_the_person_ruled_a_fail(run):
    cast = Cast(reward=[rewards(BACKWARD), rewards(FORWARD), *[rewards(FORWARD)] * 3])
    summary = run(cast, iterations=2)
    p2p.overrule(summary.id, 2, False)
    assert p2p.resume(summary.id).iterations == 3
    assert "which the person ruled a fail" in cast.asked["reward"][3]


def test_the_prescreen_spares_the_first_reward_after_a_correction(run):
    # The stored policy misses the new goal by so little that it still far outscores doing nothing.
    short = AT_THE_END | {"args": {"joint": "slider", "stat": "mean"}, "at_least": 0.75, "at_most": 0.9}
    punishing = FORWARD.replace('s.joint("slider")', 's.joint("slider") - 9.0 * (s.joint("slider") > 0.9)')
    cast = Cast(
        correction=[amendment(CRITERIA | {"criteria": [short]})],
        reward=[rewards(FORWARD), rewards(punishing)],
    )
    first = run(cast, iterations=1)
    summary = p2p.steer(
        first.id, "stop short of the end", on_event=once(ev.Proposed, lambda id: p2p.cancel(id, wait=False))
    )
    assert (summary.status, summary.iterations, len(cast.asked["reward"])) == ("cancelled", 2, 2)
