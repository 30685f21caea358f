"""Writes a script that builds a policy's inputs in plain Gymnasium, where p2p is not installed."""

import re
from importlib.resources import files
from string import Template

from p2p.envs.catalog import Env

# Renamed, so that the copies never meet an installed p2p of another version.
PACKAGE = "p2p_copy"
IMPORT = re.compile(r"^\s*(?:from (p2p[\w.]*) import \(?([\w\s,*]+?)\)?$|import (p2p[\w.]*))", re.MULTILINE)


def observation_script(env: Env, reward: str, seconds: float | None, policy_file: str) -> str:
    template = files(__package__).joinpath("standalone.txt").read_text("utf-8")
    modules = {"p2p": ""}
    _gather(template.replace(PACKAGE, "p2p") + "\n" + reward, modules)
    entries = "".join(
        f"    {_renamed(name)!r}: {_literal(_renamed(source))},\n" for name, source in sorted(modules.items())
    )
    values = {"env_id": env.id, "kwargs": env.kwargs, "seconds": seconds, "policy_file": policy_file}
    shown = {name: repr(value) for name, value in values.items()}
    return Template(template).substitute(shown, reward=_literal(_renamed(reward)), modules=entries)


def _gather(source: str, modules: dict[str, str]) -> None:
    """Add the modules of ours that `source` imports, and those that they do."""
    for package, members, plain in IMPORT.findall(source):
        for name in (
            [plain]
            if plain
            else [package, *(f"{package}.{m.split()[0]}" for m in members.split(",") if m.strip())]
        ):
            parts = name.split(".")
            for depth in range(2, len(parts) + 1):
                module, place = ".".join(parts[:depth]), files("p2p").joinpath(*parts[1 : depth - 1])
                options = [
                    place.joinpath(f"{parts[depth - 1]}.py"),
                    place.joinpath(parts[depth - 1], "__init__.py"),
                ]
                if module not in modules and (found := [file for file in options if file.is_file()]):
                    modules[module] = found[0].read_text("utf-8")
                    _gather(modules[module], modules)


def _renamed(text: str) -> str:
    return re.sub(r"\bp2p(?=\.|$)", PACKAGE, text)


def _literal(text: str) -> str:
    """A string literal that stays readable, whatever the text holds."""
    escaped = "\n".join(
        repr(f'"{line}')[2:-1].replace("\\'", "'").replace("'", "\\'") for line in text.split("\n")
    )
    return f"'''\\\n{escaped}'''"
