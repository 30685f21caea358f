"""A task that trains in a second, and a scripted model that plays every agent."""

import json
from contextlib import ExitStack

import pytest

import p2p
from p2p.store.database import Store
from p2p.training.presets import PRESETS, Preset
from tests.model_servers import OpenAIServer, answer, status

ENV = "InvertedPendulum-v5"
INTENT = "drive the cart to the far end of the rail"
AT_THE_END = {
    "name": "at_end",
    "sentence": "The cart stays at the forward end of the rail.",
    "measure": "joint_position",
    "args": {"joint": "slider", "stat": "min"},
    "start": -1.0,
    "at_least": 0.9,
    "scale": 2.0,
}
CRITERIA = {"reading": "Drive forward and stay there.", "seconds": 3.0, "criteria": [AT_THE_END]}
FORWARD = 'EPISODE_SECONDS = 1.0\n\ndef reward(s, p, mem):\n    return {"secret_term": s.joint("slider")}\n'
BACKWARD = FORWARD.replace('s.joint("slider")', '-s.joint("slider")')
ROLES = {
    "criteria": "You turn a person's wish",
    "reward": "You write rewards",
    "correction": "A robot is being trained to do",
    "triage": "You triage a",
    "video": "You are the video judge",
    "sketch": "You check a sketch",
    "synthesizer": "Two judges disagree",
}


def rewards(*sources, edit="initial"):
    candidates = [{"edit": edit, "rationale": "Pay for position.", "source": source} for source in sources]
    return answer({"analysis": "It must push.", "candidates": candidates})


def sighting(name="at_end", rating="met"):
    return {"name": name, "seen": f"It looks {rating}.", "times": [2.5], "rating": rating}


def seen(*sightings, veto=None):
    return answer(
        {"description": "The cart slides.", "sightings": list(sightings or [sighting()]), "veto": veto}
    )


class Cast:
    """Answers each agent from a list of its own, and keeps what each was sent."""

    def __init__(self, **scripts):
        self.scripts = {"criteria": [answer(CRITERIA)], "reward": [rewards(FORWARD)]} | scripts
        self.asked = {role: [] for role in ROLES}

    def __call__(self, request):
        text = json.dumps(request, ensure_ascii=False)
        role = next(role for role, opening in ROLES.items() if opening in text)
        self.asked[role].append(text)
        script = self.scripts.get(role, [])
        return script.pop(0) if script else status(400, f"No reply is scripted for the {role} agent")


def once(kind, action):
    """A listener that acts on the first event of a kind, as a person in another process would."""
    waiting = [action]

    def listener(session, event):
        if isinstance(event, kind) and waiting:
            waiting.pop()(session.id)

    return listener


def history_of(summary):
    with Store() as store:
        return store.history(summary.id)


@pytest.fixture
def short_rungs(monkeypatch):
    ppo = PRESETS[ENV].ppo.changed({"n_envs": 32})
    monkeypatch.setitem(PRESETS, ENV, Preset(ppo=ppo, rung_steps=4 * ppo.steps_per_update))


@pytest.fixture
def serve(monkeypatch):
    with ExitStack() as stack:

        def start(cast, server_type=OpenAIServer):
            server = stack.enter_context(server_type(cast))
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            return server

        yield start


@pytest.fixture
def run(serve, short_rungs, monkeypatch):
    """Runs a session against a cast. It renders nothing unless the cast has a video judge."""

    def start(cast, server_type=OpenAIServer, intent=INTENT, **options):
        if "video" not in cast.scripts:
            monkeypatch.setenv("MUJOCO_GL", "disable")
            options.setdefault("vision_model", "none")
        return p2p.run(
            intent, env=ENV, model=serve(cast, server_type).model, **{"cores": 1, "triage": "off"} | options
        )

    return start
