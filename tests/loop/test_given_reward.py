"""`p2p run --reward FILE`."""

import json

import pytest

import p2p
from tests.loop.conftest import BACKWARD, CRITERIA, ENV, FORWARD, Cast, history_of, rewards


@pytest.fixture
def files(tmp_path):
    def write(source):
        (reward := tmp_path / "reward.py").write_text(source)
        (criteria := tmp_path / "criteria.json").write_text(json.dumps(CRITERIA))
        return {"reward": reward, "criteria": criteria}

    return write


def proposed(summary):
    return [[(c.source, c.edit) for c in it.proposed.candidates] for it in history_of(summary).iterations]


def test_a_reward_and_criteria_need_no_model_and_no_sentence(files, short_rungs, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    source = BACKWARD + '\nPPO = {"net_arch": [16, 16]}\n'  # which no author may set
    summary = p2p.run(env=ENV, **files(source), iterations=2, racing=False, cores=1, triage="off")

    assert (summary.status, summary.model, summary.intent) == ("not_passed", "builtin", CRITERIA["reading"])
    assert proposed(summary) == [[(source, "by_hand")], [(source, "parameters")]]


def test_a_model_revises_the_given_reward(run, files):
    cast = Cast(reward=[rewards(FORWARD, edit="term")])
    summary = run(cast, reward=files(BACKWARD)["reward"], iterations=2, racing=False)

    assert proposed(summary) == [[(BACKWARD, "by_hand")], [(FORWARD, "term")]]
    assert "secret_term" in cast.asked["reward"][0]


@pytest.mark.parametrize("fault", ["\nundefined_name", '\nPPO = {"gamma": 7}'])
def test_a_faulty_reward_starts_no_session(files, fault):
    before = len(p2p.sessions())
    with pytest.raises(p2p.InputError, match=r"undefined_name|gamma"):
        p2p.run("anything at all", env=ENV, **files(FORWARD + fault))
    assert len(p2p.sessions()) == before
