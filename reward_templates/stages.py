"""The stage machine of a reward file's `STAGES`.

Its state is in the `Memory` that it is given, so `reward` and `observe` each run a copy. The copies agree
because both move only on the states after a step: `observe`'s first look at an episode moves nothing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from p2p.envs.errors import UnknownName
from p2p.envs.state import State
from p2p.envs.user_code import CodeError
from p2p.reward_templates.device import possibly
from p2p.reward_templates.memory import Memory, Scope

MAX_STAGES = 32
MAX_SEQUENCE = 1000
"""Stages, with every repeat written out."""
KEYS = ("name", "until", "hold", "seconds", "repeat")
READINGS = ("stage", "stage_time", "stage_mem", "stages_done", "repeats")
TOLERANCE = 5e-4
"""Seconds: above a float32 clock's rounding, and below any step."""
UNTIMED_SECONDS = 2.0
"""The time scale of the policy's clock in a stage that has no `seconds`."""

MACHINE = "STAGES/"
DONE, BEGAN, UNMET, LOOKED = (MACHINE + name for name in ("done", "began", "unmet", "looked"))

Until = Callable[["Stage", State, Memory], Tensor]
"""Runs a stage's `until`."""


@dataclass(frozen=True)
class Stage:
    name: str
    until: Callable[..., Any] | None = None
    hold: float = 0.0
    seconds: float = math.inf
    repeat: tuple[str, int | None] | None = None

    @property
    def title(self) -> str:
        return f'The "until" of stage {self.name!r}'

    @property
    def ends(self) -> bool:
        return self.until is not None or self.seconds < math.inf


