import ast
import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import p2p
from p2p.envs.catalog import Env
from p2p.exports.standalone import _literal, observation_script
from tests.exports.conftest import OBSERVING, PLAIN


def constants(script):
    assignments = (node for node in ast.parse(script).body if isinstance(node, ast.Assign))
    return {node.targets[0].id: ast.literal_eval(node.value) for node in assignments}


@pytest.mark.parametrize(("format", "name"), [("onnx", "hop.onnx"), ("sb3", "hop.zip")])
def test_extra_inputs_come_with_their_layout_and_a_script(observing, format, name, tmp_path):
    files = p2p.export(observing.id, format=format, out=tmp_path / name)

    assert [file.name for file in files] == [
        name,
        "hop_layout.json",
        "hop_obs.py",
        *["hop_standalone.onnx"] * (format == "onnx"),
    ]
    assert set(tmp_path.iterdir()) == set(files)
    layout = json.loads(files[1].read_text())
    assert {key: layout[key] for key in ("size", "obs")} == {
        "size": 16,
        "obs": [
            {"name": "Hopper-v5 observation", "start": 0, "size": 11},
            {"name": "clock", "start": 11, "size": 2},
            {"name": "touches", "start": 13, "size": 1},
            {"name": "force", "start": 14, "size": 1},
            {"name": "élan", "start": 15, "size": 1},
        ],
    }
    script = constants(files[2].read_text("utf-8"))
    assert script["POLICY_FILE"] == name
    assert script["REWARD"] == OBSERVING.replace("from p2p.", "from p2p_copy.")


def test_the_script_reproduces_the_evaluation_without_p2p(observing, tmp_path, without_p2p):
    p2p.export(observing.id, format="onnx", out=tmp_path / "hop.onnx")
    p2p.export(observing.id, format="trajectory", out=tmp_path / "episodes.npz")
    printed = without_p2p(f"""
import numpy as np
import hop_obs

env, policy, episodes = hop_obs.make_env(), hop_obs.load_policy("hop.onnx"), []
for seed in {observing.evaluation_seeds[:2]}:
    (obs, _), done, rows = env.reset(seed=seed), False, []
    while not done:
        rows.append([*env.unwrapped.data.qpos, *policy(obs), obs[13]])
        obs, _, terminated, truncated, _ = env.step(policy(obs))
        done = terminated or truncated
    episodes.append(rows)
np.save("replayed.npy", episodes)
hop_obs.main()
""")
    stored, replayed = np.load(tmp_path / "episodes.npz"), np.load(tmp_path / "replayed.npy")

    assert printed.startswith("75 steps")
    assert (replayed[:, -1, -1] > 5).all(), "the foot's contacts were counted"
    np.testing.assert_allclose(replayed[..., :6], stored["qpos"][:2], atol=1e-4)
    np.testing.assert_allclose(replayed[..., 6:9], stored["action"][:2], atol=1e-4)


def test_no_health_check_ends_the_scripts_episodes(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    reward, script = PLAIN + "def observe(s, p, mem):\n    return s.time\n", {"__name__": "pole_obs"}
    exec(observation_script(Env("InvertedPendulum-v5", {"frame_skip": 5}), reward, 2.0, "pole.onnx"), script)
    env = script["make_env"]()
    env.reset(seed=0)
    obs, _, terminated, truncated, _ = zip(*(env.step(env.action_space.high) for _ in range(20)), strict=True)

    assert abs(obs[-1][1]) > 1 and not any(terminated)
    assert truncated.index(True) == 19 and obs[-1][-1] == 2


@pytest.mark.parametrize(
    "line",
    [
        "from p2p.reward_templates import terms as t  # a remark",
        "from p2p.reward_templates import (\n    memory,\n    terms,\n)",
        "from p2p.reward_templates.terms import *",
        "import math, p2p.reward_templates.terms",
        "import torch; from p2p.reward_templates import terms",
        "def f():\n    from p2p.reward_templates \\\n        import terms",
    ],
)
def test_the_script_carries_what_the_reward_imports(line):
    script = constants(observation_script(Env("Hopper-v5"), line + PLAIN, 1.0, "hop.onnx"))

    assert "p2p_copy.reward_templates.terms" in script["MODULES"]
    assert script["REWARD"] == line.replace("p2p", "p2p_copy") + PLAIN


@given(st.text("'\"\\\n\r\t\x0c\x00$ né\u2028😀") | st.text())
def test_any_text_survives_as_a_literal(text):
    assert ast.literal_eval(_literal(text)) == text
