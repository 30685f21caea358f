"""What the robot is asked to do, as a tree. Sentences, corrections and edits by hand all change this."""

from dataclasses import dataclass, field
from typing import Any

Options = dict[str, Any]
Range = tuple[float | None, float | None]


class Refusal(ValueError):
    """The built-in author does not understand the words, or the robot cannot do what they ask."""

    def __init__(self, reason: str, suggestion: str | None = None) -> None:
        offer = f'\nThe nearest sentence that it accepts is: "{suggestion}"' if suggestion else ""
        super().__init__(
            f"{reason}{offer}\n`p2p skills --env ID` lists what a robot can be asked. For anything else, "
            "use a model: set GEMINI_API_KEY or OPENAI_API_KEY, or pass --model provider:name."
        )
        self.reason, self.suggestion = reason, suggestion


@dataclass
class Action:
    """A skill, with the values of its parameters and the modifiers that were said of it."""

    skill: str
    options: Options = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict, compare=False)
    """Those that gave each option, and under "skill" those that named it."""


@dataclass(eq=False)
class Step:
    actions: list[Action]
    """Done at once."""
    label: str = ""
    """What the names of its criteria and terms end in. It stays when steps are added around it."""
    bounds: dict[str, Range] = field(default_factory=dict)
    """By criterion: those that a comparative or an edit by hand put in place of the skill's."""
    dropped: set[str] = field(default_factory=set)
    """The criteria that the person took away."""
    repeat: tuple[int, int] = (1, 1)
    """So many steps, ending with this one, are done so many times in all."""


@dataclass
class Goal:
    steps: list[Step] = field(default_factory=list)
    """Done in order."""
    added: list[dict[str, Any]] = field(default_factory=list)
    """The fields of the criteria that the person wrote, and that no skill does."""
    on_clock: bool = False
    """The criteria in force have no stages, so no step may end on an event."""
