"""What racing, the pre-screen and warm starts are each worth: sessions with one switched off, on equal steps.

Run it again with the same `--out` to go on after an interruption.
"""

import os
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Annotated

import typer

import p2p
from p2p.api.driving import opened
from p2p.loop.driver import versions
from p2p.loop.proposals import SENT_BACK
from p2p.store.database import Store
from p2p.store.events import Resumed, Stopped
from p2p.store.forking import copy_up_to
from p2p.store.request import Budget, Search
from p2p.store.summary import Summary

# Each needs a revision or varies by seed.
INTENTS = (
    ("HalfCheetah-v5", "do a backflip"),
    ("Reacher-v5", "reach the target quickly"),
    ("HalfCheetah-v5", "run forward"),
    ("HalfCheetah-v5", "crawl forward"),
)
# Sent once the intent has passed, which forces a revision: one that is near the policy, and one that is not.
CORRECTIONS = {"run forward": "slower, about 1 m/s", "crawl forward": "go the other way"}
ARMS = {
    "everything": Search(),
    "no racing": Search(racing=False),
    "no pre-screen": Search(prescreen=False),
    "no warm start": Search(warm_start=False),
}
ITERATIONS = 100  # so that they are never the limit


def session_for(
    env: str,
    intent: str,
    seed: int,
    search: Search,
    minutes: float | None = None,
    steps: int | None = None,
    trunk: Summary | None = None,
) -> Summary:
    """With `trunk`, it takes over that session's first iteration instead of training it again."""
    budget = Budget(iterations=ITERATIONS, minutes=minutes, steps=steps)
    summary = _session(env, intent, seed, search, budget, trunk)
    if summary.passed and intent in CORRECTIONS and not summary.corrections:
        return p2p.steer(summary.id, CORRECTIONS[intent])
    return summary


def _session(
    env: str, intent: str, seed: int, search: Search, budget: Budget, trunk: Summary | None
) -> Summary:
    with Store() as store:
        histories = {summary.id: store.history(summary.id) for summary in store.summaries()}
    for id, history in histories.items():
        request = history.request
        if (request.env, request.intent, request.seed, request.search, history.first_budget) == (
            env,
            intent,
            seed,
            search,
            budget,
        ):
            return p2p.resume(id)
    if trunk is None:
        return p2p.run(
            intent, env=env, model="builtin", seed=seed, triage="off", **dict(budget), **dict(search)
        )
    with (
        opened(trunk.id) as source,
        copy_up_to(
            source, 1, source.history.request.model_copy(update={"search": search, "budget": budget})
        ) as copy,
    ):
        copy.emit(Resumed(budget=budget, versions=versions()))
        copy.emit(Stopped(status="paused"))
    return p2p.resume(copy.id)


def compare(env: str, intent: str, seed: int, minutes: float | None, steps: int | None) -> dict[str, Summary]:
    """An arm whose part never acted in the whole search shares that session."""
    whole = session_for(env, intent, seed, ARMS["everything"], minutes, steps)
    screened = any(SENT_BACK.format(number + 1) in whole.notices for number in range(whole.iterations + 1))
    acted = {
        "everything": False,
        "no racing": True,
        "no pre-screen": screened,
        "no warm start": whole.iterations > 1,
    }
    return {
        arm: session_for(env, intent, seed, search, minutes, steps, whole if search.racing else None)
        if acted[arm]
        else whole
        for arm, search in ARMS.items()
    }


def _cell(run: Summary) -> str:
    return (
        f"{run.env_steps / 1e6:.1f}M"
        if run.passed
        else "no"
        if run.score is None
        else f"no ({run.score:.2f})"
    )


def main(
    out: Annotated[Path, typer.Option(help="The store for its sessions.")],
    steps: Annotated[int, typer.Option(help="Each session's budget.")] = 2_000_000,
    minutes: Annotated[float | None, typer.Option(help="A limit on each session's time as well.")] = None,
    seeds: int = 3,
) -> None:
    os.environ["P2P_HOME"] = str(out.resolve())
    results = {}
    for seed, (env, intent) in product(range(seeds), INTENTS):
        arms = results[intent, seed] = compare(env, intent, seed, minutes, steps)
        cells = (f"{arm} {_cell(run)} in {run.iterations}" for arm, run in arms.items())
        print(f'"{intent}", seed {seed}: {"; ".join(cells)}', flush=True)
    print(f"\n| Steps to a pass, by seed | {' | '.join(ARMS)} |\n{'|---' * (len(ARMS) + 1)}|")
    for env, intent in INTENTS:
        label = f'{intent}, then "{CORRECTIONS[intent]}"' if intent in CORRECTIONS else intent
        cells = (", ".join(_cell(results[intent, seed][arm]) for seed in range(seeds)) for arm in ARMS)
        print(f"| {env.removesuffix('-v5')}: {label} | {' | '.join(cells)} |")
    runs = [[arms[arm] for arms in results.values()] for arm in ARMS]
    print(f"| Passed | {' | '.join(f'{sum(run.passed for run in arm)} of {len(arm)}' for arm in runs)} |")
    spent = (f"{mean(run.env_steps for run in arm) / 1e6:.2f}M" for arm in runs)
    print(f"| Mean steps spent | {' | '.join(spent)} |")


if __name__ == "__main__":
    typer.run(main)
