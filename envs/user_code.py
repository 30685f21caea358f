"""Runs source text that reads a `State` or an `Episode`, and says on which line it went wrong."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class CodeError(Exception):
    """A fault in reward or judge code. The message is written for its author."""


def quote_line(source: str, filename: str, line: int) -> str:
    lines = source.splitlines()
    return f"{filename} line {line}" + (f", `{lines[line - 1].strip()}`" if 0 < line <= len(lines) else "")


class UserCode:
    """Only for use inside a confined job."""

    def __init__(self, source: str, filename: str) -> None:
        self.source, self.filename = source, filename
        self.names: dict[str, Any] = {"__name__": filename.removesuffix(".py")}
        with self.blamed():
            exec(compile(source, filename, "exec"), self.names)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn whatever the code raises into a `CodeError` that quotes its line."""
        try:
            yield
        except (CodeError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self.filename]
            message = str(error)
            if isinstance(error, SyntaxError) and error.filename == self.filename:
                lines, message = [error.lineno], error.msg
            where = quote_line(self.source, self.filename, lines[-1] or 0) if lines else self.filename
            raise CodeError(f"{where}: {type(error).__name__}: {message}") from error
