"""A session's history as text for a model: criteria, verdicts, training curves and saved episodes."""

import json
import math
from collections.abc import Callable

import numpy as np

from p2p.judges.criteria import Criteria
from p2p.judges.verdict import Finding, Verdict
from p2p.store.episodes import Contrast, Difference, Figure, Judged, SavedEpisode
from p2p.store.events import Candidate, Planned
from p2p.store.history import Evaluation, History, Iteration, Trial
from p2p.store.summary import route_text

POINTS = 6  # of each training curve
Notes = Callable[[History, Iteration], str]
"""Further lines about an iteration, such as what triage found."""


def criteria_text(criteria: Criteria) -> str:
    lines = [f"Understood as: {criteria.reading}", f"Judged episodes last {criteria.seconds:g} s."]
    if criteria.stages:
        lines.append("The judge finds these stages in each episode. Each begins where the one before ends:")
        lines += [f"  {stage.model_dump_json(exclude_defaults=True)}" for stage in criteria.stages]
    for c in criteria.criteria:
        how = f"{c.measure}({', '.join(f'{k}={v!r}' for k, v in c.args.items())}) " if c.measure else ""
        window = f"from {c.start:g} s to {'the end' if c.end is None else f'{c.end:g} s'}"
        window += f" of stage {c.stage}" * bool(c.stage)
        need = "required" if c.required else "optional"
        lines.append(f"- {c.name} ({need}, weight {c.weight:g}): {c.sentence} [{how}{c.goal()}, {window}]")
    return "\n".join(lines) + (f"\n\n```python\n{criteria.code}\n```" if criteria.code else "")


def verdict_text(verdict: Verdict) -> str:
    lines = [" ".join(filter(None, [verdict.evidence, verdict.shortfall, f"Score {verdict.score:.2f}."]))]
    for f in verdict.findings:
        measured = (
            "" if f.episodes_met is None else f" (median), needs {f.goal}; met in {f.episodes_met} episodes"
        )
        seen = f" On video, {f.video.rating.replace('_', ' ')}: {f.video.seen}" if f.video else ""
        lines.append(f"- {f.name}: {f.reading}{measured}.{_misses_text(f, verdict.episodes)}{seen}")
    lines += [f"Stage {stage.text}." for stage in verdict.stages]
    lines += ["A stage's criteria are met only in episodes that complete it."] * bool(verdict.stages)
    return "\n".join(lines)


def _misses_text(finding: Finding, episodes: int) -> str:
    if not (missed := episodes - (episodes if finding.episodes_met is None else finding.episodes_met)):
        return ""
    parts = []
    if values := finding.missed_values:
        parts.append(f"{values.count} measure {values.text(finding.unit)}")
        parts += [f"{missed - values.count} have no value or did not complete its stage"] * (
            values.count < missed
        )
    if times := finding.failed_at:
        parts.append(f"{times.count} go wrong, typically {finding.when} ({times.text('s')})")
    return f" Of the {missed} that miss it, {'; '.join(parts)}." if parts else ""


def lineage(history: History, notes: Notes) -> str:
    """A line for each candidate ever trained, and the notes on each iteration."""
    lines = []
    for iteration in history.iterations:
        parent = f", from iteration {iteration.proposed.parent}" if iteration.proposed.parent else ""
        verdict = iteration.decided and iteration.decided.verdict
        result = (
            verdict and f"{verdict.score:.2f}; {verdict.episodes_passed} of {verdict.episodes} episodes pass"
        )
        lines.append(f"Iteration {iteration.number}{parent}: {result or 'no result'}")
        lines += [f"  {line}" for line in _overrule(iteration)]
        for candidate in iteration.proposed.candidates:
            trials = [_outcome(history, trial) for trial in iteration.trials if trial.candidate is candidate]
            about = [candidate.rationale, *_plan_of(history, candidate), f"Trials: {'; '.join(trials)}"]
            lines.append(f"  - {candidate.edit}: {' '.join(about)}")
        lines += [f"  {line}" for line in notes(history, iteration).splitlines()]
    return "\n".join(lines)


def iteration_text(history: History, iteration: Iteration) -> str:
    """Its finalist in full, or its code if it has none."""
    decided = iteration.decided
    if not (decided and decided.evaluation and decided.verdict):
        return "\n".join(f"```python\n{candidate.source}```" for candidate in iteration.proposed.candidates)
    evaluation, trial = history.evaluations[decided.evaluation], history.trial_of(decided.evaluation)
    sections = [
        f"```python\n{trial.candidate.source}\n```",
        " ".join([f"Its route: {route_text(trial.plan)}.", *_plan_of(history, trial.candidate)]),
        verdict_text(decided.verdict),
        *_observations(evaluation),
        *_overrule(iteration),
        *(f"Warning: {flag.evidence}" for flag in decided.flags),
        _training(history, trial),
    ]
    return "\n\n".join(sections)


