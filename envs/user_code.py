"""Runs source text that reads a `State` or an `Episode`, and says on which line it went wrong."""

import io
import itertools
import linecache
import os
import sys
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

NO_COMPILING = "TORCHDYNAMO_DISABLE"
JIT_ADVICE = "TorchScript cannot run this. Remove torch.jit: plain torch code gives the same values."
_loads = itertools.count(1)


class CodeError(Exception):
    """A fault in reward or judge code. The message is written for its author."""


def _lines(source: str) -> list[str]:
    """As Python counts them. `str.splitlines` also breaks at form feeds and Unicode's separators."""
    return io.StringIO(source, newline=None).readlines()


def quote_line(source: str, filename: str, line: int) -> str:
    lines = _lines(source)
    return f"{filename} line {line}" + (f", `{lines[line - 1].strip()}`" if 0 < line <= len(lines) else "")


class UserCode:
    """Only for use inside a confined job.

    The text becomes a module like an imported one, since `dataclasses`, `pickle`, `inspect` and TorchScript
    look up a definition's module and source. Each load has its own name: TorchScript defines a class once.
    """

    def __init__(self, source: str, filename: str) -> None:
        self.source, self.filename = source, filename
        module = ModuleType(f"p2p_{filename.removesuffix('.py')}_{next(_loads)}")
        module.__file__, sys.modules[module.__name__] = filename, module
        weakref.finalize(self, sys.modules.pop, module.__name__, None)
        self.names: dict[str, Any] = vars(module)
        self._cached_source = (len(source), None, _lines(source), filename)
        with self.blamed():
            exec(compile(source, filename, "exec"), self.names)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn whatever the code raises into a `CodeError` that quotes its line."""
        linecache.cache[self.filename] = self._cached_source
        try:
            with _uncompiled():
                yield
        except (CodeError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self.filename]
            message = str(error)
            if isinstance(error, SyntaxError) and error.filename == self.filename:
                lines, message = [error.lineno], error.msg
            elif any(f"torch{os.sep}jit{os.sep}" in frame.filename for frame in frames):
                message = f"{message.strip()}\n{JIT_ADVICE}"
            where = quote_line(self.source, self.filename, lines[-1] or 0) if lines else self.filename
            raise CodeError(f"{where}: {type(error).__name__}: {message}") from error


@contextmanager
def _uncompiled() -> Iterator[None]:
    """`torch.compile` leaves functions as they are. It would need a C++ compiler, and minutes in each job."""
    ours = NO_COMPILING not in os.environ
    os.environ.setdefault(NO_COMPILING, "1")
    try:
        yield
    finally:
        if ours:
            os.environ.pop(NO_COMPILING, None)
