"""Causes in the reward. They rest on the survey's facts, and hold whatever a term's sign or name."""

import re
from collections.abc import Callable, Iterator

from p2p.triage_agent.causes.registry import STRONG, Change, Known, Suspicion, cause
from p2p.triage_agent.facts import TrainingProgress
from p2p.triage_agent.reward_edits import (
    EMPTY,
    goal_terms,
    is_about_falling,
    with_constants,
    with_falls_of,
    with_inputs,
    with_terms,
)

ONE_TERM = "one reward term"
CLEAR_LEAD, CLEAR_AGREEMENT, FAINT = 0.15, 0.45, 0.03
NARROW = 0.15
COSTS = {"effort", "energy", "ctrl", "control", "torque", "cost", "penalty"}
DIRECTIONS = {"forward": 1, "forwards": 1, "fwd": 1, "backward": -1, "backwards": -1}
UNSEEN = {
    "place": (
        r"\b(root_pos|com_pos)\[:, *(:2|0|1)\]|way_to|displacement|travelled",
        "terms.way_to(s, 0.0, 0.0)",
    ),
    "heading": (r"\bs\.yaw\b|way_to|turned", "s.yaw"),
    "time": (r"(?<!0 \* )\bs\.time\b|during\(|clock\(|cycle\(", "s.time"),
}
"""What no robot's own observation has: how a reward reads it, and an input that shows it."""
NEGATIONS = {"no", "not", "anti", "avoid", "stop", "still", "limit", "error", "drift", "slip"}


class Term:
    """The survey's facts about one. See `agreement.py` for what each means."""

    def __init__(self, known: Known, name: str) -> None:
        self.name, self._known = name, known

    def __getattr__(self, figure: str) -> float:
        return self._known.value(f"term.{self.name}.{figure}")

    def facts(self, *figures: str) -> list[str]:
        return [f"term.{self.name}.{figure}" for figure in ("spread", *figures)]

    @property
    def is_narrow(self) -> bool:
        """A bonus that pays in full for a moment, and next to nothing over any whole rollout."""
        return self.peak > 0 and 0 <= self.most < NARROW * self.peak

    @property
    def share(self) -> float:
        """Of all the terms' spreads."""
        return self.spread / (sum(term.spread for term in _terms(self._known, every=True)) or 1.0)


def _terms(known: Known, every: bool = False) -> list[Term]:
    names = known.names("term.", ".spread")
    return [Term(known, name) for name in names if every or known.term not in names or name == known.term]


def _likeliest(known: Known, weigh: Callable[[Term], float]) -> tuple[float, Term] | None:
    """The term that weighs most, if any weighs at all or a model has named it."""
    weight, term = max(
        ((weigh(term), term) for term in _terms(known)), key=lambda pair: pair[0], default=(0, None)
    )
    # Where nothing that was tried gets anywhere, the terms differ only by noise.
    if known.value("plan.reach", 1) < 0.1 and known.value("survey.lead") < CLEAR_LEAD / 3:
        weight /= 3
    return (max(weight, 0), term) if term and (weight > 0 or term.name == known.term) else None


def _judged(known: Known) -> bool:
    return "reward.agreement" in known.by_id


def _prefers_failure(known: Known) -> float:
    """From 0 to 1: better rollouts than the policy's exist, and the reward pays them no more."""
    if known.value("survey.lead") < CLEAR_LEAD or {"train.guided", "train.chained"} & known.by_id.keys():
        return 0.0
    return min(max(0.3 - 1.2 * known.value("reward.pull"), 0), 1)


def _is_unled(known: Known) -> bool:
    """Better rollouts exist, and no term leads from where the policy is toward what it has yet to learn."""
    varying = (t for t in _terms(known, every=True) if t.signal > FAINT and not t.is_narrow)
    led = any(t.agreement > CLEAR_AGREEMENT > t.serves for t in varying)
    return known.value("survey.lead") > CLEAR_LEAD and not led and "train.guided" not in known.by_id


def _scaled(known: Known, term: Term, factor: float, why: str) -> Change:
    factor = float(f"{factor:.2g}")
    reward = with_terms(known.source or EMPTY, why, {term.name: f"{factor} * paid[{term.name!r}]"})
    return Change(f"Multiply the term {term.name!r} by {factor:g}.", reward=reward, factor=factor)


