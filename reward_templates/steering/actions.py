"""Finds the actions that a clause is about, and adds or replaces one where it asks for that."""

from contextlib import suppress
from copy import deepcopy

from p2p.reward_templates.behaviours.travel import PACES
from p2p.reward_templates.intent import AERIAL, TRAVELS, TURNS, Action, Refusal, compatible, implied
from p2p.reward_templates.steering.clauses import Clause
from p2p.reward_templates.steering.script import DIALS, Script, ScriptStep
from p2p.reward_templates.steering.topics import TOPICS, heading, topic_of

Target = tuple[ScriptStep, Action]
POSES = ("stand", "balance", "crouch")
FAMILIES = (TRAVELS, TURNS, POSES, ("jump", "hop"))
EVERY = (*TRAVELS, *TURNS, *POSES, *AERIAL, "poles", "reach", "push")
# What else a verb can refer to, the likeliest first: "jump higher" may be said of a flip.
KIN: dict[str, tuple[tuple[str, ...], ...]] = {
    "move": (TRAVELS, EVERY),
    "land": (AERIAL, TRAVELS),
    "jump": (AERIAL,),
    "hop": (AERIAL,),
    "turn": (TURNS, ("flip",)),
    "spin": (TURNS, ("flip",)),
    "balance": ((*POSES, "poles"),),
    "stand": ((*POSES, "poles"),),
    "reach": (("push",),),
}
# Options that describe one kind of action, and mean something else for another.
OWN_TOPICS = ("speed", "rate", "haste", "direction", "side", "angle", "count", "height", "length", "manner")


def everything(script: Script) -> list[Target]:
    return [(step, action) for step in script.steps for action in step.actions]


def named(among: list[Target], said: Action, loosely: bool) -> list[Target]:
    for verbs in ((said.verb,), *(KIN.get(said.verb, ()) if loosely else ())):
        if found := [(step, action) for step, action in among if action.verb in verbs]:
            return [t for t in found if heading(t[1]) == said.options.get("direction", "")] or found
    return []


def resolve(script: Script, clause: Clause, last: ScriptStep | None) -> tuple[list[Target], bool]:
    """What the clause is about, and whether that is new. `last` is the step that the remark last spoke of."""
    said, among = clause.action, _within(script, clause)
    if clause.connector == "then" and "drop" not in clause.flags:
        return _following(script, clause, last)
    if not said.verb:
        return among, False
    refers = clause.aside or clause.complains or "drop" in clause.flags or said.verb in ("land", "move")
    loosely = refers or ("instead" not in clause.flags and (clause.modifies or said.verb in ("balance",)))
    if found := named(among, said, loosely or "reverse" in clause.flags):
        return found, False
    if (clause.aside or clause.complains) and (found := [t for t in among if _related(t[1].verb, said.verb)]):
        return found, False
    if refers or "reverse" in clause.flags:
        raise Refusal(f'No step is a "{said.words["verb"]}". It reads: {script.plan().reading}.')
    return [_introduce(script, clause, among, last)], True


def _within(script: Script, clause: Clause) -> list[Target]:
    among, place = everything(script), 0 if "first" in clause.flags else clause.step
    if place is not None:
        if place >= len(script.steps):
            raise Refusal(f"There is no step {place + 1}. It reads: {script.plan().reading}.")
        among = [(step, action) for step, action in among if step is script.steps[place]]
    if (old := clause.replaces) and old.verb and not (among := named(among, old, loosely=True)):
        raise Refusal(f'No step is a "{old.words["verb"]}". It reads: {script.plan().reading}.')
    if old and old.has("direction"):
        among = [t for t in among if heading(t[1]) == old.options["direction"]] or among
    return among


