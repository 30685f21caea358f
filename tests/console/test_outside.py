import socket
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from p2p.console import openpi, saved_episodes
from p2p.console.key_mapping import PRESETS, KeyMapping
from p2p.console.messages import Begin
from p2p.console.openpi import PolicyServerError, checked_address
from p2p.console.policies import SetupError
from p2p.runner.episodes import Recording
from tests.console.helpers import SHOVE, STEPS, act, begun, measured, openpi_server, stalling_server

ALONE = {"critic": None, "pictures": False}


def test_a_server_s_chunks_are_played_until_control_changes(ctx):
    asked = []

    def infer(observation):
        asked.append(observation)
        return {"actions": len(asked) / 10 + np.arange(3.0)[:, None] / 100, "value": np.float32(len(asked))}

    with openpi_server(infer, {"state_dim": 4, "action_dim": 1}) as address:
        console = act(
            begun(ctx, policy=address, critic=address, pictures=False), 4, "intervene", SHOVE, 1, "abandon", 2
        )
        recording = console.episode.recording
        np.testing.assert_allclose(
            recording.column("action")[1:, 0], [0.1, 0.11, 0.12, 0.2, 0.3, 0.31], rtol=1e-6
        )
        assert console.episode.values == [1, None, None, 2, 3, None, None]
        assert asked[1]["prompt"] == "keep the pole balanced for 2 seconds"
        np.testing.assert_allclose(
            asked[1]["observation/state"], recording.frames[3]["observation"][0], rtol=1e-6
        )
        act(console, "save").release()
    assert ctx.session.summary().saved_episodes[0].server == address


@pytest.mark.parametrize(
    ("reply", "metadata", "cause"),
    [
        (
            {"actions": np.zeros((10, 7))},
            {},
            r"actions of shape \(10, 7\), but InvertedPendulum-v5 takes \(1,\)",
        ),
        ({"actions": np.zeros((0, 1))}, {}, r"actions of shape \(0, 1\)"),
        ({"actions": [float("nan")]}, {}, "not finite"),
        ({"actions": "left"}, {}, "not an array of numbers"),
        ({"action": [0.0]}, {}, "no `actions`, only: action"),
        ([0.0], {}, "does not speak the openpi protocol"),
        (b"\xc1", {}, "does not speak the openpi protocol"),
        ({}, {"state_dim": 14}, r"`state_dim` of 14, but InvertedPendulum-v5's observation has shape \(4,\)"),
        (None, {}, r"failed: ValueError: .*from 17.* It was sent `observation/state` of shape \(4,\)"),
    ],
)
def test_a_mismatch_is_named_and_the_live_episode_is_kept(ctx, reply, metadata, cause):
    def infer(observation):
        return np.zeros((1, 17)) @ observation["observation/state"] if reply is None else reply

    console = act(begun(ctx), 2)
    with openpi_server(infer, metadata) as address, pytest.raises(PolicyServerError, match=cause):
        console.handle(Begin(setup=console.progress(0).setup.model_copy(update=ALONE | {"policy": address})))
    assert act(console, 1).episode.recording.steps == 3


def test_a_server_that_dies_is_reported_and_the_episode_goes_on_once_it_is_back(ctx):
    with openpi_server(lambda observation: {"actions": [0.5]}) as address:
        console = act(begun(ctx, policy=address, **ALONE), 2)
    with pytest.raises(PolicyServerError, match="has closed the connection"):
        act(console, 1)
    with pytest.raises(PolicyServerError, match="cannot be reached"):
        act(console, 1)
    with openpi_server(lambda observation: {"actions": [-0.5]}, port=urlsplit(address).port):
        assert act(console, 1).episode.recording.column("action")[1:, 0].tolist() == [0.5, 0.5, 0.5, -0.5]


def test_a_server_that_never_answers_is_given_up_on(ctx, monkeypatch):
    monkeypatch.setattr(openpi, "REPLY_SECONDS", 0.1)
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        pytest.raises(PolicyServerError, match=r"not answered|timed out"),
    ):
        begun(ctx, policy=f"127.0.0.1:{mute.getsockname()[1]}", **ALONE)