class Stages:
    """The order of stages is fixed, so the count of those done is all that says which one is running."""

    def __init__(self, entries: Any) -> None:
        if not isinstance(entries, list | tuple) or not 0 < len(entries) <= MAX_STAGES:
            raise CodeError(
                f"STAGES must be a list of 1 to {MAX_STAGES} dicts, such as "
                '[{"name": "crouch", "seconds": 1.0}, {"name": "stand"}].'
            )
        self.stages = stages = [_parsed(entry) for entry in entries]
        self.names = [stage.name for stage in stages]
        order, self._loop = _sequence(stages)
        self._length, last = len(order), stages[-1]
        # The last stage is completed by its event if it has one, and else by getting there.
        self._goal = len(order) - (last.until is None)
        self._follows_itself = [
            i
            for i, stage in enumerate(stages)
            if stage.until and stage.repeat and stage.repeat[0] == stage.name
        ]
        # A last row stands for the time after the last stage has ended: it stays there, and nothing ends it.
        index = torch.tensor([*order, order[-1]])
        seconds = torch.tensor([stage.seconds for stage in stages])[index]
        rounds = torch.tensor([0.0, *(stages[i].repeat is not None for i in order)]).cumsum(0)
        self._columns = {
            "first": torch.tensor([float(order.index(i)) for i in range(len(stages))]),
            "index": index,
            "running": torch.tensor([*order, -1]),
            "seconds": torch.cat([seconds[:-1], torch.tensor([math.inf])]) - TOLERANCE,
            "hold": torch.tensor([stage.hold for stage in stages])[index] - TOLERANCE,
            "rounds": rounds,
            "one_hot": torch.eye(len(stages))[index],
            "time_scale": seconds.nan_to_num(posinf=UNTIMED_SECONDS),
            "rounds_share": rounds / rounds[-1].clamp(min=1),
        }
        self._rounds_per_loop = 0.0 if self._loop is None else float(rounds[-1] - rounds[self._loop])
        self._shows_rounds = bool(rounds[-1] > (self._loop is not None))

    def index(self, mem: Memory) -> Tensor:
        """(N,) long: each environment's stage, as a place in `names`."""
        return self._lookup("index", self._position(mem))

    def completed(self, mem: Memory) -> Tensor:
        """(N,) bool: it has been through every stage. Of an endless repeat, one round is enough."""
        return mem.get(DONE) >= self._goal

    def begin(self, mem: Memory, mask: Tensor, index: Tensor | int) -> None:
        """Those environments start an episode at the beginning of that stage, in its first round.

        `index` is one for all or one for each. Call it on both memories, after resetting them and before
        `observe` sees the state that they start from.
        """
        mem.reset(mask, MACHINE)
        mem[DONE] = torch.where(mask, self._columns["first"][index], mem.get(DONE))

    def spread(self, mem: Memory, first: int) -> None:
        """For checks: the environments begin one stage each, counting on from `first`."""
        rows = torch.arange(mem.num_envs)
        self.begin(mem, rows >= 0, (rows + first) % len(self.names))

    def hand_over(self, paying: Memory, observing: Memory) -> None:
        """Gives `observe` the reward's machine, which has already moved on the state that it sees next.

        That saves running it twice, and `until` cannot tell a restored state from the recorded one.
        """
        observing.adopt(paying, MACHINE)

    def advance(self, s: State, mem: Memory, until: Until) -> None:
        """Call it once for each state after a step."""
        now, position = s.time, self._position(mem)
        began = torch.minimum(mem.get(BEGAN, math.inf), now - s.dt)
        mem[BEGAN] = began
        running, view = self._lookup("running", position), StagedState(s, self, mem, MACHINE)
        met = torch.zeros_like(now, dtype=torch.bool)
        for i, stage in enumerate(self.stages):
            if stage.until:
                # Emptied at every step outside its stage, its memory enters it with just the last state seen.
                inside, own = running == i, self._memory_of(stage, mem)
                own.reset(~inside)
                met |= inside & until(stage, view, own)
        unmet = torch.where(met, mem.get(UNMET, began), now)
        ended = met & (now - unmet >= self._lookup("hold", position))
        ended |= now - began >= self._lookup("seconds", position)
        mem[UNMET] = torch.where(ended, now, unmet)
        if not possibly(ended):
            return
        mem[DONE], mem[BEGAN] = mem.get(DONE) + ended, torch.where(ended, now, began)
        for i in self._follows_itself:
            again, own = ended & (running == i), self._memory_of(self.stages[i], mem)
            with mem.unchanged(~again, MACHINE):
                own.reset(again)
                until(self.stages[i], StagedState(s, self, mem, MACHINE), own)

    def look(self, s: State, mem: Memory, until: Until) -> None:
        """`advance` for `observe`, which also sees the state that an episode starts from."""
        looked = mem.get(LOOKED, False)
        if not possibly(~looked):
            self.advance(s, mem, until)
            return
        if possibly(looked):
            with mem.unchanged(~looked, MACHINE):
                self.advance(s, mem, until)
        mem[LOOKED] = True

    def inputs(self, s: State, mem: Memory) -> dict[str, Tensor]:
        """For the policy. All are bounded, since a judged episode may be longer than any in training."""
        position = self._position(mem)
        inputs = {
            "stage": self._lookup("one_hot", position),
            "stage_time": (self.time(s, mem) / self._lookup("time_scale", position)).tanh(),
        }
        if self._shows_rounds:
            inputs["stage_repeats"] = self._lookup("rounds_share", position)
        return inputs

    def time(self, s: State, mem: Memory) -> Tensor:
        return (s.time - mem.get(BEGAN, math.inf)).clamp(min=0)

    def repeats(self, mem: Memory) -> Tensor:
        position = self._position(mem)
        rounds = self._lookup("rounds", position)
        if self._loop is None:
            return rounds
        return rounds + (mem.get(DONE) - position) / (self._length - self._loop) * self._rounds_per_loop

    def _position(self, mem: Memory) -> Tensor:
        done = mem.get(DONE).long()
        if self._loop is None:
            return done
        return torch.minimum(done, self._loop + (done - self._loop) % (self._length - self._loop))

    def _lookup(self, column: str, rows: Tensor) -> Tensor:
        return self._columns[column].index_select(0, rows)

    @staticmethod
    def _memory_of(stage: Stage, mem: Memory) -> Scope:
        return Scope(mem, f"{MACHINE}until {stage.name!r}/", episode=Scope(mem, f"{MACHINE}episode/"))


