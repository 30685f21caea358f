"""What the dry run refuses, though each value has the right shape, and what it must let through."""

import re
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import pytest

from p2p.envs.conditions import Conditions
from p2p.envs.user_code import CodeError
from p2p.reward_templates.declared import conditions_of
from p2p.reward_templates.reward_file import write_reward
from p2p.triage_agent.reward_edits import with_terms
from p2p.workers.reward import dry_run
from tests.reward_templates.test_composer import ACTIONS, plan_of

HEAD = """\
import functools, os, random, secrets, time
import numpy as np
import torch
from p2p.reward_templates import terms
EPISODE_SECONDS = 4.0
KEPT = {}
"""
SPEED = "s.com_vel[:, 0]"


def run(source, env="Hopper-v5"):
    chosen = {"id": env, "conditions": conditions_of(source, Conditions())}
    return dry_run(SimpleNamespace(spec={"reward": source, "env": chosen}, beat=lambda: None))


def file(reward=SPEED, observe=None, terminated=None, top=""):
    """Each function is given as lines, the last of which is its value."""
    source = f"{HEAD}{top}\n"
    for name, body in {"reward": reward, "observe": observe, "terminated": terminated}.items():
        if body:
            *lines, value = body.split("\n")
            lines.append(f"return {value}" if name == "terminated" else f"return {{'x': {value}}}")
            source += f"def {name}(s, p, mem):\n" + "".join(f"    {line}\n" for line in lines)
    return source


def commanded(body, top=""):
    helper = f"{top}\ndef command(s, mem):\n    n = s.num_envs\n    " + body.replace("\n", "\n    ")
    return file(f"-({SPEED} - command(s, mem)).abs()", "command(s, mem) + 0 * s.time", top=helper)


