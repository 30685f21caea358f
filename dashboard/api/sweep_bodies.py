"""What requests about sweeps carry: the options of `p2p bench`, less those that name the server's files."""

from typing import Annotated, Literal

from pydantic import Field

from p2p.dashboard.api.bodies import NO_NULL, Body

Text = Annotated[str, Field(max_length=1000, pattern=NO_NULL)]
Bundled = Literal["quick", "full"]


class SweepControls(Body):
    """These may change when a sweep goes on. What is null stays as it is."""

    max_cost: float | None = None
    """In USD, for the whole sweep."""
    gate: float | None = None
    """The pass rate, from 0 to 1, that a stage needs."""
    parallel: int | None = None
    """How many cases run at once."""
    nodes: list[Text] | None = Field(None, min_length=1, max_length=100)
    cluster: Text | None = None
    """The address of a Dask scheduler that you trust, in place of nodes."""

    def flags(self) -> list[str]:
        flags = []
        for name, value in self.model_dump(exclude={"suite"}, exclude_defaults=True).items():
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            flags.append(f"--{name.replace('_', '-')}" + f"={text}" * (value is not True))
        return flags


class NewSweep(SweepControls):
    """A list may also be text with commas, as on the command line."""

    suite: Bundled | None = None
    dry_run: bool = False
    env: list[Text] | Text | None = None
    category: list[Text] | Text | None = None
    difficulty: list[Text] | Text | None = None
    lines: list[int] | Text | None = None
    match: Text | None = None
    seeds: list[int] | Text | None = None
    model: list[Text] | Text | None = None
    vision_model: Text | None = None
    iterations: list[int] | Text | None = None
    minutes: list[float] | Text | None = None
    steps: list[int] | Text | None = None
    case_cost: float | None = None
    cores: int | None = None
    triage: Literal["auto", "off"] | None = None
    stages: int | Text | None = None
    """A number, or `difficulty`."""
