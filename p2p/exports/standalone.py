"""Writes a script that builds a policy's inputs in plain Gymnasium, where p2p is not installed."""

import ast
import io
import tokenize
from collections.abc import Iterator
from dataclasses import asdict
from importlib.resources import files
from string import Template

from p2p.envs.catalog import PACKED, Env
from p2p.envs.isaac.tasks import TaskInfo, task_folder

# Renamed, so that the copies never meet an installed p2p of another version.
PACKAGE = "p2p_copy"

# What standalone_simulator.txt calls, for each kind of robot but Gymnasium's own.
_MJCF = '''\
def open_simulator():
    """The robot packed beside this file."""
    from p2p_copy.envs.catalog import Env

    model = Path(__file__).absolute().with_name(ENV_KWARGS["xml_file"])
    return Env(ENV_ID, {"xml_file": str(model)}, CONDITIONS).open(1)


def copy_data(simulator):
    """A copy of the simulation's MjData."""
    return simulator.batch.get_data(0)
'''
_MODULE = '''\
def open_simulator():
    """Your own environment, imported from the current folder or PYTHONPATH. MODEL_FILE names its parts."""
    from p2p_copy.envs.conditions import Conditions
    from p2p_copy.envs.gym.code import make
    from p2p_copy.envs.gym.model import load_gym
    from p2p_copy.envs.gym.simulator import GymSimulator
    from p2p_copy.envs.simulator import SimOptions

    loaded = load_gym(Path(__file__).absolute().with_name(MODEL_FILE)).under(Conditions(**CONDITIONS))
    options = SimOptions(1, seed=0, threads=1, stock=False, state=True, quick=False, training=False)
    return GymSimulator(loaded, options, make(ENV_ID, ENV_KWARGS, None))


def copy_data(simulator):
    """A copy of the simulation's MjData."""
    return simulator.batch.get_data(0)
'''
_ISAAC = '''\
def open_simulator():
    """The Isaac Lab task, with none of its own terminations."""
    from p2p_copy.envs.isaac.simulator import IsaacSimulator
    from p2p_copy.envs.isaac.tasks import TaskInfo

    return IsaacSimulator(TaskInfo.from_json(TASK_INFO), 1, seed=0, stock=False)


def copy_data(simulator):
    from types import SimpleNamespace

    return SimpleNamespace(qpos=simulator.read("qpos")[0], qvel=simulator.read("qvel")[0])
'''


def observation_script(
    env: Env,
    reward: str,
    seconds: float | None,
    policy_file: str,
    controller_file: str | None = None,
    model_file: str = PACKED,
) -> str:
    template = Template(_text("standalone.txt"))
    values: dict[str, object] = {
        "env_id": env.id,
        "kwargs": env.kwargs,
        "seconds": seconds,
        "policy_file": policy_file,
    }
    values |= {"controller_file": controller_file, "conditions": asdict(env.conditions) | {"clip": None}}
    shown = {name: repr(value) for name, value in values.items()} | {"reward": _literal(_renamed(reward))}
    shown["environment"], shown["install"] = _environment(env, model_file)
    modules = {PACKAGE: ""}
    _gather(template.substitute(shown, modules=""), modules)
    _gather(_renamed(reward), modules)
    entries = "".join(f"    {name!r}: {_literal(source)},\n" for name, source in sorted(modules.items()))
    return template.substitute(shown, modules=entries)


def _environment(env: Env, model_file: str) -> tuple[str, str]:
    """The code that defines `make_env`, and the command that installs what it needs."""
    if env.backend.name == "isaac":
        info = TaskInfo.load(task_folder(env.id, env.kwargs)).to_json()
        code = f"TASK_INFO = {info!r}\n\n\n{_ISAAC}\n\n{_text('standalone_simulator.txt')}"
        return code, "pip install platformdirs onnxruntime      in Isaac Lab 3's interpreter"
    if env.is_module:
        code = f"MODEL_FILE = {model_file!r}\n\n\n{_MODULE}\n\n{_text('standalone_simulator.txt')}"
    elif env.is_own:
        code = f"{_MJCF}\n\n{_text('standalone_simulator.txt')}"
    else:
        code = _text("standalone_gymnasium.txt")
    return code, 'pip install "gymnasium[mujoco]" "mujoco>=4.2" torch onnxruntime'


def _text(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _gather(source: str, modules: dict[str, str]) -> None:
    """Add the modules of ours that `source` imports, and those that they do."""
    for name in _imports(source):
        package, *parts = name.split(".")
        if package != PACKAGE:
            continue
        for depth, part in enumerate(parts):
            module, place = ".".join([package, *parts[: depth + 1]]), files("p2p").joinpath(*parts[:depth])
            options = (place / f"{part}.py", place / part / "__init__.py")
            if module not in modules and (found := [file for file in options if file.is_file()]):
                modules[module] = _renamed(found[0].read_text("utf-8"))
                _gather(modules[module], modules)


def _imports(source: str) -> Iterator[str]:
    """Dotted names, whose last part may be a member of a module."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _renamed(source: str) -> str:
    """Strings and comments stay as they are."""
    lines = source.split("\n")
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(source).readline))):
        if (token.type, token.string) == (tokenize.NAME, "p2p"):
            (row, start), (_, end) = token.start, token.end
            lines[row - 1] = lines[row - 1][:start] + PACKAGE + lines[row - 1][end:]
    return "\n".join(lines)


def _literal(text: str) -> str:
    """A string literal that stays readable, whatever the text holds."""
    # After a double quote, repr always encloses in single quotes, and escapes those within.
    escaped = "\n".join(repr(f'"{line}')[2:-1] for line in text.split("\n"))
    return f"'''\\\n{escaped}'''"
