import json
from itertools import islice

import pytest

from p2p.dashboard.routes.session_page import TABS
from p2p.dashboard.templating import PANELS
from p2p.envs.catalog import ENV_IDS
from p2p.store import events as ev
from p2p.store import lock
from tests.dashboard.conftest import ENV


@pytest.fixture(scope="module")
def session(made_up):
    return made_up(0.4, 0.8, 0.6, model="openai:made-up")


def messages(response):
    """Each server-sent event that has data, as a dict of its fields."""
    fields = {}
    for line in response.iter_lines():
        if line:
            fields |= [line.split(": ", 1)]
        else:
            yield from [fields] * ("data" in fields)
            fields = {}


def test_a_dropped_stream_resumes_with_nothing_lost_or_repeated(client, store, made_up):
    session = made_up(0.5)
    path = f"/api/sessions/{session.id}/events"
    with client.stream("GET", path) as response:
        seen = list(islice(messages(response), 5))
    session.notice("Written while nobody listened.")
    with client.stream(
        "GET", path, params={"after": 0}, headers={"Last-Event-ID": seen[-1]["id"]}
    ) as response:
        for message in messages(response):
            if message.get("event") == "status":
                session.notice("Written as it listens.")
                continue
            seen.append(message)
            if "as it listens" in message["data"]:
                break
    logged = [(seq, event.kind) for seq, _, event in store.events(session.id)]
    assert [(int(m["id"]), json.loads(m["data"])["event"]["kind"]) for m in seen] == logged


def test_a_stream_reports_a_controller_that_died_without_a_word(client, made_up):
    session = made_up(0.5)
    with client.stream("GET", f"/api/sessions/{session.id}/events") as response:
        statuses = (json.loads(m["data"]) for m in messages(response) if m.get("event") == "status")
        assert next(statuses) == "not_passed"
        with lock.hold(session.folder):
            session.emit(ev.Resumed(budget=session.history.request.budget, versions={}))
            assert "running" in islice(statuses, 2)
            assert client.post(f"/api/sessions/{session.id}/resume").status_code == 409
        assert next(statuses) == "interrupted"


def test_a_running_session_shows_its_preview_and_is_asked_to_stop(client, made_up):
    session = made_up(0.5)
    api, first = f"/api/sessions/{session.id}", session.history.iterations[0].proposed
    plan, file = first.trials[0].model_copy(update={"id": "2.1"}), "evaluations/2.1-rung1/episode-0/video.mp4"
    with lock.hold(session.folder):
        for event in (
            ev.Resumed(budget=session.history.request.budget, versions={}),
            ev.Proposed(iteration=2, parent=1, candidates=first.candidates, trials=[plan]),
            ev.Trained(trial="2.1", rung=1, reached={"steps": 1000, "seconds": 1}),
            ev.Evaluated(id="2.1-rung1", trial="2.1", rung=1, seeds=[0]),
            ev.Scored(
                evaluation="2.1-rung1", version=1, report=session.history.evaluations["1.1-rung1"].report
            ),
            ev.Rendered(evaluation="2.1-rung1", episode=0, file=file),
        ):
            session.emit(event)
        assert f'<video src="{api}/files/{file}"' in client.get(f"/sessions/{session.id}").text
        assert [client.post(f"{api}/{action}").status_code for action in ("pause", "cancel")] == [200, 200]
        session.catch_up()
        assert session.history.requested == {"pause", "cancel"}


def test_video_is_served_in_ranges(client, session):
    video = client.get(f"/api/sessions/{session.id}/iterations/2").json()["video"]
    whole = session.summary().video.read_bytes()
    part = client.get(video, headers={"Range": "bytes=100-199"})
    assert (part.status_code, part.headers["content-type"], part.content) == (
        206,
        "video/mp4",
        whole[100:200],
    )
    assert client.get(video, headers={"Range": "bytes=-10"}).content == whole[-10:]
    assert client.get(video, headers={"Range": f"bytes={len(whole)}-"}).status_code == 416


def test_the_list_is_searched_filtered_sorted_and_paged(client, made_up):
    weak, passed = made_up(0.3, intent="Große Sprünge"), made_up(1.5, intent="große Schritte", env="Ant-v5")

    def found(**filters):
        return [
            s["id"] for s in client.get("/api/sessions", params={"q": "GROSSE"} | filters).json()["sessions"]
        ]

    assert found() == found(sort="score") == [passed.id, weak.id]
    assert found(q="sprünge große") == found(status="not_passed") == found(env=ENV) == [weak.id]
    assert [found(sort="oldest", per_page=1, page=page) for page in (1, 2, 3)] == [[weak.id], [passed.id], []]
    client.delete(f"/api/sessions/{weak.id}")
    assert (found(), found(status="deleted")) == ([passed.id], [weak.id])


