"""What a reward file asks of its environment. It is read from the text, so none of the file's code runs."""

import ast
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from p2p.envs.conditions import END_EFFECTOR, Conditions
from p2p.envs.errors import EnvError
from p2p.envs.mjcf.overrides import RandomiseTable

NAMES = ("COMMANDS", "COMMAND_SECONDS", "RANDOMISE")


def conditions_of(source: str, usual: Conditions) -> Conditions:
    """`usual`, with what the file declares. A name that the file itself reads is its own."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # the dry run says where
        return usual
    own = {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    found: dict[str, Any] = {}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name in NAMES and name not in own:
                    found[name] = _literal(name, value)
                elif name == "ACTIONS" and isinstance(value, ast.Constant):
                    found[name] = str(value.value).lower()
    try:
        asked = RandomiseTable.model_validate(found.get("RANDOMISE", {})).model_dump(
            mode="json", exclude_none=True
        )
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{key}: " for key in first["loc"][:1])
        raise EnvError(f"In RANDOMISE, {where}{first['msg'].removeprefix('Value error, ')}") from error
    return replace(
        usual,
        commands=usual.commands | found.get("COMMANDS", {}),
        command_seconds=found.get("COMMAND_SECONDS", usual.command_seconds),
        randomise=usual.randomise | asked,
        end_effector=usual.end_effector or found.get("ACTIONS") == END_EFFECTOR,
    )


def _literal(name: str, node: ast.expr) -> Any:
    kind = "a number" if name == "COMMAND_SECONDS" else "a dict"
    try:
        value = ast.literal_eval(node)
        if isinstance(value, dict) == (kind == "a dict"):
            return value
    except (ValueError, TypeError):
        pass
    raise EnvError(f"{name}, on line {node.lineno}, must be {kind}, written out with no names or sums in it.")
