"""Runs a crashed trial into its crash again, and watches where the first bad number comes from."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from p2p.envs.user_code import CodeError
from p2p.triage_agent.probes.registry import (
    Cause,
    Change,
    FixContext,
    Sign,
    after,
    fix_for,
    normal,
    probe,
    with_terms,
)
from p2p.triage_agent.records import ProbeResult

if TYPE_CHECKING:
    from p2p.training.trainer import Trainer
    from p2p.triage_agent.job import ProbeContext

MOST_UPDATES, BLOW_UP_SHARE = 100, 0.005


class BadObservation(Exception):
    """Its argument is the column."""


@fix_for("non-finite observations", restarts=True)
def zero_bad_observations(context: FixContext) -> Change:
    """Replace non-finite observations by 0 before they reach the normaliser."""
    return Change("Replace non-finite observations by 0.", value=1)


@zero_bad_observations.patch
def _zero(trainer: "Trainer", _: float) -> None:
    def finite(observation: Any) -> Any:
        return observation.nan_to_num(0, 0, 0)

    after(trainer.env, "reset", finite)
    after(trainer.env, "step", lambda step: step._replace(observation=finite(step.observation)))


@fix_for("one reward term", restarts=True)
def zero_bad_term(context: FixContext) -> Change | None:
    """Let the term pay 0 wherever it is not finite."""
    term = context.reading.term
    entry = f"{term!r}: (terms[{term!r}] + 0 * s.time).nan_to_num(0.0, 0.0, 0.0)"
    reward = with_terms(context.reward, "This term was not always finite.", entry)
    return Change(f"Let {term!r} pay 0 wherever it is not finite.", reward=reward) if reward else None


@fix_for("nothing", restarts=False)
def retry(context: FixContext) -> Change:
    """Train again as before."""
    return Change("Train again as before.")


NAN_TERM = Cause(
    "reward_not_finite",
    "reward",
    "A reward term is not always finite.",
    [Sign("crash.code", 10), Sign("crash.not_finite", 2)],
    zero_bad_term,
)
CRASH = Cause(
    "reward_crashes",
    "reward",
    "The reward file fails in training.",
    [Sign("crash.code", 11)],
    advice="Fix the line that the finding names. `p2p check` dry-runs the file.",
)
NAN_INPUT = Cause(
    "observation_not_finite",
    "environment",
    "An observation is not always finite, which poisons the normaliser and the weights.",
    [Sign("crash.learner", 10)],
    zero_bad_observations,
)
BLOW_UP = Cause(
    "simulation_blows_up",
    "environment",
    "The simulation keeps blowing up.",
    [Sign("train.blow_ups", 2, above=0)],
    advice="Give the robot's model a shorter time step, or softer contacts.",
)
TRANSIENT = Cause(
    "passing_set_up_fault",
    "setup",
    "The machine failed the trial, and it does not happen again.",
    [Sign("crash.setup", 10)],
    retry,
)
SETUP = Cause(
    "set_up_fault",
    "setup",
    "The machine or the installation fails, not the reward or the learner.",
    [Sign("crash.setup", 11)],
    advice="Fix what the finding names, then `p2p resume`. `p2p doctor` checks the installation.",
)


def _reward_failure(message: str) -> ProbeResult:
    named = re.match(r"Reward term '([^'\\]+)' is -?(nan|inf)", message)
    return NAN_TERM.found(message, named[1]) if named else CRASH.found(message)


def _watch(step: Any) -> Any:
    if (bad := ~np.isfinite(step.observation.numpy())).any():
        raise BadObservation(int(bad.any(0).argmax()))
    return step


@probe(NAN_TERM, CRASH, NAN_INPUT, BLOW_UP, TRANSIENT, SETUP)
def finite_values(ctx: "ProbeContext") -> ProbeResult:
    """Trains on from the last checkpoint, past any crash, and watches for errors and non-finite values."""
    if ctx.brief.fault is None:
        share = float(ctx.update.diverged.mean())
        text = f"An update ran with every value finite. The simulation blew up in {share:.1%} of its steps."
        return BLOW_UP.found(text, share=share) if share > BLOW_UP_SHARE else normal(text, share=share)
    try:
        trainer = ctx.resumed()
        after(trainer.env, "step", _watch)
        for _ in range(MOST_UPDATES):
            trainer.update()
            if trainer.steps > ctx.brief.steps:
                break
    except BadObservation as error:
        return NAN_INPUT.found(f"Observation {error} stops being finite at step {trainer.steps:,}.")
    except CodeError as error:
        return _reward_failure(str(error))
    if ctx.brief.fault == "code" and ctx.brief.crash:
        return _reward_failure(
            f"{ctx.brief.crash} Training on from the last checkpoint did not meet it again."
        )
    text = f"Training ran on to step {trainer.steps:,} with no error, and every value finite."
    return TRANSIENT.found(text) if ctx.brief.fault == "setup" else normal(text)
