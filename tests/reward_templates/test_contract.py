import re
from importlib.resources import files

import pytest
import torch

from p2p.envs.user_code import CodeError
from p2p.reward_templates.contract import Reward
from p2p.reward_templates.memory import Memory
from tests.envs.scripted import Script

FINE = "def reward(s, p, mem): return {'a': s.time}\n"


def state():
    """Four environments, at 0, 0.05, 0.1 and 0.15 s."""
    return Script("HalfCheetah-v5", 4).state()


def call(function, line, times=1):
    """The line is the file's fourth."""
    reward, memory = Reward(f"import sys, torch\n{FINE}def {function}(s, p, mem):\n    {line}"), Memory(4)
    method = reward.terms if function == "reward" else getattr(reward, function)
    return [method(state(), memory) for _ in range(times)][-1]


def test_the_example_in_the_contract_runs():
    text = files("p2p.reward_templates").joinpath("contract.md").read_text()
    reward, script = Reward(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]), Script("Hopper-v5", 2)
    script.com_vel[:, 0], script.action[1], script.time[1], script.part_tilt[1] = (2, 1), 1, 4, 2
    s = script.state()
    torch.testing.assert_close(reward.terms(s, Memory(2)), torch.tensor([[1, 0.5], [0, -0.05]]))
    assert reward.terminated(s, Memory(2)).tolist() == [False, True]
    assert reward.observe(s, Memory(2)).tolist() == [[0], [1]]
    assert (reward.term_names, reward.episode_seconds, reward.ppo) == (
        ["speed", "effort"],
        5,
        {"gamma": 0.99},
    )


def test_only_reward_is_needed():
    reward = Reward(FINE)
    assert (reward.params, reward.episode_seconds, reward.observes) == ({}, None, False)
    assert reward.terminated(state(), Memory(4)).tolist() == [False] * 4


def test_constants_bools_and_doubles_are_terms_too():
    rows = call("reward", "return {'a': 2, 'b': s.time > 0.07, 'c': s.time.double() * 0}")
    assert rows.dtype == torch.float32 and rows.tolist() == [[2] * 4, [0, 0, 1, 1], [0] * 4]


def test_terms_keep_their_first_order():
    line = "mem['n'] = mem.get('n') + 1; return {'a': 1, 'b': 2} if mem['n'][0] == 1 else {'b': 2, 'a': 1}"
    assert call("reward", line, times=2)[:, 0].tolist() == [1, 2]


def test_observe_joins_its_inputs():
    assert call("observe", "return {'late': s.time > 0.07, 'where': s.root_pos}").shape == (4, 4)
    assert call("observe", "return s.time").shape == (4, 1)


@pytest.mark.parametrize(
    ("function", "line", "message"),
    [
        ("reward", "return {'a': 1, 'b': (0.07 - s.time).sqrt()}", "term 'b' is nan at 0.10 s"),
        ("reward", "return {'a': 1 / s.time, 'b': -1 / s.time}", "term 'a' is inf at 0.00 s"),
        ("reward", "return {'a': float('nan')}", "term 'a' is nan"),
        ("reward", "return {'a': s.root_pos}", r"term 'a' must be .*\(4,\), not .*shape \(4, 3\)"),
        ("reward", "return {'a': s.time[:, None]}", r"term 'a' .*shape \(4, 1\)"),
        ("reward", "return {'a': s.action.sum()}", r"term 'a' .*shape \(\)"),
        ("reward", "return {'a': None}", "term 'a' .*NoneType"),
        ("reward", "return s.time", "must return a dict"),
        ("reward", "return {}", "must return a dict"),
        ("reward", "return {'a': s.altitude}", "line 4, `return .*Unknown field 'altitude'.*root_pos"),
        ("reward", "return {'a': s.touching('paw')}", "line 4.*Unknown part 'paw'.*bfoot"),
        ("reward", "return {'a': p['gain']}", "line 4.*KeyError: 'gain'"),
        ("reward", "return {'a': 1 if s.time > 0 else 0}", "line 4.*ambiguous"),
        ("reward", "s.root_pos[:, 2] += 1; return {'a': 1}", r"reward\(\) changed s.root_pos in place"),
        ("reward", "z = s.com_vel[:, 0]; z.abs_(); return {'a': z}", "changed s.com_vel in place"),
        ("reward", "s.pitch = 0", "line 4.*read-only"),
        ("reward", "return {'a': 1", "line 4.*SyntaxError"),
        ("reward", "sys.exit(0)", r"line 4, `sys.exit\(0\)`: SystemExit"),
        ("reward", "return reward(s, p, mem)", "line 4.*RecursionError"),
        ("reward", "mem['n'] = mem.get('n') + 1; return {str(mem['n']): 1}", "same named terms"),
        ("terminated", "return s.time", r"terminated\(\) must return bools.*float32"),
        ("terminated", "return False", r"terminated\(\) must return bools"),
        ("observe", "return {'x': s.part_pos}", "input 'x' must be a tensor"),
        ("observe", "return {'x': s.root_pos, 'y': 1 / s.time}", "input 'y' is inf"),
        ("observe", "mem['n'] = mem.get('n') + 1; return s.root_pos[:, : int(mem['n'][0])]", "same inputs"),
    ],
)
def test_a_fault_names_the_term_or_the_line(function, line, message):
    with pytest.raises(CodeError, match=message):
        call(function, line, times=2)


