"""What a person did and said in the console, in words and figures for a model."""

import json
import math

from p2p.store.episodes import Contrast, Difference, Judged, SavedEpisode
from p2p.store.history import History

MOST_EPISODES, MOST_SEGMENTS, MOST_ACTUATORS = 6, 3, 6


def episodes_text(history: History) -> str:
    """The newest that have a takeover, a verdict or a note. Empty if there are none."""
    examples = history.examples
    telling = [e for e in history.episodes.kept if e.differences or e.note or e in examples]
    blocks = [
        "\n".join([_heading(history, episode), *_takeovers(history, episode)])
        for episode in telling[-MOST_EPISODES:]
    ]
    if history.episodes.as_starts and history.episodes.taken_over:
        blocks.append(
            "A share of training episodes will start from the states where they took over, at that time "
            "on the clock, but with `mem` empty."
        )
    return "\n\n".join(blocks)


def verdicts_text(history: History) -> str:
    return "\n".join(_heading(history, episode) for episode in history.examples[-MOST_EPISODES:])


def _heading(history: History, episode: SavedEpisode) -> str:
    saved = episode.saved
    driver = "an outside policy" if saved.server else f"iteration {saved.iteration}'s policy"
    parts = [f"Saved episode {saved.number}: {saved.seconds:.3g} s of {driver}."]
    if episode in history.examples:
        parts.append(f"The person marked it a {'pass' if episode.passed else 'fail'}.")
    elif episode.passed:
        parts.append("They marked it a pass, but have changed the criteria since.")
    if episode.note:
        parts.append(f"Their note: {json.dumps(episode.note, ensure_ascii=False)}")
    if judged := episode.judged(history.version):
        but = "The code judge disagrees: it" if episode in history.misjudged else "The code judge"
        parts.append(f"{but} {_finding(judged)}.")
    return " ".join(parts)


def _finding(judged: Judged) -> str:
    values = ", ".join(f"{name} {'never' if v is None else f'{v:.3g}'}" for name, v in judged.values.items())
    return ("passes it" if judged.passed else f"fails it on {', '.join(judged.missed)}") + f" ({values})"


def _takeovers(history: History, episode: SavedEpisode) -> list[str]:
    longest = sorted(episode.differences, key=lambda d: d.segment.start - d.segment.end)[:MOST_SEGMENTS]
    lines = [line for d in episode.differences if d in longest for line in _difference(episode, d)]
    if (scored := episode.scores.get(history.version)) and scored.alone:
        lines.append(f"  With no takeover, the code judge {_finding(scored.alone)}.")
    return lines + [f"  Not measured: {gap}" for gap in (episode.measured.gaps if episode.measured else ())]


def _difference(episode: SavedEpisode, difference: Difference) -> list[str]:
    saved, segment = episode.saved, difference.segment
    largest = sorted(difference.actions, key=lambda c: -abs(c.person - c.policy))[:MOST_ACTUATORS]
    rows = {
        "Mean action, against what the policy proposed meanwhile": largest,
        "Outcome": difference.outcomes,
        f"Paid by iteration {saved.iteration}'s reward": difference.terms,
    }
    return [
        f"  They took over from {segment.start * saved.dt:.2f} s to {segment.end * saved.dt:.2f} s.",
        *(f"    {title}: {text}" for title, contrasts in rows.items() if (text := _contrasts(contrasts))),
    ]


def _contrasts(contrasts: list[Contrast]) -> str:
    return "; ".join(
        f"{c.name} {c.person:.3g} / {c.policy:.3g} {c.unit}".rstrip()
        for c in contrasts
        if not math.isclose(c.person, c.policy, rel_tol=0.01, abs_tol=1e-4)
    )
