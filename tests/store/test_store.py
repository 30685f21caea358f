import resource
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from multiprocessing import get_context

import pytest

from p2p.errors import InputError, MachineError
from p2p.store import events as ev
from p2p.store import lock
from p2p.store.database import Store
from p2p.store.feed import Feed
from p2p.store.history import History
from p2p.store.request import Budget, Request
from p2p.store.session import Session
from p2p.store.steering import Deleted, Renamed, Steered
from p2p.training.presets import PPOSettings
from p2p.training.results import Reached, Update
from tests.console.helpers import unpack_balancer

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
            assert store.summaries()[0].status == store.listing()[0].status == "running"
            with pytest.raises(lock.SessionBusy), lock.hold(store.folder(id)):
                pass
        assert store.summaries()[0].status == store.listing()[0].status == "interrupted"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_listing_follows_the_summaries_of_an_earlier_store(tmp_path, version):
    def agrees(store, deleted=False):
        shown = [(s.id, s.status, s.heading, s.env, s.score) for s in store.summaries(deleted)]
        assert [(s.id, s.status, s.heading, s.env, s.score) for s in store.listing(deleted)] == shown
        return [id for id, *_ in shown]

    with Store(unpack_balancer(tmp_path, version)) as store:
        earlier = agrees(store)
        session = Session(store, write_a_session(tmp_path))
        Session(store, earlier[0]).emit(Renamed(title="Große Sprünge"))
        assert earlier and agrees(store) == [session.id, *earlier]
        session.emit(Steered(text="slower"), Steered(text="softer"), Deleted(deleted=True))
        assert (agrees(store), agrees(store, deleted=True)) == (earlier, [session.id])
        assert store.listing(deleted=True)[0].corrections.split() == ["slower", "softer"]
        store.purge(session.id)
        assert store.listing(deleted=True) == []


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


def mode(path):
    return path.stat().st_mode & 0o7777


def test_the_store_is_its_owners_alone_and_an_existing_one_becomes_so(tmp_path):
    write_a_session(home := tmp_path / "home")
    assert (mode(home), mode(home / "store.sqlite")) == (0o700, 0o600)
    home.chmod(0o755)
    with Store(home):
        assert mode(home) == 0o700


def test_a_folder_like_tmp_stays_shared_and_the_store_in_it_is_private(tmp_path):
    unpack_balancer(tmp_path, 3).chmod(0o1777)
    with Store(tmp_path):
        assert mode(tmp_path) == 0o1777
        assert {mode(path) & 0o077 for path in tmp_path.iterdir()} == {0}


@pytest.mark.parametrize("earlier", [False, True])
def test_the_store_needs_no_shared_memory_which_a_network_file_system_lacks(tmp_path, earlier):
    if earlier:
        unpack_balancer(tmp_path)
    with Store(tmp_path) as store:
        write_a_session(tmp_path)
        assert len(store.summaries()) == 1 + earlier
        assert [path.name for path in tmp_path.glob("store.sqlite*")] == ["store.sqlite"]


def test_an_earlier_store_that_another_program_has_open_can_be_used(tmp_path):
    with closing(sqlite3.connect(unpack_balancer(tmp_path) / "store.sqlite")) as other:
        other.execute("SELECT count(*) FROM events").fetchall()
        id = write_a_session(tmp_path)
    with Store(tmp_path) as store:
        assert store.summaries()[0].id == id
        assert not (tmp_path / "store.sqlite-shm").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + bytes(len(data) - 4096),
        lambda data: data.replace(b'"kind":"notice"', b'"kind":"nOtice"'),
    ],
    ids=["empty", "cut short", "zeroed", "a changed record"],
)
def test_a_damaged_store_is_called_so_and_left_as_it_is(tmp_path, damage):
    id, file = write_a_session(tmp_path), tmp_path / "store.sqlite"
    file.write_bytes(damaged := damage(file.read_bytes()))
    with pytest.raises(MachineError, match=r"damaged.*backup"), Store(tmp_path) as store:
        store.summary(store.find(id))
    assert file.read_bytes() == damaged


def test_a_salvaged_store_that_lost_its_version_opens_whole(tmp_path):
    id = write_a_session(tmp_path)
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
        database.execute("PRAGMA user_version = 0")
    with Store(tmp_path) as store:
        assert len(store.summary(id).notices) == 20


@contextmanager
def locked(home):
    with closing(sqlite3.connect(home / "store.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def no_room(home):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("failure", "cause"), [(locked, "Another program"), (no_room, "ulimit")])
def test_a_write_that_fails_leaves_no_trace_and_can_be_repeated(tmp_path, monkeypatch, failure, cause):
    monkeypatch.setattr("p2p.store.database.BUSY_SECONDS", 0.05)
    with Store(tmp_path) as store:
        session = Session(store, write_a_session(tmp_path))
        session.notice("before")
        with pytest.raises(MachineError, match=cause), failure(tmp_path):
            session.notice("lost")
        session.emit(ev.Stopped(status="paused"))
        assert session.history.notices[-1] == store.summaries()[0].notices[-1] == "before"
        session.notice("lost")
        assert store.summaries() == [store.summary(session.id)] == [session.summary()]
        assert session.history.notices[-2:] == ["before", "lost"]


@pytest.mark.parametrize("depth", [220, 5000])
def test_an_event_that_could_not_be_read_back_is_not_stored(tmp_path, depth):
    value = []
    for _ in range(depth):
        value = [value]
    request = Request(kind="run", env="Hopper-v5", env_kwargs={"deep": value})
    with Store(tmp_path) as store:
        with pytest.raises(InputError, match="nested"):
            Session(store, store.new_id()).emit(ev.Started(request=request, versions={}))
        assert store.summaries() == []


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
