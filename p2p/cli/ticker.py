"""Shows work under way: lines that stay and, on a terminal, a live panel below them."""

import time
from abc import ABC, abstractmethod
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.text import Text


class Ticker(ABC):
    def __init__(self, console: Console) -> None:
        """It draws the panel once, so call it last."""
        self._console, self._last_line = console, time.monotonic()
        self._live = Live(console=console, get_renderable=self._panel, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    @abstractmethod
    def _panel(self) -> RenderableType: ...

    def _print(self, line: Text) -> None:
        self._last_line = time.monotonic()
        self._console.print(line, soft_wrap=True)

    def _silent_for(self, seconds: float) -> bool:
        """A terminal has the panel, so it never is."""
        return not self._console.is_terminal and time.monotonic() - self._last_line > seconds