@pytest.mark.parametrize(
    ("request_line", "body", "status", "cause"),
    [
        ("GET /api/sessions/nobody", None, 404, "no session 'nobody'"),
        ("GET /api/sessions/nobody/events", None, 404, "no session 'nobody'"),
        ("GET /api/nothing", None, 404, "nothing at /api/nothing"),
        ("GET /api/sessions?status=fine", None, 422, "status"),
        ("GET ID/iterations/0", None, 404, "no iteration 0"),
        (f"GET ID/events?after={2**64}", None, 422, "after"),
        ("GET ID/exports/pdf", None, 400, "Known: onnx"),
        ("POST /api/sessions", "{", 422, "JSON"),
        ("POST /api/sessions", '{"env": "Ant", "intent": "\\ud800"}', 422, "intent"),
        ("POST /api/sessions", '{"env": "Ant", "intent": "walk", "minutes": NaN}', 422, "minutes"),
        ("POST /api/sessions", {"env": "Ant", "intent": "walk", "unconfined": True}, 422, "unconfined"),
        ("POST /api/sessions", {"env": "Ant", "intent": "walk", "image": "a.png"}, 422, "image"),
        ("POST /api/sessions", {"env": "Aunt", "intent": "walk"}, 400, "Did you mean Ant-v5"),
        ("POST /api/sessions", {"env": "Ant", "intent": " "}, 400, "intent is empty"),
        ("POST /api/sessions", {"env": "Ant", "intent": "walk", "iterations": 0}, 400, "iterations"),
        ("POST ID/corrections", {"text": " "}, 400, "A correction has"),
        ("POST ID/forks", {"iteration": 9}, 400, "These have one: 1, 2, 3"),
        ("PUT ID/iterations/1/verdict", {"note": "no"}, 422, "passed"),
        ("PUT ID/criteria", {"reading": "", "seconds": 1, "criteria": []}, 422, "criteria"),
    ],
)
def test_a_bad_request_names_its_cause_and_changes_nothing(
    client, session, request_line, body, status, cause
):
    before = client.get("/api/sessions").text
    method, path = request_line.replace("ID", f"/api/sessions/{session.id}").split()
    content = json.dumps(body) if isinstance(body, dict) else body
    response = client.request(method, path, content=content, headers={"Content-Type": "application/json"})
    assert (response.status_code, client.get("/api/sessions").text) == (status, before)
    assert cause in response.json()["detail"]


def test_a_broken_upload_is_refused_by_its_own_name(client):
    request = json.dumps({"env": ENV, "intent": "keep the pole balanced"})
    response = client.post(
        "/api/sessions/with-references", data={"request": request}, files={"image": ("pose.png", b"text")}
    )
    assert response.status_code == 400 and "'pose.png' cannot be read" in response.json()["detail"]


def test_builtin_understands_every_example_of_every_robot(client):
    robots = client.get("/api/robots").json()
    assert {robot["id"] for robot in robots} == set(ENV_IDS)
    for robot in robots:
        assert robot["examples"] and client.get(robot["picture"]).content.startswith(b"RIFF")
        for intent in robot["examples"]:
            reading = client.get(f"/api/robots/{robot['id']}/reading", params={"intent": intent}).json()
            assert reading["understood"], (intent, reading)


def test_the_reference_shows_every_route_of_the_openapi_document(client):
    paths, page = client.get("/openapi.json").json()["paths"], client.get("/docs").text
    answer = paths["/api/sessions/{id}/corrections"]["post"]["responses"]
    assert answer["200"]["content"]["application/json"]["schema"]["$ref"].endswith("/Summary")
    assert set(answer) == {"200", "4XX"}
    assert all(f"<code>{path}</code>" in page for path in paths) and "://" not in page


def test_every_view_of_a_session_renders_at_every_point_of_its_life(client, store, session):
    """Replays a log into a new session, and looks after the first event of each kind."""
    growing, kinds = type(session)(store, store.new_id()), set()
    for _, _, event in store.events(session.id):
        growing.emit(event)
        if event.kind in kinds:
            continue
        kinds.add(event.kind)
        views = [f"?tab={tab}" for tab in TABS]
        views += [f"/iterations/1/{panel}" for panel in PANELS if growing.history.iterations]
        with lock.hold(growing.folder):
            for view in views:
                assert client.get(f"/sessions/{growing.id}{view}").status_code == 200, (event.kind, view)
    shown = client.get(f"/api/sessions/{growing.id}/iterations").json()
    assert [it["best"] for it in shown] == [False, True, False]


def test_a_robustness_report_is_made_once_and_shown_as_text(client, made_up, monkeypatch):
    def export(session_id, format, out):
        made.append(format)
        out.write_text("# Title\n\nAll pass.\n\n| Parameter | Fails at |\n|---|---|\n| <b>Mass | |\n")

    made, session = [], made_up(0.9)
    monkeypatch.setattr("p2p.export", export)
    tab = f"/sessions/{session.id}?tab=deploy"
    assert f"POST /api/sessions/{session.id}/robustness" in client.get(tab).text
    first, again = (client.post(f"/api/sessions/{session.id}/robustness").json() for _ in range(2))
    assert first == again and made == ["robustness"]
    assert (first["paragraphs"], first["rows"]) == (["All pass."], [["<b>Mass", ""]])
    assert "<td>&lt;b&gt;Mass</td>" in client.get(tab).text
    assert client.get(first["url"]).text.startswith("# Title")