def _toward_goal(known: Known, without: Term | None = None) -> Change | None:
    """Adds terms made from the criteria, which outweigh the rest, and lets a fall end an episode."""
    result, source = known.result, known.source or EMPTY
    if not (result and result.criteria and result.idle_report):
        return None
    rest = sum(
        term.spread for term in _terms(known, every=True) if not (without and term.name == without.name)
    )
    if not (entries := goal_terms(result.criteria, result.idle_report, max(4 * rest, 1))):
        return None
    text = f"Add {', '.join(entries)}, which pay for the criteria themselves."
    if without:
        entries[without.name] = f"0 * paid[{without.name!r}]"
        text = f"Drop the term {without.name!r}. {text}"
    reward = with_terms(source, "These terms pay for the criteria.", entries)
    if any(map(is_about_falling, result.criteria.measured)) and not re.search(
        r"^def terminated\b", source, re.M
    ):
        reward, text = with_falls_of(reward, result.criteria), f"{text} End an episode at a fall."
    return Change(text, reward=reward, factor=0.0 if without else None)


@cause("term_sign_flipped", "reward", "A term pays for the opposite of what is wanted.", ONE_TERM)
def flip_term(known: Known) -> Suspicion | None:
    """Multiply the term by -1."""

    def weigh(term: Term) -> float:
        if not _judged(known):
            return 6.0 * _against_its_name(term)
        # Effort that is paid for is wrong, even where the goal takes some.
        for_effort = term.effort - 0.1 if term.most > 0 and term.gain > 0.3 and term.agreement < 0.3 else 0
        against = max(min(term.opposes, 0.5 - term.agreement), for_effort)
        if against < CLEAR_AGREEMENT or (term.most <= 0 and term.effort < -0.8):
            return 2 * against * term.share
        pursued = term.gain > 0.1 or term.pull < -0.3
        return 1 + against * term.share**0.5 * (3 + 5 * pursued * max(_prefers_failure(known), 0.4))

    if not (found := _likeliest(known, weigh)):
        return None
    weight, term = found
    changes = [_scaled(known, term, -1, "This term had the wrong sign.")]
    return Suspicion(weight, term.facts("agreement", "opposes", "pull", "forward"), changes, term.name)


def _against_its_name(term: Term) -> bool:
    """With no goal to hold a term to, its name is all there is."""
    words = set(re.findall(r"[a-z]+", term.name.lower()))
    if words & NEGATIONS:
        return False
    if words & COSTS:
        return term.effort > 0.7 and term.most > 0
    return sum(DIRECTIONS.get(word, 0) for word in words) * term.forward < -0.7


@cause(
    "term_drowns_others", "reward", "One term is so large that the others cannot be learned from.", ONE_TERM
)
def shrink_term(known: Known) -> Suspicion | None:
    """Scale the term down, until it varies much less than the others."""

    def weigh(term: Term) -> float:
        if term.share > 1 - 1e-9 or term.share < 0.4:
            return 0
        if not _judged(known):
            return 5.0 * (term.share > 0.85 and term.most <= 0 and term.effort < -0.7)
        if term.without < CLEAR_AGREEMENT or term.agreement > term.without - 0.3:
            return term.share * (term.agreement < term.without)
        is_cost = term.most <= 0 and term.agreement > -0.85
        # A term cannot have drowned the others if the policy has followed them most of the way.
        followed = (
            max((other.gain for other in _terms(known, every=True) if other.name != term.name), default=0)
            > 0.5
        )
        return 1 + term.share * term.without * (1 - 0.6 * followed) * (
            3 + 3 * _prefers_failure(known) + 3 * is_cost
        )

    if not (found := _likeliest(known, weigh)):
        return None
    weight, term = found
    factor = min(0.1 * (1 - term.share) / (term.share or 1), 0.1)
    changes = [_scaled(known, term, factor, "This term drowned the others.")]
    return Suspicion(weight, term.facts("agreement", "without", "pull"), changes, term.name)


@cause("term_too_weak", "reward", "The term that pays for the goal is too small beside the others.", ONE_TERM)
def raise_term(known: Known) -> Suspicion | None:
    """Scale the term up, until it varies more than the others."""

    def weigh(term: Term) -> float:
        outdone = any(
            other.agreement > 0.7 and other.spread > term.spread for other in _terms(known, every=True)
        )
        if term.agreement < 0.6 or term.share > 0.3 or outdone or term.is_narrow:
            return 0
        # Rewards are written to be about 1, so this one is too small, and no other too large.
        return term.agreement * (2 + 3 * _prefers_failure(known) + 5 * (term.spread < 0.03))

    if not (found := _likeliest(known, weigh)):
        return None
    weight, term = found
    factor = min(4 * (1 - term.share) / (term.share or 1), 1e6)
    changes = [_scaled(known, term, max(factor, 4), "This term was too small.")]
    return Suspicion(weight, term.facts("agreement", "pull"), changes, term.name)


