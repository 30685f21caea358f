"""Whole sessions with a video judge and a synthesizer, through both real SDKs."""

import json

import numpy as np
import pytest
from PIL import Image

import p2p
from p2p.envs.video import frame_rate, write_video
from p2p.judges.criteria import Criteria
from p2p.judges.video_judge import MOST_LOOKS
from p2p.store import events as ev
from p2p.store.session import Session
from tests.loop.conftest import (
    AT_THE_END,
    CRITERIA,
    ENV,
    FORWARD,
    Cast,
    history_of,
    once,
    rewards,
    seen,
    sighting,
)
from tests.model_servers import GeminiServer, answer, call, status

GRACE = {"name": "grace", "sentence": "It moves gracefully."}
VETO = "At 2.5 s the pole hangs down."


def parts(request, kind):
    """Every dict with this key, at any depth of a request."""
    found = []
    json.loads(request, object_hook=lambda item: found.append(item) or item)
    return [item for item in found if kind in item]


def finalist(summary):
    history = history_of(summary)
    return history.evaluations[history.best.evaluation]


def test_the_video_judge_investigates_within_a_budget_and_sees_no_reward_or_measurement(run):
    close_up = call(
        "look", question="Where is the cart?", start=2, end=3, focus="cart", overlays=["joint_angles"]
    )
    cast = Cast(
        criteria=[answer(CRITERIA | {"criteria": [AT_THE_END, GRACE]})],
        video=[
            call("look", question="And the wagon?", start=0, end=1, focus="wagon"),
            *[close_up] * MOST_LOOKS,
            seen(sighting()),
            seen(sighting(), sighting("grace") | {"times": [99.0]}),
            seen(sighting(), sighting("grace")),
        ],
    )
    summary = run(cast)

    assert (summary.status, summary.verdict.video_judged) == ("passed", True)
    assert summary.video.stat().st_size > 0
    first, last = cast.asked["video"][0], cast.asked["video"][-1]
    assert len(parts(first, "image_url")) == 3
    assert "has: cart, pole" in cast.asked["video"][1]
    assert "exactly one sighting for each" in last
    assert "must be from 0 to 3 s" in last
    assert not any(secret in last for secret in ("secret_term", "at_least", "joint_position", "median"))
    [watched] = finalist(summary).watched
    assert [look.question for look in watched.looks[2:]] == ["Where is the cart?"] * (MOST_LOOKS - 1)
    assert len(parts(last, "image_url")) == sum(len(look.files) for look in watched.looks)
    assert all(
        Image.open(summary.folder / file).width > 1000 for look in watched.looks for file in look.files
    )
    assert [e.id for e in history_of(summary).evaluations.values() if e.watched] == [watched.evaluation]


def test_gemini_gets_video_at_a_resolving_rate_and_a_veto_dropped_on_a_second_look_passes(run):
    cast = Cast(
        video=[call("look", question="The end?", start=0, end=2.5), seen(veto=VETO), seen()],
        synthesizer=[
            call("ask_video_judge", question="What does the cart do after 2 s?"),
            answer({"finding": "video_judge_wrong", "diagnosis": "The wish says nothing of the pole."}),
        ],
    )
    summary = run(cast, GeminiServer)

    whole, window = (item["videoMetadata"] for item in parts(cast.asked["video"][1], "videoMetadata"))
    assert 8 <= whole["fps"] <= 24
    assert window["fps"] > whole["fps"]
    assert float(next(value for key, value in window.items() if key.startswith("end")).rstrip("s")) == 2.5
    assert VETO in cast.asked["synthesizer"][0]
    assert (summary.status, summary.verdict.veto) == ("passed", None)
    assert [watched.question for watched in finalist(summary).watched] == [
        "",
        "What does the cart do after 2 s?",
    ]


