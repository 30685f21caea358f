"""Applies clauses to a goal: each names a new action, modifies one, or restates what one does anyway."""

import re

from p2p.envs.robot import Robot
from p2p.reward_templates.goal import Action, Goal, Options, Refusal, Step
from p2p.reward_templates.reader.changes import RIVALS, Changes, Target
from p2p.reward_templates.reader.clauses import Clause, Phrase
from p2p.reward_templates.reader.demands import FIGURES, Asked, asked_of, not_understood
from p2p.reward_templates.skill import Skill, combine, library

EXTENTS = {"seconds", "distance", "to", "count", "angle", "around", "until_speed"}
"""The options that give an action an end of its own."""
STANCES = {"still", "in_place", "upright", "no_falls", "limbs"}
"""Those that, said with no skill, mean standing."""
FOR_ALL = {"no_falls", "no_flips", "upright", "smoothly", "softly", "thrifty", "no_wobble", "off_floor"}
"""Those that, in a sentence of their own, go for every step that they fit."""
ONGOING = ("ing", "low", "floor", "ground", "circle", "laps")
"""How the name of an action that lasts beside the next one ends."""
ROUNDS = 3
"""Of a sequence that is repeated with no count."""


class Editor:
    """A sentence is a change to the empty goal, and a correction is one to the goal in force."""

    def __init__(self, goal: Goal, robot: Robot) -> None:
        self.changes, self.correcting, self.skills = Changes(goal, robot), bool(goal.steps), library()
        self.goal = self.changes.goal
        self.restated: list[str] = []
        self._last: Target | None = None
        """What the text last spoke of."""
        self._waiting: list[Clause] = []
        """Clauses that belong to the next skill to be named."""
        self._describing = False
        """The sentence may be spelling out the last skill, and has got to this line of its descriptions."""
        self._line = 0
        self._listing = self._then_next = False
        self._leading = ""
        """A count that stands apart, before its action."""
        self._spelling = False
        """It has, so only "then" can start a step in it."""
        self._before: Target | None = None
        """What the text last spoke of before this sentence, or before a stop in it."""

    @property
    def _skill(self) -> Skill | None:
        return self.skills[self._last.action.skill] if self._last else None

    def read(self, clauses: list[Clause]) -> None:
        for clause in clauses:
            self._order(clause)
            if clause.name and not clause.negated:
                self._named(clause)
            else:
                self._unnamed(clause)
        self._flush()
        if not self.goal.steps:
            raise Refusal("That names no action.")
        for clause in clauses if len(self.goal.steps) == 1 else ():
            if clause.meaning.get("flag") == "several":
                raise Refusal(f'"{clause.words}" has several steps. Name each, joined by "then".')
        if self._leading and len(self.goal.steps) > 1:
            raise Refusal(
                f'"{self._leading}" could repeat one step or several. Put it after them, and a comma.'
            )
        self.changes.share_options()

    def _order(self, clause: Clause) -> None:
        """Settles whether the clause follows the one before, and whether it may spell out the last skill."""
        if clause.opens_sentence:
            self._describing = bool(self._last) and clause.join != "then" and not self.correcting
            self._listing = self._then_next = self._spelling = False
            self._before = self._last
        elif clause.join == "after" and clause.meaning.keys() & FIGURES and self._ends_the_one_before(clause):
            # "Clap. Stop after six claps."
            clause.join, self._last, self._describing = "until", self._before, True
        elif clause.join == "while":
            self._describing |= clause.words.split()[0].endswith("ing")
        elif self._then_next and clause.join == "comma":
            clause.join, self._then_next = "then", False
        elif self._listing and clause.join == "and":  # as in "walk, turn left and walk"
            clause.join = "comma"
        if clause.join == "after" and clause.opens_sentence:  # "after hopping, flip"
            clause.join, self._then_next = "stop", True
        alternative = clause.join == "or" and not clause.negated and not (self._describing and clause.name)
        if alternative and ((asked := asked_of(self._skill, clause)) is None or asked):
            raise Refusal(
                f'The built-in author cannot choose between alternatives, as in "or {clause.words}".'
            )

    def _ends_the_one_before(self, clause: Clause) -> bool:
        if not (self._before and self._last):
            return False
        return clause.meaning.get("skill", self._before.action.skill) == self._before.action.skill

    def _named(self, clause: Clause) -> None:
        skill = self.skills[clause.meaning["skill"]]
        options = clause.meaning | (
            {"endless": True} if clause.meaning.get("flag") in ("keep", "throughout") else {}
        )
        if skill is self._skill and clause.meaning.get("flag") == "repeat":  # "repeat the squat 5 times"
            self._repeat(clause, asked_of(skill, clause, as_name=True))
            return
        if skill is not self._skill or not self._describing:
            skill = self.skills.get(skill.redirect(options) or "", skill)
        asked = asked_of(skill, clause, as_name=True)
        if (
            self._skill
            and skill is not self._skill
            and self._restates(clause, self._skill, asked is not None)
        ):
            return
        if asked is None or clause.join == "or":
            raise not_understood(skill, clause)
        if self._only_says_where(clause, asked):
            self._apply(asked, clause)
            return
        if "praise" in asked.flags and not asked.wishes and "instead" not in asked.flags:
            return
        if any(waiting.join == "then" for waiting in self._waiting):
            clause.join = "then"
        follows = clause.join in ("then", "after") or "first" in asked.flags
        if self.correcting and not follows and not self.changes.new:
            self._last = self.changes.named(clause, skill, asked)
        elif not self._continues(clause, skill, asked):
            unsure = self._spelling or (
                self._describing and (asked.line is not None or asked.wishes) and not clause.opens_sentence
            )
            if (
                unsure
                and not follows
                and skill.name != "stand"
                and not (self._skill and combine(self._skill, skill))
            ):
                raise Refusal(
                    f'"{clause.words}" could spell out the last step, or follow it. For a new step, '
                    'say "then".'
                )
            if (
                skill.name == "stand"
                and not self._last
                and any("distance" in c.meaning for c in self._waiting)
            ):
                self._flush()  # "cover 20 m and stop"
            self._begin(clause, Action(skill.name, {}, {"skill": clause.name}), asked)
        self._apply(asked, clause)
        waiting, self._waiting = self._waiting, []
        for earlier in waiting:
            self._modify(earlier)
            self._leading = self._leading or earlier.words * (earlier.meaning.keys() == {"count"})

    def _only_says_where(self, clause: Clause, asked: Asked) -> bool:
        """As in "Jump. It should go backward". So weak a verb is no new step unless it says where to go."""
        if not (self._last and self._skill and clause.name in ("go", "goes")) or self.correcting:
            return False
        if self._skill.group not in ("travel", "turn") and not asked.options.keys() & {"direction", *FIGURES}:
            raise Refusal(f'"{clause.words}" does not say where to go, or names no skill.')
        undirected = "direction" in self._skill.parameters and "direction" not in self._last.action.options
        return (
            self._describing
            and clause.join != "then"
            and undirected
            and asked.options.keys() == {"direction"}
        )

    def _restates(self, clause: Clause, current: Skill, could_be_step: bool) -> bool:
        """Whether another skill's name is only a part of the current one, as crouching is of a jump."""
        assert self._last
        bare = clause.opens_sentence and clause.closes_sentence and len(clause.phrases) == 1
        rests = "idle" in clause.meaning and clause.join in ("and", "comma", "then")  # "kneel and rest there"
        if could_be_step and (bare or not (self._describing or rests)):
            return False
        # What follows cannot be how it starts, as in "sit down, then stand again".
        earliest = max(self._line, clause.join == "then") * could_be_step
        if (asked := asked_of(current, clause, earliest=earliest)) is None:
            return False
        had = {"count": 1} | self._last.action.options
        for name in asked.options.keys() & (FIGURES | {"direction"}) if could_be_step else ():
            if name == "seconds" and "idle" in clause.meaning:  # "lie down, and rest for 3 s"
                continue
            if name not in current.parameters or had.get(name, asked.options[name]) != asked.options[name]:
                return False
        self._apply(asked, clause)
        return True

    def _continues(self, clause: Clause, skill: Skill, asked: Asked) -> bool:
        """Whether it is the current action again, or one that becomes a part of it."""
        if not self._last or not self.changes.is_new(step := self._last.step) or clause.join == "after":
            return False
        alike = (
            a
            for a in step.actions
            if a.skill == skill.name or self.skills[a.skill].group == skill.group != ""
        )
        action = next(alike, self._last.action)
        current, options, at_once = self.skills[action.skill], action.options, clause.join == "while"
        if clause.join == "then" and not (self._describing and skill is current and asked.line is not None):
            return False
        differs = any(
            options.get(name, value) != value for name, value in asked.options.items() if name != "off_floor"
        )
        ends = options.keys() & EXTENTS
        differs |= {"distance", "to"} <= ends | asked.options.keys()
        counted = "count" in skill.parameters
        if skill is current or (skill.name in current.absorbs and (at_once or not counted)):
            lasting = re.search(r"\b(?:stay|remain)", clause.words)
            again = (
                counted and not asked and asked.line is None and not lasting
            ) or ends & asked.options.keys()
            if not at_once and (
                differs or (again and (not self._describing or clause.words.endswith("again")))
            ):
                return False
        elif (self._describing and current.redirect(options | asked.options) == skill.name and not ends) or (
            current.name in skill.absorbs
            and (counted or skill.group or "thing" in skill.parameters)
            and not differs
            and not (ends and clause.join in ("and", "comma"))
        ):
            action.skill, action.words["skill"] = skill.name, clause.name
        else:
            return False
        self._last = Target(step, action)
        return True

    def _begin(self, clause: Clause, action: Action, asked: Asked) -> None:
        """A new action, beside the last one or in a step of its own."""
        last, skill = self._last, self.skills[action.skill]
        self._describing, self._spelling, self._line = False, False, 0
        self._before = last if skill.name == "stand" else self._before
        if last and self._at_once(last.action, clause, asked):
            if all(combine(self.skills[other.skill], skill) for other in last.step.actions):
                last.step.actions.append(action)
                self._last = Target(last.step, action)
                return
            if clause.join == "while":
                raise Refusal(
                    f'"{last.action.words["skill"]}" and "{clause.name}" cannot be done at once. '
                    'For one after the other, join them by "then".'
                )
        if (
            last
            and not self.correcting
            and re.search(r"^first|(?<!nose )(?<!head )(?<!tail )first$", clause.words)
        ):
            raise Refusal(
                f'"{clause.words}" comes out of order. Name the actions in order, joined by "then".'
            )
        steps = self.goal.steps
        outlined = len(steps) > 1 and not any(
            a.options.keys() & EXTENTS for step in steps for a in step.actions
        )
        if (
            outlined
            and clause.opens_sentence
            and clause.join == "stop"
            and steps[0].actions[0].skill == skill.name
        ):
            raise Refusal(
                f'"{clause.words}" could spell out the steps before it, or follow them. Give each step once.'
            )
        if last and "no pause" in asked.flags:
            last.action.options["no_pause"], last.action.words["no_pause"] = True, "immediately"
        self._listing, self._last = clause.join == "comma", Target(Step([action]), action)
        place = 0 if "first" in asked.flags else len(self.goal.steps) - (clause.join == "after")
        self.changes.insert(place, self._last.step)

    def _at_once(self, last: Action, clause: Clause, asked: Asked) -> bool:
        if clause.join in ("then", "after", "while"):
            return clause.join == "while"
        lasting = clause.name.endswith(ONGOING) or clause.words.startswith(("keep", "stay", "remain"))
        ends = (last.options.keys() | asked.options.keys()) & EXTENTS
        return lasting or (not ends and (clause.join == "and" or last.words["skill"].endswith(ONGOING)))

    def _unnamed(self, clause: Clause) -> None:
        meaning, current = {} if clause.negated else clause.meaning, self._skill
        asked = asked_of(current, clause)
        restates = (
            asked is not None
            and asked.line is not None
            and (not asked or self._describing or "land" in clause.words)
        )
        ending = asked and self._describing and self._line and asked.options.keys() <= STANCES | {"steadily"}
        follows = clause.join == "then" and not (restates or (ending and current and not current.group))
        takes_angle = current and (
            "angle" in current.parameters or (clause.join == "while" and current.redirect(meaning))
        )
        if "implies" in meaning and (follows or not (takes_angle or self.correcting)):  # "make a half turn"
            if any("distance" in waiting.meaning for waiting in self._waiting):
                self._flush()
            clause.phrases.insert(0, Phrase({"skill": meaning["implies"]}, meaning["implies"]))
            return self._named(clause)
        only_counts = meaning.keys() & {"count", "plural"} and meaning.keys() - {"word"} <= {
            "count",
            "endless",
            "plural",
        }
        apart = (
            only_counts
            and not self._describing
            and clause.join == "comma"
            and len(self.goal.steps) > 1
            and not self.correcting
        )
        if meaning.get("flag") == "repeat" or apart:
            return self._repeat(clause, asked)
        moving = (
            self._last
            and current
            and current.group in ("travel", "turn")
            and not self._last.action.options.keys() & {"distance", "to"}
        )
        stops = moving and "still" in meaning and clause.join != "while"
        if not (
            follows or stops or self._waiting or not (self.goal.steps and (current or "still" not in meaning))
        ):
            return self._modify(clause)
        if follows:
            self._flush()
        self._waiting.append(clause)
        if "still" in meaning or (follows and "direction" in meaning):
            self._flush()
        return None

    def _repeat(self, clause: Clause, asked: Asked | None) -> None:
        self._flush()
        steps = self.goal.steps
        if asked is None or not steps:
            raise not_understood(self._skill, clause)
        since = max((index + 1 for index, step in enumerate(steps) if step.repeat[1] > 1), default=0)
        if len(steps) - since == 1:
            self._last = Target(steps[-1], steps[-1].actions[-1])
            if "count" not in asked.options:
                asked.options |= (
                    {"count": 2} if "again" in clause.words else {"endless": True, "plural": True}
                )
            asked.words = dict.fromkeys(asked.options, clause.words) | asked.words
            self.changes.unsay(self._last.action, "count", 1)
            return self._apply(asked, clause)
        times = asked.options.pop("count", 2 if "again" in clause.words else ROUNDS)
        times = 2 if times == 1 else times  # "repeat it once"
        if (
            asked.options.keys() - {"endless", "plural", "steadily"}
            or times not in range(2, 21)
            or since == len(steps)
        ):
            raise Refusal(
                f'"{clause.words}": a sequence can be done 2 to 20 times in all, and repeats do not nest.'
            )
        steps[-1].repeat, self._last = (len(steps) - since, int(times)), None
        self.changes.touched.append((steps[-1], "skill"))
        return None

    def _flush(self) -> None:
        """Clauses that no skill's name followed: "then stay still", or "run forward, then backward"."""
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        said = {
            name
            for c in waiting
            for name in ((asked_of(None, c) or Asked()).options if c.negated else c.meaning)
        }
        before = (
            self._last.action if self._last else self.goal.steps[-1].actions[-1] if self.goal.steps else None
        )
        skill = self.skills[before.skill] if before else None
        if (
            before
            and skill
            and skill.group in ("travel", "turn")
            and said & {"direction", "rotary", "pace", "speed", "rate", "wish", "to", "distance"}
        ):
            replaced = {
                "in_place",
                "count",
                *said,
                *(name for rivals in RIVALS if said & rivals for name in rivals),
            }
            action = Action(
                before.skill,
                {n: v for n, v in before.options.items() if n not in replaced},
                dict(before.words),
            )
        elif said & {"speed", "to", "distance"}:
            action = Action("move", {}, {"skill": "move"})
        elif said & STANCES:
            action = Action("balance" if "limbs" in said else "stand", {}, {"skill": "stand"})
        elif unknown := next((clause for clause in waiting if asked_of(None, clause) is None), None):
            raise not_understood(skill, unknown)
        else:
            raise Refusal(f'"{", ".join(clause.words for clause in waiting)}" names no action.')
        self._begin(Clause("then"), action, Asked())
        for clause in waiting:
            self._modify(clause)

    def _modify(self, clause: Clause) -> None:
        """A clause with no skill's name goes to the action last spoken of, or else to all that it fits."""
        targets = [Target(step, action) for step in reversed(self.goal.steps) for action in step.actions]
        targets = [self._last, *targets] if self._last else targets
        found = ((target, asked_of(self.skills[target.action.skill], clause)) for target in targets)
        target, asked = next(((t, a) for t, a in found if a is not None), (targets[0], None))
        if asked is None:
            raise not_understood(self.skills[target.action.skill], clause)
        if "praise" in asked.flags and not asked.wishes and not asked.options.keys() & FIGURES:
            return
        for_all = (
            clause.opens_sentence and asked.options and asked.options.keys() <= FOR_ALL and asked.line is None
        )
        if self._last and not for_all and asked.step is None:
            self._apply(asked, clause, target)
        else:
            self.changes.apply_wherever_it_fits(asked, clause)

    def _apply(self, asked: Asked, clause: Clause, target: Target | None = None) -> None:
        if asked.line is not None:
            self._line, self._spelling = max(self._line, asked.line), self._describing
            self.restated.append(clause.words)
        if target := target or self._last:
            self.changes.apply(target, asked, clause)
            self._require_clear_count(target, asked.options, clause)
        else:
            self.changes.apply_wherever_it_fits(asked, clause)

    def _require_clear_count(self, target: Target, options: Options, clause: Clause) -> None:
        """Nobody asks for four left turns on the spot, or to stand three times: they may mean the whole
        round."""
        action, steps = target.action, self.goal.steps
        words = action.words.get("count" if "count" in options else "plural", "")
        after = clause.words.endswith(words) and words.endswith(("times", "ice", "ly"))
        trailing = (after or not clause.name) and options.keys() & {"count", "plural"}
        skill = self.skills[action.skill]
        repeatable = "count" in skill.parameters and skill.name != "turn" and clause.join != "and"
        if (
            trailing
            and len(steps) + len(target.step.actions) > 2
            and not (repeatable or self.correcting or "flag" in clause.meaning)
        ):
            for name in ("count", "plural", "endless"):
                action.options.pop(name, None)
            steps[-1].repeat = (
                len(steps),
                int(options.get("count", ROUNDS)) if len(steps) > 1 else 1,
            )  # for the suggestion
            raise Refusal(
                f'"{words}" could repeat "{action.words["skill"]}" alone, or several steps. '
                "To repeat them all, put it after a comma."
            )
