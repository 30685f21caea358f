import sqlite3
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from p2p.errors import InputError
from p2p.jobs.results import Reached, Update
from p2p.store import events as ev
from p2p.store import lock
from p2p.store.database import Store
from p2p.store.feed import Feed
from p2p.store.history import History
from p2p.store.request import Budget, Request
from p2p.store.session import Session
from p2p.training.presets import PPOSettings

STARTED = ev.Started(
    request=Request(kind="run", env="Hopper-v5", intent="hop'); DROP TABLE events; --"), versions={}
)


def write_a_session(home):
    with Store(home) as store:
        session = Session(store, store.new_id())
        session.emit(STARTED)
        for number in range(20):
            session.notice(str(number))
        return session.id


def test_processes_share_a_new_store_and_lose_nothing(tmp_path):
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        ids = list(pool.map(write_a_session, [tmp_path] * 3))
    with Store(tmp_path) as store:
        assert {summary.id for summary in store.summaries()} == set(ids)
        assert all(store.summary(id).notices == [str(n) for n in range(20)] for id in ids)
        assert store.summary(ids[0]).intent == STARTED.request.intent


def test_a_session_is_running_only_while_its_lock_is_held(tmp_path):
    id = write_a_session(tmp_path)
    with Store(tmp_path) as store:
        with lock.hold(store.folder(id)):
            assert store.summaries()[0].status == "running"
            with pytest.raises(lock.SessionBusy), lock.hold(store.folder(id)):
                pass
        assert store.summaries()[0].status == "interrupted"


def test_a_store_that_was_moved_names_its_new_folders(tmp_path):
    id = write_a_session(tmp_path / "old")
    with Store(tmp_path / "old") as store:
        Session(store, id).emit(ev.Stopped(status="cancelled"))
    with Store((tmp_path / "old").rename(tmp_path / "new")) as store:
        assert store.summaries()[0].folder == tmp_path / "new" / "sessions" / id
    with Feed(tmp_path / "new") as feed:
        assert feed.summary(id).folder == feed.summaries()[0].folder == tmp_path / "new" / "sessions" / id


def test_a_newer_or_damaged_store_is_refused_untouched(tmp_path):
    write_a_session(tmp_path)
    with sqlite3.connect(tmp_path / "store.sqlite") as database:
        database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(InputError, match="newer p2p"):
        Store(tmp_path)
    (tmp_path / "store.sqlite").write_text("not a database, but somebody's file" * 9)
    with pytest.raises(InputError, match="cannot be used"):
        Store(tmp_path)
    assert (tmp_path / "store.sqlite").read_text().startswith("not a database")


def test_time_counts_while_a_controller_runs_and_once_for_trials_that_overlap():
    def progressed(trial):
        return ev.Progressed(
            trial=trial, goal_steps=9, update=Update(steps=1, seconds=1, ppo={}, terms={}, diverged=0)
        )

    plans = [ev.TrialPlan(id=id, candidate=0, seed=0, ppo=PPOSettings()) for id in "ab"]
    history = History()
    for time, event in [
        (100, STARTED),
        (101, ev.Proposed(iteration=1, parent=None, candidates=[ev.Candidate(source="")], trials=plans)),
        (102, progressed("a")),
        (103, progressed("b")),
        (110, ev.Trained(trial="a", rung=1, reached=Reached(steps=9, seconds=8))),
        (112, progressed("b")),
        (500, ev.Requested(action="pause")),
        (900, ev.Resumed(budget=Budget(), versions={})),
        (905, ev.Stopped(status="paused")),
    ]:
        history.apply(event, time)
    assert (history.running_seconds, history.train_seconds, history.env_steps) == (17, 10, 10)