def test_a_veto_blocks_the_pass_whatever_the_synthesizer_says_and_reaches_the_reviser(run):
    cast = Cast(
        reward=[rewards(FORWARD), rewards(FORWARD + "# again\n", edit="parameters")],
        video=[seen(veto=VETO), call("compare_with_best", question="Any better?", start=0, end=3), seen()],
        synthesizer=[answer({"finding": "video_judge_wrong", "diagnosis": "Surely it passes."})],
    )
    summary = run(cast, racing=False)

    first, second = (iteration.decided.verdict for iteration in history_of(summary).iterations)
    assert (first.passed, first.veto, first.score) == (False, VETO, 0.5)
    assert VETO in cast.asked["reward"][1]
    assert "Surely it passes." in cast.asked["reward"][1]
    assert "compare_with_best" not in cast.asked["video"][0]
    assert "beside the best" in finalist(summary).watched[0].looks[-1].request
    assert (second.passed, summary.best_iteration) == (True, 2)


def test_a_code_judge_found_wrong_gets_a_new_version_and_the_history_is_scored_again(run):
    wrong_way = AT_THE_END | {"args": {"joint": "slider", "stat": "max"}, "at_least": None, "at_most": -0.9}
    repair = {"finding": "code_judge_wrong", "diagnosis": "The sign was wrong.", "repaired": CRITERIA}
    cast = Cast(
        criteria=[answer(CRITERIA | {"criteria": [wrong_way]})],
        video=[seen(), seen()],
        synthesizer=[
            answer(repair),
            call(
                "measure",
                what="the cart's last x, m",
                code="def measure(ep):\n    return ep.pos('cart')[-1, 0]",
            ),
            answer(repair | {"repaired": CRITERIA | {"criteria": [AT_THE_END | {"sentence": "It exists."}]}}),
            answer(repair),
        ],
    )
    summary = run(cast, racing=False)

    assert "a measurement of yours" in cast.asked["synthesizer"][1]
    assert "must stay required" in cast.asked["synthesizer"][3]
    history = history_of(summary)
    assert [version.reason for version in history.versions] == ["", "The sign was wrong."]
    *scored, drawn_since = [
        evaluation for evaluation in history.evaluations.values() if evaluation.made.trial
    ]
    assert len(scored) > 2 and drawn_since.id == history.best.evaluation and drawn_since.reports.keys() == {2}
    assert all(evaluation.reports.keys() == {1, 2} for evaluation in scored)
    assert "in the episode watched" in scored[-1].diagnoses[0].evidence[0]
    assert (summary.status, summary.iterations) == ("passed", 1)


@pytest.mark.parametrize("given", [True, False])
def test_a_repair_cannot_loosen_a_bound_that_the_person_set_or_that_its_sentence_states(run, tmp_path, given):
    beyond = AT_THE_END | {"at_least": 3.0} | ({} if given else {"sentence": "The cart gets 3 m forward."})
    (file := tmp_path / "criteria.json").write_text(json.dumps(CRITERIA | {"criteria": [beyond]}))
    repair = {"finding": "code_judge_wrong", "diagnosis": "It is far enough."}
    cast = Cast(
        criteria=[answer(CRITERIA | {"criteria": [beyond]})],
        video=[seen(), seen()],
        synthesizer=[
            call("measure", what="x", code="def measure(ep):\n    return 1.0"),
            answer(repair | {"repaired": CRITERIA | {"criteria": [beyond | {"at_least": 0.9}]}}),
            answer(repair),
        ],
    )
    summary = run(cast, criteria=file if given else None, iterations=1, racing=False)
    assert (summary.status, history_of(summary).version) == ("not_passed", 1)


def test_a_video_judge_that_fails_pauses_the_session_and_resume_asks_again_without_training(run):
    blind = seen(sighting(rating="cannot_tell"), sighting("grace", "cannot_tell"))
    cast = Cast(
        criteria=[answer(CRITERIA | {"criteria": [AT_THE_END, GRACE]})],
        video=[status(400, "No images here"), blind, seen(sighting(), sighting("grace"))],
    )
    first = run(cast)
    assert (first.status, first.verdict.passed, first.verdict.video_judged) == ("paused", False, False)
    assert "No images here" in first.reason and first.video.is_file()
    assert [(f.status, f.score) for f in first.verdict.findings] == [("met", 1.0), ("not_judged", None)]
    with pytest.raises(p2p.InputError, match="grace"):
        p2p.resume(first.id, vision_model="none")

    assert p2p.resume(first.id).status == "paused"
    last = p2p.resume(first.id)
    assert (last.status, last.verdict.video_judged, last.env_steps) == ("passed", True, first.env_steps)


