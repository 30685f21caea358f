"""Causes of a crash, and plug-ins, which are the only way to break the learner or the simulator itself."""

import re

from p2p.training.results import Fix
from p2p.triage_agent.causes.registry import Change, Known, Suspicion, cause
from p2p.triage_agent.reward_edits import with_terms

SETUP = "set_up_fault"


def _bad_term(known: Known) -> str | None:
    crash = known.by_id.get("crash.code")
    named = crash and re.match(r"Reward term '([^'\\]+)' is -?(nan|inf)", crash.text)
    return named[1] if named else None


@cause("reward_not_finite", "reward", "A reward term is not always finite.", "one reward term")
def zero_bad_term(known: Known) -> Suspicion | None:
    """Let the term pay 0 wherever it is not finite."""
    if not (known.source and (term := _bad_term(known))):
        return None
    finite = {term: f"(paid[{term!r}] + 0 * s.time).nan_to_num(0.0, 0.0, 0.0)"}
    reward = with_terms(known.source, "This term was not always finite.", finite)
    change = Change(f"Let {term!r} pay 0 wherever it is not finite.", reward=reward)
    return Suspicion(12, ["crash.code"], [change], term, named_by_crash=True)


@cause(
    "reward_crashes",
    "reward",
    "The reward file fails in training.",
    "nothing",
    "Fix the line that the finding names. `p2p check` dry-runs the file.",
)
def same_reward(known: Known) -> Suspicion | None:
    """There is none: the probe runs the trial into its crash again."""
    return Suspicion(11, ["crash.code"]) if "crash.code" in known.by_id else None


@cause(
    SETUP,
    "setup",
    "The machine or the installation fails, not the reward or the learner.",
    "nothing",
    "Fix what the finding names, then `p2p resume`. `p2p doctor` checks the installation.",
)
def same_machine(known: Known) -> Suspicion | None:
    """There is none: the probe runs the trial into its crash again."""
    return Suspicion(12, ["crash.setup"]) if "crash.setup" in known.by_id else None


@cause(
    "passing_set_up_fault", "setup", "The machine failed the trial, and it does not happen again.", "nothing"
)
def retry(known: Known) -> Suspicion | None:
    """Train again as before."""
    if not same_machine(known):
        return None
    return Suspicion(11, ["crash.setup"], [Change("Train again as before.")], named_by_crash=True)


@cause(
    "plug_in_breaks_training", "learner", "A worker plug-in keeps the policy from learning.", "the plug-ins"
)
def drop_plug_ins(known: Known) -> Suspicion | None:
    """Train without the plug-ins of P2P_WORKER_PLUGINS."""
    if "train.plug_ins" not in known.by_id:
        return None
    change = Change("Train without the worker plug-ins.", mend=Fix(correction=drop_plug_ins.__name__))
    return Suspicion(7, ["train.plug_ins"], [change])