def plan_text(planned: Planned) -> str:
    """How it came out, and what the criteria measured on it."""
    if not planned.searched:
        return " ".join(["Its sketch was not planned.", *planned.made.problems])
    measured = [
        f"{m.name} {'never' if m.typical is None else f'{m.typical:.3g}'} ({'met' if m.met else 'missed'})"
        for m in (planned.report.measured if planned.report else ())
    ]
    outcome = (
        f"failed. {planned.failure}" if planned.failure else f"held for its {planned.made.seconds:.3g} s."
    )
    return f"Its plan {outcome}" + f" The plan measures: {', '.join(measured)}." * bool(measured)


def budget_text(history: History) -> str:
    """What is left, and what a round and a plan have cost so far."""
    budget, done = history.request.budget, len(history.iterations) - history.fresh_start
    left = [f"{max(budget.iterations - done, 1)} of {budget.iterations} iterations, counting this one"]
    if budget.minutes:
        left.append(f"{max(budget.minutes - history.running_seconds / 60, 0):.1f} minutes")
    if budget.steps:
        left.append(f"{max(budget.steps - history.env_steps, 0):,} steps")
    lines = [f"Left: {'; '.join(left)}. Planning and judging count too, and so does the time that you take."]
    trained = [trial for trial in history.trials.values() if trial.rungs and trial.reached.seconds]
    for pd, actions in ((False, "direct"), (True, "PD")):
        if alike := [trial for trial in trained if trial.candidate.pd == pd]:
            rate = sum(t.reached.steps for t in alike) / sum(t.reached.seconds for t in alike)
            lines.append(f"With {actions} actions, a trial has trained about {rate:,.0f} steps a second.")
    if not (plans := [plan.made.steps for plan in history.plans.values() if plan.searched]):
        lines.append("A plan takes up to a minute of one core, for each file that is new or changed.")
    else:
        steps = sum(plans) // len(plans)
        pace = max((trial.reached.steps / trial.reached.seconds for trial in trained), default=0)
        at_most = f", or at most {steps / pace:.0f} s at the speed of training" if pace else ""
        lines.append(
            f"A plan has taken about {steps:,} steps{at_most}. "
            "A changed file is planned again, unless its sketch is that of a near-success."
        )
    return " ".join(lines)


def _plan_of(history: History, candidate: Candidate) -> list[str]:
    return [plan_text(history.plans[candidate.plan])] if candidate.plan else []


def _outcome(history: History, trial: Trial) -> str:
    start = f"{'warm' if trial.plan.warm_from else 'fresh'} ({route_text(trial.plan)})"
    if trial.failure:
        # Leave out the message of a machine's fault: the reward's author cannot fix it.
        return (
            f"{start} failed: {trial.failure.message}"
            if trial.failure.fault != "setup"
            else f"{start} did not run"
        )
    scores = " ".join(f"{evaluation.report.score:.2f}" for evaluation in history.rungs_of(trial))
    level = trial.updates[-1].lesson if trial.updates else None
    reached = "" if level is None else f", and reached curriculum level {level:.2f} of 1"
    return f"{start} scored {scores}{reached}" if scores else f"{start} was not judged"


def _overrule(iteration: Iteration) -> list[str]:
    if not (word := iteration.overruled):
        return []
    return [f"The person watched it and ruled it a {'pass' if word.passed else 'fail'}. {word.note}".strip()]


def _observations(evaluation: Evaluation) -> list[str]:
    lines = [f"The video judge saw: {w.report.description}" for w in evaluation.watched[-1:] if w.report]
    lines += [f"The judges disagreed. On the evidence: {d.diagnosis}" for d in evaluation.diagnoses]
    if replayed := evaluation.replayed:
        lines.append(
            "Each term's sum over a judged episode, for this policy / for doing nothing:\n"
            + "\n".join(
                f"  {name}: {value:.3g} / {replayed.idle_returns[name]:.3g}"
                for name, value in replayed.returns.items()
            )
        )
    return lines


def _training(history: History, trial: Trial) -> str:
    updates, rungs = trial.updates, history.rungs_of(trial)
    shown = (
        [updates[i] for i in np.unique(np.linspace(0, len(updates) - 1, POINTS, dtype=int))]
        if updates
        else []
    )

    def row(name: str, values: list[float | None]) -> str:
        return f"  {name}: " + "  ".join("-" if value is None else f"{value:.3g}" for value in values)

    lines = ["Over training, at " + ", ".join(f"{update.steps // 1000}k" for update in shown) + " steps."]
    lines.append("Each term's mean per step (and its last min to max):")
    for name, last in shown[-1].terms.items() if shown else ():
        lines.append(row(name, [u.terms[name].mean for u in shown]) + f"  ({last.min:.3g} to {last.max:.3g})")
    if trial.plan.route != "reward":
        lines.append(
            "The track_ terms are added to yours, and pay for following the motion. "
            "Episodes also end on straying from it, which counts as terminated."
        )
    if any(update.lesson is not None for update in shown):
        lines += ["The curriculum, where 1 is the real task:", row("level", [u.lesson for u in shown])]
    lines += [
        "Training episodes and PPO:",
        row("steps per episode", [u.episode_steps for u in shown]),
        row("share ended by terminated()", [u.terminated_share for u in shown]),
        *(row(name, [u.ppo.get(name) for u in shown]) for name in ("std", "approx_kl", "explained_variance")),
        "Each criterion's median over 8 other episodes, at "
        + ", ".join(f"{e.made.trained_steps // 1000}k" for e in rungs)
        + " steps:",
    ]
    values = [evaluation.report.typical_values() for evaluation in rungs]
    for measured in rungs[-1].report.measured if rungs else ():
        lines.append(row(measured.name, [typical.get(measured.name) for typical in values]))
    return "\n".join(lines)


