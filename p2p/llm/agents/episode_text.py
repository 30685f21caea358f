"""What a person did and said in the console, in words and figures for a model."""

import json
import math

from p2p.store.episodes import Contrast, Difference, Figure, Judged, SavedEpisode
from p2p.store.history import History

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