def test_an_outside_critic_is_asked_ten_times_a_second_and_its_failure_stops_nothing(ctx):
    with openpi_server(lambda observation: {"value": observation["observation/state"][:1]}) as address:
        console = act(begun(ctx, critic=address, pictures=False), 4)
        positions, values = console.episode.recording.column("qpos")[:, 0], console.episode.values
        assert values[::2] == pytest.approx(positions[::2]) and values[1::2] == [None, None]
        expected = values[:-1]
        assert saved_episodes.critic_values(ctx, act(console, "save").saved[0], address, False) == expected
    assert "closed the connection" in act(console, 4).episode.critic_fault


def test_a_late_critic_holds_up_no_step_and_its_answer_goes_to_its_own_frame(ctx, monkeypatch):
    monkeypatch.setattr("p2p.console.episode.CRITIC_SECONDS", 0)
    with stalling_server() as critic:
        episode = act(begun(ctx, critic=critic.address, pictures=False), 5).episode
        assert episode.values == [None] * 6
        critic.answering.set()
        while episode.critic_behind is not None:
            episode.poll_critic()
        assert episode.values == [7] + [None] * 5 and len(critic.asked) == 1


def test_a_model_gets_its_own_keys_live_and_when_takeovers_are_measured(ctx):
    mapping, asked = "arm > joints = qpos[1:]\n\narm > speeds = qvel\ntask = prompt", []
    mapping += "\nleft out = observation.images.main"
    with openpi_server(lambda seen: asked.append(seen) or {"actions": [0.1]}, {"state_dim": 9}) as address:
        episode = measured(ctx, "intervene", SHOVE, 1, "accept", policy=address, mapping=mapping, **ALONE)
        asked.clear()
        saved_episodes.measure_takeovers(ctx, episode.number)
    first, [sent] = Recording.load(ctx.session.episode_folder(1)).frames[0], asked
    assert set(sent) == {"arm", "task"} and sent["task"] == ctx.session.history.request.intent
    np.testing.assert_allclose(sent["arm"]["joints"], first["qpos"][0, 1:], rtol=1e-6)
    np.testing.assert_allclose(sent["arm"]["speeds"], first["qvel"][0], rtol=1e-6)
    assert episode.differences[0].outcomes


def test_a_takeover_that_is_measured_late_is_judged_against_the_policy_alone(ctx):
    with openpi_server(lambda seen: {"actions": np.zeros((STEPS, 1))}) as address:
        episode = measured(ctx, "intervene", 1, "accept", STEPS - 1, policy=address, **ALONE)
        assert episode.judged(1) and not episode.scores[1].alone
        saved_episodes.measure_takeovers(ctx, episode.number)
    assert episode.scores[1].alone == episode.judged(1)


@pytest.mark.parametrize(
    ("preset", "shapes"),
    [
        (
            "LIBERO",
            {"observation/state": (30,)}
            | dict.fromkeys(["observation/image", "observation/wrist_image"], (224, 224, 3)),
        ),
        (
            "DROID",
            {"observation/joint_position": (7,), "observation/gripper_position": (1,)}
            | dict.fromkeys(
                ["observation/exterior_image_1_left", "observation/wrist_image_left"], (224, 224, 3)
            ),
        ),
        ("ALOHA", {"state": (14,), "images": {"cam_high": (3, 224, 224)}}),
    ],
)
def test_a_preset_has_the_shapes_that_openpi_s_transform_reads(preset, shapes):
    def shape(value):
        return {key: shape(v) for key, v in value.items()} if isinstance(value, dict) else np.shape(value)

    frame = {"observation": np.zeros((1, 30)), "qpos": np.zeros((1, 16))}
    sent = KeyMapping(PRESETS[preset]).observation(frame, "lift", lambda camera: Image.new("RGB", (8, 6)))
    assert shape(sent) == shapes | {"prompt": ()}


@pytest.mark.parametrize(
    "line",
    [
        "qpos",
        "= qpos",
        "b = joints",
        "b = qpos[1]",
        "b = qpos[0:3]",
        "b = qpos[2:]",
        "b = qpos CHW",
        "b = prompt[0:1]",
        "b = observation.commands",
        "a = qpos",
        "a > b = qpos",
    ],
)
def test_a_bad_line_of_a_mapping_is_named(line):
    with pytest.raises(SetupError, match="Line 2") as refusal:
        KeyMapping(f"a = prompt\n{line}").observation({"qpos": np.zeros((1, 2))}, "", None)
    assert refusal.value.field == "mapping"


@pytest.mark.parametrize(
    "text", ["", "http://localhost:1", "ws://", "ws://a b", "ws://localhost:x", "ws://me:pw@localhost"]
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(PolicyServerError, match="address"):
        checked_address(text)
