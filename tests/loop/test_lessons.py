from pathlib import Path

import pytest
from gymnasium.envs.mujoco.mujoco_env import expand_model_path

import p2p
from p2p.envs.catalog import Env
from p2p.llm.agents import lessons
from p2p.store import events as ev
from p2p.store.database import Store
from p2p.store.request import Request, Search
from p2p.store.session import Session

CART = Path(expand_model_path("inverted_pendulum.xml")).read_text()
LESSON = "The rail ends at 1 m."


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.setenv("P2P_HOME", str(tmp_path / "home"))

    def start(path="lab/robot.xml", xml=CART, model="openai:small", stock=False, **search):
        (file := tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(xml)
        env = Env.named("InvertedPendulum-v5", {"xml_file": str(file)}) if stock else Env.named(str(file))
        made = Session(store, store.new_id())
        env.keep(made.folder)
        request = Request(kind="run", env=env.id, env_kwargs=env.kwargs, model=model, search=Search(**search))
        made.emit(ev.Started(request=request, versions={}))
        return made

    with Store() as store:
        yield start


@pytest.mark.parametrize("stock", [False, True])
def test_a_lesson_follows_the_robot_s_content_and_not_its_file_s_name(session, stock):
    lessons.note(session(stock=stock), LESSON)
    assert lessons.recall(session("elsewhere/copy.xml", stock=stock)) == [LESSON]
    assert (
        lessons.recall(session("other/lab/robot.xml", CART.replace('gear="100"', 'gear="50"'), stock=stock))
        == []
    )


def test_a_lesson_goes_only_to_the_provider_that_wrote_it(session, monkeypatch):
    lessons.note(session(), "Hosted.")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://me:secret@127.0.0.1:11434/v1")
    lessons.note(local := session(), "Local.")
    assert lessons.recall(session()) == ["Local."]
    assert lessons.recall(session(model="openai:passed-on")) == []
    assert "secret" not in repr(local.store.events(local.id))
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert lessons.recall(session(model="openai:large")) == ["Hosted."]
    assert lessons.recall(session(model="gemini:small")) == []


def test_a_lesson_ends_with_its_session_and_the_switch_stops_both_ways(session):
    lessons.note(first := session(), LESSON)
    lessons.note(closed := session(lessons=False), "Unwanted.")
    assert lessons.recall(closed) == []
    p2p.delete(first.id)
    assert lessons.recall(session()) == []
    p2p.restore(first.id)
    assert lessons.recall(session()) == [LESSON]
