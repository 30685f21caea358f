"""A model's sketches are drawn and planned before any training, through the real clients."""

import json

import pytest
from PIL import Image

import p2p
from p2p.store.events import Planned, Proposed, Requested
from tests.loop.conftest import AT_THE_END, CRITERIA, FORWARD, Cast, history_of, once, rewards, seen
from tests.loop.test_steering import amendment
from tests.model_servers import GeminiServer, OpenAIServer, answer, call, status

KEEP = answer({"analysis": "Right.", "candidates": [{"keep": 1}]})
FAILING = "\ndef terminated(s, p, mem):\n    return s.time > 0.3\n"


def sketch(metres):
    return f'SKETCH = [{{"time": 0.1}}, {{"time": 0.5, "joints": {{"slider": {metres}}}}}]\n'


def sketched(metres):
    return FORWARD + sketch(metres)


def pictures(request):
    return request.count("image/jpeg")


def last_message(request):
    return json.dumps(json.loads(request)["messages"][-1])


def stop_at(iteration):
    def listener(session, event):
        if isinstance(event, Proposed) and event.iteration == iteration:
            session.emit(Requested(action="cancel"))

    return listener


@pytest.fixture
def propose(run):
    """Runs a session until its first rewards are accepted, and returns its history."""

    def start(cast, *server, **options):
        options = {"racing": False, "on_event": stop_at(1)} | options
        return history_of(run(cast, *server, **options))

    return start


def sources(history):
    return [candidate.source for candidate in history.iterations[0].proposed.candidates]


@pytest.mark.parametrize("server", [OpenAIServer, GeminiServer])
def test_a_vision_model_sees_each_changed_sketch_for_two_rounds_before_any_plan(propose, server):
    cast = Cast(reward=[rewards(sketched(metres)) for metres in (5, 0.2, 0.3)], video=[])
    history = propose(cast, server)

    assert [pictures(request) for request in cast.asked["reward"]] == [0, 1, 2]
    assert "repeat_from" in cast.asked["reward"][0]
    assert "slider" in cast.asked["reward"][1].rpartition("The sketch of candidate 1")[2]
    assert (sources(history), len(history.plans)) == ([sketched(0.3)], 1)


def test_a_sketch_is_drawn_below_the_reference_and_races_no_trial_without_it(run, tmp_path):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "pose.png")
    cast = Cast(reward=[rewards(sketched(0.2)), KEEP], video=[])
    summary = run(cast, image=tmp_path / "pose.png", on_event=stop_at(1))

    [sheet] = map(Image.open, summary.folder.glob("sketches/*/sketch.jpg"))
    red, green, _ = sheet.getpixel((150, 160))
    assert red > 200 > 50 > green and "Above each keyframe is the reference" in cast.asked["reward"][1]
    assert {trial.plan.route for trial in history_of(summary).trials.values()} == {"plan"}


def test_a_failed_plan_goes_back_with_its_frames_and_the_exchange_is_replayed(run, monkeypatch):
    monkeypatch.setenv("P2P_MODEL_RETRIES", "0")
    cast = Cast(reward=[KEEP, rewards(sketched(0.2) + FAILING), KEEP, status(503)], video=[])
    stopped = run(cast, racing=False)
    [failed] = history_of(stopped).plans.values()
    assert (stopped.status, stopped.iterations) == ("failed", 0)
    assert "no candidate 1" in last_message(cast.asked["reward"][1])
    assert failed.failure in last_message(cast.asked["reward"][3])
    assert pictures(last_message(cast.asked["reward"][3])) == 1

    cast.scripts["reward"] = [rewards(sketched(0.2))]  # the same sketch, so it is not shown again
    history = history_of(p2p.resume(stopped.id, on_event=stop_at(1)))
    assert [pictures(request) for request in cast.asked["reward"]] == [0, 0, 1, 2, 2]
    assert (sources(history), len(history.plans)) == ([sketched(0.2)], 2)
    assert history.trials["1.1"].plan.route == "plan"


