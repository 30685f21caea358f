"""Which rewards and routes the built-in author proposes, as its plans and trials succeed or fail."""

from p2p.envs.catalog import Env
from p2p.llm.errors import Rejected
from p2p.loop.builtin_author import BuiltinAuthor
from p2p.reward_templates.reader import read
from p2p.reward_templates.reward_file import FLIGHTS, Route, route_of, write_reward
from p2p.store import events as ev
from p2p.store.history import History
from p2p.store.request import Request
from p2p.training.results import PlanResult
from p2p.triage_agent.records import ProbeResult, ProposedFix


def routes(env, intent, failing_plans=0, screened_out=0):
    """Those of its first answer to be accepted, when so many sketches in a row cannot be planned."""
    history, robot = History(), Env(env).describe()
    history.apply(ev.Started(request=Request(kind="run", env=env, intent=intent), versions={}), 0.0)

    screenings = iter(range(screened_out, -1, -1))

    def check(drafts):
        if "SKETCH" in drafts[0].source and (count := len(history.plans)) < failing_plans:
            made = PlanResult(steps=1, seconds=1, failed_at=0.5, cause="it falls")
            known = {"iteration": 1, "digest": "", "seed": 0, "sketched": True, "searched": True}
            history.apply(ev.Planned(id=f"1-{count + 1}", made=made, **known), 0.0)
            raise Rejected("Its plan fails.")
        if next(screenings):
            raise Rejected("It pays more for standing still.")

    drafts = BuiltinAuthor(history, robot).rewards(2, check)
    return [route_of(read(intent, robot).composition, draft.source) for draft in drafts]


def test_a_flip_races_a_sketch_against_shaped_terms():
    assert routes("HalfCheetah-v5", "do a backflip") == [Route(True, FLIGHTS[0]), Route()]


def test_a_failed_plan_brings_another_sketch():
    assert routes("HalfCheetah-v5", "do a backflip", failing_plans=1)[0] == Route(True, FLIGHTS[1])


def test_a_sketch_is_kept_when_only_the_pre_screen_objects():
    assert routes("HalfCheetah-v5", "do a backflip", screened_out=2)[0] == Route(True, FLIGHTS[0])


def test_when_no_sketch_can_be_planned_it_trains_without_one():
    assert routes("Hopper-v5", "do a backflip", failing_plans=9) == [Route(pd=True), Route()]


def test_a_gait_has_no_sketch_and_uses_pd_actions_only_where_steps_are_short():
    assert routes("Walker2d-v5", "walk forward") == [Route(pd=True), Route()]
    assert routes("HalfCheetah-v5", "run forward") == [Route()]


def test_a_diagnosis_of_its_own_reward_is_raced_as_triage_tried_it_and_kept_in_its_weights(monkeypatch):
    history, robot = History(), Env("Walker2d-v5").describe()
    history.apply(
        ev.Started(request=Request(kind="run", env=robot.id, intent="walk forward"), versions={}), 0.0
    )
    composition = read("walk forward", robot).composition
    term, weight = next(iter((weights := composition.weights()).items()))
    named = {"correction": "shrink_term", "cause": "term_drowns_others", "target": "", "text": "Shrink it."}
    fix = ProposedFix(**named, restarts=True, reward="# as it was tried", factor=0.1)
    fault = ProbeResult(probe="try_shrink_term", finding="", cause=fix.cause, term=term, fix=fix)
    monkeypatch.setattr("p2p.loop.builtin_author.reward_fault", lambda history: fault)
    tried, own = BuiltinAuthor(history, robot).rewards(2, lambda drafts: None)
    assert tried.source == fix.reward
    assert own.source == write_reward(composition, weights | {term: weight * 0.1}, Route(pd=True))