@cause(
    "reward_misses_the_goal",
    "reward",
    "The policy has learned to earn the reward without doing what the judge wants.",
    "the reward's terms",
    "Rewrite the term that the finding names, so that it pays only for the goal.",
)
def replace_term(known: Known) -> Suspicion | None:
    """Drop the term at fault, and add terms made from the criteria."""
    learned = TrainingProgress(known.facts).learned

    def weigh(term: Term) -> float:
        paid_for_it = max(term.gain, 0) + max(-term.pull, 0)
        pursued = min(paid_for_it, 1) * (1 + 1.5 * learned + 4.5 * _prefers_failure(known))
        # With no other lead, the main bonus is the one that was meant to be it.
        blame = 5.5 if _is_unled(known) else 1.2 + 3.5 * _prefers_failure(known) * (term.pull < 0.3)
        astray = blame * (term.most > 0 and term.signal > FAINT and not term.is_narrow)
        return max(pursued, astray) * term.share**0.5 * (1 - 0.7 * (term.serves > CLEAR_AGREEMENT))

    if not (known.result and known.result.criteria):
        return None
    if not known.source:
        return Suspicion(1 + 2.5 * learned, ["eval.merit"], [_toward_goal(known)])
    if not (found := _likeliest(known, weigh)):
        return None
    weight, term = found
    weight += 3 * (known.value("eval.decline") > CLEAR_LEAD)
    facts = [*term.facts("agreement", "gain", "pull"), "reward.pull"]
    return Suspicion(weight, facts, [_toward_goal(known, term)], term.name)


@cause(
    "reward_is_flat",
    "reward",
    "Where the policy lives, nothing in the reward leads toward the goal.",
    "the reward's terms",
    "Add a term that varies with what the robot should do, from the first steps on.",
)
def add_goal_terms(known: Known) -> Suspicion | None:
    """Add terms made from the criteria."""
    if not known.source or "reward.spread" not in known.by_id:
        return None
    unled = _is_unled(known)

    def weigh(term: Term) -> float:
        sparse = term.is_narrow or (term.agreement > 0.3 and term.signal <= FAINT)
        dead = abs(term.most) < 1e-3 and term.spread < 1e-3 and term.effort > -0.5
        return 7 if dead and unled else 6 if sparse and unled else 2.5 * (sparse or dead)

    weight, term = _likeliest(known, weigh) or (0.5 + STRONG * unled, None)
    facts = term.facts("signal", "agreement") if term else ["reward.spread"]
    return Suspicion(weight, facts, [_toward_goal(known)], term.name if term else None)


@cause(
    "falling_pays",
    "reward",
    "Each step costs more than it pays, so ending the episode early is the best policy.",
    "the pay for staying up",
    "Make the reward positive while the robot is up, with an alive bonus or smaller penalties.",
)
def pay_for_surviving(known: Known) -> Suspicion | None:
    """Add a constant term that makes each further step worth more than falling."""
    step, ended = known.value("train.reward"), known.value("episodes.terminated_share")
    means = {name: known.value(f"term.{name}") for name in known.names("term.", ".spread")}
    if not (known.source and means) or step >= 0 or ended < 0.5:
        return None
    worst = min(step, known.value("start.reward"))
    bonus = float(f"{-1.5 * worst + known.value('train.reward_spread'):.2g}")
    reward = with_terms(
        known.source, "Falling early paid.", {"surviving": f'paid.get("surviving", 0) + {bonus}'}
    )
    weight = 4 + 1.5 * (known.value("reward.living") < 0) + 1.5 * (known.value("episodes.growth", 0) < 0.9)
    change = Change(f"Add a term `surviving` of {bonus:g} a step.", reward=reward)
    return Suspicion(
        weight, ["train.reward", "episodes.terminated_share"], [change], min(means, key=means.__getitem__)
    )


@cause(
    "termination_too_strict",
    "reward",
    "`terminated` ends episodes that the judge finds nothing wrong with.",
    "the termination",
    "Loosen `terminated`, so that the start pose and the wanted motion pass.",
)
def loosen_termination(known: Known) -> Suspicion | None:
    """End an episode only where the criteria count a fall."""
    if not (known.source and known.value("episodes.terminated_share") + known.value("termination.cuts_best")):
        return None
    weights = dict(_terminations(known))
    fact = max(weights, key=weights.__getitem__)
    reward = with_falls_of(known.source, known.result.criteria if known.result else None)
    change = Change("End an episode only where the criteria count a fall.", reward=reward)
    return Suspicion(weights[fact], [fact, "episodes.terminated_share"], [change])