def test_a_cost_cap_that_keeps_the_video_judge_out_gives_no_pass_until_the_person_goes_on_without_it(
    run, monkeypatch
):
    monkeypatch.setenv("P2P_MODEL_PRICE", "1,1")
    first = run(
        Cast(video=[]),
        max_cost=1.0,
        on_event=once(ev.Proposed, lambda id: monkeypatch.setattr(Session, "spent", lambda self: 1.0)),
    )
    assert first.status == "paused" and "$1" in first.verdict.awaits_video
    last = p2p.resume(first.id, vision_model="none")
    assert (last.status, last.verdict.video_judged, last.env_steps) == ("passed", False, first.env_steps)


def test_spent_steps_do_not_skip_the_video_judge_and_edited_criteria_need_its_word_again(run):
    cast = Cast(video=[seen(), seen(veto=VETO)])
    first = run(cast, steps=8_000)
    assert (first.status, first.verdict.video_judged) == ("passed", True) and first.env_steps > 8_000
    tighter = Criteria(**CRITERIA | {"criteria": [AT_THE_END | {"at_least": 0.91}]})
    assert p2p.edit_criteria(first.id, tighter).status == "paused"
    last = p2p.resume(first.id)
    assert (last.status, last.verdict.veto) == ("not_passed", VETO)


def test_a_new_criterion_of_style_is_shown_to_the_video_judge_before_any_training(run):
    first = run(Cast(video=[seen(), seen(sighting(), sighting("grace"))]))
    p2p.edit_criteria(first.id, Criteria(**CRITERIA | {"criteria": [AT_THE_END, GRACE]}))
    last = p2p.resume(first.id)
    assert (last.status, last.iterations, last.verdict.findings[1].status) == ("passed", 1, "met")


def test_references_alone_become_criteria_and_the_judge_compares_against_them(run, tmp_path):
    pictures = [Image.fromarray(np.full((90, 160, 3), shade, np.uint8)) for shade in range(0, 250, 10)]
    pictures[0].save(tmp_path / "pose.png")
    write_video(tmp_path / "motion.mp4", pictures, frame_rate(0.04))
    looks = [call("look_at_reference", start=2, end=3), call("look_at_reference", start=0.2, end=0.6)]
    cast, order = Cast(criteria=[*looks, answer(CRITERIA)], video=[seen()]), []
    summary = run(
        cast,
        intent="",
        image=tmp_path / "pose.png",
        video=tmp_path / "motion.mp4",
        on_event=lambda session, event: order.append(event.kind),
    )

    references = [item["image_url"]["url"] for item in parts(cast.asked["criteria"][0], "image_url")]
    assert len(references) == 2
    assert [item["image_url"]["url"] for item in parts(cast.asked["video"][0], "image_url")][:2] == references
    assert "start < end <= 0.92" in cast.asked["criteria"][1]
    assert len(parts(cast.asked["criteria"][2], "image_url")) == 3
    beside = history_of(summary).evaluations[history_of(summary).best.evaluation].watched[0].looks[-1]
    first, last = (
        np.asarray(Image.open(summary.folder / file)) for file in beside.files[:: len(beside.files) - 1]
    )
    assert first[135, 180].max() < 20 < 200 < last[135, -180].min()  # the reference's row, which brightens
    assert order.index("criteria_frozen") < order.index("progressed")
    assert summary.status == "passed"


def test_a_reference_needs_a_vision_model(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "pose.png")
    with pytest.raises(p2p.InputError, match="need a vision model"):
        p2p.run("keep the pole balanced", env=ENV, image=tmp_path / "pose.png")
