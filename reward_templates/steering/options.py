"""Sets the options of intents on the actions that they fit, and drops demands."""

from p2p.reward_templates.intent import TURNS, Action, Refusal, jump_or_hop
from p2p.reward_templates.steering.actions import Target
from p2p.reward_templates.steering.clauses import Clause
from p2p.reward_templates.steering.script import DIALS, Script, ScriptStep
from p2p.reward_templates.steering.topics import OPPOSITE, TOPICS, heading, topic_of

# These only qualify another option, and go wherever it does.
RIDERS = {"direction": ("rotary",), "count": ("one_flight", "plural", "angle", "around")}
# A new value adds to these topics, or repeats them. In any other it replaces what was there.
ADDITIVE = ("off_floor", "impact", "jerk", "lean", "drift", "veer", "motion", "falls", "manner")
# Without these there would be nothing to judge, or no way to learn it.
ESSENTIAL = ("direction", "side", "falls", "manner")
LOWEST_JUMP = 0.05
"""As a share of the standing height: what is left once the height does not matter."""


def set_options(script: Script, said: Action, targets: list[Target]) -> list[tuple[ScriptStep, str]]:
    """Returns the topics set. Each option goes to every target that can take it, and there must be one."""
    done, left = [], dict(said.options)
    if not said.has("count"):
        left.pop("plural", None)  # "the flips" only names them
    if said.has("speed", "rate"):
        left.pop("pace", None)
    if said.has("height"):
        left.pop("high", None)
    for name in sorted(left, key=lambda name: name not in RIDERS):
        if name not in left:
            continue
        options = {key: left.pop(key) for key in (name, *RIDERS.get(name, ())) if key in left}
        given = Action(said.verb, options, dict.fromkeys(options, said.words[name]))
        done += _set(script, name, given, _likeliest(name, given, targets))
    return done


def _likeliest(name: str, given: Action, targets: list[Target]) -> list[Target]:
    if name != "direction":
        return targets
    way = given.options[name]
    if given.has("rotary"):
        return [t for t in targets if t[1].verb in TURNS] or targets
    return [t for t in targets if heading(t[1]) in (way, OPPOSITE[way])] or targets


def _set(script: Script, name: str, given: Action, targets: list[Target]) -> list[tuple[ScriptStep, str]]:
    fits, refusals = [], []
    for step, action in targets:
        for variant in ("in_place", "straight") if name == "no_drift" else (name,):
            trial = script.copy()
            twin = trial.steps[script.steps.index(step)]
            try:
                _put(twin, twin.actions[step.actions.index(action)], variant, given)
                trial.plan()
            except Refusal as refusal:
                refusals.append(refusal)
            else:
                fits.append((step, action, variant))
                break
    if not fits:
        raise refusals[0]
    if name in ("count", "seconds") and len({step.suffix for step, _, _ in fits}) > 1:
        words = given.words[name]
        raise Refusal(f'"{words}" fits more than one step. Name one, as in "{words} in step 1".')
    return [(step, _put(step, action, variant, given)) for step, action, variant in fits]


def _put(step: ScriptStep, action: Action, name: str, given: Action) -> str:
    options, words = dict(given.options), next(iter(given.words.values()))
    if options.pop("no_drift", None):
        options[name] = True
    if name == "distance" and not (action.verb == "jump" and action.has("direction")):
        name, options = "height", {"height": options[name]}
    if not (topic := topic_of(name, action)):
        raise Refusal(f'The built-in author cannot apply "{words}" to "{action.words["verb"]}".')
    if topic not in ADDITIVE:
        # "Three times", said of "a quarter turn", keeps the quarter.
        kept = {k: v for k, v in action.options.items() if k == "angle" and name == "count"}
        step.clear(topic)
        options = kept | options
    step.dropped.discard(topic)
    if name == "direction":
        if action.verb == "turn" and action.has("count") and not action.has("direction"):
            options["around"] = True  # or its whole turns would become quarters
        if action.verb in ("hop", "jump"):
            step.clear("drift")
    elif name == "in_place" and action.verb in ("hop", "jump") and not given.has("no_drift"):
        for other in ("direction", "speed", "length"):
            step.clear(other)
    options |= {"digits": 3} if name in ("speed", "rate") else {}
    if name == "off_floor":
        known = [part for other in step.actions for part in other.options.get(name, ())]
        options[name] = tuple(part for part in options[name] if part not in known)
    action.add(options, dict.fromkeys(options, words))
    if name in ("count", "endless"):
        jump_or_hop(action)
    return topic


def drop(script: Script, clause: Clause, targets: list[Target]) -> list[tuple[ScriptStep, str]]:
    said = clause.action
    axes = [*clause.nouns, *(wish.axis for wish in clause.wishes)]
    if (
        said.verb != "land"
        and not axes
        and (not clause.modifies or (said.verb, *said.options) == ("stand", "still"))
    ):
        return _remove(script, clause, targets)
    asked = []
    for step, action in targets:
        options = ["in_place", "straight"] if said.has("no_drift") else []
        options += clause.modifiers
        topics = [topic_of(name, action) for name in options]
        topics += [name for name, topic in TOPICS.items() if topic.axis in axes and topic.covers(action)]
        asked += [(step, topic) for topic in (topics if options or axes else ["landing"]) if topic]
    if not asked or any(topic in ESSENTIAL for _, topic in asked):
        raise Refusal(f'The built-in author cannot drop that: "{clause.words}".')
    # "Forget the height" of "crawl, then jump" is about the jump.
    if any(topic == "height" for _, topic in asked):
        asked = [(step, topic) for step, topic in asked if topic not in ("posture", "lift")]
    for step, topic in asked:
        _drop(script, step, topic, said)
    return asked


def _drop(script: Script, step: ScriptStep, topic: str, said: Action) -> None:
    if topic == "off_floor":
        for action in (action for action in step.actions if action.has(topic)):
            parts = tuple(part for part in action.take(topic) if part not in said.options[topic])
            action.options |= {topic: parts} if parts else {}
        return
    lowered = topic == "posture" and topic in step.bounds
    step.clear(topic)
    step.dropped.add(topic)
    for action in step.holders(topic):
        if topic == "height" and action.verb == "jump":
            action.add({topic: LOWEST_JUMP * script.robot.standing_height}, {topic: "any height"})
        if lowered and action.verb == "crouch" and len(step.actions) > 1:
            step.actions.remove(action)


def _remove(script: Script, clause: Clause, targets: list[Target]) -> list[tuple[ScriptStep, str]]:
    for step, action in targets:
        step.actions.remove(action)
    script.steps = [step for step in script.steps if step.actions]
    if not script.steps:
        raise Refusal(f'"{clause.words}" would leave nothing to do. Say what to do instead.')
    for step in script.steps:
        bounds, step.bounds = step.bounds, {}
        step.bounds = {
            topic: bound for topic, bound in bounds.items() if DIALS[topic](script.stage(step), bound[0])
        }
    return [(step, "action") for step, _ in targets]