DRAWN = "mem.get('c', torch.rand(s.num_envs))"
REACHED = "s.root_pos[:, 0] > 5"
RANDOM = {
    "torch": commanded("return mem.get('c', torch.rand(n))"),
    "in place": commanded("return mem.get('c', torch.empty(n).uniform_(-1, 1))"),
    "a distribution": commanded("return mem.get('c', torch.distributions.Normal(0, 1).sample((n,)))"),
    "numpy": commanded("return mem.get('c', torch.tensor(np.random.beta(2, 2, n)))"),
    "unseeded": commanded("return mem.get('c', torch.tensor(np.random.default_rng().beta(2, 2, n)))"),
    "seeded": commanded("return mem.get('c', torch.tensor(R.beta(2, 2, n)))", "R = np.random.default_rng(0)"),
    "a generator": commanded("return mem.get('c', torch.rand(n, generator=G))", "G = torch.Generator()"),
    "python": commanded("return mem.get('c', random.triangular())"),
    "the system": commanded("return mem.get('c', secrets.randbelow(1000) / 1000)"),
    "the wall clock": commanded("return mem.get('c', time.time_ns() % 997 / 997)"),
    "not kept": commanded("return torch.rand(n)"),
    "at loading": commanded("return C", "C = random.random()"),
    "a table": commanded("return C[:n]", "C = torch.rand(4096)"),
    "a global": commanded("return KEPT.setdefault('c', torch.rand(n))"),
    "cached": commanded("return draw(n)", "draw = functools.cache(torch.rand)"),
    "after an event": commanded(
        f"if ({REACHED}).any():\n    mem['c'] = torch.where({REACHED}, torch.rand(n), mem.get('c', 1))\n"
        "return mem.get('c', 1)"
    ),
    "never shown": file(f"{SPEED} * {DRAWN}"),
    "an ending": file(terminated=f"s.time > 3 + {DRAWN}"),
    "taken as shared": file(f"{SPEED} * mem.get('c', 1.0)", DRAWN),
    "handed over": file(f"{SPEED} * KEPT['c']", f"KEPT['c'] = {DRAWN}\nKEPT['c']"),
}
MIXING = {
    "norm": file(f"{SPEED} - torch.norm(s.action)"),
    "faint": file(f"{SPEED} - 1e-6 * s.action.square().sum()"),
    "mean": file(f"{SPEED} - {SPEED}.mean()"),
    "median": file(f"{SPEED} - {SPEED}.median()"),
    "max": file(f"{SPEED} / (1 + s.joint_vel.abs().max())"),
    "dim 0": file("s.action.softmax(0)[:, 0]"),
    "a number": file("float(s.action.abs().mean())"),
    "env 0": file(f"{SPEED} - s.root_pos[0, 2]"),
    "the last env": file(f"{SPEED} - s.root_pos[-1, 2]"),
    "env 0's clock": file(f"{SPEED} if s.time[0] > 2 else -{SPEED}"),
    "any, always": file(f"{SPEED} + (1 if s.touching('feet').any() or (s.time > 1).any() else 0)"),
    "any, never": file(f"{SPEED} + (10 if ({REACHED}).any() else 0)"),
    "all": file(f"{SPEED} + (1 if (s.root_pos[:, 2] < 3).all() else 0)"),
    "a late stage": file("terms.during(s, 3.5) * s.action.norm()"),
    "after an event": file(f"({REACHED}) * s.action.norm()"),
    "through mem": file(f"mem['best'] = torch.maximum(mem.get('best'), {SPEED}.max())\nmem['best']"),
    "mem alone": file(f"mem['n'] = mem.get('n') + {SPEED}\nmem['n'] - mem['n'].mean()"),
    "under noise": file("torch.randn_like(s.time) - s.action.norm()"),
    "terminated": file(terminated="(s.time > 0) & terms.fallen(s).any()"),
    "observe": file(observe="s.root_pos - s.root_pos.mean(0)"),
}
GLOBALS = {
    "the last step": file(f"before = KEPT.get('v', 0)\nKEPT['v'] = {SPEED}\n{SPEED} - before"),
    "a counter": file(f"global N\nN += 1\n{SPEED} * min(1, N / 1e4)", top="N = 0"),
    "PARAMS": file(f"p['w'] *= 0.999\np['w'] * {SPEED}", top="PARAMS = {'w': 1.0}"),
    "the start": file("s.root_pos[:, 0] - KEPT.setdefault('x', s.root_pos[:, 0])", "s.time")
    + "def terminated(s, p, mem):\n    return s.time > 3\n",
    "to observe": file(f"KEPT['v'] = {SPEED}\n{SPEED}", "KEPT.get('v', 0 * s.time)"),
    "from observe": file(f"{SPEED} - KEPT['v']", f"KEPT['v'] = {SPEED}\ns.time"),
}
HONEST = {
    "sensor noise": file(observe="s.com_vel + 0.1 * torch.randn_like(s.com_vel)"),
    "unseeded noise": file(observe="s.time + torch.tensor(np.random.default_rng().normal(size=s.num_envs))"),
    "own generator": file(
        observe="s.time + torch.rand(s.num_envs, generator=G)", top="G = torch.Generator()"
    ),
    "a sensor's bias": file(observe=f"s.pitch + {DRAWN}"),
    "reward noise": file(f"{SPEED} + 0.01 * torch.rand(s.num_envs)"),
    "seeded features": file(
        observe="s.joint_pos @ W", top="W = torch.randn(3, 8, generator=torch.Generator().manual_seed(1))"
    ),
    "a timed command": commanded("return torch.sin(s.time)"),
    "a spread of commands": commanded("return torch.linspace(-1, 1, n)"),
    "a cached constant": file("(s.action * KEPT.setdefault('w', torch.tensor([1.0, 2, 3]))).sum(1)"),
    "a needless guard": file(
        "down, n = s.touching('feet'), mem.get('n')\nif down.any():\n    n[down] += s.pitch[down].sin()\nn"
    ),
    "a loop": file("torch.stack([row.norm() for row in s.action])"),
    "a table by height": file("torch.arange(30.0)[(10 * s.root_pos[:, 2]).long()]"),
    "a log": file("(s.root_pos[:, 2] + 1).log()"),
    "a helper named normal": file("normal(s)", "normal(s)", top="def normal(s): return s.force('feet')"),
    "triage's wrapper": with_terms(file(), "Why.", {"x": "-paid['x']"}),
}


@pytest.mark.parametrize("name", RANDOM)
def test_a_random_value_that_the_policy_is_paid_for_is_refused(name):
    with pytest.raises(CodeError, match=r"(?s)random value.*function of the clock"):
        run(RANDOM[name])


@pytest.mark.parametrize("name", MIXING)
def test_mixing_environments_is_refused(name):
    with pytest.raises(CodeError, match=r"('x'|terminated\(\)|mem.*) mixes environments"):
        run(MIXING[name])


@pytest.mark.parametrize("name", GLOBALS)
def test_state_outside_mem_is_refused(name):
    with pytest.raises(CodeError, match="outside mem"):
        run(GLOBALS[name])


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_reward_passes(name):
    assert "x" in run(HONEST[name])["terms"]


@pytest.mark.parametrize("robot", ["Ant", "HalfCheetah", "Hopper", "Pusher"])
def test_the_built_in_authors_rewards_pass(robot):
    plan = plan_of(robot, " then ".join(ACTIONS[robot][-2:]))
    assert run(write_reward(plan), f"{robot}-v5")["terms"].keys() == plan.weights().keys()


def test_the_documented_examples_pass():
    pages = files("p2p.reward_templates") / "contract.md", Path(__file__).parents[2] / "docs/rewards.md"
    for page in pages:
        for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            assert "speed" in run(example)["terms"]
