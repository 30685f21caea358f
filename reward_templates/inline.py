"""Copies a skill's lambdas into a reward file, so that the file stands alone and can be read and edited.

Whatever does not depend on the state is worked out, and written as a constant.
"""

import ast
import copy
import inspect
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from p2p.reward_templates.goal import Refusal

if TYPE_CHECKING:
    from torch import Tensor

    from p2p.reward_templates import terms
    from p2p.reward_templates.stages import StagedState
else:  # skills only name these, and torch takes seconds to import
    Tensor = StagedState = terms = None

__all__ = ["Expression", "Param", "StagedState", "Tensor", "quoted", "remember", "source_of", "terms"]

Expression = Callable[["StagedState"], "Tensor"]
"""A lambda of `s`, or a function of `s` that is one `return`. It may call `terms` and other such
functions."""
LIVE = ("s", "terms")
_SOURCES: dict[str, bytes] = {}


class Param(float):
    """A number that the file reads from `PARAMS`."""

    name: str


def remember(file: str | Path) -> bytes:
    """Call it as a file is loaded, since an upgrade or an edit moves its lambdas."""
    _SOURCES[str(file)] = source = Path(file).read_bytes()
    return source


def source_of(expression: Expression, readings: Mapping[str, str]) -> str:
    """`readings` has the text to write in place of some attributes of `s`."""
    return quoted(ast.unparse(_Inliner(expression, readings).body))


def quoted(code: str) -> str:
    """With double quotes, where that cannot change its meaning."""
    return code if '"' in code or "\\" in code else code.replace("'", '"')


class _Inliner(ast.NodeTransformer):
    def __init__(self, function: Any, readings: Mapping[str, str]) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self._scope = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
        self._readings, code = readings, function.__code__
        self.body = self.visit(
            copy.deepcopy(_body(code, _SOURCES.get(code.co_filename) or remember(code.co_filename)))
        )

    def visit(self, node: ast.AST) -> Any:
        if (
            isinstance(node, ast.expr)
            and not isinstance(node, ast.Slice | ast.Starred)
            and self._is_known(node)
        ):
            return _parsed(repr(_tidy(self._value(node))))
        return super().visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        value = self._scope.get(node.id)
        return _parsed(f"p[{value.name!r}]") if isinstance(value, Param) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id == "s" and node.attr in self._readings:
            return _parsed(self._readings[node.attr])
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        return self.visit(node.body if self._value(node.test) else node.orelse)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and isinstance(
            called := self._scope.get(node.func.id), FunctionType
        ):
            return _Inliner(called, self._readings).body
        arguments: list[ast.expr] = []
        for argument in node.args:
            if isinstance(argument, ast.Starred) and self._is_known(argument.value):
                arguments += map(ast.Constant, self._value(argument.value))
            else:
                arguments.append(self.visit(argument))
        function = node.func if isinstance(node.func, ast.Name) else self.visit(node.func)
        return ast.Call(function, arguments, [self.visit(keyword) for keyword in node.keywords])

    def _is_known(self, node: ast.expr) -> bool:
        parts = list(ast.walk(node))
        names = [part.id for part in parts if isinstance(part, ast.Name)]
        live = any(name in LIVE or isinstance(self._scope.get(name), Param) for name in names)
        return bool(names) and not live and not any(isinstance(part, ast.Slice) for part in parts)

    def _value(self, node: ast.expr) -> Any:
        return eval(compile(ast.Expression(node), "<skill>", "eval"), self._scope)


def _parsed(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


def _tidy(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_tidy(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value


@cache
def _body(code: CodeType, source: bytes) -> ast.expr:
    """Two lambdas may share a line, so it is found by where its instructions are."""
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and (c or d)]
    found = [
        body
        for node in ast.walk(_tree(source))
        if (body := _returned(node))
        and node.lineno == code.co_firstlineno  # type: ignore[attr-defined]
        and any(
            (body.lineno, body.col_offset) <= a and b <= (body.end_lineno, body.end_col_offset)
            for a, b in spans
        )
    ]
    if not found or list(inspect.getargs(code).args) != ["s"]:
        raise Refusal(
            f"{code.co_filename}, line {code.co_firstlineno}: a term must be a lambda of `s` alone, "
            "or a function of `s` that is one `return`."
        )
    return found[0]


def _returned(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Lambda():
            return node.body
        case ast.FunctionDef(body=[ast.Return(value)] | [ast.Expr(ast.Constant()), ast.Return(value)]):
            return value
    return None


@cache
def _tree(source: bytes) -> ast.Module:
    return ast.parse(source)