def test_a_fault_inside_a_library_term_is_traced_to_the_innermost_line_of_the_file():
    lines = [
        "from p2p.reward_templates import terms",
        "def gap(s):",
        "    return terms.distance(s, 'a', 'b')",
    ]
    reward = Reward("\n".join([*lines, "def reward(s, p, mem): return {'a': gap(s)}"]))
    with pytest.raises(CodeError, match=r"reward.py line 3, `return terms.distance"):
        reward.terms(state(), Memory(4))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "must define reward"),
        (FINE + "import no_such_module", "line 2.*ModuleNotFoundError"),
        (FINE + "raise SystemExit", "line 2.*SystemExit"),
        (FINE + "PARAMS = [1]", "PARAMS must be a dict"),
        (FINE + "EPISODE_SECONDS = 0", "EPISODE_SECONDS must be"),
        (FINE + "EPISODE_SECONDS = float('nan')", "EPISODE_SECONDS must be"),
        (FINE + "EPISODE_SECONDS = 2\nLATEST_START = 3", "LATEST_START must be"),
    ],
)
def test_a_bad_file_is_refused_on_loading(source, message):
    with pytest.raises(CodeError, match=message):
        Reward(source)


DOUBLE = "def double(x: torch.Tensor) -> torch.Tensor:\n    return 2 * x\n"
HELPERS = {
    "jit.script": "@torch.jit.script\n" + DOUBLE,
    "jit.trace": DOUBLE + "double = torch.jit.trace(double, torch.ones(4))",
    "a scripted module": (
        "class Double(torch.nn.Module):\n    def forward(self, x):\n        return 2 * x\n"
        "double = torch.jit.script(Double())"
    ),
    "a scripted class": (
        "@torch.jit.script\nclass Gain:\n    def __init__(self):\n        self.k = 2.0\n"
        "def double(x): return Gain().k * x"
    ),
    "compile": "@torch.compile(fullgraph=True)\n" + DOUBLE,
    "a dataclass": (
        "@dataclasses.dataclass\nclass Gain:\n    k: 'float' = 2.0\n"
        "def double(x): return pickle.loads(pickle.dumps(Gain())).k * x"
    ),
    "inspect": "def double(x):\n    return len(inspect.getsourcelines(double)[0]) * x",
    "autograd": (
        "@torch.enable_grad()\ndef double(x):\n    x = x.clone().requires_grad_()\n"
        "    return torch.autograd.grad(x.square().sum(), x, create_graph=True)[0]"
    ),
}


def with_helper(text):
    return f"import dataclasses, inspect, pickle, torch\n{text}\n" + FINE.replace("s.time", "double(s.time)")


@pytest.mark.parametrize("name", HELPERS)
def test_helpers_run_as_they_would_in_an_imported_file(name):
    for _ in range(2):
        paid = Reward(with_helper(HELPERS[name])).terms(state(), Memory(4)).numpy()
        assert paid[0] == pytest.approx([0, 0.1, 0.2, 0.3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@torch.jit.script\ndef double(x):\n    return x.nothing", r"(?s)line 2.*nothing.*Remove torch.jit"),
        ("torch.set_grad_enabled(False)", "set_grad_enabled.*Remove"),
        ("torch.set_default_dtype(torch.float64)", "set_default_dtype.*Remove"),
        ("double = abs\n@torch.inference_mode()", "inference_mode. Remove"),
        ("# a page break\f\ndouble = 1 / 0", "line 3, `double = 1 / 0`"),
    ],
)
def test_what_cannot_run_is_refused_with_the_fix(text, message):
    with pytest.raises(CodeError, match=message):
        Reward(with_helper(text)).terms(state(), Memory(4))
    assert torch.is_grad_enabled() and torch.get_default_dtype() == torch.float32