class StagedState(State):
    """The `s` of a file with stages: the same tensors, and the `READINGS` of the machine in `mem`."""

    def __init__(self, state: State, stages: Stages, mem: Memory, prefix: str = "") -> None:
        self._stages: Stages
        self._mem: Memory
        self._prefix: str
        vars(self).update(
            vars(state), _source=lambda field: getattr(state, field), _stages=stages, _mem=mem, _prefix=prefix
        )

    @cached_property
    def _index(self) -> Tensor:
        return self._stages.index(self._mem)

    def stage(self, name: str, *others: str) -> Tensor:
        if name not in self._stages.names:
            raise UnknownName("stage", name, "STAGES", self._stages.names)
        inside = self._index == self._stages.names.index(name)
        return inside | self.stage(*others) if others else inside

    @property
    def stage_time(self) -> Tensor:
        return self._stages.time(self, self._mem)

    @property
    def stages_done(self) -> Tensor:
        return self._mem.get(DONE).clone()

    @property
    def repeats(self) -> Tensor:
        return self._stages.repeats(self._mem)

    @cached_property
    def stage_mem(self) -> Memory:
        episode, done = Scope(self._mem, self._prefix), self._mem.get(DONE)
        own = Scope(self._mem, f"{self._prefix}stage_mem/", episode)
        own.reset(episode.get("stage_mem", done) != done)
        episode["stage_mem"] = done
        return own


def _parsed(entry: Any) -> Stage:
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str) or not entry["name"]:
        raise CodeError(f'Each of STAGES must be a dict with a "name", not {entry!r}.')
    where = f"Stage {entry['name']!r}"
    for key in (key for key in entry if key not in KEYS):
        raise CodeError(f"{where} has the unknown key {key!r}. A stage takes: {', '.join(KEYS)}.")
    stage = Stage(**{key: value for key, value in entry.items() if value is not None})
    if stage.until is not None and not callable(stage.until):
        raise CodeError(f'{where}: "until" must be a function (s, p, mem). For a time, use "seconds".')
    if not (isinstance(stage.seconds, int | float) and stage.seconds > 0):
        raise CodeError(f'{where}: "seconds" must be a number above 0.')
    if not (isinstance(stage.hold, int | float) and 0 <= stage.hold < stage.seconds):
        raise CodeError(f'{where}: "hold" must be a number of seconds, from 0 to below any "seconds".')
    if stage.hold and stage.until is None:
        raise CodeError(
            f'{where}: "hold" is how long "until" must stay true. For a time alone, use "seconds".'
        )
    match stage.repeat:
        case None | (str(), None):
            return stage
        case (str(), int(times)) if times >= 1:
            return stage
    raise CodeError(
        f'{where}: "repeat" must be the stage to go back to and how many times the block runs in all, '
        f"such as ({stage.name!r}, 3), or ({stage.name!r}, None) for ever."
    )


def _sequence(stages: Sequence[Stage]) -> tuple[list[int], int | None]:
    """The stages in the order that they run, and the place in it that an endless repeat goes back to."""
    names = [stage.name for stage in stages]
    order: list[int] = []
    blocks: list[range] = []
    for i, stage in enumerate(stages):
        where, is_last = f"Stage {stage.name!r}", i == len(stages) - 1
        if stage.name in names[:i]:
            raise CodeError(f'Two stages are named {stage.name!r}. Rename one, or use "repeat".')
        if not stage.ends and (stage.repeat or not is_last):
            raise CodeError(f'{where} never ends, so nothing can follow it. Give it "until" or "seconds".')
        order.append(i)
        if stage.repeat is None:
            continue
        back_to, times = stage.repeat
        if back_to not in names[: i + 1]:
            raise CodeError(
                f"{where} repeats from {back_to!r}, which must be one of: {', '.join(names[: i + 1])}."
            )
        first = names.index(back_to)
        if any(first in block[1:] for block in blocks):
            raise CodeError(
                f"{where} repeats from inside another repeated block. Go back to that block's start."
            )
        blocks.append(range(first, i + 1))
        start = order.index(first)
        if times is None:
            if not is_last:
                raise CodeError(
                    f"{where} repeats for ever, so {names[i + 1]!r} would never begin. Give a count."
                )
            return order, start
        if start + (len(order) - start) * times > MAX_SEQUENCE:
            raise CodeError(
                f"{where} makes more than {MAX_SEQUENCE} stages in all. Use None to repeat for ever."
            )
        order += order[start:] * (times - 1)
    return order, None