MOST_EPISODES, MOST_SEGMENTS, MOST_ACTUATORS = 6, 3, 6


def episodes_text(history: History) -> str:
    """The newest episodes saved in the console that have a takeover, a verdict or a note, or nothing."""
    examples = history.examples
    informative = [e for e in history.episodes.kept if e.differences or e.note or e in examples]
    blocks = [
        "\n".join([_heading(history, episode), *_figures(history, episode)])
        for episode in informative[-MOST_EPISODES:]
    ]
    if history.episodes.as_starts and history.episodes.taken_over:
        blocks.append(
            "A share of training episodes will start from the states where they took over, at that time "
            "on the clock, but with `mem` empty."
        )
    return "\n\n".join(blocks)


def verdicts_text(history: History) -> str:
    """The person's verdicts on saved episodes."""
    return "\n".join(_heading(history, episode) for episode in history.examples[-MOST_EPISODES:])


def _heading(history: History, episode: SavedEpisode) -> str:
    saved, count = episode.saved, len(episode.saved.segments)
    driver = "An outside policy" if saved.server else f"The policy of iteration {saved.iteration}"
    helped = f"but for {count} takeover{'s' * (count > 1)} by the person" if count else "alone"
    parts = [f"Saved episode {saved.number}, of {saved.seconds:.3g} s. {driver} drove, {helped}."]
    if episode in history.examples:
        whole = "the result of both together" if count else "it"
        parts.append(f"The person marked {whole} a {'pass' if episode.passed else 'fail'}.")
    elif episode.passed:
        parts.append("The person marked it a pass, but has changed the criteria since.")
    else:
        parts.append("The person gave it no verdict.")
    if episode.note:
        parts.append(f"Their note: {json.dumps(episode.note, ensure_ascii=False)}")
    if judged := episode.judged(history.version):
        but = "The code judge disagrees: it" if episode in history.misjudged else "The code judge"
        parts.append(f"{but} {_judged_text(judged)}.")
    elif history.version and not saved.lasts(history.criteria.seconds):
        parts.append(f"The code judge has no verdict, since it needs {history.criteria.seconds:.3g} s.")
    return " ".join(parts)


def _judged_text(judged: Judged) -> str:
    values = ", ".join(f"{name} {'never' if v is None else f'{v:.3g}'}" for name, v in judged.values.items())
    return ("passes it" if judged.passed else f"fails it on {', '.join(judged.missed)}") + f" ({values})"


def _figures(history: History, episode: SavedEpisode) -> list[str]:
    if not (measured := episode.measured):
        return ["  It has not been measured yet."]
    paid = f"Paid in all by the reward of iteration {episode.saved.iteration}"
    rows = {"Outcome": measured.outcomes, paid: measured.terms}
    lines = ["  The whole episode:", *(f"    {title}: {_listed(row)}" for title, row in rows.items() if row)]
    longest = sorted(measured.differences, key=lambda d: d.segment.start - d.segment.end)[:MOST_SEGMENTS]
    for number, difference in enumerate(measured.differences, 1):
        if difference in longest:
            lines += _difference(number, difference, episode.saved.dt, paid)
    if (scored := episode.scores.get(history.version)) and scored.alone:
        lines.append(f"  Run again with no takeover, the code judge {_judged_text(scored.alone)}.")
    return lines + [f"  Not measured: {gap}" for gap in measured.gaps]


def _difference(number: int, difference: Difference, dt: float, paid: str) -> list[str]:
    start, end = difference.segment.start * dt, difference.segment.end * dt
    largest = sorted(difference.actions, key=lambda c: -abs(c.person - c.policy))[:MOST_ACTUATORS]
    rows = {"Mean action": largest, "Outcome": difference.outcomes, paid: difference.terms}
    return [
        f"  Takeover {number}, from {start:.2f} s to {end:.2f} s, against the policy from the same state:",
        *(f"    {title}: {_contrasts(row) or 'no difference'}" for title, row in rows.items() if row),
    ]


def _listed(figures: list[Figure]) -> str:
    return "; ".join(f"{figure.name} {figure.value:.3g} {figure.unit}".rstrip() for figure in figures)


def _contrasts(contrasts: list[Contrast]) -> str:
    return "; ".join(
        f"{c.name}: person {c.person:.3g}, policy {c.policy:.3g} {c.unit}".rstrip()
        for c in contrasts
        if not math.isclose(c.person, c.policy, rel_tol=0.01, abs_tol=1e-4)
    )
