"""The built-in author's use of takeovers: its weights lean towards the terms that paid the person more."""

from collections.abc import Mapping

from p2p.store.history import History

MOST_CHANGE = 0.5


def lean(history: History, weights: Mapping[str, float]) -> tuple[dict[str, float], str]:
    """The new weights, and a sentence that says what changed, if anything did.

    A takeover counts once, in the first revision after it was saved, unless its episode is marked a fail.
    """
    gains = dict.fromkeys(weights, 0.0)
    for episode in history.episodes.kept:
        if episode.measured_after == len(history.iterations) and episode.passed is not False:
            for term in (term for difference in episode.differences for term in difference.terms):
                if term.name in gains:
                    gains[term.name] += term.person - term.policy
    total = sum(map(abs, gains.values())) or 1.0
    leaned = {name: round(w * (1 + MOST_CHANGE * gains[name] / total), 3) for name, w in weights.items()}
    changed = {name: weight for name, weight in leaned.items() if weight != round(weights[name], 3)}
    text = ", ".join(f"{name} to {weight:g}" for name, weight in changed.items())
    return dict(weights) | changed, f" Towards your takeovers, moved {text}." * bool(changed)
