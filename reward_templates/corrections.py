"""Corrections in words, as the built-in author understands them: changes to criteria and reward alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from p2p.envs.robot import Robot
from p2p.reward_templates.composer import MAX_CRITERIA, Plan, assemble
from p2p.reward_templates.intent import TRAVELS, TURNS, Refusal, read
from p2p.reward_templates.steering.editor import Editor, Touch
from p2p.reward_templates.steering.phrases import KNOWS
from p2p.reward_templates.steering.remarks import read_remark
from p2p.reward_templates.steering.script import DIALS, Facts, Script
from p2p.reward_templates.steering.wording import enforcing, reading, stage_of, substance

__all__ = ["KNOWS", "Refusal", "Remark", "RemarkReading", "probes", "require_one_meaning", "steer"]


@dataclass(frozen=True)
class Remark:
    text: str
    measured: Mapping[str, float]
    """By criterion or probe, the best policy's typical value when the person spoke. Empty before training."""


@dataclass(frozen=True)
class RemarkReading:
    reading: str
    """How it was understood, in plain words with figures."""
    criteria: tuple[str, ...]
    """Those of the final plan that enforce it. Empty if it only drops a demand.

    Once it is overridden: those that took their place, or else all of its step's.
    """
    overrides: tuple[int, ...]
    """The earlier remarks of which it leaves nothing standing."""


@dataclass
class _Claim:
    """One thing that a remark asked for."""

    touch: Touch
    facts: Facts
    stands: bool = True

    def review(self, script: Script) -> None:
        step = script.step(self.touch.suffix)
        self.stands &= self.facts <= step.facts(self.touch.topic) if step else not self.facts


def steer(intent: str, remarks: Sequence[Remark], robot: Robot) -> tuple[Plan, list[RemarkReading]]:
    """The plan after every remark, in order. Raises `Refusal` unless all of each one is applied."""
    plan, script = assemble(read(intent, strict=False), robot), Script.of(intent, robot)
    claims: list[list[_Claim]] = []
    said: list[tuple[str, tuple[int, ...]]] = []
    for remark in remarks:
        earlier, before = script.copy(), script.plan()
        touches, after = _apply(remark, script)
        if [substance(stage) for stage in before.stages] != [substance(stage) for stage in after.stages]:
            plan = after
        standing = [index for index, own in enumerate(claims) if any(claim.stands for claim in own)]
        for claim in (claim for own in claims for claim in own):
            claim.review(script)
        fallen = tuple(index for index in standing if not any(claim.stands for claim in claims[index]))
        said.append((reading(touches, before, after), fallen))
        claims.append([_Claim(touch, _given(touch, earlier, script)) for touch in touches])
    final = script.plan()
    return plan, [
        RemarkReading(words, _criteria(own, final), fallen)
        for (words, fallen), own in zip(said, claims, strict=True)
    ]


def require_one_meaning(text: str, plan: Plan) -> None:
    """Of a new remark, given the plan that it led to. Remarks that are stored keep the reading they had."""
    turns = any(stage.verbs & {*TURNS} for stage in plan.stages)
    for clause in read_remark(text):
        said, way = clause.action, clause.action.words.get("direction", "")
        if (
            turns
            and said.verb in TRAVELS
            and said.options.get("direction") == "backward"
            and "backward" not in way
        ):
            raise Refusal(
                f'"{way}" has two meanings beside a turn. Say "forward" for the way that it then faces, or '
                '"backward" to back away.'
            )
        if len(plan.stages) > 1 and said.has("count") and not said.verb and clause.step is None:
            raise Refusal(
                f'"{said.words["count"]}" could count one step or all of them. Name the action, as in '
                '"jump twice", or add the steps again with "then".'
            )


def probes(plan: Plan) -> list[dict[str, Any]]:
    """Criteria that demand nothing, but give each comparative a baseline. They fit beside the plan's own."""
    found: dict[str, dict[str, Any]] = {}
    for find in DIALS.values():
        for stage in plan.stages:
            for dial in filter(None, (find(stage, -1), find(stage, 1))):
                probe = {"name": f"now_{dial.measure}", "sentence": f"Measures {dial.noun}.", **dial.fields}
                probe = plan.placed(
                    stage, probe | {"measure": dial.measure, "required": False, "at_least": 0.0}
                )
                found.setdefault(probe["name"], probe)
    return list(found.values())[: MAX_CRITERIA - sum(len(stage.criteria) for stage in plan.stages)]


def _apply(remark: Remark, script: Script) -> tuple[list[Touch], Plan]:
    measured = {
        name: value for name, value in remark.measured.items() if value is not None and math.isfinite(value)
    }
    editor = Editor(script, measured)
    try:
        demands: list[tuple[str, _Claim]] = []
        for clause in read_remark(remark.text):
            known, earlier = len(editor.touches), script.copy()
            editor.apply(clause)
            for words, claim in demands:
                claim.review(script)
                if not claim.stands:
                    raise Refusal(f'"{words}" and "{clause.words}" contradict each other.')
            # A later clause may well say how: "slower, walk instead", "forget the speed, go at 1 m/s".
            if not clause.wishes and "drop" not in clause.flags:
                demands += [
                    (clause.words, _Claim(t, _given(t, earlier, script))) for t in editor.touches[known:]
                ]
        return editor.touches, script.plan()
    except Refusal as refusal:
        raise Refusal(refusal.reason, KNOWS) from None


def _given(touch: Touch, earlier: Script, script: Script) -> Facts:
    steps = (earlier.step(touch.suffix), script.step(touch.suffix))
    old, new = (step.facts(touch.topic) if step else frozenset() for step in steps)
    return new - old or new


def _criteria(claims: list[_Claim], plan: Plan) -> tuple[str, ...]:
    """Of a remark that was partly overridden, those for what is left."""
    names = []
    for claim in [claim for claim in claims if claim.stands] or claims:
        if not claim.touch.drops:
            stage = stage_of(plan, claim.touch.suffix) or plan.stages[-1]
            names += [
                plan.placed(stage, criterion)["name"] for criterion in enforcing(stage, claim.touch.topic)
            ]
    return tuple(dict.fromkeys(names))
