"""A model's dry run, and the skills that it is shown as examples."""

import pytest

import p2p
from p2p.llm.agents.skill_examples import HEADING
from tests.loop.conftest import CRITERIA, ENV, INTENT, Cast

EXAMPLES = HEADING.splitlines()[0]


def test_a_dry_run_asks_the_model_only_for_criteria_and_keeps_to_the_cap(serve):
    options, before = {"env": ENV, "model": serve(cast := Cast()).model}, len(p2p.sessions())
    with pytest.raises(p2p.InputError, match="--max-cost"):
        p2p.preview(INTENT, max_cost=0.00001, **options)
    shown = p2p.preview(INTENT, **options)

    assert shown.reading == CRITERIA["reading"] and shown.cost_usd > 0
    assert (len(cast.asked["criteria"]), cast.asked["reward"], len(p2p.sessions())) == (1, [], before)


def test_the_nearest_skills_that_the_robot_accepts_are_examples(run):
    cast = Cast()
    run(cast, intent="balance the pole, and do a backflip", iterations=1, racing=False)

    for role, content in (("criteria", "at_most"), ("reward", "def reward(")):
        examples = cast.asked[role][0].partition(EXAMPLES)[2]
        assert "keep the pole balanced" in examples and content in examples
        assert "do a backflip" not in examples


def test_a_bad_folder_of_skills_does_not_stop_a_model(run, monkeypatch, tmp_path):
    monkeypatch.setenv("P2P_SKILLS", str(tmp_path / "absent"))
    summary = run(cast := Cast(), review=True)

    assert summary.status == "paused" and EXAMPLES not in cast.asked["criteria"][0]
    assert any("P2P_SKILLS" in notice for notice in summary.notices)
