"""Says how a remark was understood, by comparing a stage before and after it."""

import re
from typing import Any

from p2p.reward_templates.composer import Plan
from p2p.reward_templates.stage import Stage
from p2p.reward_templates.steering.editor import Touch
from p2p.reward_templates.steering.topics import DOINGS, TOPICS


def stage_of(plan: Plan, suffix: str) -> Stage | None:
    return next((stage for stage in plan.stages if stage.suffix == suffix), None)


def enforcing(stage: Stage, topic: str) -> list[dict[str, Any]]:
    return [stage.find(name) for name in TOPICS[topic].criteria if stage.find(name)] or stage.criteria


def substance(stage: Stage) -> object:
    """All that bears on training and judging."""
    criteria = {c["name"]: c | {"sentence": ""} for c in stage.criteria}
    return criteria, stage.seconds, stage.terms, stage.params, stage.inputs, stage.failure


def reading(touches: list[Touch], before: Plan, after: Plan) -> str:
    sentences = []
    for suffix in dict.fromkeys(touch.suffix for touch in touches):
        old, new = stage_of(before, suffix), stage_of(after, suffix)
        own = [touch for touch in touches if touch.suffix == suffix]
        if old and new:
            step = f"Step {after.stages.index(new) + 1}: " * (len(after.stages) > 1)
            sentences.append(step + " ".join(_once(_changes(own, old, new))))
        elif new:
            sentences.append(f"{'First' if new is after.stages[0] else 'Then'} {new.reading}.")
        elif old:
            sentences.append(f"No longer asked: {old.reading}.")
    return " ".join(sentences)


def _changes(touches: list[Touch], old: Stage, new: Stage) -> list[str]:
    if any(touch.topic == "action" for touch in touches) and old.verbs != new.verbs:
        return [_capital(f"{new.reading}, in place of {old.reading}.")]
    drops = all(touch.drops for touch in touches)
    if drops and substance(old) == substance(new):
        return ["Nothing asks for that, so nothing changes."]
    gone = [c["sentence"] for c in old.criteria if not new.find(c["name"])]
    said = [_change(touch, old, new) for touch in touches]
    return [*filter(None, said), *(f"No longer asked: {s}" for s in gone if any(t.drops for t in touches))]


def _change(touch: Touch, old: Stage, new: Stage) -> str:
    criteria = enforcing(new, touch.topic)
    changed = [c for c in criteria if c | {"sentence": ""} != old.find(c["name"]) | {"sentence": ""}]
    now = f" It now measures {touch.now}." * bool(touch.now)
    if touch.drops and not (touch.topic in DOINGS and old.doing != new.doing):
        return ""
    if touch.topic == "time" and old.seconds != new.seconds:
        return _capital(f"{new.reading}, in place of {old.seconds:g} s.")
    if not changed:
        asked = f"{new.reading}." if criteria is new.criteria else criteria[0]["sentence"]
        return "" if touch.drops else f"Already asked for: {_capital(asked)}{now}"
    criterion, was = changed[0], old.find(changed[0]["name"])
    doing = next(((a, b) for a, b in zip(old.doing, new.doing, strict=False) if a != b), None)
    if touch.topic in DOINGS and doing and not criterion["sentence"].startswith("Keeps"):
        return _capital(f"{doing[1]}, in place of {_difference(*doing)}.{now}")
    side, sentence = "at_most" if "at_most" in criterion else "at_least", criterion["sentence"][:-1]
    if was.get("measure") == criterion["measure"] and was.get(side) not in (None, criterion[side]):
        figure = "" if re.search(r"\d", sentence) else f", to within {criterion[side]:.3g}"
        sentence += f"{figure}, in place of {was[side]:.3g}"
    return f"{sentence}.{now}"


def _difference(old: str, new: str) -> str:
    """The old words, less the verb and the closing phrases that both have."""
    olds, news = (re.split(r"(?=, | and | in the air| at )", words) for words in (old, new))
    while len(olds) > 1 and len(news) > 1 and olds[-1] == news[-1]:
        olds, news = olds[:-1], news[:-1]
    if len(olds) > 1 and olds[0] == news[0] and olds[1].startswith(" at "):
        return "".join(olds[1:]).removeprefix(" at ")
    return "".join(olds).removeprefix(f"{new.split()[0]} ")


def _once(sentences: list[str]) -> list[str]:
    """Two topics can change the same words."""
    return [s for s in dict.fromkeys(sentences) if not any(o != s and o.startswith(s) for o in sentences)]


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