def _following(script: Script, clause: Clause, last: ScriptStep | None) -> tuple[list[Target], bool]:
    said = clause.action
    place = script.steps.index(last) + 1 if last else len(script.steps)
    if said.verb == "land":
        return resolve(script, Clause("", clause.words, said), last)
    if not said.verb:
        clause.action = said = implied(said, deepcopy(script.steps[place - 1].actions))
    # The step may be there already: the one after `last`, or else the final one.
    later = script.steps[place : place + 1] if last else script.steps[1:][-1:]
    there = named([(step, action) for step in later for action in step.actions], said, loosely=False)
    there = [t for t in there if said.options.get("direction") in (None, heading(t[1]))]
    if there and not clause.flags & {"again", "one more"}:
        return there, False
    clause.flags -= {"again", "one more"}
    if later and "instead" in clause.flags:
        return [_replace(script, later[0], later[0].actions[0], said)], True
    return [_insert(script, place, said)], True


def _introduce(script: Script, clause: Clause, among: list[Target], last: ScriptStep | None) -> Target:
    said, instead = clause.action, "instead" in clause.flags
    if not instead and ("first" in clause.flags or clause.step == -1):
        return _insert(script, 0 if "first" in clause.flags else len(script.steps), said)
    related = [t for t in among if _related(t[1].verb, said.verb)]
    if len(related) > 1:
        related = [t for t in related if heading(t[1]) == said.options.get("direction")] or related
    if len(chosen := related or (among if instead else [])) == 1 and "also" not in clause.flags:
        return _replace(script, *chosen[0], said)
    steps = [last] if last else list({step.suffix: step for step, _ in among}.values())
    beside = [step for step in steps if all(compatible(action, said) for action in step.actions)]
    if len(beside) == 1 and not chosen:
        beside[0].actions.append(deepcopy(said))
        return beside[0], beside[0].actions[-1]
    words = said.words["verb"]
    if len(chosen) > 1 or len(beside) > 1:
        raise Refusal(f'"{words}" fits more than one step. Name one, as in "{words} in step 1".')
    if last and clause.connector != "while":
        return _insert(script, script.steps.index(last) + 1, said)
    raise Refusal(
        f'No step is a "{words}". Say "{words} instead" to replace one, or "then {words}" to add one.'
    )


def _related(one: str, other: str) -> bool:
    return any(one in family and other in family for family in FAMILIES)


def _insert(script: Script, place: int, said: Action) -> Target:
    step = script.insert(place, deepcopy(said))
    return step, step.actions[0]


def _replace(script: Script, step: ScriptStep, old: Action, said: Action) -> Target:
    """The new action keeps each of the old one's options and bounds that it can take."""
    new, bounds, step.bounds = deepcopy(said), step.bounds, {}
    others = [a for a in step.actions if a is not old and compatible(a, new)]
    step.actions = [new if a is old else a for a in step.actions if a is old or a in others]
    script.plan()
    alike = any(old.verb in family and new.verb in family for family in (TRAVELS, TURNS))
    given = {topic_of(name, new) for name in new.options}
    for name, value in old.options.items():
        topic = topic_of(name, old)
        if topic in given or name == "in_place" or (topic in OWN_TOPICS and not alike):
            continue
        if (
            topic == "angle"
            or name == "digits"
            or (name == "speed" and not _suits(script, step, new.verb, value))
        ):
            continue
        carried = {name: value} | ({"digits": 3} if name == "speed" and old.has("digits") else {})
        new.add(carried, old.words)
        if not _builds(script):
            new.accept(*carried)
    for topic, (sign, bound) in bounds.items():
        own = topic in OWN_TOPICS and not (alike and TOPICS[topic].covers(new))
        if not own and topic != "posture" and DIALS[topic](script.stage(step), sign):
            step.bounds[topic] = sign, bound
    if "posture" in bounds and any(action.verb == "crouch" for action in others):
        step.bounds["posture"] = bounds["posture"]
    return step, new


def _suits(script: Script, step: ScriptStep, gait: str, speed: float) -> bool:
    least, _, most = PACES[gait]
    share = speed / script.stage(step).natural_speed
    return share <= most if most else share >= least


def _builds(script: Script) -> bool:
    with suppress(Refusal):
        script.plan()
        return True
    return False
