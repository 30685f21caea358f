"""Checks that what a reward file returns for an environment follows from that environment's own episode.

The file is run again on recorded states, with one thing changed at a time: the seeds, what it ran before,
which of its functions run, and what the other environments do. Plain noise is the only change allowed.
"""

import ast
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from p2p.envs.robot import Robot
from p2p.envs.state import State
from p2p.envs.user_code import CodeError, quote_line
from p2p.reward_templates.contract import FILENAME, Reward
from p2p.reward_templates.memory import Memory, Scope
from p2p.reward_templates.stages import StagedState

SIDES = {"reward": ("reward", "terminated", "success", "assist"), "observe": ("observe",)}
"""The functions that share each memory."""
STRIDE = 4
"""Every fourth recorded step is used: neighbouring ones show the same faults."""
DRAWS = {
    *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like", "multinomial"),
    *("bernoulli", "poisson", "normal", "uniform", "random", "random_sample", "standard_normal", "integers"),
    *("choice", "choices", "sample", "rsample", "gauss", "randrange", "shuffle", "permutation", "urandom"),
}
INSTEAD_OF_RANDOM = (
    'Use a command, which both read alike as s.command("speed"): COMMANDS = {"speed": (0.5, 2.0)}. Or make '
    "the value a function of the clock, such as terms.during(s, 2, 4), or fix it in PARAMS."
)
INSTEAD_OF_GLOBALS = (
    'Keep such values in mem: mem["name"] = mem.get("name", initial) + ... Globals, attributes and PARAMS '
    "do not reset with an episode, and are not in checkpoints. observe() runs alone when the policy is "
    "judged, so it must compute for itself whatever it needs. For noise, use torch.randn_like."
)
INSTEAD_OF_MIXING = (
    "The first axis of every tensor runs over environments. Give each norm, sum, mean, max or std a dim "
    "other than 0, as in s.action.norm(dim=1); index as x[:, 0], not x[0]; and use torch.where in place of "
    "a Python `if` on .any() or .all()."
)

Fields = dict[str, torch.Tensor]
Snapshots = dict[str, dict[str, torch.Tensor]]


@dataclass
class Frame:
    """One moment of every environment. The first of a recording is the reset."""

    fields: Fields
    done: torch.Tensor
    """(N,) bool: whose episodes ended here."""


class Output(NamedTuple):
    """Something that a step returned or stored."""

    side: str
    title: str
    kept: bool = False


Outputs = dict[Output, tuple[torch.Tensor, torch.Tensor]]
"""Each one's values, and the environments for which they mean something."""