@cause(
    "falls_cost_nothing", "reward", "The policy falls, and training lets it go on earning.", "the termination"
)
def end_at_falls(known: Known) -> Suspicion | None:
    """End an episode where the criteria count a fall."""
    result = known.result
    if not (known.source and result and result.criteria and result.report):
        return None
    rows = zip(result.criteria.measured, result.report.measured, strict=True)
    fallen = {c.name: 1 - m.met / len(m.scores) for c, m in rows if is_about_falling(c)}
    if not fallen or (unended := max(fallen.values()) - known.value("episodes.terminated_share")) < 0.3:
        return None
    change = Change(
        "End an episode where the criteria count a fall.", reward=with_falls_of(known.source, result.criteria)
    )
    facts = [f"criterion.{max(fallen, key=fallen.__getitem__)}", "episodes.terminated_share"]
    return Suspicion(unended * (3.5 + 2 * TrainingProgress(known.facts).learned), facts, [change])


@cause(
    "goal_not_observed",
    "reward",
    "The reward depends on a place or a time that the policy cannot see.",
    "the policy's inputs",
)
def observe_goal(known: Known) -> Suspicion | None:
    """Let the policy see where it is, the way to any point that the criteria name, and the clock."""
    source, criteria = known.source or "", known.result.criteria if known.result else None
    inputs = {name: code for name, (pattern, code) in UNSEEN.items() if re.search(pattern, source)}
    for c in (c for c in (criteria.measured if criteria else ()) if c.measure == "distance_to"):
        inputs[f"way_{c.name}"] = f"terms.way_to(s, {c.args['x']!r}, {c.args['y']!r})"
    if not (source and inputs):
        return None
    change = Change(f"Let the policy observe {', '.join(inputs)}.", reward=with_inputs(source, inputs))
    # A reward often reads the place for a minor term, but a goal that is a place cannot be met blind.
    blind, to_a_place = not known.value("train.inputs"), any(name.startswith("way_") for name in inputs)
    sound = known.value("reward.pull") > 0 and known.value("survey.lead") > CLEAR_LEAD
    weight = 7.5 if blind and to_a_place else 2.9 if sound else 1.3
    return Suspicion(weight, ["train.inputs", "reward.pull"], [change])


def _terminations(known: Known) -> Iterator[tuple[str, float]]:
    yield "termination.lasted", 9.0 * (known.value("termination.lasted", 1) < 0.1)
    outdone = known.value("survey.lead") > known.value("eval.shortfall") / 2 and not known.value(
        "eval.pass_share"
    )
    cut = known.value("termination.cuts_best") * (outdone or known.value("episodes.terminated_share") > 0.5)
    yield "termination.cuts_best", 8.5 * cut if cut > 0.4 else 1.0


@cause(
    "episodes_cut_short",
    "reward",
    "Training episodes end long before the task is done.",
    "the episode's length",
)
def restore_horizon(known: Known) -> Suspicion | None:
    """Let training episodes last as long as the judged ones."""
    if not known.source or (share := known.value("episodes.horizon_share", 1)) > 0.7:
        return None
    seconds = known.by_id["episodes.horizon_share"].reference
    reward = with_constants(known.source, "Episodes were too short.", EPISODE_SECONDS=seconds)
    change = Change(f"Let training episodes last {seconds:g} s.", reward=reward)
    return Suspicion(7.5 if share <= 0.15 else 2.8 * (1 - share), ["episodes.horizon_share"], [change])


@cause(
    "curriculum_stalls", "reward", "The curriculum stays at an easier task than is judged.", "the curriculum"
)
def drop_curriculum(known: Known) -> Suspicion | None:
    """Train on the final task, unaided, from the start."""
    level, rising = known.value("curriculum.level", 1), known.value("curriculum.late_gain") > 0
    if not known.source or level >= 1 or not re.search(r"\bCURRICULUM\b|^def assist\b", known.source, re.M):
        return None
    lines = (
        'for _name, _values in globals().pop("CURRICULUM", {}).items():\n'
        "    PARAMS[_name] = _values[-1]\n"
        "assist = None\n"
    )
    change = Change(
        "Drop the curriculum and any help.", reward=with_constants(known.source, "It stalled.") + lines
    )
    return Suspicion(2 if rising else 7.5 - 4 * level, ["curriculum.level"], [change])