def test_another_vision_model_describes_a_sketch_to_an_author_that_cannot_see(propose, serve, monkeypatch):
    wrong = answer({"seen": "The cart moves left.", "faults": ["At 0.5 s the cart is behind its start."]})
    critic = Cast(sketch=[wrong, answer({"seen": "The cart moves right."})])
    gemini = serve(critic, GeminiServer)
    cast = Cast(reward=[rewards(sketched(-0.2)), rewards(sketched(0.2))], video=[])
    monkeypatch.setattr(OpenAIServer, "_variables", both(gemini.env["GEMINI_API_KEY"]))
    history = propose(cast, vision_model=gemini.model)

    assert [pictures(request) for request in critic.asked["sketch"]] == [1, 1]
    assert [pictures(request) for request in cast.asked["reward"]] == [0, 0]
    assert "behind its start" in cast.asked["reward"][1]
    assert sources(history) == [sketched(0.2)]


def both(gemini_key, variables=OpenAIServer._variables):
    return lambda server: variables(server) | {"GEMINI_API_KEY": gemini_key}


def test_with_no_vision_model_the_problems_go_back_once(propose):
    cast = Cast(reward=[rewards(sketched(5)), rewards(sketched(6))])
    history = propose(cast, planning=False)

    assert "slider" in last_message(cast.asked["reward"][1])
    assert sources(history) == [sketched(6)]
    assert history.trials["1.1"].plan.route == "sketch"


def test_a_model_tries_sketches_by_itself_up_to_a_cap(propose):
    tries = [call("draw_sketch", code=code) for code in ("SKETCH = 3", *[sketch(0.2)] * 4)]
    cast = Cast(reward=[*tries, rewards(sketched(0.2))], video=[])
    history = propose(cast, planning=False)

    assert "Error: " in last_message(cast.asked["reward"][1])
    assert "0.50 s: centre of mass (0.18, " in cast.asked["reward"][2]
    assert [pictures(request) for request in cast.asked["reward"]] == [0, 0, 1, 2, 3, 3]
    assert sources(history) == [sketched(0.2)]


def test_a_model_that_takes_no_images_goes_on_without_them(propose):
    cast = Cast(reward=[rewards(sketched(5)), status(400, "No images"), KEEP], video=[])
    history = propose(cast, planning=False)

    assert [pictures(request) for request in cast.asked["reward"]] == [0, 1, 0]
    assert sources(history) == [sketched(5)]


def test_a_revision_is_shown_the_budget_the_route_and_the_failure_but_not_the_same_sketch(run):
    out_of_reach = CRITERIA | {"criteria": [AT_THE_END | {"at_least": 1.3}]}
    cast = Cast(
        criteria=[answer(out_of_reach)],
        reward=[rewards(sketched(0.2)), KEEP, rewards(sketched(0.2) + "# again\n", edit="term")],
        video=[seen()] * 4,
    )
    history = history_of(
        run(cast, racing=False, prescreen=False, iterations=3, minutes=30, on_event=stop_at(2))
    )
    revision = cast.asked["reward"][2]
    assert (len(history.iterations), len(cast.asked["reward"]), pictures(revision)) == (2, 3, 1)
    for fact in (
        "2 of 3 iterations",
        "along the plan",
        "track_joints",
        f"{history.plans['1-1'].made.steps:,}",
    ):
        assert fact in revision


def test_a_correction_during_planning_makes_the_author_start_again(propose):
    nearer = CRITERIA | {"criteria": [AT_THE_END | {"at_least": 0.6}]}
    cast = Cast(reward=[rewards(sketched(0.2) + FAILING), rewards(FORWARD)], correction=[amendment(nearer)])
    correct, stop = once(Planned, lambda id: p2p.steer(id, "not so far")), stop_at(1)
    history = propose(cast, on_event=lambda *told: (correct(*told), told[0].catch_up(), stop(*told)))

    assert (history.version, len(history.iterations), sources(history)) == (2, 1, [FORWARD])
    assert "not so far" in cast.asked["reward"][1]