def check_independence(
    source: str, robot: Robot, frames: Sequence[Frame], seconds: float, on_step: Callable[[], None]
) -> None:
    """Raises `CodeError` for hidden randomness, state outside `mem`, and environments that affect others."""
    frames = [
        Frame(frames[i].fields, torch.stack([frame.done for frame in frames[i : i + STRIDE]]).any(0))
        for i in range(0, len(frames), STRIDE)
    ]

    def loaded(seed: int = 0) -> _Player:
        return _Player(source, robot, len(frames[0].done), seed, on_step)

    player, used, opening = loaded(), loaded(), frames[: len(frames) // 2]
    first = player.play(frames)
    memories = player.memories
    varying = _differing(first, loaded(seed=1).play(frames, seed=1))
    unseeded = _differing(first, loaded().play(frames)) if varying else []
    per_call = _differing(first, player.play(frames, seed=1)) if varying else []
    _check_stages(player.reward, varying)
    _check_randomness(player.reward, first, varying, list(_without(varying, per_call)))
    used.play(frames[::-4])
    repeated = _differing(first, used.play(opening))
    for output in _without(repeated, unseeded):
        raise CodeError(
            f"{output.title} comes out differently once other episodes have run before, so it depends on "
            f"something kept outside mem. {INSTEAD_OF_GLOBALS}"
        )
    for side, other in (("reward", "observe"), ("observe", "reward")) if player.reward.observes else ():
        try:
            alone = loaded().play(opening, sides=[side])
            changed = [output.title for output in _without(_differing(first, alone), unseeded)]
        except CodeError as error:
            changed = [f"{side}() ({error})"]
        if changed:
            raise CodeError(f"{changed[0]} depends on what {other}() left outside mem. {INSTEAD_OF_GLOBALS}")
    for output in _without(_mixing(player, frames, memories, first, seconds), unseeded):
        raise CodeError(
            f"{output.title} mixes environments: its value for one changes with what the others do. "
            + INSTEAD_OF_MIXING
        )


class _Player:
    """One load of the file."""

    def __init__(self, source: str, robot: Robot, count: int, seed: int, on_step: Callable[[], None]) -> None:
        _seed(seed, ())
        self.reward, self.count, self._robot, self._on_step = Reward(source), count, robot, on_step
        self.memories: list[Snapshots] = []
        """As they were before each step of the last play."""

    def play(self, frames: Sequence[Frame], seed: int = 0, sides: Iterable[str] = SIDES) -> list[Outputs]:
        memories, played = {side: Memory(self.count) for side in sides}, []
        self.memories = []
        for index, frame in enumerate(frames):
            if (stages := self.reward.stages) and index % 8 == 0:
                for memory in memories.values():
                    stages.spread(memory, 2 * index)
            running = {side: memory for side, memory in memories.items() if index or side == "observe"}
            self.memories.append({side: memory.snapshot() for side, memory in running.items()})
            played.append(self.step(frame.fields, running, seed * len(frames) + index))
            for memory in memories.values():
                memory.reset(frame.done)
        return played

    def step(self, fields: Fields, memories: dict[str, Memory], seed: int) -> Outputs:
        self._on_step()
        state = State(self._robot, self.count, lambda name: fields[name].clone())
        outputs: Outputs = {}
        everyone = torch.ones(self.count, dtype=torch.bool)
        for side, memory in memories.items():
            _seed(seed, self.reward.names.values())
            if side == "reward" and (stages := self.reward.stages):
                # Asked apart from the machine, which heeds each in only some environments.
                for stage in (stage for stage in stages.stages if stage.until):
                    view, own = StagedState(state, stages, memory), Scope(memory, f"{stage.title}/")
                    met = self.reward.until(stage, view, own)
                    outputs[Output("until", stage.title)] = _rows(met, self.count), everyone
            for function in (name for name in SIDES[side] if name in self.reward.functions):
                result = self.reward.call(function, state, memory)
                if function == "assist" and isinstance(result, tuple):
                    result = torch.cat(result, dim=1)
                kind = "Reward term" if function == "reward" else f"{function}() input"
                for name, value in result.items() if isinstance(result, dict) else [(None, result)]:
                    title = f"{function}()" if name is None else f"{kind} {name!r}"
                    if isinstance(value, torch.Tensor | float | int | np.number):
                        outputs[Output(side, title)] = _rows(value, self.count), everyone
            for name, (value, stored) in memory.held().items():
                outputs[Output(side, f"mem[{name!r}] of {side}()", True)] = _rows(value, self.count), stored
        return outputs


def _seed(seed: int, names: Iterable[Any]) -> None:
    """The process's generators, and any among the file's `names`."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
    for value in names:
        if isinstance(value, torch.Generator):
            value.manual_seed(seed)
        elif isinstance(value, np.random.Generator):
            value.bit_generator.state = type(value.bit_generator)(seed).state
        elif isinstance(value, np.random.RandomState | random.Random):
            value.seed(seed)


def _rows(value: Any, count: int) -> torch.Tensor:
    values = torch.as_tensor(value).detach().to(torch.float64, copy=True)
    return values.reshape(count, -1) if values.shape[:1] == (count,) else values.reshape(1, -1)


def _differing(
    one: Sequence[Outputs], other: Sequence[Outputs], among: torch.Tensor | bool = True
) -> list[Output]:
    """Those that differ at any step that both have, for any environment `among` these."""
    found: dict[Output, None] = {}
    for ours, theirs in zip(one, other, strict=False):
        for output in (output for output in ours if output in theirs and output not in found):
            (a, a_counts), (b, b_counts) = ours[output], theirs[output]
            if a.shape[1] != b.shape[1] or torch.equal(a, b):
                continue
            # Vectorised arithmetic rounds a value differently by where it sits in a masked selection.
            same = torch.isclose(a, b, rtol=1e-5, atol=1e-6, equal_nan=True).all(1)
            if (~same & a_counts & b_counts & among).any():
                found[output] = None
    return list(found)


def _without(outputs: Iterable[Output], excluded: Sequence[Output]) -> Iterator[Output]:
    return (output for output in outputs if output not in excluded)


def _check_stages(reward: Reward, varying: Sequence[Output]) -> None:
    """Even noise in an `until` would put the reward and the policy in different stages."""
    for stage in reward.stages.stages if reward.stages else ():
        draws = stage.until and _drawing_line(reward.source, [getattr(stage.until, "__name__", "")])
        if draws or Output("until", stage.title) in varying:
            raise CodeError(
                f"{stage.title} depends on a random value, so reward() and the policy would be in different "
                "stages. Make it depend only on s, p and mem."
            )


def _check_randomness(
    reward: Reward, played: Sequence[Outputs], varying: Sequence[Output], drawn_once: Sequence[Output]
) -> None:
    """Noise on one side passes. A value that the policy is paid for, and cannot have seen, does not."""
    source = reward.source
    lines = {
        side: _drawing_line(source, [name for name in functions if name in reward.functions])
        for side, functions in SIDES.items()
    }
    paid, shown = ([output for output in varying if output.side == side] for side in SIDES)
    line = lines["reward"] or lines["observe"]
    where = f"{quote_line(source, FILENAME, line)}: " if line else ""
    kept_by_reward = {output.title.removesuffix("reward()") for output in played[-1] if output.kept}
    namesakes = [o for o in shown if o.kept and o.title.removesuffix("observe()") in kept_by_reward]
    if drawn_once:
        raise CodeError(
            f"{where}{drawn_once[0].title} depends on a random value that is drawn once for each run of the "
            f"file, so training, judging and exports would each have another. {INSTEAD_OF_RANDOM}"
        )
    if namesakes or ((paid or lines["reward"]) and (shown or lines["observe"])):
        raise CodeError(
            f"{where}reward() and observe() do not get the same random values, since each has its own mem "
            f"and its own draws. The policy would be paid for something it never sees. {INSTEAD_OF_RANDOM}"
        )
    # A draw with no effect so far waits for an event, such as a goal that is reached, so it is no noise.
    if any(output.kept for output in paid) or (lines["reward"] and not paid):
        raise CodeError(
            f"{where}The reward depends on a random value that observe() cannot show to the policy, since "
            f"each has its own mem. {INSTEAD_OF_RANDOM}"
        )


def _drawing_line(source: str, functions: Sequence[str]) -> int | None:
    """Where those functions, or what they use, draw at random: also on branches that the dry run missed."""
    tree = ast.parse(source)
    definitions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    own, wanted, seen = {node.name for node in definitions}, list(functions), set(functions)
    while wanted:
        name = wanted.pop()
        for node in (part for found in definitions if found.name == name for part in ast.walk(found)):
            if isinstance(node, ast.Call) and _name(node.func).rstrip("_") in DRAWS - own:
                return node.lineno
            if (used := _name(node)) in own - seen:
                seen.add(used)
                wanted.append(used)
    return None


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _mixing(
    player: _Player,
    frames: Sequence[Frame],
    memories: Sequence[Snapshots],
    played: Sequence[Outputs],
    seconds: float,
) -> Iterator[Output]:
    """Takes each step again with some environments as they were, and the others replaced.

    Far-fetched neighbours move any sum or maximum, and meet conditions that the dry run never did. Neighbours
    that are all copies of one environment clear a condition that some other one always meets.
    """
    rows, generator = torch.arange(player.count), torch.Generator().manual_seed(0)

    def step(index: int, fields: Fields, order: torch.Tensor) -> list[Outputs]:
        copies = {side: Memory(player.count) for side in memories[index]}
        for side, snapshot in memories[index].items():
            copies[side].restore({key: values[order] for key, values in snapshot.items()})
        try:
            return [player.step({name: field[order] for name, field in fields.items()}, copies, index)]
        except CodeError:  # it need not cope with states that cannot occur
            return [{}]

    for index, (frame, usual) in enumerate(zip(frames, played, strict=True)):
        one = index % player.count
        untouched, other = (rows - one) % 2 == 0, abs(one - 1)
        strange = _far_fetched(frame.fields, ~untouched, seconds, generator)
        among_strange = step(index, strange, rows)
        yield from _differing([usual], among_strange, untouched)
        yield from _differing([usual], step(index, frame.fields, torch.full_like(rows, one)), rows == one)
        yield from _differing(
            among_strange, step(index, strange, torch.full_like(rows, other)), rows == other
        )


def _far_fetched(fields: Fields, rows: torch.Tensor, seconds: float, generator: torch.Generator) -> Fields:
    """In those rows: any time, from no contact to all, and values off by 0.01 to 1,000 units."""
    level = torch.rand(len(rows), 1, generator=generator)
    changed = {}
    for name, field in fields.items():
        flat = field.reshape(len(rows), -1)
        chance = torch.rand(flat.shape, generator=generator)
        if field.dtype == torch.bool:
            values = chance < 2 * level - 0.5
        else:
            values = chance * seconds if name == "time" else flat + (2 * chance - 1) * 10 ** (5 * level - 2)
        changed[name] = torch.where(rows[:, None], values.to(field.dtype), flat).reshape(field.shape)
    return changed
