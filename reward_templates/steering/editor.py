"""Applies the clauses of one remark to a script."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from p2p.reward_templates.intent import AERIAL, TURNS, Action, Refusal, jump_or_hop
from p2p.reward_templates.stage import Stage
from p2p.reward_templates.steering.actions import POSES, Target, resolve
from p2p.reward_templates.steering.clauses import Clause
from p2p.reward_templates.steering.dials import Dial
from p2p.reward_templates.steering.options import drop, set_options
from p2p.reward_templates.steering.phrases import Wish
from p2p.reward_templates.steering.script import DIALS, Script, ScriptStep
from p2p.reward_templates.steering.topics import OPPOSITE, TOPICS, heading

# Where a stage has no dial for an axis, the same words mean this one.
NEXT_BEST = {"drift": "veer", "wobble": "jerk"}
UNITS = {"speed": "m/s", "rate": "rad/s", "height": "m", "distance": "m", "seconds": "s"}


@dataclass
class Touch:
    """One topic of one step that a remark speaks of."""

    suffix: str
    topic: str
    drops: bool = False
    now: str = ""
    """What the policy measured on it, in words."""


@dataclass
class Editor:
    script: Script
    measured: Mapping[str, float]
    touches: list[Touch] = field(default_factory=list)
    last: ScriptStep | None = None

    def apply(self, clause: Clause) -> None:
        targets, new = resolve(self.script, clause, self.last)
        if clause.aside:
            return
        said = clause.action
        if "hold" in clause.flags:
            targets = [t for t in targets if t[1].verb in POSES] or targets
        if "drop" in clause.flags:
            self.touches += [
                Touch(s.suffix, topic, drops=True) for s, topic in drop(self.script, clause, targets)
            ]
            return
        if new or not (said.options or clause.modifies):
            jump_or_hop(targets[0][1])
            for step, _ in targets:
                self._touch(step, "landing" if said.verb == "land" else "action")
        self._options(said, targets)
        if "reverse" in clause.flags:
            self._reverse(clause, targets)
        if "one more" in clause.flags:
            self._one_more(clause, targets)
        for wish in clause.wishes:
            self._wish(wish, targets, "again" in clause.flags)
        self.script.plan()
        self.last = self.script.step(self.touches[-1].suffix) if self.touches else None

    def _touch(self, step: ScriptStep, topic: str) -> Touch:
        found = (touch for touch in self.touches if (touch.suffix, touch.topic) == (step.suffix, topic))
        if not (touch := next(found, None)):
            self.touches.append(touch := Touch(step.suffix, topic))
        return touch

    def _options(self, said: Action, targets: list[Target]) -> None:
        before = {stage.suffix: stage for stage in self.script.plan().stages}
        for step, topic in set_options(self.script, said, targets):
            self._touch(step, topic)
            # "Land softly" must ask for a change even of a policy that is within the standard limit.
            stage = self.script.stage(step)
            dial = DIALS[topic](stage, -1) if topic in ("impact", "jerk", "drift", "lean") else None
            if dial and (bound := dial.bound(stage)) and not before[step.suffix].find(dial.name):
                now = self._now(step, dial)
                if now is not None and dial.finest < now <= bound:
                    self._turn(step, topic, dial, Wish(topic, -1), again=False)
                elif topic == "impact":
                    step.bounds[topic] = -1, bound  # the dial's term does more for a trained policy

    def _reverse(self, clause: Clause, targets: list[Target]) -> None:
        headed = [t for t in targets if heading(t[1])]
        if not headed:
            raise Refusal(f'"{clause.words}" needs something that goes or rotates one way.')
        if clause.action.has("direction"):
            raise Refusal(f'"{clause.words}" gives the direction twice. Say one or the other.')
        # Of walking while turning, it is the turn that has another way.
        turning = {step.suffix for step, action in headed if action.verb in TURNS}
        headed = [
            (step, action) for step, action in headed if action.verb in TURNS or step.suffix not in turning
        ]
        if len({action.verb in (*TURNS, "flip") for _, action in headed}) > 1:
            raise Refusal(f'"{clause.words}" fits more than one step. Say "go" or "rotate" before it.')
        for step, action in headed:
            way = OPPOSITE[str(heading(action))]
            self._options(Action("", {"direction": way}, {"direction": clause.words}), [(step, action)])

    def _one_more(self, clause: Clause, targets: list[Target]) -> None:
        counted = [t for t in targets if t[1].verb in ("jump", "flip") or t[1].has("count")]
        if len(counted) != 1:
            raise Refusal(f'"{clause.words}" needs one step of jumps, flips or counted turns.')
        count = counted[0][1].options.get("count", 1) + 1
        self._options(Action("", {"count": count}, {"count": clause.words}), counted)

    def _wish(self, wish: Wish, targets: list[Target], again: bool) -> None:
        jumps = all(action.verb == "jump" for _, action in targets)
        if wish.axis == "time" and not jumps:
            return self._time(wish, targets)
        axes = ("length" if wish.axis == "time" else wish.axis, NEXT_BEST.get(wish.axis))
        for topic in (topic for axis in axes for topic in DIALS if TOPICS[topic].axis == axis):
            steps = {step.suffix: step for step, action in targets if TOPICS[topic].covers(action)}.values()
            dials = [
                (step, dial) for step in steps if (dial := DIALS[topic](self.script.stage(step), wish.sign))
            ]
            for step, dial in dials:
                self._turn(step, topic, dial, wish, again)
            if dials:
                return None
        doing = "; ".join(dict.fromkeys(self.script.stage(step).reading for step, _ in targets))
        raise Refusal(f'The built-in author cannot apply "{wish.words}" to "{doing}".')

    def _now(self, step: ScriptStep, dial: Dial) -> float | None:
        own = self.script.stage(step).find(dial.name).get("measure") == dial.measure
        names = [dial.name] * own + [f"now_{dial.measure}"]
        return next(
            (abs(self.measured[n + step.suffix]) for n in names if n + step.suffix in self.measured), None
        )

    def _turn(self, step: ScriptStep, topic: str, dial: Dial, wish: Wish, again: bool) -> None:
        if wish.by and UNITS[wish.by[0]] != dial.unit:
            raise Refusal(f'"{wish.words}" changes {dial.noun}, so its figure must be in {dial.unit}.')
        stage, now, touch = self.script.stage(step), self._now(step, dial), self._touch(step, topic)
        touch.now = f"{now:.3g} {dial.unit}" if now is not None else ""
        if (figure := dial.turned(stage, wish, now, again)) is None:
            return
        _keep_angle(step, stage)
        step.clear(topic)
        options = dial.options(figure)
        step.holders(topic)[0].add(options, dict.fromkeys(options, wish.words))
        if dial.terms or not dial.native:
            step.bounds[topic] = wish.sign, figure
        if topic == "posture":
            stage.require(figure <= 1.1 * stage.robot.standing_height, "is as tall as it can stand")
            if wish.sign < 0 and not stage.find("low"):
                _crouch(step, wish)

    def _time(self, wish: Wish, targets: list[Target]) -> None:
        lasting = {step.suffix: (step, a) for step, a in targets if a.verb == "hop" or a.verb not in AERIAL}
        if not lasting:
            raise Refusal(f'"{wish.words}" needs a step that goes on for a time, not a jump or a flip.')
        for step, action in lasting.values():
            stage = self.script.stage(step)
            _keep_angle(step, stage)
            held = stage.asked_seconds or stage.held or 1.0
            factor = wish.factor ** (wish.sign * (1 if wish.exact else 2))
            seconds = held + wish.sign * wish.by[1] if wish.by else round(held * factor, 1)
            self._options(Action("", {"seconds": seconds}, {"seconds": wish.words}), [(step, action)])


def _keep_angle(step: ScriptStep, stage: Stage) -> None:
    """With a rate or a time, a bare "turn" would go on and on."""
    for action in step.holders("angle"):
        if stage.find("turn") and not action.has("angle", "count", "around"):
            action.add({"angle": abs(stage.params["angle"])}, {"angle": action.words["verb"]})


def _crouch(step: ScriptStep, wish: Wish) -> None:
    """Keeping low takes the crouch's idea of what a fall is."""
    if step.actions[0].verb in POSES:
        step.actions[0].verb = "crouch"
    else:
        step.actions.append(Action("crouch", words={"verb": wish.words}))
